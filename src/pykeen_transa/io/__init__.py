"""Reading triples, names and vectors in any form. Names load lazily, so that the command line starts without pandas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .labels import Annotations, Known, expand, shorten  # noqa: F401
    from .layout import Layout  # noqa: F401
    from .lists import read_labels, read_vectors  # noqa: F401
    from .names import NameSource, read_names  # noqa: F401
    from .objects import dataset_parts  # noqa: F401
    from .reader import Reading, Triples, read  # noqa: F401


def __getattr__(name: str) -> Any:
    for module in ("layout", "labels", "objects", "reader", "names", "lists"):
        if found := getattr(import_module(f".{module}", __name__), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

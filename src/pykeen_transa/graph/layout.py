"""The options that say how triples are laid out in a file or a table."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict


class Layout(TypedDict, total=False):
    """The reading options of :func:`read_triples`. None always means: find it out."""

    columns: Sequence[str | int] | None
    header: bool | None
    delimiter: str | None
    encoding: str | None
    relation_name: str | None
    truth_column: str | int | Literal[False] | None
    sheet: str | int | None


def check_layout(layout: Mapping[str, object]) -> None:
    """Refuse a misspelt keyword, which `**layout` would swallow."""
    options = list(Layout.__annotations__)
    for name in layout:
        if name not in options:
            raise TypeError(f"Unexpected keyword argument {name!r}. The reading options are {', '.join(options)}.")

"""A TransA made from its tables of numbers."""

from collections.abc import Callable
from typing import Any

import torch
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch.overrides import TorchFunctionMode

from ..core.tables import Tables
from .model import TransA


def model_of(tables: Tables) -> TransA:
    """Return a model that holds these very tensors, and has drawn no random number."""
    with _NoRandomStart():
        model = TransA(
            triples_factory=KGInfo(tables.num_entities, tables.num_real_relations, tables.use_inverse_triples),
            embedding_dim=tables.entity_vectors.shape[1],
            random_seed=NoRandomSeedNecessary,
            **tables.options,
        ).to(tables.device)
    for name in ("entity_vectors", "relation_vectors", "metric_weights", "irreflexive_rows"):
        if (table := getattr(tables, name)) is not None:
            getattr(model, name).data = table
    return model.eval()


class _NoRandomStart(TorchFunctionMode):
    """Keeps the initializers from drawing, in this thread only.

    Drawing would change a seeded run that follows. Putting the generator back would change one in another thread.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.nn.init.normal_, torch.nn.init.uniform_, torch.Tensor.uniform_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)

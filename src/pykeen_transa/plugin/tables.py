"""A TransA made from its tables of numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from pykeen.nn.init import xavier_uniform_
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch.overrides import TorchFunctionMode

from ..core.tables import Tables
from .model import TransA
from .representations import start_translations


def model_of(tables: Tables) -> TransA:
    """Return a model that holds these very tensors, and has drawn no random number."""
    with _NoRandomStart():
        model = TransA(
            triples_factory=KGInfo(tables.num_entities, tables.num_real_relations, tables.use_inverse_triples),
            embedding_dim=tables.entity_vectors.shape[1],
            entity_initializer=torch.nn.init.zeros_,
            relation_initializer=torch.nn.init.zeros_,
            random_seed=NoRandomSeedNecessary,
            **tables.options,
        ).to(tables.device)
    for name in ("entity_vectors", "relation_vectors", "metric_weights", "irreflexive_rows"):
        if (table := getattr(tables, name)) is not None:
            getattr(model, name).data = table
    # A training loop starts the model afresh, and could not learn from zeros.
    entities, relations = cast(Any, (model.entity_representations[0], model.relation_representations[0]))
    entities.initializer = xavier_uniform_
    relations.initializer = partial(start_translations, mirrors=model.metric_rule.mirrors)
    return model.eval()


class _NoRandomStart(TorchFunctionMode):
    """Keeps `torch.nn.Embedding` from drawing its start, in this thread only.

    Drawing would change a seeded run that follows. Putting the generator back would change one in another thread.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        return kwargs["tensor"] if func is torch.nn.init.normal_ else func(*args, **kwargs)

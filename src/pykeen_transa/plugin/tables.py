"""A TransA made from its tables of numbers, for answering and not for training on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from pykeen.nn.representation import constrainer_resolver
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .model import TransA


def from_tables(
    options: dict[str, Any], inverse_triples: bool, entities: Tensor, relations: Tensor, weights: Tensor
) -> TransA:
    """Return a model that holds these very tensors, and has drawn no random number."""
    with _NoRandomStart():
        model = TransA(
            triples_factory=KGInfo(len(entities), len(relations) // (1 + inverse_triples), inverse_triples),
            embedding_dim=entities.shape[1],
            entity_initializer=torch.nn.init.zeros_,
            relation_initializer=torch.nn.init.zeros_,
            random_seed=NoRandomSeedNecessary,
            **options,
        )
    model.entity_vectors.data, model.relation_vectors.data, model.metric_weights.data = entities, relations, weights
    return model.eval()


def with_tables(model: TransA, *tables: Tensor) -> TransA:
    """Return a model like this one, with other entities, relations and weights. They may have more rows."""
    other = from_tables(options_of(model), model.use_inverse_triples, *(table.detach().cpu() for table in tables))
    if model.irreflexive_rows is not None and other.irreflexive_rows is not None:
        other.irreflexive_rows[: model.num_relations] = model.irreflexive_rows
    return other.to(model.device)


def options_of(model: TransA) -> dict[str, Any]:
    """Return the options that rebuild the model, as far as they decide its scores or a warm start from it."""
    options = {f"metric_{name}": value for name, value in dataclasses.asdict(model.metric_rule).items()}
    return options | {
        "power_norm": model.interaction.power_norm,
        "irreflexive": model.irreflexive_rows is not None,
        "entity_constrainer": _constrainer_name(model.entity_representations[0]),
        "relation_constrainer": _constrainer_name(model.relation_representations[0]),
    }


def _constrainer_name(representation: torch.nn.Module) -> str | None:
    """Return PyKEEN's name for the constrainer. A function of the user's own has none, and is not stored."""
    constrainer = getattr(representation, "constrainer", None)
    return next((name for name, known in constrainer_resolver.lookup_dict.items() if known is constrainer), None)


class _NoRandomStart(TorchFunctionMode):
    """Keeps `torch.nn.Embedding` from drawing its start, in this thread only.

    Drawing would change a seeded run that follows. Putting the generator back would change one in another thread.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        return kwargs["tensor"] if func is torch.nn.init.normal_ else func(*args, **kwargs)

"""Starting TransA from a trained TransE or TransA."""

from dataclasses import dataclass
from typing import Any

import torch
from pykeen.models import TransE
from pykeen.nn.init import xavier_uniform_, xavier_uniform_norm_
from pykeen.triples import TriplesFactory
from pykeen.typing import Initializer
from torch import Tensor

from ..graph.labels import Labels
from ..plugin.adaptation import Adaptation
from ..plugin.model import TransA


@dataclass(repr=False)
class _CopyRows:
    """An initializer that sets the given rows, and leaves the others to `rest`."""

    rows: Tensor
    values: Tensor
    rest: Initializer | None = None

    def __call__(self, table: Tensor) -> Tensor:
        table = table if self.rest is None else self.rest(table)
        table[self.rows] = self.values.to(table)
        return table


def warm_start(model: TransE | TransA, trained_on: TriplesFactory, training: TriplesFactory) -> dict[str, Any]:
    """Return the ``model_kwargs`` with which TransA starts out scoring as a trained model does.

    Entities and relations are matched by label. Those that the model lacks start as usual.

    :param model: The trained model, such as ``result.model``.
    :param trained_on: Its triples, such as ``result.training``.
    :param training: The triples that TransA will be trained on.
    """
    options = _matching_options(model)
    old, new = Labels.of_factory(trained_on), Labels.of_factory(training)
    if (len(old.entities), len(old.relations)) != (model.num_entities, model.num_real_relations):
        raise ValueError("`trained_on` is not what the model was trained on: their numbers of labels differ")
    entities, relations = (
        torch.from_numpy(old.of_column(column).get_indexer(new.of_column(column))) for column in ("head", "relation")
    )
    if (entities < 0).all():
        raise ValueError(
            "The model shares no entity label with the training triples, so there is nothing to start from"
        )

    # An inverse relation that the model lacks is the relation itself, pointing the other way.
    signs, sources = torch.ones(len(relations)), relations * (1 + model.use_inverse_triples)
    if training.create_inverse_triples:
        signs = torch.tensor([1.0, 1.0 if model.use_inverse_triples else -1.0]).repeat(len(relations))
        sources = torch.stack([sources, sources + model.use_inverse_triples], dim=1).flatten()
    entity_rows, relation_rows = (entities >= 0).nonzero()[:, 0], (sources >= 0).nonzero()[:, 0]
    sources = sources[relation_rows]
    tables = model.entity_representations[0], model.relation_representations[0]
    entity_vectors, relation_vectors = (table._plain_forward().detach().cpu() for table in tables)
    if isinstance(model, TransA):
        options["metric_initializer"] = _CopyRows(relation_rows, model.metric_matrices.cpu()[sources])
    translations = signs[relation_rows, None] * relation_vectors[sources]
    return options | {
        "embedding_dim": entity_vectors.shape[1],
        "entity_initializer": _CopyRows(entity_rows, entity_vectors[entities[entity_rows]], xavier_uniform_),
        "relation_initializer": _CopyRows(relation_rows, translations, xavier_uniform_norm_),
        "entity_constrainer": tables[0].constrainer,
        "relation_constrainer": tables[1].constrainer,
    }


def fit_metric(model: TransE | TransA, trained_on: TriplesFactory, random_seed: int = 0) -> TransA:
    """Return a TransA with a trained model's vectors, and W_r set in one pass by the paper's rule.

    That is how the paper's authors' own code goes about it.
    """
    options: dict[str, Any] = warm_start(model, trained_on, trained_on) | {"metric_update": "paper"}
    transa = TransA(triples_factory=trained_on, random_seed=random_seed, **options).to(model.device)
    Adaptation(transa, trained_on).finish_epoch()
    return transa.eval()


def _matching_options(model: object) -> dict[str, Any]:
    if isinstance(model, TransA):
        options = {f"metric_{name}": getattr(model.metric_rule, name) for name in ("start", "scale", "norm", "mirrors")}
        return options | {"power_norm": model.interaction.power_norm}
    if not isinstance(model, TransE):
        raise TypeError(f"A warm start needs a TransE or a TransA, but got a {type(model).__name__}")
    if model.interaction.p == 1:
        return {"metric_start": "ones"}
    if model.interaction.p == 2:
        return {"metric_start": "identity", "power_norm": model.interaction.power_norm}
    raise ValueError(f"TransA can start from TransE's norm 1 or 2, but this one has {model.interaction.p}")

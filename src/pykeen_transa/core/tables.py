"""A trained TransA as plain tensors. Answering from them spares the seconds that importing PyKEEN takes."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
lazy from pykeen.models import Model
lazy from pykeen.nn.representation import constrainer_resolver

from .update import MetricRule

#: What answers come from: any PyKEEN model, or a TransA's tables.
type AnyModel = Model | Tables


@dataclass(frozen=True, eq=False)
class Tables:
    """All that decides a TransA's scores, under the model's own names. `plugin.tables` makes a model of it again."""

    entity_vectors: Tensor
    relation_vectors: Tensor
    metric_weights: Tensor
    irreflexive_rows: Tensor | None
    use_inverse_triples: bool
    #: The model's other options, in JSON, as far as they decide its scores or a warm start from it.
    options: dict[str, Any]

    @staticmethod
    def of(model: Any) -> Tables | None:
        """Return a TransA's tables, which share its memory, or None for a model of another kind."""
        if isinstance(model, Tables):
            return model
        if not hasattr(model, "metric_weights"):
            return None
        options = {f"metric_{name}": value for name, value in asdict(model.metric_rule).items()} | {
            "power_norm": model.interaction.power_norm,
            "irreflexive": model.irreflexive_rows is not None,
            "entity_constrainer": _constrainer_name(model.entity_representations[0]),
            "relation_constrainer": _constrainer_name(model.relation_representations[0]),
        }
        vectors = model.entity_vectors.detach(), model.relation_vectors.detach()
        return Tables(*vectors, model.metric_weights, model.irreflexive_rows, model.use_inverse_triples, options)

    @property
    def num_entities(self) -> int:
        return len(self.entity_vectors)

    @property
    def num_real_relations(self) -> int:
        return len(self.relation_vectors) // (1 + self.use_inverse_triples)

    @property
    def device(self) -> torch.device:
        return self.metric_weights.device

    @property
    def power_norm(self) -> bool:
        return self.options["power_norm"]

    @property
    def metric_rule(self) -> MetricRule:
        own = {name: value for name, value in self.options.items() if name.startswith("metric_")}
        return MetricRule(**{name.removeprefix("metric_"): value for name, value in own.items()})

    @property
    def metric_matrices(self) -> Tensor:
        return self.metric_weights if self.metric_weights.ndim == 3 else self.metric_weights.diag_embed()

    def with_rows(self, entities: Tensor, relations: Tensor, weights: Tensor) -> Self:
        """Return these tables in place of ours, on our device. They may have more rows."""
        entities, relations, weights = (table.detach().to(self.device) for table in (entities, relations, weights))
        rows = self.irreflexive_rows
        if rows is not None:  # A new relation counts as irreflexive.
            rows = torch.cat([rows, rows.new_ones(len(relations) - len(rows))])
        return replace(
            self, entity_vectors=entities, relation_vectors=relations, metric_weights=weights, irreflexive_rows=rows
        )


def _constrainer_name(representation: torch.nn.Module) -> str | None:
    """Return PyKEEN's name for the constrainer. A function of the user's own has none, and is not stored."""
    constrainer = getattr(representation, "constrainer", None)
    return next((name for name, known in constrainer_resolver.lookup_dict.items() if known is constrainer), None)

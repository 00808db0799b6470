"""The types of entities that each relation joins: its domain and its range, as the graph shows them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from ..core.inverses import row_of
from ..graph.labels import Labels


@dataclass(frozen=True)
class Domains:
    """Rules out an answer whose type never stands in that place. An entity without a type fits everywhere."""

    #: The number of each entity's type, or 0 if it has none.
    types: Tensor
    #: Whether each directed relation leads to each type, as (2 * relations, types + 1).
    leads_to: Tensor
    #: Which entities may be answers at all. RDF's blank nodes may not, as nobody can tell what they are.
    offered: Tensor

    @classmethod
    def of(cls, labels: Labels, triples: Tensor) -> Self:
        """Look the types up in the (n, 3) triples of a graph."""
        numbers, names = pd.factorize(pd.Series(labels.types, dtype=object).reindex(labels.entities))
        types = torch.from_numpy(numbers).long() + 1
        leads_to = torch.zeros(2 * len(labels.relations), len(names) + 1, dtype=torch.bool)
        leads_to[:, 0] = True
        heads, relations, tails = (triples if labels.types else triples[:0]).unbind(dim=1)
        leads_to[row_of(relations), types[tails]] = True
        leads_to[row_of(relations, inverse=True), types[heads]] = True
        return cls(types, leads_to, torch.tensor([not label.startswith("_:") for label in labels.entities.tolist()]))

    def unrestricted(self) -> Self:
        """Return domains that rule out no type."""
        return type(self)(torch.zeros_like(self.types), self.leads_to[:, :1], self.offered)

    def fits(self, triples: Tensor) -> Tensor:
        """Say for (n, 3) triples whether the head fits the relation, and whether the tail does, as (n, 2)."""
        rows = torch.stack([row_of(triples[:, 1], inverse=True), row_of(triples[:, 1])], dim=1)
        return self.leads_to[rows, self.types[triples[:, ::2]]]

    def groups(self, relations: Tensor) -> Iterator[tuple[Tensor, int]]:
        """Yield the positions of the relations that join the same types, with one of these relations."""
        groups = self._group_numbers[relations]
        for group in groups.unique():
            positions = (groups == group).nonzero()[:, 0]
            yield positions, int(relations[positions[0]])

    def narrow(self, entities: Tensor | None, relation: int, side: str) -> Tensor | None:
        """Keep the entities that may be a relation's "head" or "tail". None is all entities."""
        return _chosen(entities, self.offered & self.leads_to[row_of(relation, inverse=side == "head"), self.types])

    def peers(self, entity: int) -> Tensor | None:
        """Return the entities that may have the same type as this one. None is all."""
        own = self.types[entity]
        return _chosen(None, self.offered & ((self.types == own) | (self.types == 0) | (own == 0)))

    @cached_property
    def _group_numbers(self) -> Tensor:
        return self.leads_to.reshape(len(self.leads_to) // 2, -1).unique(dim=0, return_inverse=True)[1]


def _chosen(entities: Tensor | None, mask: Tensor) -> Tensor | None:
    if entities is not None:
        return entities[mask[entities]]
    return None if mask.all() else mask.nonzero()[:, 0]

"""A search among candidates, stated in plain tensors. `dense.py` or `kernels/` carries it out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.inverses import is_inverse, opposite, relation_of
from ..core.tables import AnyModel, Tables
from .known import IdLists


class ScoreOffsets(NamedTuple):
    """Query i scores entity e by `constants[i] + prior[prior_rows[i], e] + scale[i] * the model's score`.

    A few entities are `listed` for each query, and have the score in the same place of `listed_scores` instead.
    The numbers are float32, and are added up in float64. No scale is negative.
    """

    constants: Tensor
    prior: Tensor
    prior_rows: Tensor
    scale: Tensor
    listed: IdLists
    listed_scores: Tensor

    def only(self, queries: Tensor) -> ScoreOffsets:
        """Keep the offsets of these queries."""
        own = {name: getattr(self, name)[queries] for name in ("constants", "prior_rows", "scale")}
        return self._replace(listed=self.listed.only(queries), **own)

    def to(self, device: torch.device) -> ScoreOffsets:
        """Move them to a device."""
        tensors = {name: part.to(device) for name, part in self._asdict().items() if name != "listed"}
        return ScoreOffsets(listed=IdLists(*(part.to(device) for part in self.listed)), **tensors)

    def check(self, queries: int, entities: int) -> None:
        """Refuse offsets that do not fit the search, or that would make its comparisons meaningless."""
        if len(self.scale) != queries or self.prior.shape[1] != entities:
            raise ValueError(f"The score offsets are not for {queries} queries among {entities} entities")
        total = sum(part.sum() for part in (self.constants, self.prior, self.scale, self.listed_scores))
        if not torch.as_tensor(total).isfinite() or (self.scale < 0).any():
            raise ValueError("The score offsets must be finite, and their scales at least 0")


class Direction(NamedTuple):
    """One way to score each query: by a row of the model's relation tables, with the sign +1 or -1 for its vector."""

    rows: Tensor
    signs: Tensor


@dataclass(frozen=True)
class Search:
    """Queries (anchor, row, answer), with the candidates that they choose from and those that they leave out."""

    #: A TransA's tables, or a model of another kind.
    model: AnyModel
    #: Whether a model with inverse triples gives the mean of the triple's score and its inverse's.
    both_directions: bool
    queries: Tensor
    #: The ascending ids to choose from, and each entity's position among them, or -1.
    candidates: Tensor
    positions: Tensor
    #: Raw ranks count these like any other answer, and filtered ranks do not.
    known: IdLists
    #: Whether each query's own anchor ranks last, and is no answer.
    irreflexive: Tensor
    #: Their prior has a column for each candidate.
    offsets: ScoreOffsets | None

    def only(self, chosen: Tensor) -> Search:
        """Keep these queries."""
        queries, irreflexive = self.queries[chosen], self.irreflexive[chosen]
        offsets = self.offsets and self.offsets.only(chosen)
        return replace(self, queries=queries, known=self.known.only(chosen), irreflexive=irreflexive, offsets=offsets)

    @property
    def loops(self) -> Tensor:
        """The position of the candidate that would close each query's forbidden self-loop, or -1."""
        return self.positions[self.queries[:, 0]].where(self.irreflexive, -1)

    @property
    def directions(self) -> list[Direction]:
        """The ways in which the model scores the queries."""
        rows = self.queries[:, 1]
        if not self.model.use_inverse_triples:
            return [Direction(relation_of(rows), 1 - 2 * is_inverse(rows))]
        # With inverse triples, PyKEEN asks for heads as the tails of the inverse relation.
        forward = Direction(rows, torch.ones_like(rows))
        return [forward, Direction(opposite(rows), -forward.signs)] if self.both_directions else [forward]

    def points(self, tables: Tables, direction: Direction) -> Tensor:
        """Return the (queries, d) translated anchors, in float64."""
        anchors = widen(tables.entity_vectors[self.queries[:, 0]])
        return anchors + direction.signs[:, None] * tables.relation_vectors[direction.rows]


def widen(values: Tensor) -> Tensor:
    """Convert to float64, on every device that has it."""
    return values.to(torch.float32 if values.is_mps else torch.float64)


def product_tolerance(dim: int, dtype: torch.dtype) -> float:
    """Bound the rounding of a diagonal f as w.q^2 - 2 (w q).c + w.c^2, as a share of its first and last terms."""
    return (dim + 16) * torch.finfo(dtype).eps

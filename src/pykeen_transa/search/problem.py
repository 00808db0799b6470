"""A search among candidates, stated in plain tensors. `solve.py` carries it out."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ..core.tables import Tables
from .known import LeftOut
from .offsets import ScoreOffsets


@dataclass(frozen=True)
class Space:
    """A model's numbers."""

    #: (entities, d).
    entities: Tensor
    #: (relations, d).
    translations: Tensor
    #: (relations, d, d), or (relations, d) for diagonal matrices.
    weights: Tensor
    #: The number of mirrored pairs. It makes bounds tighter, and changes no result.
    mirrors: int
    power_norm: bool

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """Return a TransA's numbers, and None for any other model."""
        if (model := Tables.of(model)) is None:
            return None
        return cls(
            entities=model.entity_vectors.detach().to(model.metric_weights).contiguous(),
            translations=model.relation_vectors.detach(),
            weights=model.metric_weights,
            mirrors=model.metric_rule.mirrors,
            power_norm=model.power_norm,
        )

    def __post_init__(self) -> None:
        # Comparisons with NaN would win every query rank 1, and an overflow leads to NaN.
        reach = 2 * _largest(self.entities) + _largest(self.translations)
        lightest, heaviest = self.weights.aminmax()
        if not (4 * reach.square() * heaviest * self.weights[0].numel()).isfinite():
            raise RuntimeError("The model holds NaN, infinite or huge values: its training diverged.")
        if lightest < 0:
            raise ValueError("The model's matrices have a negative entry, which TransA's never do.")

    @property
    def diagonal(self) -> bool:
        """Whether the matrices are stored as their diagonals."""
        return self.weights.ndim == 2


class Direction(NamedTuple):
    """One way to score each query: by its (queries,) row of the relations' tables, added or subtracted."""

    rows: Tensor
    sign: int


@dataclass(frozen=True)
class Search:
    """Query i asks for the candidates closest to entity `anchors[i]`, translated by its relation.

    With two directions, the model's score is the mean of their scores.
    """

    space: Space
    anchors: Tensor
    directions: tuple[Direction, ...]
    #: (candidates, d).
    candidates: Tensor
    left_out: LeftOut
    offsets: ScoreOffsets | None

    def __len__(self) -> int:
        return len(self.anchors)

    def __getitem__(self, queries: Tensor) -> Search:
        return replace(
            self,
            anchors=self.anchors[queries],
            directions=tuple(Direction(rows[queries], sign) for rows, sign in self.directions),
            left_out=self.left_out[queries],
            offsets=None if self.offsets is None else self.offsets[queries],
        )

    def points(self, direction: Direction) -> Tensor:
        """Return the (queries, d) translated anchors, in float64."""
        anchors = widen(self.space.entities[self.anchors])
        return anchors + direction.sign * self.space.translations[direction.rows]


class Best(NamedTuple):
    """Each query's best candidates, as (queries, k). Past its last one, these hold -1, -inf and NaN."""

    positions: Tensor
    scores: Tensor
    distances: Tensor


def widen(values: Tensor) -> Tensor:
    """Convert to float64, on every device that has it."""
    return values.to(torch.float32 if values.is_mps else torch.float64)


def _largest(values: Tensor) -> Tensor:
    lowest, highest = values.aminmax()
    return torch.maximum(-lowest, highest)

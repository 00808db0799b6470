"""What a search may add to the model's score."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .ragged import IdLists


@dataclass(frozen=True)
class SparseOffsets(IdLists):
    """A few candidates for each query, which each get the float32 value in the same place of `values`."""

    values: Tensor

    def renumbered(self, numbers: Tensor) -> Self:
        return replace(super().renumbered(numbers), values=self.values[numbers[self.ids] >= 0])


@dataclass(frozen=True)
class ScoreOffsets:
    """Query i scores candidate c by `scale[i] * model's score + prior[prior_rows[i], c] + its sparse offset`.

    The prior and the sparse offset are added in float32, and make the pair's offset. The rest is done in float64.
    """

    #: (queries,), of any sign.
    scale: Tensor
    #: (rows, candidates).
    prior: Tensor
    #: (queries,).
    prior_rows: Tensor
    sparse: SparseOffsets | None = None

    def __getitem__(self, queries: Tensor) -> ScoreOffsets:
        sparse = None if self.sparse is None else self.sparse[queries]
        return ScoreOffsets(self.scale[queries], self.prior, self.prior_rows[queries], sparse)

    def to(self, device: torch.device) -> ScoreOffsets:
        """Move them to a device."""
        sparse = (
            None if self.sparse is None else SparseOffsets(*(each.to(device) for each in vars(self.sparse).values()))
        )
        return ScoreOffsets(self.scale.to(device), self.prior.to(device), self.prior_rows.to(device), sparse)

    def among(self, candidates: Tensor, positions: Tensor) -> ScoreOffsets:
        """Keep only some ascending candidates. `positions` has each id's place among them, or -1."""
        sparse = None if self.sparse is None else self.sparse.renumbered(positions)
        return ScoreOffsets(self.scale, self.prior[:, candidates], self.prior_rows, sparse)

    def dense(self) -> Tensor:
        """Return the (queries, candidates) sums of prior and sparse offsets."""
        offsets = self.prior[self.prior_rows]
        if self.sparse is not None:
            queries, places = self.sparse.entries()
            offsets[queries, self.sparse.ids[places]] += self.sparse.values[places]
        return offsets

    def check(self, queries: int, candidates: int) -> None:
        """Refuse offsets that do not fit the search. The kernels would read past their ends."""
        if self.scale.shape != (queries,) or self.prior_rows.shape != (queries,):
            raise ValueError(f"scale and prior_rows need one entry for each of the {queries} queries")
        if self.prior.ndim != 2 or self.prior.shape[1] != candidates:
            raise ValueError(f"prior needs the shape (rows, {candidates}), but has {tuple(self.prior.shape)}")
        if ((self.prior_rows < 0) | (self.prior_rows >= len(self.prior))).any():
            raise ValueError(f"prior_rows must go from 0 to {len(self.prior) - 1}")
        numbers = [self.scale, self.prior]
        if self.sparse is not None:
            _check_sparse(self.sparse, queries, candidates)
            numbers.append(self.sparse.values)
        if not all(each.dtype == torch.float32 and each.sum().isfinite() for each in numbers):
            raise ValueError("scale, prior and the sparse offsets must be finite and float32")


def _check_sparse(sparse: SparseOffsets, queries: int, candidates: int) -> None:
    starts, stops, ids = sparse.starts, sparse.stops, sparse.ids
    if starts.shape != (queries,) or stops.shape != (queries,) or ids.shape != sparse.values.shape:
        raise ValueError("The sparse offsets need a start and a stop for each query, and a value for each id")
    if ((starts < 0) | (starts > stops) | (stops > len(ids))).any():
        raise ValueError("The sparse offsets' starts and stops must be ranges within its ids")
    if len(ids) and not 0 <= ids.min() <= ids.max() < candidates:
        raise ValueError(f"The sparse offsets' ids must go from 0 to {candidates - 1}")
    # The ids may start over only where a list starts.
    restarts = (ids[1:] <= ids[:-1]).nonzero()[:, 0] + 1
    before_stop = torch.searchsorted(restarts, stops.contiguous())
    if (before_stop > torch.searchsorted(restarts, starts.contiguous(), right=True)).any():
        raise ValueError("Each query's ids of sparse offsets must be distinct and ascending")

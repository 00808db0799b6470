"""What a search may add to the model's score."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .ragged import IdLists


@dataclass(frozen=True)
class Bonus(IdLists):
    """A few candidates for each query, which each get the float32 value in the same place of `values`."""

    values: Tensor

    def renumbered(self, numbers: Tensor) -> Self:
        return replace(super().renumbered(numbers), values=self.values[numbers[self.ids] >= 0])


@dataclass(frozen=True)
class Terms:
    """Query i gives candidate c the score `scale[i] * model's score + prior[prior_rows[i], c] + bonus`.

    The prior and the bonus are added in float32, and make the pair's offset. The rest is done in float64.
    """

    #: (queries,), of any sign.
    scale: Tensor
    #: (rows, candidates).
    prior: Tensor
    #: (queries,).
    prior_rows: Tensor
    bonus: Bonus | None = None

    def __getitem__(self, queries: Tensor) -> "Terms":
        bonus = None if self.bonus is None else self.bonus[queries]
        return Terms(self.scale[queries], self.prior, self.prior_rows[queries], bonus)

    def to(self, device: torch.device) -> "Terms":
        """Move them to a device."""
        bonus = None if self.bonus is None else Bonus(*(each.to(device) for each in vars(self.bonus).values()))
        return Terms(self.scale.to(device), self.prior.to(device), self.prior_rows.to(device), bonus)

    def among(self, candidates: Tensor, positions: Tensor) -> "Terms":
        """Keep only some ascending candidates. `positions` has each id's place among them, or -1."""
        bonus = None if self.bonus is None else self.bonus.renumbered(positions)
        return Terms(self.scale, self.prior[:, candidates], self.prior_rows, bonus)

    def offsets(self) -> Tensor:
        """Return the (queries, candidates) sums of prior and bonus."""
        offsets = self.prior[self.prior_rows]
        if self.bonus is not None:
            queries, places = self.bonus.entries()
            offsets[queries, self.bonus.ids[places]] += self.bonus.values[places]
        return offsets

    def check(self, queries: int, candidates: int) -> None:
        """Refuse terms that do not fit the search. The kernels would read past their ends."""
        if self.scale.shape != (queries,) or self.prior_rows.shape != (queries,):
            raise ValueError(f"scale and prior_rows need one entry for each of the {queries} queries")
        if self.prior.ndim != 2 or self.prior.shape[1] != candidates:
            raise ValueError(f"prior needs the shape (rows, {candidates}), but has {tuple(self.prior.shape)}")
        if ((self.prior_rows < 0) | (self.prior_rows >= len(self.prior))).any():
            raise ValueError(f"prior_rows must go from 0 to {len(self.prior) - 1}")
        numbers = [self.scale, self.prior]
        if self.bonus is not None:
            _check_bonus(self.bonus, queries, candidates)
            numbers.append(self.bonus.values)
        if not all(each.dtype == torch.float32 and each.sum().isfinite() for each in numbers):
            raise ValueError("scale, prior and the bonus's values must be finite and float32")


def _check_bonus(bonus: Bonus, queries: int, candidates: int) -> None:
    starts, stops, ids = bonus.starts, bonus.stops, bonus.ids
    if starts.shape != (queries,) or stops.shape != (queries,) or ids.shape != bonus.values.shape:
        raise ValueError("The bonus needs a start and a stop for each query, and a value for each id")
    if ((starts < 0) | (starts > stops) | (stops > len(ids))).any():
        raise ValueError("The bonus's starts and stops must be ranges within its ids")
    if len(ids) and not 0 <= ids.min() <= ids.max() < candidates:
        raise ValueError(f"The bonus's ids must go from 0 to {candidates - 1}")
    # The ids may start over only where a list starts.
    restarts = (ids[1:] <= ids[:-1]).nonzero()[:, 0] + 1
    before_stop = torch.searchsorted(restarts, stops.contiguous())
    if (before_stop > torch.searchsorted(restarts, starts.contiguous(), right=True)).any():
        raise ValueError("Each query's bonus ids must be distinct and ascending")

"""A list of ids for each query."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad


@dataclass(frozen=True)
class IdLists:
    """Query i has the distinct, ascending ids `ids[starts[i]:stops[i]]`. Queries may share theirs."""

    starts: Tensor
    stops: Tensor
    ids: Tensor

    def __getitem__(self, queries: Tensor) -> Self:
        return replace(self, starts=self.starts[queries], stops=self.stops[queries])

    @property
    def lengths(self) -> Tensor:
        """Each query's number of ids."""
        return self.stops - self.starts

    def entries(self) -> tuple[Tensor, Tensor]:
        """Return, for each entry of each list in turn, its query and its place in `ids`."""
        lengths = self.lengths
        queries = torch.repeat_interleave(lengths)
        shifts = self.stops - lengths.cumsum(0)
        return queries, torch.arange(len(queries), device=queries.device) + shifts[queries]

    def mask(self, width: int) -> Tensor:
        """Return the (queries, width) mask of the listed ids."""
        queries, places = self.entries()
        mask = torch.zeros(len(self.starts), width, dtype=torch.bool, device=self.ids.device)
        mask[queries, self.ids[places]] = True
        return mask

    def renumbered(self, numbers: Tensor) -> Self:
        """Replace each id by `numbers[id]`, which keeps their order, or drop it where that is -1."""
        ids = numbers[self.ids]
        kept = ids >= 0
        kept_before = pad(kept.cumsum(0), (1, 0))
        return replace(self, starts=kept_before[self.starts], stops=kept_before[self.stops], ids=ids[kept])

"""Each query's known answers, which filtered ranks and predictions leave out."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class KnownAnswers:
    """Query i has the distinct, ascending answers `answers[starts[i]:stops[i]]`. Equal queries share theirs."""

    answers: Tensor
    starts: Tensor
    stops: Tensor

    @classmethod
    def find(cls, query_keys: Tensor, keys: Tensor, answers: Tensor, candidates: int) -> Self:
        """Match queries to the facts (`keys[j]`, `answers[j]`) by key. Answers are below `candidates`."""
        distinct, groups = query_keys.unique(return_inverse=True)
        relevant = torch.isin(keys, distinct)
        codes = (torch.searchsorted(distinct, keys[relevant]) * candidates + answers[relevant]).unique()
        starts, stops = (torch.searchsorted(codes, (groups + step) * candidates) for step in (0, 1))
        return cls(codes % candidates, starts, stops)

    def __getitem__(self, queries: Tensor) -> "KnownAnswers":
        return KnownAnswers(self.answers, self.starts[queries], self.stops[queries])

    def mask(self, candidates: int) -> Tensor:
        """Return the (queries, candidates) mask of known answers."""
        counts = self.stops - self.starts
        rows = torch.repeat_interleave(counts)
        positions = torch.arange(len(rows), device=rows.device) + (self.stops - counts.cumsum(0))[rows]
        mask = torch.zeros(len(counts), candidates, dtype=torch.bool, device=rows.device)
        mask[rows, self.answers[positions]] = True
        return mask

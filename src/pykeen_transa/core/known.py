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
    def find(cls, queries: Tensor, facts: Tensor, candidates: Tensor) -> Self:
        """Match (n, 2) queries to (m, 3) facts, whose last column is the answer.

        Answers become positions among the ascending ids `candidates`. Those that are no candidate are dropped.
        """
        distinct, groups = (queries[:, 0] << 31 | queries[:, 1]).unique(return_inverse=True)
        keys, size = facts[:, 0] << 31 | facts[:, 1], max(1, len(candidates))
        relevant = torch.isin(keys, distinct)
        keys, answers = keys[relevant], facts[relevant, 2]
        codes = torch.searchsorted(distinct, keys) * size + torch.searchsorted(candidates, answers)
        codes = codes[torch.isin(answers, candidates)].unique()
        starts, stops = (torch.searchsorted(codes, (groups + step) * size) for step in (0, 1))
        return cls(codes % size, starts, stops)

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

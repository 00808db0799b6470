"""Which answers a query leaves out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .ragged import IdLists


class KnownAnswers:
    """Triples, sorted once so that each query finds its known answers by bisection."""

    def __init__(self, triples: Tensor, column: int, entities: int, relations: int) -> None:
        """Index (m, 3) triples for queries that ask for `column`."""
        if entities * entities * relations >= 2**63:
            raise ValueError(f"{entities:,} entities and {relations:,} relations are too many to number all triples")
        sizes = entities, relations, entities
        self._first, self._second = (i for i in range(3) if i != column)
        self._column, self._seconds, self._answers = column, sizes[self._second], sizes[column]
        self._codes = (self._lowest_codes(triples) + triples[:, column]).unique()
        self._ids = self._codes % self._answers

    def of(self, queries: Tensor) -> IdLists:
        """Return the known answers of (n, 3) queries, whatever the column in question holds."""
        lowest = self._lowest_codes(queries)
        starts = torch.searchsorted(self._codes, lowest)
        return IdLists(starts, torch.searchsorted(self._codes, lowest + self._answers), self._ids)

    def contain(self, triples: Tensor) -> Tensor:
        """Say which of the (n, 3) triples are known."""
        codes = self._lowest_codes(triples) + triples[:, self._column]
        return torch.searchsorted(self._codes, codes, right=True) > torch.searchsorted(self._codes, codes)

    def _lowest_codes(self, triples: Tensor) -> Tensor:
        return (triples[:, self._first] * self._seconds + triples[:, self._second]) * self._answers


@dataclass(frozen=True)
class LeftOut:
    """The candidates that are no answer to each query, by their positions among all `candidates`."""

    candidates: int
    #: Raw ranks count these like any other, and filtered ranks do not.
    known: IdLists
    #: (queries,): the candidate that would close a self-loop of an irreflexive relation, or -1. It ranks last.
    loops: Tensor

    def __getitem__(self, queries: Tensor) -> LeftOut:
        return LeftOut(self.candidates, self.known[queries], self.loops[queries])

    def loop_mask(self) -> Tensor:
        """Return the (queries, candidates) mask of the self-loops."""
        return self.loops[:, None] == torch.arange(self.candidates, device=self.loops.device)

    def mask(self) -> Tensor:
        """Return the (queries, candidates) mask of all that is left out."""
        return self.known.mask(self.candidates) | self.loop_mask()

"""The known answers of queries. A query is (anchor, row, answer), with the directed relation ids of `core.inverses`."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import distinct
from ..core.inverses import opposite, row_of


class IdLists(NamedTuple):
    """Query i has the distinct, ascending ids `ids[starts[i]:stops[i]]`. Queries may share theirs."""

    starts: Tensor
    stops: Tensor
    ids: Tensor

    def only(self, queries: Tensor) -> IdLists:
        """Keep the lists of these queries."""
        return IdLists(self.starts[queries], self.stops[queries], self.ids)

    def entries(self) -> tuple[Tensor, Tensor]:
        """Return, for each entry of each list in turn, its query and its place in `ids`."""
        lengths = self.stops - self.starts
        queries = torch.repeat_interleave(lengths)
        shifts = self.stops - lengths.cumsum(0)
        return queries, torch.arange(len(queries), device=queries.device) + shifts[queries]


class AnswerIndex:
    """Triples in both directions, sorted once so that each query finds its answers by bisection."""

    def __init__(self, triples: Tensor, entities: int, relations: int) -> None:
        """Index (m, 3) triples, on their device."""
        if 2 * entities * entities * relations >= 2**63:
            raise ValueError(f"{entities:,} entities and {relations:,} relations are too many to number all triples")
        self._entities, self._rows = entities, 2 * relations
        heads, kinds, tails = triples.cpu().numpy().T  # NumPy sorts, and fills large arrays, several times quicker.
        rows = row_of(kinds)
        codes = distinct(np.append(self._code(heads, rows, tails), self._code(tails, opposite(rows), heads)))
        self._codes = torch.from_numpy(codes).to(triples.device)
        self._answers = torch.from_numpy(codes % entities).to(triples.device)

    def of(self, queries: Tensor) -> IdLists:
        """Return the known answers of (n, 3) queries, whatever their last column holds."""
        lowest = self._code(queries[:, 0], queries[:, 1], 0)
        starts, stops = (torch.searchsorted(self._codes, code) for code in (lowest, lowest + self._entities))
        return IdLists(starts, stops, self._answers)

    def pairs(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return, on the CPU, all known answers in turn: the number of the query, and the query with that answer."""
        owners, places = self.of(queries.to(self._codes.device)).entries()
        return owners.cpu(), torch.column_stack([queries[owners.cpu(), :2], self._answers[places].cpu()])

    def mean_answers(self) -> np.ndarray:
        """Return, for each row, the mean number of answers of its queries that have any."""
        queries = self._codes.cpu().numpy() // self._entities
        answers, asked = (np.bincount(each % self._rows, minlength=self._rows) for each in (queries, distinct(queries)))
        return answers / asked.clip(1)

    def contains(self, queries: Tensor) -> Tensor:
        """Say which of the (n, 3) queries have a known answer in their last column."""
        codes = self._code(*queries.to(self._codes.device).unbind(dim=1))
        is_known = torch.searchsorted(self._codes, codes, right=True) > torch.searchsorted(self._codes, codes)
        return is_known.to(queries.device)

    def _code[Ids: (Tensor, np.ndarray)](self, anchors: Ids, rows: Ids, answers: Ids | int) -> Ids:
        return (anchors * self._rows + rows) * self._entities + answers

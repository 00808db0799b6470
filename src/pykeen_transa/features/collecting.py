"""The pair families' tallies for many queries, in batches of bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from ..core.arrays import distinct
from ..graph.index import GraphIndex
from ..ops.backends.numba.threads import run_in_parts
from ..search.known import IdLists
from .family import PairFamily
from .tally import Candidates, Tally, side_by_side, union

#: A batch has at most this many distinct queries.
_QUERIES = 4096
#: A batch has so few distinct rows that a number for each row and each entity, or each other row, is at most this many.
_TABLE = 2**24
#: But it may have this many, as each batch reads all entities' vectors, which take about as much memory.
_ROWS = 64
#: Roughly the steps that a query takes, for the choice of threads.
_WORK = 2**15


@dataclass(frozen=True)
class Batch:
    """Some distinct queries, each with the candidates that any pair family lists."""

    #: The numbers of the queries that were asked, and which of the distinct ones each is.
    numbers: Tensor
    places: Tensor
    #: The distinct queries.
    anchors: Tensor
    rows: Tensor
    #: Query i has the ascending candidates `ids[starts[i]:starts[i + 1]]`, each with a row of `tallies`.
    starts: Tensor
    ids: Tensor
    tallies: Tensor

    @cached_property
    def owners(self) -> Tensor:
        """The distinct query that each candidate belongs to."""
        return torch.repeat_interleave(self.starts.diff())

    def find(self, places: Tensor, candidates: Tensor) -> Tensor:
        """Return where in `ids` some candidates of the distinct queries at `places` are, or -1."""
        keys, wanted = self.owners << 32 | self.ids, places << 32 | candidates
        found = torch.searchsorted(keys, wanted)
        return found.where(pad(keys, (0, 1), value=-1)[found] == wanted, -1)

    def tallies_of(self, places: Tensor, candidates: Tensor) -> Tensor:
        """Return the tallies of any such candidates. They are zero for one that is not listed."""
        found = self.find(places, candidates)
        tallies = self.tallies.new_zeros(len(found), self.tallies.shape[1])
        tallies[found >= 0] = self.tallies[found[found >= 0]]
        return tallies


def collect(
    graph: GraphIndex, families: Sequence[PairFamily], anchors: Tensor, rows: Tensor, wanted: Tensor | None = None
) -> Iterator[Batch]:
    """Yield each query (anchor, row, ?) in one batch. Equal queries are counted once.

    :param wanted: A candidate for each query. Only these are then listed, which is quicker.
    """
    keys, distinct_of, counts = (rows << 32 | anchors).unique(return_inverse=True, return_counts=True)
    queries = torch.stack([keys & 0xFFFFFFFF, keys >> 32], dim=1).numpy()
    askers = IdLists(counts.cumsum(0) - counts, counts.cumsum(0), distinct_of.argsort(stable=True))
    most_rows = max(_ROWS, _TABLE // max(graph.entity_count, graph.row_count))
    workers: dict[int, _Worker] = {}
    results: dict[int, tuple[ndarray, ...]] = {}

    def work(part: int, parts: int, _: ndarray, numbers: ndarray) -> None:
        if part not in workers:
            workers[part] = _Worker(graph, families, min(_QUERIES, len(queries)))
        done, found = workers[part].collect(queries, numbers[part::parts])
        if wanted is None:
            starts, ids = union(found, len(done))
        else:
            places, entries = askers.only(torch.from_numpy(done)).entries()
            pairs = distinct((places << 32 | wanted[askers.ids[entries]]).numpy())
            starts, ids = np.searchsorted(pairs >> 32, np.arange(len(done) + 1)), pairs & 0xFFFFFFFF
        results[part] = done, np.diff(starts), ids, side_by_side(found, starts, ids)

    pending, unread = np.arange(0), 0
    while len(pending) or unread < len(queries):
        # What an earlier batch had no room for comes first.
        stop = min(len(queries), unread + _QUERIES - len(pending))
        pending, unread = np.append(pending, np.arange(unread, stop)), stop
        tried = pending[np.unique(queries[pending, 1], return_inverse=True)[1] < most_rows]
        results.clear()
        run_in_parts(work, tried, work=len(tried) * _WORK)
        parts = zip(*(results[part] for part in sorted(results)), strict=True)
        done, counts, ids, tallies = (torch.from_numpy(np.concatenate(part)) for part in parts)
        pending = np.setdiff1d(pending, done, assume_unique=True)

        places, entries = askers.only(done).entries()
        starts = pad(counts.cumsum(0), (1, 0))
        yield Batch(askers.ids[entries], places, keys[done] & 0xFFFFFFFF, keys[done] >> 32, starts, ids, tallies)


class _Worker:
    """One thread's tallies."""

    def __init__(self, graph: GraphIndex, families: Sequence[PairFamily], queries: int) -> None:
        self._graph, self._families = graph, families
        self._tallies = [Tally.of(graph, family.width, queries) for family in families]
        self._order = list(range(len(families)))

    def collect(self, queries: ndarray, numbers: ndarray) -> tuple[ndarray, list[Candidates]]:
        """Return the numbers of the queries that were done, and each family's candidates."""
        for i in tuple(self._order):
            done = self._families[i].collect(self._graph, queries[numbers], self._tallies[i])
            if done < len(numbers):  # The family that runs out of room goes first, so that the others waste no work.
                self._order.insert(0, self._order.pop(self._order.index(i)))
                numbers = numbers[:done]
        return numbers, [tally.found for tally in self._tallies]

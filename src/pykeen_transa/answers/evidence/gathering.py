"""The signs of many queries, in batches of bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...graph.index import GraphIndex
from .rules import Rules, room_for_paths
from .signs import SIGNS

#: A batch has at most this many distinct queries, and a thread stops at about this many candidates.
_QUERIES, _CANDIDATES = 4096, 2**19
#: A batch has so few distinct rows that a number for each row and each entity, or each other row, is at most this many.
_TABLE = 2**24
#: Roughly the steps that a query takes, for the choice of threads.
_WORK = 2**15


@dataclass(frozen=True)
class Batch:
    """Some distinct queries, each with the candidates that any sign touches."""

    #: The numbers of the queries that were asked, and which of the distinct ones each is.
    numbers: Tensor
    places: Tensor
    #: The distinct queries.
    anchors: Tensor
    rows: Tensor
    #: Query i has the ascending candidates `ids[starts[i]:starts[i + 1]]`.
    starts: Tensor
    ids: Tensor
    #: Of shape (ids, SIGNS).
    signs: Tensor

    @cached_property
    def owners(self) -> Tensor:
        """The distinct query that each candidate belongs to."""
        return torch.repeat_interleave(self.starts.diff())

    def signs_of(self, places: Tensor, candidates: Tensor) -> Tensor:
        """Return the signs of any candidates of the distinct queries at `places`. They are zero if untouched."""
        keys, wanted = self.owners << 32 | self.ids, places << 32 | candidates
        found = torch.searchsorted(keys, wanted).clamp_max(len(keys) - 1)
        return self.signs[found] * (keys[found] == wanted)[:, None]


def gather(graph: GraphIndex, rules: Rules, anchors: Tensor, rows: Tensor) -> Iterator[Batch]:
    """Yield each query (anchor, row, ?) in one batch. Equal queries are counted once."""
    from ...ops.backends.numba.threads import run_in_parts

    keys, distinct_of = (rows << 32 | anchors).unique(return_inverse=True)
    queries = torch.stack([keys & 0xFFFFFFFF, keys >> 32], dim=1).numpy()
    askers, asker_counts = distinct_of.argsort(stable=True), distinct_of.bincount()
    asker_starts = asker_counts.cumsum(0) - asker_counts
    most_rows = max(1, _TABLE // max(graph.entity_count, graph.row_count))
    workers: dict[int, _Worker] = {}
    results: dict[int, tuple[ndarray, ...]] = {}

    def work(part: int, parts: int, _: ndarray, numbers: ndarray) -> None:
        if part not in workers:
            workers[part] = _Worker(graph, rules)
        results[part] = workers[part].gather(queries, numbers[part::parts])

    pending, unread = np.arange(0), 0
    while len(pending) or unread < len(queries):
        # What an earlier batch had no room for comes first.
        stop = min(len(queries), unread + _QUERIES - len(pending))
        pending, unread = np.append(pending, np.arange(unread, stop)), stop
        tried = pending[np.unique(queries[pending, 1], return_inverse=True)[1] < most_rows]
        results.clear()
        run_in_parts(work, tried, work=len(tried) * _WORK)
        parts = zip(*(results[part] for part in sorted(results)), strict=True)
        done, counts, ids, signs = (torch.from_numpy(np.concatenate(part)) for part in parts)
        pending = np.setdiff1d(pending, done, assume_unique=True)

        places = torch.repeat_interleave(asker_counts[done])
        skipped = asker_starts[done] - (asker_counts[done].cumsum(0) - asker_counts[done])
        numbers = askers[torch.arange(len(places)) + skipped[places]]
        starts = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
        yield Batch(numbers, places, keys[done] & 0xFFFFFFFF, keys[done] >> 32, starts, ids, signs)


class _Worker:
    """One thread's working memory."""

    def __init__(self, graph: GraphIndex, rules: Rules) -> None:
        from .kernels import Tally

        entities, voters = graph.entity_count, max(graph.entity_count, len(graph.group_rows)) + 1
        self.graph, self.rules, self.paths = graph, rules, room_for_paths(rules.reach)
        self.tally = Tally(
            signs=np.zeros((entities, SIGNS), np.float32),
            touched=np.zeros(entities // 32 + 1, np.int64),
            answers=np.zeros(entities, np.int32),
            votes=np.zeros(voters, np.int32),
            voted=np.empty(voters, np.int32),
        )
        self.ids = np.empty(_CANDIDATES + entities, np.int64)
        self.signs = np.empty((_CANDIDATES + entities, SIGNS), np.float32)

    def gather(self, queries: ndarray, numbers: ndarray) -> tuple[ndarray, ...]:
        """Return the numbers of the queries that were done, and their candidates' counts, ids and signs."""
        from . import kernels

        starts = np.zeros(len(numbers) + 1, np.int64)
        found = starts[1:], self.ids, self.signs
        rules = self.rules
        done = kernels.gather(self.graph, rules.reach, rules.table, queries[numbers], self.paths, self.tally, found)
        return numbers[:done], np.diff(starts[: done + 1]), self.ids[: starts[done]], self.signs[: starts[done]]

"""The paths between a triple's ends, and how often the pairs that such paths link have its relation."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..core.arrays import distinct, ranges
from ..core.inverses import opposite
from ..features import walks
from ..features.rules import Rules
from ..graph.index import GraphIndex

#: The most patterns that are shown for a triple.
_PATTERNS = 5
#: A pattern with more paths than this is counted between a sample of its starts and a sample of its ends.
_MOST_PATHS = 200_000
_FEWEST_ENDS = 64
#: The adjacency matrices that are kept at a time. Each has a number for every entity.
_MATRICES = 64

#: The directed relation ids along a path.
type Pattern = tuple[int, ...]


class Count(NamedTuple):
    """Of so many cases, so many have the relation."""

    holds: int
    cases: int
    sampled: bool = False


class PathCounts:
    """Counts paths that visit no entity twice. Unlike the features, the counts include those through hubs."""

    def __init__(self, graph: GraphIndex, rules: Rules) -> None:
        self._graph, self._rules = graph, rules
        self._shuffled = np.random.default_rng(0).permutation(graph.entity_count)
        self._adjacency = lru_cache(_MATRICES)(graph.adjacency)
        self.pairs = cache(self._pairs)  # Many triples share a pattern.

    def strongest(self, anchor: int, row: int, answer: int) -> list[Pattern]:
        """Return the most reliable patterns that lead from the anchor to the answer."""
        graph, rules = self._graph, self._rules
        edges, others = graph.edges_of(anchor), graph.edges_of(answer)
        if others.stop - others.start < edges.stop - edges.start:
            return list(map(_turned, self.strongest(answer, opposite(row), anchor)))
        room, found = rules.limits.room(), set()
        for edge in range(edges.start, edges.stop):
            paths = room[: walks.walk(graph, rules.limits, anchor, edge, room)]
            found.update(paths[paths[:, walks.END] == answer, walks.PATTERN].tolist())
        keys = np.array(sorted(found), np.int64)
        confidences = rules.confidences(keys, row)
        chosen = np.argsort(-confidences, kind="stable")[:_PATTERNS]
        return [tuple(rules.steps_of(keys[i])) for i in chosen if confidences[i] > 0]

    def between(self, pattern: Pattern, start: int, end: int) -> tuple[list[int], int]:
        """Return the pattern's path between two entities that has the most specific middles, and how many there are."""
        paths = self._paths(pattern, np.array([start]), self._walks(pattern, np.array([end])))
        best = self._graph.degrees()[paths[1:-1]].prod(axis=0).argmin()
        return paths[:, best].tolist(), paths.shape[1]

    def _pairs(self, pattern: Pattern, row: int) -> Count:
        """Count the pairs that the pattern links, and those of them that `row` links too."""
        counts = self._walks(pattern, self._shuffled)
        starts, total = self._in_random_order(counts[0]), counts[0].sum()
        if total > _MOST_PATHS:
            # Near a hub, a few starts would use up all paths. With fewer ends there is room for as many starts.
            ends = self._in_random_order(self._walks(_turned(pattern), self._shuffled)[0])
            ends = ends[: max(_FEWEST_ENDS, int(math.sqrt(_MOST_PATHS / total * len(starts) * len(ends))))]
            counts = self._walks(pattern, ends)
            starts = self._in_random_order(counts[0])
            starts = starts[: max(1, np.searchsorted(counts[0][starts].cumsum(), _MOST_PATHS, side="right"))]
        paths = self._paths(pattern, starts, counts)
        pairs = distinct(paths[0] << 32 | paths[-1])
        positions, targets = self._graph.follow(starts, row)
        linked = np.sort(starts[positions] << 32 | targets)
        holds = np.count_nonzero(pairs.searchsorted(linked, side="right") > pairs.searchsorted(linked))
        return Count(int(holds), len(pairs), bool(total > _MOST_PATHS))

    def _walks(self, pattern: Pattern, ends: ndarray) -> list[ndarray]:
        """For each place along the pattern, count the walks from every entity there to the ends."""
        counts = [np.bincount(ends, minlength=self._graph.entity_count)]
        for step in pattern[::-1]:
            counts.insert(0, self._adjacency(step) @ counts[0])
        return counts

    def _paths(self, pattern: Pattern, starts: ndarray, counts: list[ndarray]) -> ndarray:
        """Return the paths from the starts to the ends that `_walks` counted for, each as a column of entities."""
        paths = starts[None]
        for step, onward in zip(pattern, counts[1:], strict=True):
            # Many paths may pass one hub, so its dead ends are dropped before its edges are repeated for each.
            middles = distinct(paths[-1])
            positions, targets = self._graph.follow(middles, step)
            is_useful = onward[targets] > 0
            sizes = np.bincount(middles[positions[is_useful]], minlength=middles.max(initial=0) + 1)
            owners, places = ranges((sizes.cumsum() - sizes)[paths[-1]], sizes[paths[-1]])
            paths = np.vstack([paths.take(owners, axis=1), targets[is_useful][places]])
            paths = paths.compress((paths[:-1] != paths[-1]).all(axis=0), axis=1)
        return paths

    def _in_random_order(self, counts: ndarray) -> ndarray:
        """Return the entities whose count is not zero."""
        return self._shuffled[counts[self._shuffled] > 0]


def _turned(pattern: Pattern) -> Pattern:
    return tuple(map(opposite, pattern[::-1]))

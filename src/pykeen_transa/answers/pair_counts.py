"""How often a pattern of paths goes with a relation, counted over distinct pairs and through hubs too."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray
lazy from scipy import sparse

from ..core.inverses import opposite
from ..graph.index import GraphIndex

#: A pattern with more paths than this is counted between a sample of its starts and a sample of its ends.
_MOST_PATHS = 200_000
_FEWEST_ENDS = 64
#: The adjacency matrices that are kept at a time. Each has a number for every entity.
_MATRICES = 64


class Count(NamedTuple):
    """Of so many cases, so many have the relation."""

    holds: int
    cases: int
    sampled: bool = False


class PairCounts:
    """Counts in one graph. Many triples share a pattern, so each is counted once."""

    def __init__(self, graph: GraphIndex) -> None:
        self._graph = graph
        self._shuffled = np.random.default_rng(0).permutation(graph.entity_count)
        self._adjacency = lru_cache(_MATRICES)(graph.adjacency)
        self._counts = cache(self._count)

    def count(self, steps: list[int], row: int) -> Count:
        """Count the pairs that a path along these rows links with no entity twice, and those that `row` links."""
        return self._counts(tuple(steps), row)

    def _count(self, steps: tuple[int, ...], row: int) -> Count:
        entities = self._graph.entity_count
        everyone = np.ones(entities)
        walks = self._walks(steps, everyone)
        starts, total = self._shuffled[walks[0][self._shuffled] > 0], walks[0].sum()
        if total > _MOST_PATHS:
            # Near a hub, a few starts would use up all paths. With fewer ends there is room for as many starts.
            to_ends = self._walks(tuple(map(opposite, steps[::-1])), everyone)[0]
            ends = self._shuffled[to_ends[self._shuffled] > 0]
            ends = ends[: max(_FEWEST_ENDS, int(math.sqrt(_MOST_PATHS / total * len(starts) * len(ends))))]
            walks = self._walks(steps, np.bincount(ends, minlength=entities))
            starts = starts[walks[0][starts] > 0]
            starts = starts[: max(1, np.searchsorted(walks[0][starts].cumsum(), _MOST_PATHS, side="right"))]

        columns = [starts]
        for step, onward in zip(steps, walks[1:], strict=True):
            positions, targets = _edges(self._adjacency(step), columns[-1], onward > 0)
            columns = [column[positions] for column in columns]
            is_new = np.logical_and.reduce([column != targets for column in columns])
            columns = [column[is_new] for column in (*columns, targets)]
        pairs = np.sort(columns[0] * entities + columns[-1])
        positions, targets = self._graph.follow(starts, row)
        linked = starts[positions] * entities + targets
        holds = np.count_nonzero(pairs.searchsorted(linked, side="right") > pairs.searchsorted(linked))
        return Count(int(holds), int(np.count_nonzero(np.diff(pairs, prepend=-1))), bool(total > _MOST_PATHS))

    def _walks(self, steps: tuple[int, ...], ends: ndarray) -> list[ndarray]:
        """For each place along the steps, count the walks from every entity there to the ends that are marked by 1."""
        walks = [ends]
        for step in steps[::-1]:
            walks.insert(0, self._adjacency(step) @ walks[0])
        return walks


def _edges(adjacency: sparse.csr_array, sources: ndarray, is_wanted: ndarray) -> tuple[ndarray, ndarray]:
    """Return the edges from the sources to wanted entities: each one's position among the sources, and its target."""
    is_source = np.zeros(len(is_wanted), bool)
    is_source[sources] = True
    # A source may repeat, so its edges are thinned out before they are.
    thinned = adjacency[is_source]
    thinned.data = is_wanted[thinned.indices]
    thinned.eliminate_zeros()
    found = thinned[(is_source.cumsum() - 1)[sources]]
    return np.arange(len(sources)).repeat(np.diff(found.indptr)), found.indices

"""How far two relations link the same pairs. Symmetric, inverse and duplicate relations are those that overlap.

Relations are taken in both directions, numbered as in `core.inverses`. A symmetric relation overlaps its own inverse.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from torch import Tensor
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from ..core import inverses
from .labels import is_among

#: From this overlap on, two relations state the same facts. A hold-out keeps such statements together.
SAME = 0.85
#: Above this overlap, a triple in one of the relations mostly has a *twin* in the other.
MOSTLY = 0.5
#: Smaller overlaps are not listed.
_LEAST = 0.25
#: Overlaps are counted for this many relations at a time, which bounds the memory.
_BLOCK = 256


class Overlaps(NamedTuple):
    """Directed relations `first[i]` and `second[i]` have `shared[i]` pairs in common, and the larger has `larger[i]`.

    Each overlap is listed both ways, in the order of `first`. Self-loops do not count.
    """

    first: ndarray
    second: ndarray
    shared: ndarray
    larger: ndarray

    @classmethod
    def of(cls, triples: Tensor, relations: int) -> Self:
        """Measure them among distinct (n, 3) triples."""
        heads, kinds, tails = triples.numpy().T
        sizes = np.bincount(kinds[heads != tails], minlength=relations).repeat(2)
        table = _shared_pairs(heads, kinds, tails, relations)
        by_relation, parts = table.T.tocsr(), []
        for start in range(0, 2 * relations, _BLOCK):
            counts = (by_relation[start : start + _BLOCK] @ table).tocoo()
            first, second = counts.row + start, counts.col
            larger = np.maximum(sizes[first], sizes[second])
            kept = (first != second) & (counts.data >= _LEAST * larger)
            parts.append(np.stack([first, second, counts.data, larger])[:, kept])
        return cls(*np.ascontiguousarray(np.concatenate(parts, axis=1), np.int64))


def symmetric_relations(triples: Tensor, relations: int) -> Tensor:
    """Say for each relation whether most of its triples also hold backwards."""
    first, second, shared, larger = Overlaps.of(triples, relations)
    rows = first[(second == inverses.opposite(first)) & (shared > MOSTLY * larger)]
    return torch.isin(torch.arange(relations), torch.from_numpy(inverses.relation_of(rows)))


def have_twins(triples: Tensor, graph: Tensor, relations: int, overlaps: Overlaps | None = None) -> Tensor:
    """Say which triples the graph states backwards, or in a relation that overlaps theirs."""
    overlaps = overlaps or Overlaps.of(torch.cat([graph, triples[~is_among(triples, graph)]]), relations)
    positions, twins = _restated(triples, overlaps.first, overlaps.second)
    is_restated = torch.isin(torch.arange(len(triples)), positions[is_among(twins, graph)])
    return is_restated | is_among(triples.flip(1), graph)


def twins_of(triples: Tensor, graph: Tensor, relations: int) -> Tensor:
    """Return the other ways to state these triples: backwards if the relation is mostly symmetric, or in another."""
    if not len(triples):
        return triples
    first, second, shared, larger = Overlaps.of(graph, relations)
    alike = np.where(second == inverses.opposite(first), shared > MOSTLY * larger, shared >= SAME * larger)
    return _restated(triples, first[alike], second[alike])[1]


def _restated(triples: Tensor, rows: ndarray, others: ndarray) -> tuple[Tensor, Tensor]:
    """Put `others[i]` in place of `rows[i]`. Return the position of each triple that has such a row, and the result."""
    edges = pd.DataFrame(inverses.directed(triples).numpy(), columns=["head", "row", "tail"])
    twins = edges.reset_index().merge(pd.DataFrame({"row": rows, "other": others}))
    restated = torch.tensor(twins[["head", "other", "tail"]].to_numpy())
    return torch.tensor(twins["index"].to_numpy()), inverses.undirected(restated)


def first_statements(triples: Tensor, relations: int, overlaps: Overlaps | None = None) -> Tensor:
    """Rewrite distinct triples so that all statements of a fact become equal.

    Of relations that state the same facts, the one whose label sorts first speaks for all. A symmetric relation runs
    from the entity whose label sorts first. Ids are in the order of the labels, so the result depends on labels alone.
    """
    heads, kinds, tails = triples.numpy().T
    leaders = _leaders(overlaps or Overlaps.of(triples, relations), relations)
    forward = leaders[inverses.row_of(kinds)]
    symmetric = forward == leaders[inverses.row_of(kinds, inverse=True)]
    leading = inverses.relation_of(forward)
    turned = np.where(symmetric, heads > tails, forward != inverses.row_of(leading))
    columns = np.where(turned, tails, heads), leading, np.where(turned, heads, tails)
    return torch.from_numpy(np.stack(columns, axis=1))


def _leaders(overlaps: Overlaps, relations: int) -> ndarray:
    """Return, for each directed relation, the first one that states the same facts, or else itself."""
    alike = overlaps.shared >= SAME * overlaps.larger
    links = overlaps.first[alike], overlaps.second[alike]
    graph = sparse.coo_array((np.ones(alike.sum()), links), shape=(2 * relations, 2 * relations))
    _, groups = connected_components(graph, directed=False)
    _, leaders = np.unique(groups, return_index=True)
    return leaders[groups]


def _shared_pairs(heads: ndarray, relations: ndarray, tails: ndarray, count: int) -> sparse.csr_array:
    """Return a 1 for each ordered pair of entities and each directed relation that links it.

    Pairs with a single triple show no overlap and are left out, which is most of a large graph.
    """
    low, high = np.minimum(heads, tails), np.maximum(heads, tails)
    pairs = low << 32 | high
    ordered = np.sort(pairs)  # A hash table of all pairs would not fit the cache.
    shared = pd.Index(pairs).isin(ordered[1:][ordered[1:] == ordered[:-1]]) & (low != high)
    pairs, distinct = pd.factorize(pairs[shared])
    upward = inverses.row_of(relations[shared])
    upward = np.where((heads > tails)[shared], inverses.opposite(upward), upward)
    places = np.concatenate([pairs, pairs + len(distinct)]), np.concatenate([upward, inverses.opposite(upward)])
    return sparse.csr_array((np.ones(2 * len(pairs), np.int32), places), shape=(2 * len(distinct), 2 * count))

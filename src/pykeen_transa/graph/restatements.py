"""Relations that say the same thing: symmetric ones, inverses and duplicates.

Relations are taken in both directions, numbered as in `core.inverses`. A symmetric relation restates its own inverse.
"""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from ..core import inverses
from .labels import Labels

#: Two relations restate each other if each has this share of its pairs in common with the other.
_CONFIDENCE = 0.85
#: Overlaps are counted for this many relations at a time, which bounds the memory.
_BLOCK = 256


def first_statements(triples: Tensor, labels: Labels) -> Tensor:
    """Rewrite distinct triples so that a fact and its restatements become equal.

    Of relations that restate each other, the one whose label sorts first speaks for all. A symmetric relation runs from
    the entity whose label sorts first. Ids are in the order of the labels, so the result depends on labels alone.
    """
    heads, relations, tails = triples.numpy().T
    leaders = _leaders(heads, relations, tails, len(labels.relations))
    forward = leaders[inverses.row_of(relations)]
    symmetric = forward == leaders[inverses.row_of(relations, inverse=True)]
    leading = inverses.relation_of(forward)
    turned = np.where(symmetric, heads > tails, forward != inverses.row_of(leading))
    columns = np.where(turned, tails, heads), leading, np.where(turned, heads, tails)
    return torch.from_numpy(np.stack(columns, axis=1))


def _leaders(heads: np.ndarray, relations: np.ndarray, tails: np.ndarray, count: int) -> np.ndarray:
    """Return, for each directed relation, the first one that restates it, or else itself."""
    sizes = np.bincount(relations[heads != tails], minlength=count).repeat(2)
    table = _shared_pairs(heads, relations, tails, count)
    by_relation = table.T.tocsr()
    links = []
    for start in range(0, 2 * count, _BLOCK):
        overlaps = (by_relation[start : start + _BLOCK] @ table).tocoo()
        first, second = overlaps.row + start, overlaps.col
        alike = overlaps.data >= _CONFIDENCE * np.maximum(sizes[first], sizes[second])
        links.append(np.stack([first[alike], second[alike]]))
    first, second = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(2 * count, 2 * count))
    _, groups = connected_components(graph, directed=False)
    _, leaders = np.unique(groups, return_index=True)
    return leaders[groups]


def _shared_pairs(heads: np.ndarray, relations: np.ndarray, tails: np.ndarray, count: int) -> sparse.csr_array:
    """Return a 1 for each ordered pair of entities and each directed relation that links it.

    Pairs with a single triple restate nothing and are left out, which is most of a large graph.
    """
    low, high = np.minimum(heads, tails), np.maximum(heads, tails)
    pairs, _ = pd.factorize(low << 32 | high)
    shared = (np.bincount(pairs)[pairs] > 1) & (low != high)
    pairs, distinct = pd.factorize(pairs[shared])
    upward = inverses.row_of(relations[shared])
    upward = np.where((heads > tails)[shared], inverses.opposite(upward), upward)
    places = np.concatenate([pairs, pairs + len(distinct)]), np.concatenate([upward, inverses.opposite(upward)])
    return sparse.csr_array((np.ones(2 * len(pairs), np.int32), places), shape=(2 * len(distinct), 2 * count))

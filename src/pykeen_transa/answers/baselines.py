"""The guesses to beat, which need no training: popularity, and the votes of entities with shared neighbours."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..core.inverses import opposite
from ..features.collecting import collect
from ..features.neighbours import SharedNeighbours
from ..graph.index import GraphIndex
from ..search.known import AnswerIndex


def popularity_ranks(graph: GraphIndex, queries: Tensor, known: AnswerIndex) -> ndarray:
    """Return the filtered, realistic ranks of the answers of (anchor, row, answer) queries.

    Candidates go by how often they stand on that side of the relation.

    :param graph: What is counted.
    :param known: The triples to filter. They include the queries' own.
    """
    asked, sizes, entities = queries.numpy(), graph.group_sizes(), graph.entity_count
    groups = graph.group_sources.astype(np.int64) * graph.row_count + graph.group_rows

    def counts_of(edges: ndarray) -> ndarray:
        wanted = edges[:, 2] * graph.row_count + opposite(edges[:, 1])
        places = np.searchsorted(groups, wanted)
        return np.append(sizes, 0)[places] * (np.append(groups, -1)[places] == wanted)

    counts, rows = counts_of(asked), opposite(asked[:, 1])
    above, tied = _above_and_tied(graph.group_rows.astype(np.int64), sizes, rows, counts)
    tied = np.where(counts > 0, tied, entities - above)

    distinct, query_numbers = queries[:, :2].unique(dim=0, return_inverse=True)
    owners, edges = (each.numpy() for each in known.pairs(distinct))
    known_above, known_tied = _above_and_tied(owners, counts_of(edges), query_numbers.numpy(), counts)
    # The answer itself is among both the tied and the known.
    return 1 + (above - known_above) + (tied - known_tied) / 2


def neighbour_ranks(graph: GraphIndex, queries: Tensor, known: AnswerIndex, by_popularity: ndarray) -> ndarray:
    """Do the same by the sum of both ends' peers' votes. An answer without any follows all that have some."""
    ranks = np.empty(len(queries))
    for batch in collect(graph, [SharedNeighbours.count(graph, None)], queries[:, 0], queries[:, 1]):
        numbers, owners = batch.numbers.numpy(), batch.owners
        is_open = ~known.contains(torch.stack([batch.anchors[owners], batch.rows[owners], batch.ids], dim=1))
        true_tallies = batch.tallies_of(batch.places, queries[numbers, 2])
        votes, true_votes = (
            (1e5 * x[:, 1::2].sum(dim=1)).long().numpy() for x in (batch.tallies[is_open], true_tallies)
        )
        above, tied = _above_and_tied(owners[is_open].numpy(), votes, batch.places.numpy(), true_votes)
        ranks[numbers] = above + np.where(true_votes > 0, 1 + tied / 2, by_popularity[numbers])
    return ranks


def _above_and_tied(lists: ndarray, values: ndarray, asked: ndarray, limits: ndarray) -> tuple[ndarray, ndarray]:
    """Count the values in each asked list that are above its limit, and equal to it."""
    keys = np.sort(lists << 32 | values)
    lower, upper, end = (np.searchsorted(keys, (asked << 32) + each) for each in (limits, limits + 1, 2**32))
    return end - upper, upper - lower

"""The entities that share an edge or a word with one end of a triple, and how many of them have the other end.

A triple comes as (anchor, row, answer), where a row is a directed relation id.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..core.arrays import ranges
from ..core.inverses import opposite
from ..features.family import SMOOTHING
from ..features.neighbours import LEAST_CONFIDENCE
from ..features.texts import TwoWay
from ..graph.index import GraphIndex
from .path_counts import Count

#: The most cases that a reason cites.
EXAMPLES = 3
#: Peers speak against a triple if under this share of them have it.
_SELDOM = 0.05

#: (source, row, target)
type Edge = tuple[int, int, int]


class Group(NamedTuple):
    """The cases that have something in common with a triple."""

    #: What that is: an edge's place in the graph, or a word's stem.
    trait: int
    share: Count
    #: Some of the cases that hold.
    examples: list[Edge]


def peers(graph: GraphIndex, most_peers: int, anchor: int, row: int, answer: int) -> Group | None:
    """Return the anchor's edge whose other holders most often have the answer, if any two do."""
    edges, (owners, others) = graph.edges_of(anchor), _all_peers(graph, anchor, most_peers)
    agrees = np.isin(others, answers_of(graph, answer, opposite(row)), kind="table")
    holds, cases = (np.bincount(owners, each, edges.stop - edges.start) for each in (agrees, None))
    is_other = (graph.rows[edges] != row) | (graph.targets[edges] != answer)
    confidences = holds / (cases + SMOOTHING) * (is_other & (holds > 1))
    if confidences.max(initial=0) < LEAST_CONFIDENCE:
        return None
    best = confidences.argmax()
    examples = [(peer, row, answer) for peer in others[agrees & (owners == best)][:EXAMPLES].tolist()]
    return Group(edges.start + best, Count(int(holds[best]), int(cases[best])), examples)


def contrary_peers(graph: GraphIndex, anchor: int, row: int, answer: int) -> Group | None:
    """Return the anchor's edge whose other holders most seldom have the answer. Only those with the row count."""
    edges, (owners, others) = graph.edges_of(anchor), _all_peers(graph, anchor, graph.entity_count)
    holds, cases = (
        np.bincount(owners, np.isin(others, holders, kind="table"), edges.stop - edges.start)
        for holders in (answers_of(graph, answer, opposite(row)), graph.sources_of(row)[0])
    )
    seldom = np.flatnonzero((holds < _SELDOM * (cases - 1)) & (graph.targets[edges] != answer))
    if not len(seldom):
        return None
    best = seldom[((holds[seldom] + 1) / cases[seldom]).argmin()]
    return Group(edges.start + best, Count(int(holds[best]), int(cases[best])), [])


def namesakes(graph: GraphIndex, names: TwoWay, anchor: int, row: int, answer: int) -> Group | None:
    """Return the word of the anchor's name whose other bearers most often have the answer, if any two do."""
    holders, found = answers_of(graph, answer, opposite(row)), []
    for stem in names.of_entity.own(anchor):
        bearers = names.entities.own(stem)
        bearers = bearers[bearers != anchor]
        if len(examples := np.intersect1d(bearers, holders, assume_unique=True).tolist()) > 1:
            share = Count(len(examples), int(np.count_nonzero(graph.spans(bearers, row)[1])))
            found.append(Group(stem, share, [(bearer, row, answer) for bearer in examples[:EXAMPLES]]))
    return _surest(found)


def shared_word(graph: GraphIndex, texts: TwoWay, head: int, row: int, tail: int) -> Group | None:
    """Return the word in both ends' texts whose other pairs most often have the relation."""
    found = []
    for stem in np.intersect1d(texts.of_entity.own(head), texts.of_entity.own(tail)) if head != tail else ():
        bearers = texts.entities.own(stem)
        positions, targets = graph.follow(bearers, row)
        pairs = np.stack([bearers[positions], targets], axis=1)[np.isin(targets, bearers, kind="table")]
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs != [head, tail]).any(axis=1)]
        share = Count(len(pairs), len(bearers) * (len(bearers) - 1) - 1)
        found.append(Group(stem, share, [(source, row, target) for source, target in pairs[:EXAMPLES].tolist()]))
    return _surest(found)


def answers_of(graph: GraphIndex, anchor: int, row: int) -> ndarray:
    """Return the known answers of one query."""
    edges = graph.edges_of(anchor)
    return graph.targets[edges][graph.rows[edges] == row]


def _all_peers(graph: GraphIndex, anchor: int, most_peers: int) -> tuple[ndarray, ndarray]:
    """List the other holders of the anchor's edges that have few enough: each one's edge among those, and its id."""
    groups = graph.peer_groups[graph.edges_of(anchor)]
    sizes = graph.group_starts[groups + 1] - graph.group_starts[groups]
    owners, places = ranges(graph.group_starts[groups], sizes * (sizes <= most_peers))
    holders = graph.targets[places]
    return owners[holders != anchor], holders[holders != anchor]


def _surest(found: list[Group]) -> Group | None:
    # The tenth lets a rare word that has no other case beat a common one that seldom holds.
    return max(found, key=lambda each: (each.share.holds + 0.1) / (each.share.cases + SMOOTHING), default=None)

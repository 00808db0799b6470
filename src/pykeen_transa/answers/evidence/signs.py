"""What is counted for a triple, and how far the counting goes."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ...graph.index import GraphIndex

#: Whether head and tail are one entity; whether another edge links them; and how surely that edge implies the triple,
#: if it nearly always does.
LOOP, LINKED, RESTATED = range(3)
#: The other signs come in pairs, the highest confidence and a weighted sum. These are each pair's first column.
ONE_STEP, TWO_STEPS, LONGER, ANCHOR_PEERS, CANDIDATE_PEERS = range(3, 13, 2)
SIGNS = 13

#: Added below the line of every confidence, so that a few cases prove little.
DOUBT = 5
#: Peers' weaker confidences are dropped: they would touch nearly every candidate, and say little.
PEER_FLOOR = 0.04

_STEPS, _CROWD, _PEERS = 4, 1000, 300
#: Longer paths count below this mean degree. In denser graphs they add time and no accuracy.
_SPARSE_DEGREE = 12
#: About the most votes of peers that an average query may collect.
_VOTES = 500_000


class Reach(NamedTuple):
    """The limits of the counting, which keep hubs from blowing it up. They are the same from both ends of a triple."""

    #: The longest path, up to four steps.
    steps: int
    #: The highest product of the degrees of a path's middles.
    crowd: int
    #: The most entities that may share an edge and still count as peers.
    peers: int

    @classmethod
    def suiting(cls, graph: GraphIndex, like: "Reach | None" = None) -> Self:
        """Choose the limits for a graph. Weights that were fitted within other limits need paths `like` those."""
        steps = _STEPS if len(graph.targets) < _SPARSE_DEGREE * graph.entity_count else 2
        steps = steps if like is None else like.steps
        while (graph.row_count + 1) ** (steps + 1) >= 2**63:  # A rule must fit in a key.
            steps -= 1
        groups = np.bincount(graph.group_sizes(), minlength=_PEERS + 1)[: _PEERS + 1]
        answers_per_peer = len(graph.targets) / max(1, len(graph.group_rows))
        votes = (groups * np.arange(len(groups)) ** 2).cumsum() * answers_per_peer / graph.entity_count
        return cls(steps, _CROWD, int(np.searchsorted(votes, _VOTES, side="right")) - 1)


class RuleTable(NamedTuple):
    """A hash table of rules' keys, and each slot's confidence and sign `RESTATED`."""

    keys: ndarray
    confidences: ndarray
    certainties: ndarray

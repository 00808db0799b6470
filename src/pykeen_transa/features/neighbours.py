"""Shared neighbours: the entities that share an edge with one end of a triple, its *peers*, vote for the other end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import kernel
from .family import SMOOTHING, PairFamily, by_side, confidence_features, describe_confidences
from .tally import Tally, at, finish_query, mark_answers, note, vote
from .texts import Texts

#: Weaker confidences are dropped: they would reach nearly every candidate, and say little.
LEAST_CONFIDENCE = 0.04
#: The most entities that may share an edge and still count as peers.
_PEERS = 300
#: About the most votes that an average query may collect.
_VOTES = 500_000
_ANCHOR, _CANDIDATE = 0, 2


@dataclass(frozen=True)
class SharedNeighbours(PairFamily):
    """For each edge of the head: which share of the others with that edge have the tail too? Likewise for the tail."""

    name, version, width = "neighbours", 1, 4
    features = confidence_features("source_peers", "target_peers")

    #: The limit on peers, which is lower in a very dense graph.
    most_peers: int

    @classmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self:
        groups = np.bincount(graph.group_sizes(), minlength=_PEERS + 1)[: _PEERS + 1]
        answers_per_peer = len(graph.targets) / max(1, len(graph.group_rows))
        votes = (groups * np.arange(len(groups)) ** 2).cumsum() * answers_per_peer / graph.entity_count
        return cls(int(np.searchsorted(votes, _VOTES, side="right")) - 1)

    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        return _collect(graph, self.most_peers, queries, tally)

    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        return describe_confidences(by_side(tallies, from_source))

    def tensors(self) -> dict[str, Tensor]:
        return {"most_peers": torch.tensor(self.most_peers)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(int(tensors["most_peers"]))


@kernel
def _collect(graph: GraphIndex, most_peers: int, queries: ndarray, tally: Tally) -> int:
    # For each entity, the group of its answers under the row at hand, plus one.
    answers, is_known = np.zeros(len(tally.values), np.int32), np.zeros(len(tally.values), np.bool_)
    for query, (anchor, row) in enumerate(queries):
        if query == 0 or row != queries[query - 1, 1]:
            mark_answers(graph, row, answers)
        _add_anchor_peers(graph, most_peers, anchor, row, answers, tally)
        if answers[anchor]:
            _add_candidate_peers(graph, most_peers, answers[anchor] - 1, is_known, tally)
        if not finish_query(tally, query):
            return query + 1
    return len(queries)


@kernel
def _add_anchor_peers(
    graph: GraphIndex, most_peers: int, anchor: int, row: int, answers: ndarray, tally: Tally
) -> None:
    """For each edge of the anchor: which share of the others with that edge has each candidate as an answer?"""
    values, marks, votes, voted = tally.values, tally.marks, tally.votes, tally.voted
    starts, targets = graph.group_starts, graph.targets
    for edge in range(graph.edge_starts[anchor], graph.edge_starts[anchor + 1]):
        group = graph.peer_groups[edge]
        size, count = starts[group + 1] - starts[group], 0
        if size > most_peers:
            continue
        for link in range(starts[group], starts[group + 1]):
            peer = at(targets, link)
            if answers[peer] and peer != anchor:
                for fact in range(starts[answers[peer] - 1], starts[answers[peer]]):
                    count = vote(votes, voted, count, at(targets, fact))
        for position in range(count):
            candidate = at(voted, position)
            confidence, votes[candidate] = votes[candidate] / (size - 1 + SMOOTHING), 0
            # A triple is no evidence for itself.
            if confidence >= LEAST_CONFIDENCE and (graph.rows[edge] != row or targets[edge] != candidate):
                note(values, marks, candidate, _ANCHOR, confidence, confidence)


@kernel
def _add_candidate_peers(graph: GraphIndex, most_peers: int, own: int, is_known: ndarray, tally: Tally) -> None:
    """For each edge of a candidate: which share of the others with that edge are in the anchor's `own` group?"""
    values, marks, votes, voted = tally.values, tally.marks, tally.votes, tally.voted
    starts, targets = graph.group_starts, graph.targets
    known, count = targets[starts[own] : starts[own + 1]], 0
    for answer in known:
        is_known[answer] = True
        for edge in range(graph.edge_starts[answer], graph.edge_starts[answer + 1]):
            count = vote(votes, voted, count, at(graph.peer_groups, edge))
    for group in voted[:count]:
        size, agreeing, votes[group] = starts[group + 1] - starts[group], votes[group], 0
        if group == own or size > most_peers or agreeing / (size - 1 + SMOOTHING) < LEAST_CONFIDENCE:
            continue
        for link in range(starts[group], starts[group + 1]):
            candidate = at(targets, link)
            confidence = (agreeing - is_known[candidate]) / (size - 1 + SMOOTHING)
            if confidence >= LEAST_CONFIDENCE:
                note(values, marks, candidate, _CANDIDATE, confidence, confidence)
    for answer in known:
        is_known[answer] = False

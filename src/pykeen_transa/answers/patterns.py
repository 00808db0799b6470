"""The evidence for one triple in detail: the paths and peers themselves, and exact counts of how often they hold."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...core.inverses import opposite
from ...graph.index import GraphIndex
from .rules import Rules, room_for_paths
from .signs import DOUBT, PEER_FLOOR

#: A pattern with more paths than this is counted from a sample of its starts.
_MOST_PATHS = 2_000_000


class Path(NamedTuple):
    """One way from a triple's head to its tail, which stands for all with the same rows."""

    entities: list[int]
    rows: list[int]
    #: How many paths with these rows link the two.
    alike: int

    def turned(self) -> "Path":
        """Return it as seen from its other end."""
        return Path(self.entities[::-1], [opposite(row) for row in self.rows[::-1]], self.alike)


class Count(NamedTuple):
    """Of so many cases, so many have the relation."""

    holds: int
    cases: int
    sampled: bool = False


class Trait(NamedTuple):
    """An edge of an entity, and the other entities with such an edge."""

    row: int
    target: int
    share: Count
    #: Those of them that have the fact.
    peers: list[int]


def strongest_paths(graph: GraphIndex, rules: Rules, anchor: int, row: int, answer: int, most: int) -> list[Path]:
    """Return a path for each of the most reliable patterns that lead from the anchor to the answer."""
    from . import kernels

    degrees = graph.degrees()
    if degrees[answer] < degrees[anchor]:
        return [path.turned() for path in strongest_paths(graph, rules, answer, opposite(row), anchor, most)]
    paths, edges = room_for_paths(rules.reach), graph.edges_of(anchor)
    found: dict[int, list[tuple[int, list[int]]]] = {}
    for edge in range(edges.start, edges.stop):
        count = kernels.walk(graph, rules.reach, anchor, edge, paths)
        for last in np.flatnonzero(paths[:count, kernels.END] == answer):
            places = [last]
            while places[0]:
                places.insert(0, paths[places[0], kernels.PARENT])
            entities = [anchor, *paths[places, kernels.END].tolist()]
            found.setdefault(int(paths[last, kernels.PATTERN]), []).append((paths[last, kernels.CROWD], entities))

    patterns = np.array(list(found), np.int64)
    confidences = rules.confidences(patterns, row)
    chosen = [i for i in np.argsort(-confidences, kind="stable")[:most] if confidences[i] > 0]
    # The path through the most specific middles says most.
    return [Path(min(found[each])[1], rules.steps_of(each), len(found[each])) for each in patterns[chosen].tolist()]


def count_pairs(graph: GraphIndex, steps: list[int], row: int) -> Count:
    """Count the pairs that a path along these rows links without visiting an entity twice, and those `row` links."""
    # How many walks start at each entity, found backwards.
    walks: ndarray = np.ones(graph.entity_count)
    for step in steps[::-1]:
        starts = graph.sources_of(step)[0]
        positions, targets = graph.follow(starts, step)
        walks = np.bincount(starts[positions], walks[targets], graph.entity_count)
    starts = np.random.default_rng(0).permutation(np.flatnonzero(walks))
    chosen = starts[: max(1, np.searchsorted(walks[starts].cumsum(), _MOST_PATHS, side="right"))]

    paths = chosen[:, None]
    for step in steps:
        positions, targets = graph.follow(paths[:, -1], step)
        paths = np.column_stack([paths[positions], targets])
        paths = paths[(paths[:, :-1] != paths[:, -1:]).all(axis=1)]
    pairs = np.unique(paths[:, 0] * graph.entity_count + paths[:, -1])
    positions, targets = graph.follow(chosen, row)
    holds = np.isin(chosen[positions] * graph.entity_count + targets, pairs, assume_unique=True).sum()
    return Count(int(holds), len(pairs), len(chosen) < len(starts))


def strongest_trait(graph: GraphIndex, rules: Rules, anchor: int, row: int, answer: int) -> Trait | None:
    """Return the anchor's edge whose other holders most often have the answer, if any two do."""
    has_answer = np.zeros(graph.entity_count, bool)
    has_answer[answers_of(graph, answer, opposite(row))] = True
    has_answer[anchor] = False
    edges, best, highest = graph.edges_of(anchor), None, PEER_FLOOR
    for own_row, target, group in zip(graph.rows[edges], graph.targets[edges], graph.peer_groups[edges], strict=True):
        holders = graph.targets[graph.group_starts[group] : graph.group_starts[group + 1]]
        if not 2 < len(holders) <= rules.reach.peers or (own_row, target) == (row, answer):
            continue
        peers, others = holders[has_answer[holders]], len(holders) - 1
        if len(peers) > 1 and (confidence := len(peers) / (others + DOUBT)) >= highest:
            best, highest = Trait(int(own_row), int(target), Count(len(peers), others), peers.tolist()), confidence
    return best


def answers_of(graph: GraphIndex, anchor: int, row: int) -> ndarray:
    """Return the known answers of one query."""
    return graph.follow(np.array([anchor]), row)[1]

"""The evidence for one triple in detail: the paths and peers themselves, and exact counts of how often they hold."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from ..core.inverses import opposite
from ..features import walks
from ..features.family import SMOOTHING
from ..features.neighbours import LEAST_CONFIDENCE
from ..features.rules import Rules
from ..graph.index import GraphIndex

#: A pattern with more paths than this is counted from a sample of its starts.
_MOST_PATHS = 2_000_000


class Path(NamedTuple):
    """One way from a triple's head to its tail, which stands for all with the same rows."""

    entities: list[int]
    rows: list[int]

    def turned(self) -> Path:
        """Return it as seen from its other end."""
        return Path(self.entities[::-1], [opposite(row) for row in self.rows[::-1]])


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
    degrees = graph.degrees()
    if degrees[answer] < degrees[anchor]:
        return [path.turned() for path in strongest_paths(graph, rules, answer, opposite(row), anchor, most)]
    paths, edges = rules.limits.room(), graph.edges_of(anchor)
    found: dict[int, list[tuple[int, list[int]]]] = {}
    for edge in range(edges.start, edges.stop):
        count = walks.walk(graph, rules.limits, anchor, edge, paths)
        for last in np.flatnonzero(paths[:count, walks.END] == answer):
            places = [last]
            while places[0]:
                places.insert(0, paths[places[0], walks.PARENT])
            entities = [anchor, *paths[places, walks.END].tolist()]
            found.setdefault(int(paths[last, walks.PATTERN]), []).append((paths[last, walks.PRODUCT], entities))

    patterns = np.array(list(found), np.int64)
    confidences = rules.confidences(patterns, row)
    chosen = [i for i in np.argsort(-confidences, kind="stable")[:most] if confidences[i] > 0]
    # The path through the most specific middles says most.
    return [Path(min(found[each])[1], rules.steps_of(each)) for each in patterns[chosen].tolist()]


def count_pairs(graph: GraphIndex, steps: list[int], row: int) -> Count:
    """Count the pairs that a path along these rows links without visiting an entity twice, and those `row` links."""
    # How many walks start at each entity, found backwards.
    totals: ndarray = np.ones(graph.entity_count)
    for step in steps[::-1]:
        starts = graph.sources_of(step)[0]
        positions, targets = graph.follow(starts, step)
        totals = np.bincount(starts[positions], totals[targets], graph.entity_count)
    starts = np.random.default_rng(0).permutation(np.flatnonzero(totals))
    chosen = starts[: max(1, np.searchsorted(totals[starts].cumsum(), _MOST_PATHS, side="right"))]

    paths = _paths_from(graph, chosen, steps)
    pairs = np.unique(paths[:, 0] * graph.entity_count + paths[:, -1])
    positions, targets = graph.follow(chosen, row)
    holds = np.isin(chosen[positions] * graph.entity_count + targets, pairs, assume_unique=True).sum()
    return Count(int(holds), len(pairs), len(chosen) < len(starts))


def count_alike(graph: GraphIndex, path: Path) -> int:
    """Count the paths along the same rows that link the same two ends, those through hubs too."""
    # They are followed from both ends to the middle, as a hub near one end would multiply all that lies beyond it.
    half = len(path.rows) // 2
    near = _paths_from(graph, np.array(path.entities[:1]), path.rows[:half])
    far = _paths_from(graph, np.array(path.entities[-1:]), path.turned().rows[: len(path.rows) - half])
    met = (
        pd.DataFrame({"middle": near[:, -1]})
        .reset_index()
        .merge(pd.DataFrame({"middle": far[:, -1]}).reset_index(), on="middle")
    )
    entities = np.sort(np.column_stack([near[met["index_x"]], far[met["index_y"], :-1]]), axis=1)
    return int((np.diff(entities, axis=1) != 0).all(axis=1).sum())


def _paths_from(graph: GraphIndex, starts: ndarray, steps: list[int]) -> ndarray:
    """List the entities of each path along these rows that visits none twice."""
    paths = starts[:, None]
    for step in steps:
        positions, targets = graph.follow(paths[:, -1], step)
        paths = np.column_stack([paths[positions], targets])
        paths = paths[(paths[:, :-1] != paths[:, -1:]).all(axis=1)]
    return paths


def strongest_trait(graph: GraphIndex, most_peers: int, anchor: int, row: int, answer: int) -> Trait | None:
    """Return the anchor's edge whose other holders most often have the answer, if any two do."""
    has_answer = np.zeros(graph.entity_count, bool)
    has_answer[answers_of(graph, answer, opposite(row))] = True
    has_answer[anchor] = False
    edges, best, highest = graph.edges_of(anchor), None, LEAST_CONFIDENCE
    for own_row, target, group in zip(graph.rows[edges], graph.targets[edges], graph.peer_groups[edges], strict=True):
        holders = graph.targets[graph.group_starts[group] : graph.group_starts[group + 1]]
        if not 2 < len(holders) <= most_peers or (own_row, target) == (row, answer):
            continue
        peers, others = holders[has_answer[holders]], len(holders) - 1
        if len(peers) > 1 and (confidence := len(peers) / (others + SMOOTHING)) >= highest:
            best, highest = Trait(int(own_row), int(target), Count(len(peers), others), peers.tolist()), confidence
    return best


def answers_of(graph: GraphIndex, anchor: int, row: int) -> ndarray:
    """Return the known answers of one query."""
    return graph.follow(np.array([anchor]), row)[1]

"""The evidence for one triple in detail: the paths and peers themselves."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..core.inverses import opposite
from ..features import walks
from ..features.family import SMOOTHING
from ..features.neighbours import LEAST_CONFIDENCE
from ..features.rules import Rules
from ..graph.index import GraphIndex
from .pair_counts import Count

#: Peers speak against a triple if under this share of them have it.
_SELDOM = 0.05


class Path(NamedTuple):
    """One way from a triple's head to its tail, which stands for all with the same rows."""

    entities: list[int]
    rows: list[int]

    def turned(self) -> Path:
        """Return it as seen from its other end."""
        return Path(self.entities[::-1], [opposite(row) for row in self.rows[::-1]])


class Trait(NamedTuple):
    """An edge of an entity, and the other entities with such an edge."""

    row: int
    target: int
    share: Count
    #: Those of them that have the fact.
    peers: list[int]


def strongest_paths(graph: GraphIndex, rules: Rules, anchor: int, row: int, answer: int, most: int) -> list[Path]:
    """Return a path for each of the most reliable patterns that lead from the anchor to the answer."""
    edges, others = graph.edges_of(anchor), graph.edges_of(answer)
    if others.stop - others.start < edges.stop - edges.start:
        return [path.turned() for path in strongest_paths(graph, rules, answer, opposite(row), anchor, most)]
    paths = rules.limits.room()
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


def count_alike(graph: GraphIndex, path: Path) -> int:
    """Count the paths along the same rows that link the same two ends, those through hubs too."""
    # They are followed from both ends to the middle, as a hub near one end would multiply all that lies beyond it.
    half = len(path.rows) // 2
    near = _paths_from(graph, np.array(path.entities[:1]), path.rows[:half])
    far = _paths_from(graph, np.array(path.entities[-1:]), path.turned().rows[: len(path.rows) - half])
    far = far[far[:, -1].argsort()]
    starts, stops = (far[:, -1].searchsorted(near[:, -1], side) for side in ("left", "right"))
    owners, places = _ranges(starts, stops - starts)
    entities = np.sort(np.column_stack([near[owners], far[places, :-1]]), axis=1)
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
    edges = graph.edges_of(anchor)
    rows, targets, groups = graph.rows[edges], graph.targets[edges], graph.peer_groups[edges]
    starts = graph.group_starts[groups]
    sizes = graph.group_starts[groups + 1] - starts
    is_usable = (sizes > 2) & (sizes <= most_peers) & ((rows != row) | (targets != answer))
    owners, places = _ranges(starts, sizes * is_usable)
    agrees = has_answer[graph.targets[places]]
    holds = np.bincount(owners[agrees], minlength=len(sizes))
    confidences = (holds > 1) * holds / (sizes - 1 + SMOOTHING)
    if confidences.max(initial=0) < LEAST_CONFIDENCE:
        return None
    best = confidences.argmax()
    peers = graph.targets[places[agrees & (owners == best)]].tolist()
    return Trait(int(rows[best]), int(targets[best]), Count(len(peers), int(sizes[best]) - 1), peers)


def contrary_trait(graph: GraphIndex, anchor: int, row: int, answer: int) -> Trait | None:
    """Return the anchor's edge whose other holders most seldom have the answer. Only those with the relation count."""
    has_row, has_answer = np.zeros((2, graph.entity_count), bool)
    has_row[graph.sources_of(row)[0]] = has_answer[answers_of(graph, answer, opposite(row))] = True
    has_row[anchor] = has_answer[anchor] = False
    edges, found = graph.edges_of(anchor), []
    for own_row, target, group in zip(graph.rows[edges], graph.targets[edges], graph.peer_groups[edges], strict=True):
        holders = graph.targets[graph.group_starts[group] : graph.group_starts[group + 1]]
        share = Count(int(has_answer[holders].sum()), int(has_row[holders].sum()))
        if target != answer and share.holds < _SELDOM * (share.cases - 1):
            found.append(Trait(int(own_row), int(target), share, []))
    return min(found, key=lambda trait: (trait.share.holds + 1) / trait.share.cases, default=None)


def answers_of(graph: GraphIndex, anchor: int, row: int) -> ndarray:
    """Return the known answers of one query."""
    edges = graph.edges_of(anchor)
    return graph.targets[edges][graph.rows[edges] == row]


def _ranges(starts: ndarray, sizes: ndarray) -> tuple[ndarray, ndarray]:
    """List all numbers in some ranges: each one's range, and the number."""
    owners = np.arange(len(starts)).repeat(sizes)
    return owners, np.arange(len(owners)) + (starts + sizes - sizes.cumsum())[owners]

"""The loops that walk the graph. They share one file because Numba's cache notices no change in another.

A path's *pattern* is its rows, as the digits of one number in base `rows + 1`. A *rule* says that a pattern implies
a row, and its key is `pattern * rows + row`. Keys live in hash tables whose length is a power of two, with 0 for free.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...graph.index import GraphIndex
from ...ops.backends.numba.simd import inline, kernel
from .signs import (
    ANCHOR_PEERS,
    CANDIDATE_PEERS,
    DOUBT,
    LINKED,
    LONGER,
    LOOP,
    ONE_STEP,
    PEER_FLOOR,
    RESTATED,
    SIGNS,
    TWO_STEPS,
    Reach,
    RuleTable,
)

#: The columns of a list of paths. The crowd is the product of the middles' degrees.
END, PATTERN, LENGTH, CROWD, PARENT = range(5)


class Tally(NamedTuple):
    """Room for one query's counts. All of it is zero between queries."""

    #: The (entities, signs) sums and maxima.
    signs: ndarray
    #: A bit for each entity with any sign, 32 to a word.
    touched: ndarray
    #: For each entity, the group of its answers under the current row, plus one.
    answers: ndarray
    #: Votes for each entity or group, and a list of those with any.
    votes: ndarray
    voted: ndarray


@inline
def _slot(keys: ndarray, key: int) -> int:
    """Return where the key is in the table, or the free slot where it would go."""
    mask = len(keys) - 1
    slot = int(np.int64(key) % (2**31 - 1) * 2654435761 >> 8) & mask
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & mask
    return slot


@kernel
def place(keys: ndarray, table: ndarray) -> None:
    """Put keys into a hash table."""
    for key in keys:
        table[_slot(table, key)] = key


@kernel
def find(keys: ndarray, table: ndarray) -> ndarray:
    """Return the slots of keys in a hash table. One that is not there gets a free slot."""
    slots = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        slots[i] = _slot(table, keys[i])
    return slots


@kernel
def walk(graph: GraphIndex, reach: Reach, source: int, edge: int, paths: ndarray) -> int:
    """List the paths that begin with this edge and visit no entity twice. Return how many there are.

    At most `reach.crowd` of each length are within reach, which bounds the list.
    """
    base, first = len(graph.row_starts), graph.targets[edge]
    if first == source:
        return 0
    paths[0, END], paths[0, PATTERN] = first, graph.rows[edge] + 1
    paths[0, LENGTH], paths[0, CROWD], paths[0, PARENT] = 1, 1, 0
    count, parent = 1, 0
    while parent < count and paths[parent, LENGTH] < reach.steps:
        middle, before = paths[parent, END], paths[paths[parent, PARENT], END]
        start, stop = graph.edge_starts[middle], graph.edge_starts[middle + 1]
        pattern, length, crowd = paths[parent, PATTERN], paths[parent, LENGTH], paths[parent, CROWD] * (stop - start)
        if crowd <= reach.crowd:
            for step in range(start, stop):
                end = graph.targets[step]
                # With at most four steps, these are all entities on the path.
                if end != source and end != first and end != before and end != middle:
                    paths[count, END], paths[count, PATTERN] = end, pattern * base + graph.rows[step] + 1
                    paths[count, LENGTH], paths[count, CROWD], paths[count, PARENT] = length + 1, crowd, parent
                    count += 1
        parent += 1
    return count


@kernel
def count_closed(
    graph: GraphIndex, reach: Reach, sources: ndarray, budget: int, paths: ndarray, keys: ndarray, counts: ndarray
) -> int:
    """Count, for each rule of a forward row, the paths whose ends that row links. Return how many sources were done.

    It stops once `budget` steps are spent. A half-full table takes no new rule, and counts on for those that it has.
    """
    rows, room = len(graph.row_starts) - 1, len(keys) // 2
    # The source's forward edges to each entity, as linked lists.
    latest, earlier = np.full(len(graph.edge_starts), -1), np.empty(len(graph.targets), np.int32)
    for done, source in enumerate(sources):
        if budget < 0:
            return done
        edges = range(graph.edge_starts[source], graph.edge_starts[source + 1])
        for edge in edges:
            if graph.rows[edge] % 2 == 0:
                earlier[edge], latest[graph.targets[edge]] = latest[graph.targets[edge]], edge
        for edge in edges:
            count = walk(graph, reach, source, edge, paths)
            budget -= count
            for path in range(count):
                closing = latest[paths[path, END]]
                while closing >= 0:
                    if closing != edge:
                        key = paths[path, PATTERN] * rows + graph.rows[closing]
                        slot = _slot(keys, key)
                        if keys[slot] == 0 and room > 0:
                            keys[slot], room = key, room - 1
                        counts[slot] += keys[slot] == key
                    closing, budget = earlier[closing], budget - 1
        for edge in edges:
            latest[graph.targets[edge]] = -1
    return len(sources)


@kernel
def count_paths(
    graph: GraphIndex, reach: Reach, sources: ndarray, paths: ndarray, patterns: ndarray, counts: ndarray
) -> None:
    """Count the paths of each pattern in the hash table. Free slots collect the other paths."""
    for source in sources:
        for edge in range(graph.edge_starts[source], graph.edge_starts[source + 1]):
            pattern, slot = 0, 0
            for path in range(walk(graph, reach, source, edge, paths)):
                if paths[path, PATTERN] != pattern:
                    pattern = paths[path, PATTERN]
                    slot = _slot(patterns, pattern)
                counts[slot] += 1


@inline
def _at(ids: ndarray, position: int) -> np.uint32:
    """Read an id. Unsigned indices spare Numba the test for negative ones."""
    return np.uint32(ids[np.uint64(position)])


@inline
def _vote(votes: ndarray, voted: ndarray, count: int, choice: np.uint32) -> int:
    """Add a vote, and return how many choices have any. It has no branch, which the CPU could not predict."""
    voted[np.uint64(count)] = choice
    votes[choice] += 1
    return count + (votes[choice] == 1)


@inline
def _raise(signs: ndarray, touched: ndarray, entity: int | np.uint32, sign: int, value: float) -> None:
    signs[entity, sign] = max(signs[entity, sign], value)
    touched[entity >> 5] |= 1 << (np.int64(entity) & 31)


@inline
def _note(
    signs: ndarray, touched: ndarray, entity: int | np.uint32, sign: int, confidence: float, weight: float
) -> None:
    """Add a confidence to a pair of signs: the highest, and the weighted sum."""
    _raise(signs, touched, entity, sign, confidence)
    signs[entity, sign + 1] += confidence * weight


@kernel
def _add_paths(
    graph: GraphIndex, reach: Reach, rules: RuleTable, anchor: int, row: int, paths: ndarray, tally: Tally
) -> None:
    (keys, confidences, certainties), rows = rules, len(graph.row_starts) - 1
    signs, touched = tally.signs, tally.touched
    _raise(signs, touched, anchor, LOOP, 1.0)
    for edge in range(graph.edge_starts[anchor], graph.edge_starts[anchor + 1]):
        slot = _slot(keys, (graph.rows[edge] + 1) * rows + row)
        if graph.rows[edge] != row and graph.targets[edge] != anchor:
            _raise(signs, touched, graph.targets[edge], LINKED, 1.0)
            _raise(signs, touched, graph.targets[edge], RESTATED, certainties[slot])
        # The first step of every rule is in the table, if only with no confidence.
        if keys[slot] == 0:
            continue
        pattern, crowd, confidence, weight = 0, 0, 0.0, 0.0
        for path in range(walk(graph, reach, anchor, edge, paths)):
            if paths[path, PATTERN] != pattern:
                pattern = paths[path, PATTERN]
                confidence = confidences[_slot(keys, pattern * rows + row)]
            if confidence > 0:
                if paths[path, CROWD] != crowd:
                    crowd = paths[path, CROWD]
                    weight = 1 / np.sqrt(crowd)
                length = paths[path, LENGTH]
                sign = ONE_STEP if length == 1 else TWO_STEPS if length == 2 else LONGER
                _note(signs, touched, paths[path, END], sign, confidence, weight)


@kernel
def _add_anchor_peers(graph: GraphIndex, reach: Reach, anchor: int, row: int, tally: Tally) -> None:
    """For each edge of the anchor: which share of the others with that edge has each candidate as an answer?"""
    signs, touched, answers, votes, voted = tally
    starts, targets = graph.group_starts, graph.targets
    for edge in range(graph.edge_starts[anchor], graph.edge_starts[anchor + 1]):
        group = graph.peer_groups[edge]
        size, count = starts[group + 1] - starts[group], 0
        if size > reach.peers:
            continue
        for link in range(starts[group], starts[group + 1]):
            peer = _at(targets, link)
            if answers[peer] and peer != anchor:
                for fact in range(starts[answers[peer] - 1], starts[answers[peer]]):
                    count = _vote(votes, voted, count, _at(targets, fact))
        for position in range(count):
            candidate = _at(voted, position)
            confidence, votes[candidate] = votes[candidate] / (size - 1 + DOUBT), 0
            # A triple is no evidence for itself.
            if confidence >= PEER_FLOOR and (graph.rows[edge] != row or targets[edge] != candidate):
                _note(signs, touched, candidate, ANCHOR_PEERS, confidence, confidence)


@kernel
def _add_candidate_peers(graph: GraphIndex, reach: Reach, anchor: int, tally: Tally) -> None:
    """For each edge of a candidate: which share of the others with that edge are the anchor's answers?"""
    signs, touched, answers, votes, voted = tally
    starts, targets, own = graph.group_starts, graph.targets, answers[anchor] - 1
    if own < 0:
        return
    known, count = targets[starts[own] : starts[own + 1]], 0
    is_known = np.zeros(len(answers), np.bool_)
    for answer in known:
        is_known[answer] = True
        for edge in range(graph.edge_starts[answer], graph.edge_starts[answer + 1]):
            count = _vote(votes, voted, count, _at(graph.peer_groups, edge))
    for group in voted[:count]:
        size, agreeing, votes[group] = starts[group + 1] - starts[group], votes[group], 0
        if group == own or size > reach.peers or agreeing / (size - 1 + DOUBT) < PEER_FLOOR:
            continue
        for link in range(starts[group], starts[group + 1]):
            candidate = _at(targets, link)
            confidence = (agreeing - is_known[candidate]) / (size - 1 + DOUBT)
            if confidence >= PEER_FLOOR:
                _note(signs, touched, candidate, CANDIDATE_PEERS, confidence, confidence)


@inline
def _mark_answers(graph: GraphIndex, row: int, answers: ndarray, on: bool) -> None:
    for group in graph.row_groups[graph.row_starts[row] : graph.row_starts[row + 1]]:
        answers[graph.group_sources[group]] = (group + 1) * on


@kernel
def gather(
    graph: GraphIndex,
    reach: Reach,
    rules: RuleTable,
    queries: ndarray,
    paths: ndarray,
    tally: Tally,
    found: tuple[ndarray, ndarray, ndarray],
) -> int:
    """Find the candidates with any sign for (anchor, row) queries. Return how many queries there was room for.

    :param found: Filled with where each query's candidates stop, their ascending ids, and their signs.
    """
    (stops, ids, signs), count, marked, done = found, 0, -1, 0
    while done < len(queries) and count + len(tally.answers) <= len(ids):
        anchor, row = queries[done, 0], queries[done, 1]
        if row != marked:
            if marked >= 0:
                _mark_answers(graph, marked, tally.answers, False)
            _mark_answers(graph, row, tally.answers, True)
            marked = row
        _add_paths(graph, reach, rules, anchor, row, paths, tally)
        _add_anchor_peers(graph, reach, anchor, row, tally)
        _add_candidate_peers(graph, reach, anchor, tally)
        for word in range(len(tally.touched)):
            bits, tally.touched[word] = tally.touched[word], 0
            entity = 32 * word
            while bits:
                if bits & 1:
                    ids[count] = entity
                    for sign in range(SIGNS):
                        signs[count, sign], tally.signs[entity, sign] = tally.signs[entity, sign], 0
                    count += 1
                entity, bits = entity + 1, bits >> 1
        stops[done], done = count, done + 1
    if marked >= 0:
        _mark_answers(graph, marked, tally.answers, False)
    return done


@kernel
def count_together(graph: GraphIndex, rows: ndarray) -> ndarray:
    """Count, for each of these rows and each row of the graph, the entities that have edges of both."""
    counts = np.zeros((len(rows), len(graph.row_starts) - 1), np.float32)
    for i, row in enumerate(rows):
        for group in graph.row_groups[graph.row_starts[row] : graph.row_starts[row + 1]]:
            source = graph.group_sources[group]
            for other in graph.group_rows[graph.source_starts[source] : graph.source_starts[source + 1]]:
                counts[i, other] += 1
    return counts


@kernel
def look_up(graph: GraphIndex, affinities: ndarray, places: ndarray, rows: ndarray, entities: ndarray) -> ndarray:
    """Return for each entity its number of edges of the row, its degree, and the row's mean affinity to its rows.

    :param affinities: For each row that is asked about, at its entry of `places`, a value for each row of the graph.
    """
    found = np.zeros((len(rows), 3), np.float32)
    for i in range(len(rows)):
        row, entity = rows[i], entities[i]
        if i and row == rows[i - 1] and entity == entities[i - 1]:
            found[i, 0], found[i, 1], found[i, 2] = found[i - 1, 0], found[i - 1, 1], found[i - 1, 2]
            continue
        start, stop, place, total = graph.source_starts[entity], graph.source_starts[entity + 1], places[row], 0.0
        for group in range(start, stop):
            total += affinities[place, graph.group_rows[group]]
            if graph.group_rows[group] == row:
                found[i, 0] = graph.group_starts[group + 1] - graph.group_starts[group]
        found[i, 1], found[i, 2] = (
            graph.edge_starts[entity + 1] - graph.edge_starts[entity],
            total / max(1, stop - start),
        )
    return found

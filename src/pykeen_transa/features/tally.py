"""Where a kernel adds up one query's numbers for each candidate, and lists the candidates that got any."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import inline, kernel

#: A thread stops at about this many candidates.
CANDIDATES = 2**19
#: Above every id.
_NO_ID = 2**62


class Candidates(NamedTuple):
    """Query i has the ascending `ids[starts[i]:starts[i + 1]]`, each with a row of `tallies`."""

    starts: ndarray
    ids: ndarray
    tallies: ndarray


class Tally(NamedTuple):
    """One thread's working memory. Its numbers, marks and votes are zero between queries."""

    #: The (entities, width) numbers of the query at hand.
    values: ndarray
    #: A bit for each entity with any number, 32 to a word.
    marks: ndarray
    #: The votes for each entity or group, and a list of those with any.
    votes: ndarray
    voted: ndarray
    found: Candidates

    @classmethod
    def of(cls, graph: GraphIndex, width: int, queries: int) -> Self:
        """Make room for at most this many queries."""
        entities = graph.entity_count
        votes, voted = np.zeros((2, max(entities, len(graph.group_rows)) + 1), np.int32)
        room = min(CANDIDATES + entities, queries * entities)
        found = Candidates(np.zeros(queries + 1, np.int64), np.empty(room, np.int64), np.empty((room, width), "f4"))
        return cls(np.zeros((entities, width), np.float32), np.zeros(entities // 32 + 1, np.int64), votes, voted, found)


@inline
def at(ids: ndarray, position: int) -> np.uint32:
    """Read an id. Unsigned indices spare Numba the test for negative ones."""
    return np.uint32(ids[np.uint64(position)])


@inline
def raise_to(values: ndarray, marks: ndarray, entity: int | np.uint32, column: int, value: float) -> None:
    """Keep the highest value for a candidate."""
    values[entity, column] = max(values[entity, column], value)
    marks[entity >> 5] |= 1 << (np.int64(entity) & 31)


@inline
def note(
    values: ndarray, marks: ndarray, entity: int | np.uint32, column: int, confidence: float, weight: float
) -> None:
    """Add a confidence to a pair of columns: the highest, and the weighted sum."""
    raise_to(values, marks, entity, column, confidence)
    values[entity, column + 1] += confidence * weight


@inline
def vote(votes: ndarray, voted: ndarray, count: int, choice: np.uint32) -> int:
    """Add a vote, and return how many choices have any. It has no branch, which the CPU could not predict."""
    voted[np.uint64(count)] = choice
    votes[choice] += 1
    return count + (votes[choice] == 1)


@kernel
def mark_answers(graph: GraphIndex, row: int, answers: ndarray) -> None:
    """Give each entity the group of its answers under this row, plus one, or else 0."""
    answers[:] = 0
    for group in graph.row_groups[graph.row_starts[row] : graph.row_starts[row + 1]]:
        answers[graph.group_sources[group]] = group + 1


@kernel
def finish_query(tally: Tally, query: int) -> bool:
    """List the query's candidates, and say whether there is room for another query's."""
    values, marks, (starts, ids, tallies) = tally.values, tally.marks, tally.found
    count = starts[query]
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        entity = 32 * word
        while bits:
            if bits & 1:
                ids[count] = entity
                for column in range(values.shape[1]):
                    tallies[count, column], values[entity, column] = values[entity, column], 0
                count += 1
            entity, bits = entity + 1, bits >> 1
    starts[query + 1] = count
    return count + len(values) <= len(ids)


def union(parts: list[Candidates], queries: int) -> tuple[ndarray, ndarray]:
    """Return the starts and ids of the first queries' candidates that any of the families lists."""
    starts, ids = parts[0].starts[: queries + 1], parts[0].ids
    for part in parts[1:]:
        starts, ids = _union(starts, ids, part.starts, part.ids)
    return starts, ids[: starts[-1]]


def side_by_side(parts: list[Candidates], starts: ndarray, ids: ndarray) -> ndarray:
    """Return all families' tallies for these lists of candidates."""
    columns = np.cumsum([0] + [part.tallies.shape[1] for part in parts])
    joined = Candidates(starts, ids, np.zeros((len(ids), columns[-1]), np.float32))
    for part, first_column in zip(parts, columns, strict=False):
        _copy(part, joined, first_column)
    return joined.tallies


@kernel
def _union(starts: ndarray, ids: ndarray, other_starts: ndarray, other_ids: ndarray) -> tuple[ndarray, ndarray]:
    union_starts = np.zeros(len(starts), np.int64)
    union_ids = np.empty(starts[-1] + other_starts[len(starts) - 1], np.int64)
    count = own = other = 0
    for query in range(1, len(starts)):
        stop, other_stop = starts[query], other_starts[query]
        while own < stop or other < other_stop:
            own_id = ids[own] if own < stop else _NO_ID
            other_id = other_ids[other] if other < other_stop else _NO_ID
            union_ids[count] = min(own_id, other_id)
            count, own, other = count + 1, own + (own_id <= other_id), other + (other_id <= own_id)
        union_starts[query] = count
    return union_starts, union_ids


@kernel
def _copy(part: Candidates, joined: Candidates, first_column: int) -> None:
    (starts, ids, tallies), (joined_starts, joined_ids, joined_tallies) = part, joined
    for query in range(len(joined_starts) - 1):
        own, stop = starts[query], starts[query + 1]
        for place in range(joined_starts[query], joined_starts[query + 1]):
            while own < stop and ids[own] < joined_ids[place]:
                own += 1
            if own < stop and ids[own] == joined_ids[place]:
                for column in range(tallies.shape[1]):
                    joined_tallies[place, first_column + column] = tallies[own, column]

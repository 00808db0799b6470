"""Where a kernel adds up one query's numbers for each candidate, and lists the candidates that got any."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import inline, kernel

#: A thread stops at about this many candidates.
CANDIDATES = 2**19


class Candidates(NamedTuple):
    """Query i has the ascending `ids[starts[i]:starts[i + 1]]`, each with a row of `tallies`."""

    starts: ndarray
    ids: ndarray
    tallies: ndarray


class Tally(NamedTuple):
    """One thread's working memory. All but `found` is zero between queries."""

    #: The (entities, width) numbers of the query at hand.
    values: ndarray
    #: A bit for each entity with any number, 32 to a word.
    marks: ndarray
    found: Candidates

    @classmethod
    def of(cls, entities: int, width: int, queries: int) -> Self:
        """Make room for at most this many queries."""
        room = min(CANDIDATES + entities, queries * entities)
        found = Candidates(np.zeros(queries + 1, np.int64), np.empty(room, np.int64), np.empty((room, width), "f4"))
        return cls(np.zeros((entities, width), np.float32), np.zeros(entities // 32 + 1, np.int64), found)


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
    values, marks, (starts, ids, tallies) = tally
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


@kernel
def join(parts: tuple[Candidates, ...], queries: int, entities: int) -> Candidates:
    """Join the first queries' candidates of several families, with their tallies side by side."""
    most = width = 0
    for part in parts:
        most, width = most + part.starts[queries], width + part.tallies.shape[1]
    starts, ids, count = np.zeros(queries + 1, np.int64), np.empty(most, np.int64), 0
    tallies, cursors = np.zeros((most, width), np.float32), np.zeros(len(parts), np.int64)
    for query in range(queries):
        while True:
            lowest = entities
            for i, part in enumerate(parts):
                if cursors[i] < part.starts[query + 1]:
                    lowest = min(lowest, part.ids[cursors[i]])
            if lowest == entities:
                break
            ids[count], first = lowest, 0
            for i, part in enumerate(parts):
                if cursors[i] < part.starts[query + 1] and part.ids[cursors[i]] == lowest:
                    for column in range(part.tallies.shape[1]):
                        tallies[count, first + column] = part.tallies[cursors[i], column]
                    cursors[i] += 1
                first += part.tallies.shape[1]
            count += 1
        starts[query + 1] = count
    return Candidates(starts, ids[:count], tallies[:count])

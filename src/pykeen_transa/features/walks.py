"""The kernels that list paths and count rules.

A path's *pattern* is its rows, as the digits of one number in base `rows + 1`. A *rule* says that a pattern implies
a row, and its key is `pattern * rows + row`. Keys live in hash tables whose length is a power of two, with 0 for free.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import inline, kernel

#: The columns of a list of paths. The product is that of the middles' degrees.
END, PATTERN, LENGTH, PRODUCT, PARENT = range(5)


class PathLimits(NamedTuple):
    """They keep hubs from blowing up the counting, and are the same from both ends of a triple."""

    #: The longest path, up to four steps.
    steps: int
    #: The highest product of the degrees of a path's middles.
    degree_product: int

    def room(self) -> ndarray:
        """Return a list of paths that `walk` cannot overfill."""
        return np.empty((1 + (self.steps - 1) * self.degree_product, 5), np.int64)


@inline
def slot_of(keys: ndarray, key: int) -> int:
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
        table[slot_of(table, key)] = key


@kernel
def find(keys: ndarray, table: ndarray) -> ndarray:
    """Return the slots of keys in a hash table. One that is not there gets a free slot."""
    slots = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        slots[i] = slot_of(table, keys[i])
    return slots


@kernel
def walk(graph: GraphIndex, limits: PathLimits, source: int, edge: int, paths: ndarray) -> int:
    """List the paths that begin with this edge and visit no entity twice. Return how many there are.

    At most `limits.degree_product` of each length are within the limits, which bounds the list.
    """
    base, first = len(graph.row_starts), graph.targets[edge]
    if first == source:
        return 0
    paths[0, END], paths[0, PATTERN] = first, graph.rows[edge] + 1
    paths[0, LENGTH], paths[0, PRODUCT], paths[0, PARENT] = 1, 1, 0
    count, parent = 1, 0
    while parent < count and paths[parent, LENGTH] < limits.steps:
        middle, before = paths[parent, END], paths[paths[parent, PARENT], END]
        start, stop = graph.edge_starts[middle], graph.edge_starts[middle + 1]
        pattern, length, product = (
            paths[parent, PATTERN],
            paths[parent, LENGTH],
            paths[parent, PRODUCT] * (stop - start),
        )
        if product <= limits.degree_product:
            for step in range(start, stop):
                end = graph.targets[step]
                # With at most four steps, these are all entities on the path.
                if end != source and end != first and end != before and end != middle:
                    paths[count, END], paths[count, PATTERN] = end, pattern * base + graph.rows[step] + 1
                    paths[count, LENGTH], paths[count, PRODUCT], paths[count, PARENT] = length + 1, product, parent
                    count += 1
        parent += 1
    return count


@kernel
def count_closed(
    graph: GraphIndex, limits: PathLimits, sources: ndarray, budget: int, paths: ndarray, keys: ndarray, counts: ndarray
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
            count = walk(graph, limits, source, edge, paths)
            budget -= count
            for path in range(count):
                closing = latest[paths[path, END]]
                while closing >= 0:
                    if closing != edge:
                        key = paths[path, PATTERN] * rows + graph.rows[closing]
                        slot = slot_of(keys, key)
                        if keys[slot] == 0 and room > 0:
                            keys[slot], room = key, room - 1
                        counts[slot] += keys[slot] == key
                    closing, budget = earlier[closing], budget - 1
        for edge in edges:
            latest[graph.targets[edge]] = -1
    return len(sources)


@kernel
def count_paths(
    graph: GraphIndex, limits: PathLimits, sources: ndarray, paths: ndarray, patterns: ndarray, counts: ndarray
) -> None:
    """Count the paths of each pattern in the hash table. Free slots collect the other paths."""
    for source in sources:
        for edge in range(graph.edge_starts[source], graph.edge_starts[source + 1]):
            pattern, slot = 0, 0
            for path in range(walk(graph, limits, source, edge, paths)):
                if paths[path, PATTERN] != pattern:
                    pattern = paths[path, PATTERN]
                    slot = slot_of(patterns, pattern)
                counts[slot] += 1

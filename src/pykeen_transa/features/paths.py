"""Paths from the head to the tail, each with the confidence of its pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import kernel
from .family import PairFamily, confidence_features, describe_confidences
from .rules import Rules, RuleTable
from .tally import Tally, finish_query, note
from .texts import Texts
from .walks import END, LENGTH, PATTERN, PRODUCT, PathLimits, slot_of, walk

_STEPS, _DEGREE_PRODUCT = 4, 1000
#: Paths of over two steps count below this mean degree. In denser graphs they add time and no accuracy.
_SPARSE_DEGREE = 12


@dataclass(frozen=True)
class Paths(PairFamily):
    """For each length, the highest confidence, and a sum in which a path through hubs counts for less."""

    name, version, width = "paths", 1, 6
    features = confidence_features("one_step", "two_steps", "more_steps")

    rules: Rules

    @classmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self:
        steps = _STEPS if len(graph.targets) < _SPARSE_DEGREE * graph.entity_count else 2
        steps = steps if like is None else like.rules.limits.steps
        while (graph.row_count + 1) ** (steps + 1) >= 2**63:  # A rule must fit in a key.
            steps -= 1
        return cls(Rules.count(graph, PathLimits(steps, _DEGREE_PRODUCT)))

    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        return _collect(graph, self.rules.limits, self.rules.table, self.rules.limits.room(), queries, tally)

    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        return describe_confidences(tallies)

    def tensors(self) -> dict[str, Tensor]:
        return self.rules.tensors()

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(Rules.from_tensors(tensors))


@kernel
def _collect(
    graph: GraphIndex, limits: PathLimits, rules: RuleTable, paths: ndarray, queries: ndarray, tally: Tally
) -> int:
    for query, (anchor, row) in enumerate(queries):
        _add_paths(graph, limits, rules, anchor, row, paths, tally)
        if not finish_query(tally, query):
            return query + 1
    return len(queries)


@kernel
def _add_paths(
    graph: GraphIndex, limits: PathLimits, rules: RuleTable, anchor: int, row: int, paths: ndarray, tally: Tally
) -> None:
    (keys, confidences), rows, values, marks = rules, len(graph.row_starts) - 1, tally.values, tally.marks
    for edge in range(graph.edge_starts[anchor], graph.edge_starts[anchor + 1]):
        # The first step of every rule is in the table, if only with no confidence.
        if keys[slot_of(keys, (graph.rows[edge] + 1) * rows + row)] == 0:
            continue
        pattern, product, confidence, weight = 0, 0, 0.0, 0.0
        for path in range(walk(graph, limits, anchor, edge, paths)):
            if paths[path, PATTERN] != pattern:
                pattern = paths[path, PATTERN]
                confidence = confidences[slot_of(keys, pattern * rows + row)]
            if confidence > 0:
                if paths[path, PRODUCT] != product:
                    product = paths[path, PRODUCT]
                    weight = 1 / np.sqrt(product)
                column = 2 * (min(paths[path, LENGTH], 3) - 1)
                note(values, marks, paths[path, END], column, confidence, weight)

"""Which patterns of paths go with which relations, and how reliably."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..core.arrays import distinct
from ..core.inverses import opposite
from ..graph.index import GraphIndex
from . import walks
from .family import SMOOTHING
from .walks import PathLimits

#: Counting takes about this many steps at most. A larger graph is counted from a sample of its entities.
_BUDGET = 400_000_000
#: The fewest and most slots for rules while counting.
_SLOTS = 2**18, 2**23
#: A rule is kept from this many closed paths, and from this confidence.
_SUPPORT, _FLOOR = 2, 0.003
_ARRAYS = ("rows", "steps", "holds", "cases")


class RuleTable(NamedTuple):
    """A hash table of rules' keys, and each slot's confidence."""

    keys: ndarray
    confidences: ndarray


@dataclass(frozen=True)
class Rules:
    """Rule i: of `cases[i]` paths along the rows `steps[i]`, `holds[i]` have their ends linked by `rows[i]`.

    Only rules of forward rows are listed. Each also holds backwards, with the same counts.
    """

    limits: PathLimits
    row_count: int
    rows: ndarray
    #: Of shape (rules, limits.steps). Shorter paths are padded with -1 in front.
    steps: ndarray
    holds: ndarray
    cases: ndarray

    @classmethod
    def count(cls, graph: GraphIndex, limits: PathLimits) -> Self:
        """Count the graph's rules. Those of one step are counted in full whatever its size."""
        sources = np.random.default_rng(0).permutation(graph.entity_count)
        keys, holds, cases, done = _count(graph, limits, sources)
        if done < len(sources):
            longer = keys // graph.row_count > graph.row_count
            single = _count(graph, limits._replace(steps=1), sources)[:3]
            keys, holds, cases = (np.append(a[longer], b) for a, b in zip((keys, holds, cases), single, strict=True))
        kept = np.flatnonzero(holds >= _FLOOR * (cases + SMOOTHING))
        patterns, rows = np.divmod(keys[kept], graph.row_count)
        steps = _steps(patterns, graph.row_count, limits.steps)
        return cls(limits, graph.row_count, rows.astype(np.int32), steps.astype(np.int32), holds[kept], cases[kept])

    def confidences(self, patterns: ndarray, row: int) -> ndarray:
        """Return how reliably each pattern implies the row, or 0 where that is no rule."""
        return self.table.confidences[walks.find(patterns * self.row_count + row, self.table.keys)]

    def steps_of(self, pattern: int) -> list[int]:
        """Return a pattern's rows."""
        return [row for row in _steps(np.array([pattern]), self.row_count, self.limits.steps)[0].tolist() if row >= 0]

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        arrays = {name: torch.from_numpy(getattr(self, name)) for name in _ARRAYS}
        return arrays | {"limits": torch.tensor([*self.limits, self.row_count])}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""
        *limits, row_count = tensors["limits"].tolist()
        return cls(PathLimits(*limits), row_count, *(tensors[name].numpy() for name in _ARRAYS))

    @cached_property
    def table(self) -> RuleTable:
        """The rules of both directions, for the kernels."""
        lengths = (self.steps >= 0).sum(axis=1)
        forward = (self.steps + 1) @ _digits(self.row_count, self.limits.steps)
        # Read from the other end, the padding comes last, and is divided away.
        turned = np.where(self.steps >= 0, opposite(self.steps) + 1, 0)[:, ::-1]
        base = np.int64(self.row_count + 1)
        backward = turned @ _digits(self.row_count, self.limits.steps) // base ** (self.limits.steps - lengths)
        patterns, rows = np.append(forward, backward), np.append(self.rows, opposite(self.rows))
        first_steps = distinct(patterns // base ** (np.tile(lengths, 2) - 1) * self.row_count + rows)
        keys, slots = _hashed(np.append(patterns * self.row_count + rows, first_steps))
        confidences = np.zeros(len(keys), np.float32)
        confidences[slots[: len(rows)]] = np.tile(self.holds / (self.cases + SMOOTHING), 2)
        return RuleTable(keys, confidences)


def _count(graph: GraphIndex, limits: PathLimits, sources: ndarray) -> tuple[ndarray, ndarray, ndarray, int]:
    """Return the rules' keys, closed paths and paths, and from how many of the sources they were counted."""
    paths, slots = limits.room(), _power_of_two(int(np.clip(16 * len(graph.targets), *_SLOTS)))
    keys, holds = np.zeros(slots, np.int64), np.zeros(slots, np.int64)
    done = walks.count_closed(graph, limits, sources, _BUDGET, paths, keys, holds)
    keys, holds = keys[holds >= _SUPPORT], holds[holds >= _SUPPORT]
    # Only now are all paths counted, as most patterns of a graph with many relations are never closed.
    patterns, places = _hashed(keys // graph.row_count)
    cases = np.zeros(len(patterns), np.int64)
    walks.count_paths(graph, limits, sources[:done], paths, patterns, cases)
    return keys, holds, cases[places], done


def _hashed(keys: ndarray) -> tuple[ndarray, ndarray]:
    table = np.zeros(_power_of_two(2 * len(keys)), np.int64)
    walks.place(keys, table)
    return table, walks.find(keys, table)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 1).bit_length()


def _steps(patterns: ndarray, row_count: int, steps: int) -> ndarray:
    return patterns[:, None] // _digits(row_count, steps) % (row_count + 1) - 1


def _digits(row_count: int, steps: int) -> ndarray:
    return (row_count + 1) ** np.arange(steps - 1, -1, -1)

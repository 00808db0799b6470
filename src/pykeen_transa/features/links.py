"""Direct links: whether head and tail are one entity, and whether another triple joins them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..graph.overlap import Overlaps
from ..ops.backends.numba.simd import kernel
from .family import SMOOTHING, Feature, PairFamily
from .tally import Tally, finish_query, raise_to
from .texts import Texts

_LOOP, _LINKED, _TWIN = range(3)


@dataclass(frozen=True)
class Links(PairFamily):
    """A link in a relation that overlaps the one in question is a twin, and counts by that overlap."""

    name, version, width = "links", 1, 3
    # Probabilities suppose that 5% of all facts are missing. But where nearly all of a relation's facts have a twin,
    # the others surely lack theirs, however many they are.
    features = Feature("self_loop"), Feature("linked"), Feature("twin", start=1.0, assumed=1.0)

    overlaps: Overlaps

    @classmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self:
        return cls(Overlaps.of(graph.triples(), graph.row_count // 2))

    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        return _collect(graph, self.overlaps, queries, tally)

    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        # The odds are 22 times as high at an overlap of 88%, twice as high at 50%, and next to the same below that.
        return torch.stack([tallies[_LOOP], tallies[_LINKED], (1 + 40 * tallies[_TWIN] ** 5).log()])

    def tensors(self) -> dict[str, Tensor]:
        return {"overlaps": torch.from_numpy(np.stack(self.overlaps))}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(Overlaps(*tensors["overlaps"].numpy()))


@kernel
def _collect(graph: GraphIndex, overlaps: Overlaps, queries: ndarray, tally: Tally) -> int:
    values, marks = tally.values, tally.marks
    for query, (anchor, row) in enumerate(queries):
        own_overlaps = range(np.searchsorted(overlaps.first, row), np.searchsorted(overlaps.first, row + 1))
        raise_to(values, marks, anchor, _LOOP, 1.0)
        for edge in range(graph.edge_starts[anchor], graph.edge_starts[anchor + 1]):
            target = graph.targets[edge]
            is_other = graph.rows[edge] != row and target != anchor
            # A known answer is listed too, if only with zeros, as its priors differ from those of other candidates.
            raise_to(values, marks, target, _LINKED, 1.0 * is_other)
            for i in own_overlaps:
                if is_other and overlaps.second[i] == graph.rows[edge]:
                    raise_to(values, marks, target, _TWIN, overlaps.shared[i] / (overlaps.larger[i] + SMOOTHING))
        if not finish_query(tally, query):
            return query + 1
    return len(queries)

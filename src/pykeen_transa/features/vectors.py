"""The user's own vectors, such as a sentence encoder's: the entities nearest by those vote, as those by text do."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from ..ops.backends.numba.simd import kernel
from .family import Feature, PairFamily, by_side, confidence_features, describe_confidences
from .tally import Tally, finish_query, mark_answers, raise_to
from .texts import Lists, Texts, TwoWay
from .words import add_votes_of_nearest

_COSINE, _VOTES = 0, 1


@dataclass(frozen=True)
class OwnVectors(PairFamily):
    """The cosine of head and tail counts where one is among the other's nearest."""

    name, version, width, reads_texts = "vectors", 1, 5, True
    features = Feature("cosine"), *confidence_features("source_nearest", "target_nearest", start=0.0)

    nearest: Lists

    @classmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self | None:
        return like if texts is None or texts.nearest_by_vectors is None else cls(texts.nearest_by_vectors)

    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        return _collect(graph, self._both_ways, queries, tally)

    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        return torch.cat([3 * tallies[:_VOTES], describe_confidences(by_side(tallies[_VOTES:], from_source))])

    def tensors(self) -> dict[str, Tensor]:
        return self.nearest.tensors("nearest")

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(Lists.from_tensors(tensors, "nearest", len(tensors["nearest_starts"]) - 1))

    @cached_property
    def _both_ways(self) -> TwoWay:
        return TwoWay.of(self.nearest, len(self.nearest.starts) - 1)


@kernel
def _collect(graph: GraphIndex, nearest: TwoWay, queries: ndarray, tally: Tally) -> int:
    answers, backward = np.zeros(len(tally.values), np.int32), np.zeros(len(tally.values), np.int32)
    for query, (anchor, row) in enumerate(queries):
        if query == 0 or row != queries[query - 1, 1]:
            mark_answers(graph, row, answers)
            mark_answers(graph, row ^ 1, backward)
        for lists in (nearest.of_entity, nearest.entities):
            for place in range(lists.starts[anchor], lists.starts[anchor + 1]):
                raise_to(tally.values, tally.marks, lists.ids[place], _COSINE, lists.values[place])
        add_votes_of_nearest(graph, nearest, anchor, answers, backward, _VOTES, tally)
        if not finish_query(tally, query):
            return query + 1
    return len(queries)

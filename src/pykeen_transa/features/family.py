"""What a family of features has to provide.

A *pair family* describes a triple's two entities together. For a query (anchor, row, ?) it lists the few candidates
that it has anything to say about, so all others have zeros. A row is a directed relation id, as in `core.inverses`.

No feature counts the triple that it describes, and each is the same from both ends of the triple.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import torch
from numpy import ndarray
from torch import Tensor

from ..graph.index import GraphIndex
from .tally import Tally
from .texts import Texts

#: The smoothing count: confidence = support / (cases + 5), so that a few cases prove little.
SMOOTHING = 5


class Feature(NamedTuple):
    """One input of the reranker."""

    name: str
    #: The weight that fitting starts from, and stays near where it has few examples.
    start: float = 0.0
    #: What it costs for a relation's own weight to differ by 1 from the shared one, in units of one query's loss.
    penalty: float = 6.0
    #: Added to the weight after calibration, for what no held-out triple can show.
    assumed: float = 0.0


class PairFamily(ABC):
    """A family with all that it has counted over a whole graph."""

    name: ClassVar[str]
    #: Raise it with any change to the features' values. A stored reranker of another version is fitted anew.
    version: ClassVar[int]
    features: ClassVar[tuple[Feature, ...]]
    #: How many numbers `collect` tallies for each candidate.
    width: ClassVar[int]
    #: Whether it goes by the texts alone.
    reads_texts: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def count(cls, graph: GraphIndex, like: Self | None, texts: Texts | None = None) -> Self | None:
        """Count over a graph, or return None if it has nothing to go by.

        :param like: The family that existing weights were fitted with, whose features these must resemble.
        """

    @abstractmethod
    def collect(self, graph: GraphIndex, queries: ndarray, tally: Tally) -> int:
        """Tally the candidates of (anchor, row) queries, and return how many queries there was room for."""

    @abstractmethod
    def describe(self, tallies: Tensor, from_source: Tensor) -> Tensor:
        """Turn (width, n) tallies into (features, n) values, which are at least 0, and are 0 for no tally.

        :param from_source: Whether each anchor is the source of its relation's leading row, and not the target.
        """

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""


def confidence_features(*kinds: str, start: float = 0.6) -> tuple[Feature, ...]:
    """Name what `describe_confidences` makes of these kinds of evidence. `start` is for the log of the highest."""
    forms = ("highest", 0.0), ("log_highest", start), ("log_sum", 0.0)
    return tuple(Feature(f"{kind}_{form}", weight) for form, weight in forms for kind in kinds)


def describe_confidences(tallies: Tensor) -> Tensor:
    """Spread out tallies that come in pairs: the highest confidence, and a weighted sum of all."""
    logs = (1 + 100 * tallies).log_().div_(2)
    return torch.cat([2 * tallies[::2], logs[::2], logs[1::2]])


def by_side(tallies: Tensor, from_source: Tensor) -> Tensor:
    """Turn tallies for the anchor and then the candidate into those for the source and then the target."""
    return tallies.where(from_source, tallies.roll(len(tallies) // 2, dims=0))

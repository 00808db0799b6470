"""How a triple's features become its raw score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..features.extractor import Columns, Extractor

#: The units of the network's one hidden layer.
HIDDEN = 32
#: The fields with a row for each relation, and those that all relations share.
_OWN, _SHARED = ("intercepts", "linear", "biases"), ("hidden", "output")


@dataclass(frozen=True)
class Weights:
    """A score is linear in the features, plus a small network's correction where any pair feature is present.

    For all other triples it is thus a sum of a prior for the head, one for the tail and a multiple of the model's
    score, which the query engine can search.
    """

    #: For each relation: its intercept, its weight for each feature, and the network's biases.
    intercepts: Tensor
    linear: Tensor
    biases: Tensor
    #: The network's two layers, which all relations share.
    hidden: Tensor
    output: Tensor
    #: A further correction, where an end has no facts. Learning that case apart leaves all other scores as they are.
    newcomers: Weights | None = None

    @classmethod
    def start(cls, extractor: Extractor) -> Self:
        """Return the weights that fitting starts from."""
        relations, features = len(extractor.leading_rows), extractor.features
        linear = torch.tensor([feature.start for feature in features], dtype=torch.float32).repeat(relations, 1)
        generator = torch.Generator().manual_seed(0)
        hidden = 0.2 * torch.randn(len(features), HIDDEN, generator=generator, dtype=linear.dtype)
        intercepts, biases = linear.new_zeros(relations), linear.new_zeros(relations, HIDDEN)
        return cls(intercepts, linear, biases, hidden, linear.new_zeros(HIDDEN))

    def scores(self, features: Tensor, relations: Tensor, columns: Columns) -> Tensor:
        """Score (n, m, features) features, m for each of the n relations."""
        is_listed = features[..., columns.pair].sum(dim=-1) > 0
        linear = (features @ self.linear[relations, :, None])[..., 0] + self.intercepts[relations, None]
        correction = (features @ self.hidden + self.biases[relations, None]).relu() @ self.output
        if self.newcomers is not None and (is_new := features[..., columns.no_facts].any(dim=-1)).any():
            correction = correction + is_new * self.newcomers.scores(features, relations, columns)
        return linear + is_listed * correction

    def rescaled(self, slope: float, intercepts: Tensor) -> Self:
        """Return the weights whose scores are `slope` times these, plus an intercept for each relation."""
        intercepts = slope * self.intercepts + intercepts
        return replace(self, intercepts=intercepts, linear=slope * self.linear, output=slope * self.output)

    def renumbered(self, sources: Tensor) -> Self:
        """Give relation r the weights of `sources[r]`, or typical ones where that is -1."""
        own = {name: carry_over(getattr(self, name), sources) for name in _OWN}
        return replace(self, **own, newcomers=self.newcomers and self.newcomers.renumbered(sources))

    def tensors(self, prefix: str = "") -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        own = {prefix + name: getattr(self, name) for name in _OWN + _SHARED}
        return own | (self.newcomers.tensors("newcomers.") if self.newcomers else {})

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str = "") -> Self:
        """Undo `tensors`."""
        newcomers = cls.from_tensors(tensors, "newcomers.") if f"{prefix}newcomers.linear" in tensors else None
        return cls(**{name: tensors[prefix + name] for name in _OWN + _SHARED}, newcomers=newcomers)


def carry_over(values: Tensor, sources: Tensor) -> Tensor:
    """Return `values[sources]`, with the median of all where the source is -1."""
    return torch.cat([values, values.median(dim=0, keepdim=True).values])[sources]

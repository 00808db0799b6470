"""How a triple's features become its score."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .features import FEATURES, LOG_CONFIDENCES, MODEL, SOURCE, TARGET

#: The units of the network's one hidden layer.
HIDDEN = 16


@dataclass(frozen=True)
class Weights:
    """A score is linear in the features, plus a small network's correction where any sign is present.

    Without signs it is thus a sum of a term for the head, one for the tail and a multiple of TransA's score, which the
    query engine can search.
    """

    #: For each relation: its leading row, its intercept, its weight for each feature, and the network's biases.
    leading_rows: Tensor
    intercepts: Tensor
    linear: Tensor
    biases: Tensor
    #: The network's two layers, which all relations share.
    hidden: Tensor
    output: Tensor

    @classmethod
    def default(cls, leading_rows: Tensor) -> Self:
        """Return the weights that fitting starts from, and stays near where it has few examples."""
        linear = torch.zeros(len(leading_rows), FEATURES, dtype=torch.float32)
        linear[:, LOG_CONFIDENCES], linear[:, MODEL] = 0.6, 1.0
        linear[:, SOURCE] = linear[:, TARGET] = linear.new_tensor([0.3, 0.0, 0.0, 0.5])
        hidden = 0.2 * torch.randn(FEATURES, HIDDEN, generator=torch.Generator().manual_seed(0), dtype=linear.dtype)
        intercepts, biases = linear.new_zeros(len(linear)), linear.new_zeros(len(linear), HIDDEN)
        return cls(leading_rows, intercepts, linear, biases, hidden, linear.new_zeros(HIDDEN))

    def weigh(self, features: Tensor, relations: Tensor) -> Tensor:
        """Score (n, m, FEATURES) features, m for each of the n relations."""
        linear = (features @ self.linear[relations, :, None])[..., 0] + self.intercepts[relations, None]
        correction = (features @ self.hidden + self.biases[relations, None]).relu() @ self.output
        return linear + correction * (features[..., : SOURCE.start].sum(dim=-1) > 0)

    def without_signs(self, features: Tensor, relation: int) -> Tensor:
        """Return what (n, FEATURES) features of one relation would score with no sign."""
        return features[:, SOURCE.start :] @ self.linear[relation, SOURCE.start :] + self.intercepts[relation]

    def rescaled(self, slope: float, intercepts: Tensor) -> Self:
        """Return the weights whose scores are `slope` times these, plus an intercept for each relation."""
        intercepts = slope * self.intercepts + intercepts
        return replace(self, intercepts=intercepts, linear=slope * self.linear, output=slope * self.output)

    def renumbered(self, sources: Tensor, leading_rows: Tensor) -> Self:
        """Give relation r the weights of `sources[r]`. Where that is -1, it gets typical ones, and its leading row."""
        rows = 2 * torch.arange(len(sources)) + self.leading_rows[sources] % 2
        own = {name: carry_over(getattr(self, name), sources) for name in ("intercepts", "linear", "biases")}
        return replace(self, leading_rows=rows.where(sources >= 0, leading_rows), **own)


def carry_over(values: Tensor, sources: Tensor) -> Tensor:
    """Return `values[sources]`, with the median of all where the source is -1."""
    return torch.cat([values, values.median(dim=0, keepdim=True).values])[sources]

"""The closed-form update of the matrices W_r.

Both rules start from G_r, a weighted sum of a a' over one epoch. The paper weights a positive by 1 and its negatives by
-1 in all; the "loss" rule weights every scored triple by dLoss/df, which makes G_r the gradient dLoss/dW_r.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import torch
from torch import Tensor

from .mirrors import pair_products

#: Matrix entries updated at a time, which bounds the temporaries.
_CHUNK = 2**20


@dataclass(frozen=True)
class MetricRule:
    """How the matrices start and change. Each field is the model's option `metric_<field>`."""

    update: str
    start: str
    scale: float
    norm: int
    prior: float
    rate: float
    mirrors: int = 0

    def __post_init__(self) -> None:
        for name, valid, allowed in (
            ("update", self.update in ("loss", "paper", "fixed"), "'loss', 'paper' or 'fixed'"),
            ("start", self.start in ("identity", "ones"), "'identity' or 'ones'"),
            ("scale", _is_finite(self.scale) and 1e-12 <= self.scale <= 1e12, "a number from 1e-12 to 1e12"),
            ("norm", self.norm in (1, 2), "1 or 2"),
            ("prior", _is_finite(self.prior) and self.prior >= 0, "a number of at least 0"),
            ("rate", _is_finite(self.rate) and 0 < self.rate <= 1, "a number above 0 and at most 1"),
            ("mirrors", isinstance(self.mirrors, Integral) and self.mirrors >= 0, "a whole number of at least 0"),
        ):
            if not valid:
                raise ValueError(f"metric_{name} must be {allowed}, but got {getattr(self, name)!r}")

    def starting_matrix(self, like: Tensor) -> Tensor:
        """Return W0, with the size, dtype and device of the matrices `like`."""
        ones = like.new_ones(like.shape[-2:])
        start = ones if self.start == "ones" else ones.diag().diag()
        start[: 2 * self.mirrors, : 2 * self.mirrors] = pair_products(self.mirrors)
        return self.scale * start

    def apply_(self, matrices: Tensor, sums: Tensor, counts: Tensor) -> None:
        """Update the (R, d, d) `matrices` from the upper triangles of G and each relation's number of triples."""
        rows = max(1, _CHUNK // matrices.shape[-1] ** 2)
        for old, upper, count in zip(matrices.split(rows), sums.split(rows), counts.split(rows), strict=True):
            if not upper.isfinite().all():
                raise RuntimeError("Training diverged: the sums that set W_r are not finite. Lower the learning rate.")
            old.copy_(self._step(old, upper.triu() + upper.triu(1).mT, count[:, None, None]))

    def _step(self, old: Tensor, sums: Tensor, count: Tensor) -> Tensor:
        start = self.starting_matrix(old)
        closed_form = (-sums).clamp_min(0)
        new = self._rescale(closed_form, start)
        if self.update == "loss":
            trust = count / (count + self.prior) if self.prior else 1
            new = trust * new + (1 - trust) * start
            new = self._rescale((1 - self.rate) * old + self.rate * new, start)
        # A zero matrix would tie all candidates, so that relation keeps what it has.
        return torch.where(closed_form.amax(dim=(1, 2), keepdim=True) > 0, new, old)

    def _rescale(self, matrices: Tensor, start: Tensor) -> Tensor:
        # Dividing by the largest entry first keeps the norm from overflowing or vanishing.
        matrices = matrices / matrices.amax(dim=(1, 2), keepdim=True)
        norms = torch.linalg.vector_norm(matrices, self.norm, dim=(1, 2), keepdim=True)
        return matrices * (torch.linalg.vector_norm(start, self.norm) / norms)


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)

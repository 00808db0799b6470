"""How the matrices W_r start and change.

Every rule starts from G_r, a weighted sum of a a'. The paper weights a positive by 1 and its negatives by -1 in all.
The "loss" and "step" rules weight every scored triple by dLoss/df, which makes G_r the gradient dLoss/dW_r.

A full W has the shape (R, d, d), and only the upper triangles of its G are read. A diagonal W and its G are (R, d).
"""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

import torch
from torch import Tensor

from .mirrors import pair_products

_UPDATES = "loss", "step", "paper", "once", "fixed"
#: Matrix entries updated at a time, which bounds the temporaries.
_CHUNK = 2**20
#: Under "step": the step for each batch at a rate and a scale of 1, and Adam's two decays.
_STEP, _MEAN_DECAY, _SQUARE_DECAY = 0.04, 0.9, 0.997
#: A row's entries off the diagonal move, all together, as far as this many entries on it.
_OFF_DIAGONAL = 4.0


@dataclass(frozen=True, repr=False)
class MetricRule:
    """How the matrices start and change. Each field is the model's option `metric_<field>`."""

    update: str
    start: str
    scale: float
    norm: int
    prior: float
    rate: float
    mirrors: int = 0
    form: str = "full"
    decay: float = 0.0

    def __post_init__(self) -> None:
        for name, valid, allowed in (
            ("update", self.update in _UPDATES, "'loss', 'step', 'paper', 'once' or 'fixed'"),
            ("start", self.start in ("identity", "ones"), "'identity' or 'ones'"),
            ("scale", _is_finite(self.scale) and 1e-12 <= self.scale <= 1e12, "a number from 1e-12 to 1e12"),
            ("norm", self.norm in (1, 2), "1 or 2"),
            ("prior", _is_finite(self.prior) and self.prior >= 0, "a number of at least 0"),
            ("rate", _is_finite(self.rate) and 0 < self.rate <= 1, "a number above 0 and at most 1"),
            ("mirrors", isinstance(self.mirrors, Integral) and self.mirrors >= 0, "a whole number of at least 0"),
            ("form", self.form in ("full", "diagonal"), "'full' or 'diagonal'"),
            ("decay", _is_finite(self.decay) and 0 <= self.decay <= 1, "a number from 0 to 1"),
        ):
            if not valid:
                raise ValueError(f"metric_{name} must be {allowed}, but got {getattr(self, name)!r}")
        if self.form == "diagonal" and (self.mirrors or self.start == "ones"):
            raise ValueError(
                "metric_mirrors and metric_start='ones' lie off the diagonal, so they need metric_form='full'"
            )

    def __repr__(self) -> str:
        # PyKEEN's checkpoints hash the model's repr, so a later option stays out of it at its default.
        later = {"form": "full", "decay": 0}
        names = [field.name for field in fields(self) if getattr(self, field.name) != later.get(field.name)]
        return f"MetricRule({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def uses_gradient(self) -> bool:
        """Whether G is the loss's gradient."""
        return self.update in ("loss", "step")

    @property
    def batches_per_step(self) -> int:
        """How many batches' sums make one step. For full matrices a step costs as much as several batches."""
        return 8 if self.form == "full" else 1

    def starting_matrix(self, like: Tensor) -> Tensor:
        """Return W0, with the size, dtype and device of the matrices `like`."""
        if self.form == "diagonal":
            return like.new_full(like.shape[-1:], self.scale)
        ones = like.new_ones(like.shape[-2:])
        start = ones if self.start == "ones" else ones.diag().diag()
        start[: 2 * self.mirrors, : 2 * self.mirrors] = pair_products(self.mirrors, like.device)
        return self.scale * start

    def apply_(self, matrices: Tensor, sums: Tensor, counts: Tensor) -> None:
        """Set the matrices in closed form, from an epoch's G and each relation's number of triples."""
        for rows in _chunks(matrices):
            require_finite(sums[rows])
            matrices[rows] = self._closed_form(matrices[rows], _symmetric(sums[rows]), counts[rows])

    def step_(
        self, matrices: Tensor, sums: Tensor, counts: Tensor, moments: Tensor, steps: Tensor, length: float
    ) -> None:
        """Move the matrices by Adam's step down G, clamp them at 0, and let them decay towards W0.

        :param moments: The (2, *W's shape) running means of G and of its square, which are updated.
        :param steps: How many steps have been taken, which is raised by one.
        :param length: The number of batches behind G, times the share of its learning rate that a schedule has left.
        """
        steps += 1
        unbias = (1 - _SQUARE_DECAY**steps).sqrt() / (1 - _MEAN_DECAY**steps)
        rate, start = _STEP * self.rate * length, self.starting_matrix(matrices)
        sizes = rate * self.scale * unbias * _entry_shares(start)
        for rows in _chunks(matrices):
            gradient, mean, square = _symmetric(sums[rows]), moments[0, rows], moments[1, rows]
            mean.lerp_(gradient, 1 - _MEAN_DECAY)
            square.lerp_(gradient * gradient, 1 - _SQUARE_DECAY)
            direction = mean / (square.sqrt() + 1e-12)
            new = (matrices[rows] - sizes * self._trust(counts[rows], mean) * direction).clamp_min(0)
            new.lerp_(start, rate * self.decay)
            matrices[rows] = _unless_zero(new, new, matrices[rows])

    def _closed_form(self, old: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
        start = self.starting_matrix(old)
        closed_form = (-sums).clamp_min(0)
        new = self._rescale(closed_form, start)
        if self.update == "loss":
            trust = self._trust(counts, old)
            new = trust * new + (1 - trust) * start
            new = self._rescale((1 - self.rate) * old + self.rate * new, start)
        return _unless_zero(closed_form, new, old)

    def _trust(self, counts: Tensor, like: Tensor) -> Tensor:
        """Return how far each relation's own triples outweigh the prior, in a shape that broadcasts with `like`."""
        trust = counts / (counts + self.prior) if self.prior else torch.ones_like(counts)
        return trust.view(-1, *[1] * (like.ndim - 1))

    def _rescale(self, matrices: Tensor, start: Tensor) -> Tensor:
        # Dividing by the largest entry first keeps the norm from overflowing or vanishing.
        matrices = matrices / matrices.amax(dim=_entries(matrices), keepdim=True)
        norms = torch.linalg.vector_norm(matrices, self.norm, dim=_entries(matrices), keepdim=True)
        return matrices * (torch.linalg.vector_norm(start, self.norm) / norms)


def require_finite(values: Tensor) -> None:
    """Raise an error unless the sums, or the moments made of them, are finite."""
    if not values.isfinite().all():
        raise RuntimeError("Training diverged: the sums that set W_r are not finite. Lower the learning rate.")


def _entry_shares(start: Tensor) -> Tensor:
    """Return each entry's share of a step: whole where W0 has weight, and else small, as those are many."""
    return torch.where(start > 0, 1.0, min(1.0, _OFF_DIAGONAL / len(start)))


def _unless_zero(tested: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """A zero matrix would tie all candidates, so that relation keeps what it has."""
    return torch.where(tested.amax(dim=_entries(tested), keepdim=True) > 0, new, old)


def _symmetric(sums: Tensor) -> Tensor:
    return sums if sums.ndim == 2 else sums.triu() + sums.triu(1).mT


def _entries(matrices: Tensor) -> tuple[int, ...]:
    return tuple(range(1, matrices.ndim))


def _chunks(matrices: Tensor) -> list[slice]:
    rows = max(1, _CHUNK // matrices.shape[1:].numel())
    return [slice(first, first + rows) for first in range(0, len(matrices), rows)]


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)

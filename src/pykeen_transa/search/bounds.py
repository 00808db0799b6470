"""Bounds on f that cost O(d) where f itself costs O(d^2)."""

from typing import NamedTuple

import torch
from torch import Tensor


class EigenBounds(NamedTuple):
    """For each matrix, the numbers in m + c0 p + c1 n <= f <= m + c2 p + c3 n.

    Here p = (v . a)^2, n = |a|^2, and m sums the mirrored pairs' products, each times its weight.
    """

    #: (matrices, d): v.
    vectors: Tensor
    #: (matrices, 4): c.
    coefficients: Tensor
    #: (matrices, pairs).
    pair_weights: Tensor


def eigen_bounds(matrices: Tensor, mirrors: int = 0) -> EigenBounds:
    """Bound f by each matrix's top eigenvector v.

    With eigenvalues m1 >= m2 >= ... >= md, the part of a along v counts m1 times and the rest between md and m2 times.
    That holds for indefinite matrices too. A mirrored pair of weight w has the eigenvalues w and -w, which would make
    these bounds useless, so the pairs are taken out of the matrix and counted exactly.
    """
    dim = matrices.shape[-1]
    rest = (matrices.double() + matrices.mT) / 2
    first, second = torch.arange(2 * mirrors).view(2, mirrors)
    pair_weights = 2 * rest[:, first, second]
    rest[:, first, second] = rest[:, second, first] = 0

    values, vectors = torch.linalg.eigh(rest)
    top, runner_up, last = values[:, -1], values[:, max(dim - 2, 0)], values[:, 0]
    # Room for the rounding of both f and the bounds, each a sum of d terms that is at most `norm` times n.
    norm = values.abs().amax(dim=1) + pair_weights.sum(dim=1)
    slack = 4 * (dim + 4) * torch.finfo(matrices.dtype).eps * norm
    coefficients = torch.stack([top - last, last - slack, top - runner_up, runner_up + slack], dim=1)
    return EigenBounds(vectors[:, :, -1].to(matrices), coefficients.to(matrices), pair_weights.to(matrices))


def product_tolerance(dim: int, dtype: torch.dtype) -> float:
    """Bound the rounding of a diagonal f as w.q^2 - 2 (w q).c + w.c^2, as a share of its first and last terms."""
    return (dim + 16) * torch.finfo(dtype).eps

"""Bounds on f that cost O(d) where f itself costs O(d^2)."""

import torch
from torch import Tensor


def eigen_bounds(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Return each matrix's top eigenvector v, and four numbers with c0 p + c1 n <= f <= c2 p + c3 n.

    Here p = (v . a)^2 and n = |a|^2. With eigenvalues m1 >= m2 >= ... >= md, the part of a along v counts m1 times
    and the rest between md and m2 times. That holds for indefinite matrices too.
    """
    values, vectors = torch.linalg.eigh((matrices + matrices.mT).double() / 2)
    dim = matrices.shape[-1]
    top, second, last = values[:, -1], values[:, max(dim - 2, 0)], values[:, 0]
    # Room for the rounding of both f and the bounds, each a sum of d terms that is at most max|m| n.
    slack = 4 * (dim + 4) * torch.finfo(matrices.dtype).eps * values.abs().amax(dim=1)
    coefficients = torch.stack([top - last, last - slack, top - second, second + slack], dim=1)
    return vectors[:, :, -1].to(matrices), coefficients.to(matrices)

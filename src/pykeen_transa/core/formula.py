"""The plain formula, which every faster path is tested against."""

import torch
from torch import Tensor


def distance(residuals: Tensor, matrices: Tensor) -> Tensor:
    """Return |x|' W |x| for residuals of shape (..., d) and any matrices of a broadcastable shape (..., d, d)."""
    a = residuals.abs()
    return (torch.einsum("...i,...ij->...j", a, matrices) * a).sum(dim=-1)


def to_scores(distances: Tensor, power_norm: bool) -> Tensor:
    """Turn f into the score -sqrt(f), or -f with `power_norm`. Overwrites `distances` unless they need a gradient."""
    if not distances.requires_grad:
        return distances.neg_() if power_norm else distances.clamp_min_(0).sqrt_().neg_()
    if power_norm:
        return -distances
    # The root's slope is infinite at 0, where relu's backward pass replaces it by 0.
    return -distances.relu().sqrt()

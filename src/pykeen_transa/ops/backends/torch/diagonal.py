"""Distances under the (R, d) weights of diagonal matrices: f = sum of w x^2."""

from contextlib import nullcontext

import torch
from torch import Tensor

#: The expanded square loses its digits where f is below this share of the query's own term.
_NEAR = 2**-7
#: Residual entries held at a time while near pairs are scored again.
_CHUNK = 2**22


def residual_distances(
    residuals: Tensor, rows: Tensor, weights: Tensor, metric_gradient: Tensor | None = None
) -> Tensor:
    """Return f for (n, d) residuals, each under the weights of its row."""
    return (_watched_rows(weights, rows, metric_gradient) * residuals.square()).sum(dim=-1)


def pairwise_distances(
    queries: Tensor, rows: Tensor, weights: Tensor, candidates: Tensor, metric_gradient: Tensor | None = None
) -> Tensor:
    """Return the (b, n) distances of `queries[i] - candidates[j]` under `weights[rows[i]]`, by matrix products."""
    own_weights = _watched_rows(weights, rows, metric_gradient)
    weighted = own_weights * queries
    own_terms = (weighted * queries).sum(dim=1, keepdim=True)
    # Half precision would lose all digits to the cancellation.
    device = queries.device.type
    with torch.autocast(device, enabled=False) if torch.amp.is_autocast_available(device) else nullcontext():
        distances = torch.addmm(own_terms, own_weights, candidates.square().T)
        distances = distances.addmm_(weighted, candidates.T, alpha=-2)
    if distances.requires_grad:
        return distances.clamp_min(0)
    for near in (distances < _NEAR * own_terms).nonzero().split(max(1, _CHUNK // queries.shape[1])):
        i, j = near.unbind(dim=1)
        distances[i, j] = residual_distances(queries[i] - candidates[j], rows[i], weights)
    return distances


def _watched_rows(weights: Tensor, rows: Tensor, metric_gradient: Tensor | None) -> Tensor:
    """Look up the weights of (n,) rows. If `metric_gradient` is given, their gradient is added to it."""
    own_weights = weights.index_select(0, rows)
    if metric_gradient is not None and torch.is_grad_enabled():

        def collect(gradient: Tensor) -> None:
            metric_gradient.index_add_(0, rows, gradient)

        own_weights.requires_grad_().register_hook(collect)
    return own_weights

"""Distances under diagonal matrices, f = sum of w x^2, which need no kernel on any device.

`weights` is the (R, d) `metric`. `triples` and `pairwise` come here for it, unless torch is recording.
"""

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
    return (watched_rows(weights, rows, metric_gradient) * residuals.square()).sum(dim=-1)


def pairwise_distances(
    queries: Tensor, rows: Tensor, weights: Tensor, candidates: Tensor, metric_gradient: Tensor | None = None
) -> Tensor:
    """Return the (b, n) distances of `queries[i] - candidates[j]` under `weights[rows[i]]`, by matrix products."""
    own_weights = watched_rows(weights, rows, metric_gradient)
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


def watched_rows(weights: Tensor, rows: Tensor, metric_gradient: Tensor | None) -> Tensor:
    """Look up the weights of (n,) rows. If `metric_gradient` is given, their gradient is added to it."""
    own_weights = weights.index_select(0, rows)
    if metric_gradient is not None and torch.is_grad_enabled():

        def collect(gradient: Tensor) -> None:
            metric_gradient.index_add_(0, rows, gradient)

        own_weights.requires_grad_().register_hook(collect)
    return own_weights


@torch.no_grad()
def add_squares_(totals: Tensor, residuals: Tensor, rows: Tensor, factors: Tensor) -> None:
    """Add each residual's factor * x^2, the diagonal of factor * a a', to the total of its row."""
    totals.index_add_(0, rows, factors.to(totals)[:, None] * residuals.square())

"""Distances from each query to every candidate, without a queries x candidates x d tensor in either pass."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .dispatch import Backend, choose_backend

#: Residual entries in a tile: what fits a CPU's cache, and what keeps an accelerator busy.
_CPU_TILE, _DEVICE_TILE = 2**18, 2**25


def pairwise_distances(
    queries: Tensor,
    relations: Tensor,
    matrices: Tensor,
    candidates: Tensor,
    sums: Tensor | None = None,
    *,
    num_entities: int | None = None,
) -> Tensor:
    """Return the (b, n) distances of the residuals `queries[i] - candidates[j]` under `matrices[relations[i]]`.

    Where `sums` is given, the backward pass adds dLoss/dW_r to it in place.
    """
    if torch.is_grad_enabled():
        return _PairwiseDistances.apply(queries, relations, matrices, candidates, sums)
    # A lone query gains little from the kernel, and a one-off prediction should not wait for it to load.
    if choose_backend(candidates, num_entities or len(candidates)) is Backend.NUMBA and len(queries) > 1:
        from .backends.numba.pairwise import distances

        return distances(queries, relations, matrices, candidates)
    out = queries.new_empty(len(queries), len(candidates))
    for rows, columns, _, a, products in _tiles(queries, relations, matrices, candidates):
        out[rows, columns] = products.mul_(a).sum(dim=2)
    return out


def _tiles(
    queries: Tensor, relations: Tensor, matrices: Tensor, candidates: Tensor
) -> Iterator[tuple[slice, slice, Tensor, Tensor, Tensor]]:
    """Yield each tile's rows and columns, and its x, a and W a, in buffers that the next tile reuses."""
    dim, budget = queries.shape[1], _CPU_TILE if queries.is_cpu else _DEVICE_TILE
    width = max(1, min(len(candidates), budget // (2 * dim)))
    height = max(1, min(len(queries), budget // (max(width, dim // 4) * dim)))
    buffers = queries.new_empty(3, height * width * dim)
    for top in range(0, len(queries), height):
        rows = slice(top, top + height)
        own_queries, own_matrices = queries[rows, None], matrices.index_select(0, relations[rows])
        for left in range(0, len(candidates), width):
            columns = slice(left, left + width)
            own_candidates = candidates[columns]
            x, a, products = buffers[:, : len(own_queries) * own_candidates.numel()].view(3, len(own_queries), -1, dim)
            torch.sub(own_queries, own_candidates, out=x)
            torch.bmm(torch.abs(x, out=a), own_matrices, out=products)
            yield rows, columns, x, a, products


class _PairwiseDistances(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, relations: Tensor, matrices: Tensor, candidates: Tensor, sums: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(queries, relations, matrices, candidates)
        ctx.sums = sums
        return pairwise_distances(queries, relations, matrices, candidates)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        queries, relations, matrices, candidates = ctx.saved_tensors
        query_gradient, candidate_gradient = torch.zeros_like(queries), torch.zeros_like(candidates)
        for rows, columns, x, a, products in _tiles(queries, relations, matrices, candidates):
            own_weights = weights[rows, columns, None]
            slopes = products.mul_(x.sign_()).mul_(own_weights)
            query_gradient[rows].add_(slopes.sum(dim=1), alpha=2)
            candidate_gradient[columns].sub_(slopes.sum(dim=0), alpha=2)
            if ctx.sums is not None:
                outer = x.new_empty(len(x), *matrices.shape[1:])
                torch.bmm(torch.mul(a, own_weights, out=x).mT, a, out=outer)
                ctx.sums.index_add_(0, relations[rows], outer)
        return query_gradient, None, None, candidate_gradient, None

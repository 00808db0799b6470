"""Distances from each query to every candidate, a tile at a time. The backward pass works the tiles out again."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

#: Residual entries in a tile: what fits a CPU's cache, and what keeps an accelerator busy.
_CPU_TILE, _DEVICE_TILE = 2**18, 2**25


class _Tile(NamedTuple):
    """Some queries against some candidates. The next tile reuses the tensors, so they may be overwritten."""

    queries: slice
    candidates: slice
    #: x, a = |x| and W a, each of shape (queries, candidates, d).
    residuals: Tensor
    magnitudes: Tensor
    products: Tensor


def distances(queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor) -> Tensor:
    """Return the (queries, candidates) distances, where query i uses `matrices[rows[i]]`."""
    out = queries.new_empty(len(queries), len(candidates))
    for tile in _tiles(queries, rows, matrices, candidates):
        out[tile.queries, tile.candidates] = tile.products.mul_(tile.magnitudes).sum(dim=2)
    return out


def gradients(
    queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor, weights: Tensor, metric_gradient: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the weighted distances' gradients for the queries and the candidates, and add W's to `metric_gradient`."""
    query_gradient, candidate_gradient = torch.zeros_like(queries), torch.zeros_like(candidates)
    for tile in _tiles(queries, rows, matrices, candidates):
        own_weights = weights[tile.queries, tile.candidates, None]
        slopes = tile.products.mul_(tile.residuals.sign_()).mul_(own_weights)
        query_gradient[tile.queries].add_(slopes.sum(dim=1), alpha=2)
        candidate_gradient[tile.candidates].sub_(slopes.sum(dim=0), alpha=2)
        if metric_gradient is not None:
            weighted = torch.mul(tile.magnitudes, own_weights, out=tile.residuals)
            outer = torch.bmm(weighted.mT, tile.magnitudes, out=weighted.new_empty(len(weighted), *matrices.shape[1:]))
            metric_gradient.index_add_(0, rows[tile.queries], outer)
    return query_gradient, candidate_gradient


def _tiles(queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor) -> Iterator[_Tile]:
    dim = queries.shape[1]
    budget = _CPU_TILE if queries.is_cpu else _DEVICE_TILE
    width = max(1, min(len(candidates), budget // (2 * dim)))
    height = max(1, min(len(queries), budget // (max(width, dim // 4) * dim)))
    buffers = queries.new_empty(3, height * width * dim)
    for top in range(0, len(queries), height):
        some_queries = slice(top, top + height)
        own_queries, own_matrices = queries[some_queries, None], matrices.index_select(0, rows[some_queries])
        for left in range(0, len(candidates), width):
            some_candidates = slice(left, left + width)
            own_candidates = candidates[some_candidates]
            x, a, products = buffers[:, : len(own_queries) * own_candidates.numel()].view(3, len(own_queries), -1, dim)
            torch.sub(own_queries, own_candidates, out=x)
            torch.abs(x, out=a)
            torch.bmm(a, own_matrices, out=products)
            yield _Tile(some_queries, some_candidates, x, a, products)

"""Distances of a batch of triples: from ids into plain tables, or from residuals that were made in any way."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding

from . import diagonal
from .backends import formula
from .backends.torch import triples as tiled
from .dispatch import Backend, choose_backend, torch_is_recording

if TYPE_CHECKING:
    from .backends.numba.triples import ScoredTriples

#: Residual entries held at a time when no gradient is needed.
_CHUNK = 2**21
#: Fewer triples under a diagonal W are not worth loading a kernel for, as in a one-off prediction.
_MANY = 2**12


def residual_distances(
    residuals: Tensor, rows: Tensor, metric: Tensor, metric_gradient: Tensor | None = None
) -> Tensor:
    """Return f for (n, d) residuals, each under `metric[rows[i]]`."""
    if torch_is_recording():
        return formula.distances(residuals, rows, metric, metric_gradient)
    if metric.ndim == 2:
        return diagonal.residual_distances(residuals, rows, metric, metric_gradient)
    if not torch.is_grad_enabled():
        return tiled.distances(residuals, rows, metric)
    return tiled.ResidualDistances.apply(residuals, rows, metric, metric_gradient)


def triple_distances(
    entities: Tensor,
    relations: Tensor,
    metric: Tensor,
    triples: Tensor,
    metric_gradient: Tensor | None = None,
    sparse: bool = False,
) -> Tensor:
    """Return f for (n, 3) `triples` of ids into the tables. With `sparse`, the tables get row-sparse gradients."""
    backend = choose_backend(entities, entities.shape[0])
    if backend is Backend.NUMBA and metric.ndim == 2 and not torch.is_grad_enabled() and len(triples) >= _MANY:
        from .backends.numba import diagonal as kernel

        return kernel.triple_distances(entities, relations, metric, triples)
    if backend is not Backend.FORMULA and not torch.is_grad_enabled() and len(triples) > _chunk_size(entities):
        chunks = triples.split(_chunk_size(entities))
        return torch.cat([triple_distances(entities, relations, metric, chunk) for chunk in chunks])
    if backend is Backend.NUMBA and metric.ndim == 3:
        if not torch.is_grad_enabled():
            return _score_by_kernel(entities, relations, metric, triples).distances
        return _KernelDistances.apply(entities, relations, metric, triples, metric_gradient, sparse)
    return residual_distances(_residuals(entities, relations, triples, sparse), triples[:, 1], metric, metric_gradient)


@torch.no_grad()
def add_outer_products_(
    totals: Tensor, entities: Tensor, relations: Tensor, metric: Tensor, triples: Tensor, weights: Tensor
) -> None:
    """Add each triple's weight * a a' to its own relation's total, which is shaped as `metric_gradient` is."""
    backend, size = choose_backend(entities, len(entities)), _chunk_size(entities)
    for chunk, own_weights in zip(triples.split(size), weights.to(totals).split(size), strict=True):
        if metric.ndim == 2:
            diagonal.add_squares_(totals, _residuals(entities, relations, chunk), chunk[:, 1], own_weights)
        elif backend is Backend.NUMBA:
            _score_by_kernel(entities, relations, metric, chunk).add_outer_products(totals, own_weights)
        else:
            magnitudes = _residuals(entities, relations, chunk).abs_()
            tiled.RelationTiles(magnitudes, chunk[:, 1], len(metric)).add_outer_products(totals, own_weights)


def _chunk_size(entities: Tensor) -> int:
    return max(1, _CHUNK // entities.shape[1])


def _residuals(entities: Tensor, relations: Tensor, triples: Tensor, sparse: bool = False) -> Tensor:
    # One look-up for both, as each would fill a gradient of the whole table's size.
    heads, tails = embedding(triples[:, ::2].T, entities, sparse=sparse).unbind()
    return heads + embedding(triples[:, 1], relations, sparse=sparse) - tails


def _score_by_kernel(entities: Tensor, relations: Tensor, matrices: Tensor, triples: Tensor) -> ScoredTriples:
    from .backends.numba.triples import ScoredTriples

    return ScoredTriples(entities, relations, matrices, triples)


class _KernelDistances(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        entities: Tensor,
        relations: Tensor,
        matrices: Tensor,
        triples: Tensor,
        metric_gradient: Tensor | None,
        sparse: bool,
    ) -> Tensor:
        ctx.scored = _score_by_kernel(entities, relations, matrices, triples)
        ctx.metric_gradient, ctx.sparse = metric_gradient, sparse
        # A copy, or the output would keep its own graph alive in a cycle.
        return ctx.scored.distances.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.metric_gradient is not None:
            ctx.scored.add_outer_products(ctx.metric_gradient, weights)
        for_entities = ctx.scored.entity_gradient(weights, ctx.sparse) if ctx.needs_input_grad[0] else None
        for_relations = ctx.scored.relation_gradient(weights, ctx.sparse) if ctx.needs_input_grad[1] else None
        return for_entities, for_relations, None, None, None, None

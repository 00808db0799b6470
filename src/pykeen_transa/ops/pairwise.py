"""Distances from each query to every candidate, without a queries x candidates x d tensor in either pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import diagonal
from .backends import formula
from .backends.torch import pairwise as tiled
from .dispatch import Backend, choose_backend


def pairwise_distances(
    queries: Tensor,
    rows: Tensor,
    metric: Tensor,
    candidates: Tensor,
    metric_gradient: Tensor | None = None,
    *,
    num_entities: int | None = None,
) -> Tensor:
    """Return the (b, n) distances of the residuals `queries[i] - candidates[j]` under `metric[rows[i]]`.

    :param num_entities: The size of the graph, if the candidates are not all of its entities.
    """
    backend = choose_backend(candidates, num_entities or candidates.shape[0])
    if backend is Backend.FORMULA:
        return formula.distances(queries[:, None] - candidates, rows[:, None], metric, metric_gradient)
    if metric.ndim == 2:
        return diagonal.pairwise_distances(queries, rows, metric, candidates, metric_gradient)
    if not torch.is_grad_enabled():
        return _distances(queries, rows, metric, candidates, backend)
    return _PairwiseDistances.apply(queries, rows, metric, candidates, metric_gradient, backend)


def _distances(queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor, backend: Backend) -> Tensor:
    if backend is Backend.TRITON:
        from .backends.triton import pairwise as kernels

        return kernels.distances(queries, rows, matrices, candidates)
    # A lone query gains little from the kernel, and a one-off prediction should not wait for it to load.
    if backend is Backend.NUMBA and len(queries) > 1:
        from .backends.numba.pairwise import distances

        return distances(queries, rows, matrices, candidates)
    return tiled.distances(queries, rows, matrices, candidates)


class _PairwiseDistances(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        rows: Tensor,
        matrices: Tensor,
        candidates: Tensor,
        metric_gradient: Tensor | None,
        backend: Backend,
    ) -> Tensor:
        ctx.save_for_backward(queries, rows, matrices, candidates)
        ctx.metric_gradient, ctx.backend = metric_gradient, backend
        return _distances(queries, rows, matrices, candidates, backend)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        queries, rows, matrices, candidates = ctx.saved_tensors
        gradients = tiled.gradients
        if ctx.backend is Backend.TRITON:
            from .backends.triton import pairwise as kernels

            gradients = kernels.gradients
        for_queries, for_candidates = gradients(queries, rows, matrices, candidates, weights, ctx.metric_gradient)
        return for_queries, None, None, for_candidates, None, None

"""Distances from each query to every candidate, without a queries x candidates x d tensor in either pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .backends import formula
from .backends.torch import diagonal
from .backends.torch import pairwise as tiled
from .dispatch import Backend, choose_backend
lazy from .backends.numba import pairwise as numba_kernel
lazy from .backends.triton import pairwise as triton_kernels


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
    return _PairwiseDistances.apply(backend, metric_gradient, queries, rows, metric, candidates)


class _PairwiseDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: Backend, metric_gradient: Tensor | None, *operands: Tensor) -> Tensor:
        ctx.save_for_backward(*operands)
        ctx.metric_gradient, ctx.kernels = metric_gradient, triton_kernels if backend is Backend.TRITON else tiled
        # A lone query gains little from Numba's kernel, and a one-off prediction should not wait for it to load.
        if backend is Backend.NUMBA and len(operands[0]) > 1:
            return numba_kernel.distances(*operands)
        return ctx.kernels.distances(*operands)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        for_queries, for_candidates = ctx.kernels.gradients(*ctx.saved_tensors, weights, ctx.metric_gradient)
        return None, None, for_queries, None, None, for_candidates

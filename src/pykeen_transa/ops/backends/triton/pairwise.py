"""Launches the kernels for all pairs of queries and candidates. Nothing here waits for the device."""

from typing import Any

import torch
import triton
from torch import Tensor

from . import kernels

#: Two operands rounded to float16, and room for the sums in float32.
_RELATIVE_ERROR = 2**-10 + 2**-13
#: A query's point rounded to float32, and what underflows float16, as a share of the largest f that could occur.
_ABSOLUTE_ERROR = 2**-21
#: Keeps the kernels' scales finite where all values are 0.
_SMALLEST = 1e-30


def distances(queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor) -> Tensor:
    """Return the (queries, candidates) distances, where query i uses `matrices[rows[i]]`."""
    sizes = kernels.sizes(queries.shape[1], backward=False)
    shares = queries.new_empty(_blocks(sizes), len(queries), len(candidates))
    if shares.numel():
        _launch(kernels.forward, queries, rows, matrices, candidates, [shares], sizes)
    return shares.sum(dim=0) if len(shares) > 1 else shares.squeeze_(0)


def gradients(
    queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor, weights: Tensor, metric_gradient: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the weighted distances' gradients for the queries and the candidates, and add W's to `metric_gradient`."""
    if metric_gradient is not None and not metric_gradient.is_contiguous():
        raise ValueError("A kernel can change only a contiguous tensor")
    for_queries, for_candidates = queries.new_zeros(queries.shape), candidates.new_zeros(candidates.shape)
    if weights.numel():
        heaviest = weights.abs().amax().clamp_min(_SMALLEST)
        for_metric = queries.new_empty(1) if metric_gradient is None else metric_gradient
        tensors = [weights.contiguous(), heaviest, for_queries, for_candidates, for_metric]
        sizes = kernels.sizes(queries.shape[1], backward=True) | {"ADAPT": metric_gradient is not None}
        _launch(kernels.backward, queries, rows, matrices, candidates, tensors, sizes)
    return for_queries, for_candidates


def bounds(queries: Tensor, rows: Tensor, matrices: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Return bounds on the exact distances. No term of f is negative, so rounding cannot add up to much of it."""
    estimates = distances(queries, rows, matrices, candidates)
    if not estimates.numel():
        return estimates, estimates.clone()
    largest = matrices.sum(dim=(1, 2))[rows, None] * _reach(queries, candidates).square()
    errors = (_ABSOLUTE_ERROR * largest).add(estimates, alpha=_RELATIVE_ERROR)
    return (estimates - errors).clamp_min_(0), estimates.add_(errors)


def _launch(
    kernel: Any,
    queries: Tensor,
    rows: Tensor,
    matrices: Tensor,
    candidates: Tensor,
    tensors: list[Tensor],
    sizes: dict[str, int],
) -> None:
    sorted_rows, order = rows.long().contiguous().sort(stable=True)
    run_stops = torch.searchsorted(sorted_rows, sorted_rows, right=True)
    operands = [each.detach().contiguous() for each in (queries, candidates, matrices)]
    operands += [order, sorted_rows, run_stops, _reach(queries, candidates), *tensors]
    programs = triton.cdiv(len(queries), sizes["GROUP"]) * triton.cdiv(len(candidates), sizes["TILE"])
    with torch.cuda.device_of(queries):
        launch = kernel[programs, _blocks(sizes)]
        launch(*operands, len(queries), len(candidates), **sizes, num_warps=kernels.warps(sizes["DIM"]))


def _blocks(sizes: dict[str, int]) -> int:
    return triton.cdiv(sizes["DIM"], sizes["COLUMNS"])


def _reach(queries: Tensor, candidates: Tensor) -> Tensor:
    """Return a number that no entry of a residual exceeds."""
    return (queries.detach().abs().amax() + candidates.detach().abs().amax()).clamp_min(_SMALLEST)

"""The plain formula, for when torch has to see every step. It holds a matrix for each row that it is asked for."""

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from ...core.formula import distance


def distances(residuals: Tensor, rows: Tensor, metric: Tensor, metric_gradient: Tensor | None) -> Tensor:
    """Return f for (..., d) residuals under `metric[rows]`, where `rows` broadcasts with the leading dimensions."""
    if metric_gradient is not None:
        metric = _Watched.apply(metric, metric_gradient, residuals)
    if metric.ndim == 2:
        return (metric[rows] * residuals.square()).sum(dim=-1)
    return distance(residuals, metric[rows])


class _Watched(torch.autograd.Function):
    """Passes W through, and adds its gradient to a total. The residuals only tie it into the backward pass."""

    @staticmethod
    def forward(metric: Tensor, total: Tensor, residuals: Tensor) -> Tensor:
        return metric.clone()

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.total = inputs[1]  # type: ignore[attr-defined]

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[None, None, None]:
        ctx.total.add_(gradient.detach())  # type: ignore[attr-defined]
        return None, None, None

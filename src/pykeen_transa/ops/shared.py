"""The cross-entropy of queries against their own candidates and a pool that they share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..core.shared_batch import SharedBatch
from .dispatch import Backend, choose_backend


def cross_entropy(own_scores: Tensor, pool_scores: Tensor, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
    """Return the sum over the queries, given the scores of `batch.own` and `batch.pool`. This is the definition."""
    logits = torch.cat([own_scores, pool_scores + batch.offsets], dim=2)
    truth = batch.pool_excluded.new_zeros(*logits.shape[:2], 1)
    excluded = torch.cat([truth, batch.own_excluded, batch.pool_excluded], dim=2)
    surprises = -logits.masked_fill(excluded, -torch.inf).log_softmax(dim=2)
    if not label_smoothing:
        return surprises[..., 0].sum()
    uniform = surprises.masked_fill(excluded, 0).sum(dim=2) / (~excluded).sum(dim=2)
    return torch.lerp(surprises[..., 0], uniform, label_smoothing).sum()


@dataclass(frozen=True)
class DiagonalScore:
    """How a diagonal model scores."""

    #: (R, d), which gets no gradient.
    weights: Tensor
    power_norm: bool
    #: Where the backward pass adds dLoss/dw, if anywhere.
    metric_gradient: Tensor | None


def can_fuse(weights: Tensor, num_entities: int) -> bool:
    """Say whether `fused_cross_entropy` serves a model with this W."""
    return weights.ndim == 2 and choose_backend(weights, num_entities) is Backend.NUMBA


def fused_cross_entropy(
    vectors: Tensor, translations: Tensor, batch: SharedBatch, score: DiagonalScore, factor: float
) -> Tensor:
    """Return `factor` times `cross_entropy` for a diagonal model, from one Numba kernel that makes the gradients too.

    :param vectors: The table that the batch's entities are rows of.
    :param translations: The (s, b, d) rows of `batch.rows`.
    """
    return _FusedCrossEntropy.apply(vectors, translations, batch, score, factor)


class _FusedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, translations: Tensor, batch: SharedBatch, score: DiagonalScore, factor: float
    ) -> Tensor:
        from .backends.numba.shared import loss_and_gradients

        ctx.metric_gradient = score.metric_gradient
        loss, ctx.gradients = loss_and_gradients(vectors, translations, batch, score.weights, score.power_norm, factor)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradients
        del ctx.gradients  # Autograd would copy a gradient that is still held here.
        if ctx.metric_gradient is not None:
            ctx.metric_gradient.index_add_(0, gradients.rows, gradients.weights, alpha=float(upstream))
        if upstream == 1:  # As it nearly always is, and these tensors are large.
            return gradients.vectors, gradients.translations, None, None, None
        return upstream * gradients.vectors, upstream * gradients.translations, None, None, None

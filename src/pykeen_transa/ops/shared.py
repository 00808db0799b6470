"""The cross-entropy of queries against their own candidates and a pool that they share."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from .dispatch import Backend, choose_backend
from .negatives import SharedBatch
lazy from .backends.numba import shared as kernel


def cross_entropy(scores: Tensor, batch: SharedBatch, label_smoothing: float = 0.0) -> Tensor:
    """Return the sum over the queries, given the scores of `batch.own` and then of `batch.pool`."""
    logits = scores + pad(batch.offsets, (batch.own.shape[2], 0))
    excluded = pad(batch.excluded(), (1, 0))
    losses = -logits.masked_fill(excluded, -torch.inf).log_softmax(dim=2)
    if not label_smoothing:
        return losses[..., 0].sum()
    uniform = losses.masked_fill(excluded, 0).sum(dim=2) / (~excluded).sum(dim=2)
    return torch.lerp(losses[..., 0], uniform, label_smoothing).sum()


def can_fuse(metric: Tensor, num_entities: int) -> bool:
    """Say whether `fused_cross_entropy` serves a model with this W."""
    return metric.ndim == 2 and choose_backend(metric, num_entities) is Backend.NUMBA


def fused_cross_entropy(
    entities: Tensor | Callable[[Tensor], Tensor],
    translations: Tensor,
    metric: Tensor,
    batch: SharedBatch,
    metric_gradient: Tensor | None,
    *,
    power_norm: bool,
    factor: float,
) -> Tensor:
    """Return `factor` times `cross_entropy` for a diagonal W, from one Numba kernel that makes the gradients too.

    :param entities: The table of all entities' vectors, or a function that looks some up.
    :param translations: The (s, b, d) vectors of `batch.rows`.
    """
    places = [batch.anchors.flatten(), batch.own.flatten(), batch.pool]
    if not isinstance(entities, Tensor):
        entities = entities(torch.cat(places))
        places = list(torch.arange(len(entities)).split([len(ids) for ids in places]))
    operands = entities.float(), translations, metric_gradient, places, batch, metric
    with torch.autocast("cpu", enabled=False):  # The kernel reads only float32.
        return kernel.CrossEntropy.apply(*operands, power_norm, factor)

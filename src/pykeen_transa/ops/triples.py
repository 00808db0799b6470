"""Distances of a batch of triples: from ids into plain tables, or from residuals that were made in any way."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from .backends import formula
from .backends.torch import diagonal
from .backends.torch.triples import ResidualDistances
from .dispatch import Backend, choose_backend, torch_is_recording
lazy from .backends.numba import triples as kernels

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
    return ResidualDistances.apply(residuals, rows, metric, metric_gradient)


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
    if backend is not Backend.FORMULA and not torch.is_grad_enabled():
        if backend is Backend.NUMBA and metric.ndim == 2 and len(triples) >= _MANY:
            return kernels.diagonal_distances(entities, relations, metric, triples)
        chunks = triples.split(max(1, _CHUNK // entities.shape[1]))
        if len(chunks) > 1:
            return torch.cat([triple_distances(entities, relations, metric, chunk) for chunk in chunks])
    if backend is Backend.NUMBA and metric.ndim == 3:
        return kernels.FullDistances.apply(entities, relations, metric, triples, metric_gradient, sparse)
    # One look-up for both, as each would fill a gradient of the whole table's size.
    heads, tails = embedding(triples[:, ::2].T, entities, sparse=sparse).unbind()
    residuals = heads + embedding(triples[:, 1], relations, sparse=sparse) - tails
    return residual_distances(residuals, triples[:, 1], metric, metric_gradient)

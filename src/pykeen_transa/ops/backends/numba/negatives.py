"""The kernel that finds a batch's true answers among its shared negatives."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .simd import kernel


def excluded(
    pool: Tensor, groups: Tensor, barred: Tensor, facts: Tensor, starts: Tensor, degrees: Tensor, first: Tensor
) -> Tensor:
    """See `SharedBatches`. `first` holds -1 for each group, before and after."""
    out = np.empty((groups.numel(), len(pool)), np.bool_)
    tensors = pool, groups.flatten(), barred.flatten(), facts, starts, degrees, first
    _mark(out, *(tensor.numpy() for tensor in tensors))
    return torch.from_numpy(out).view(*groups.shape, len(pool))


@kernel
def _mark(
    out: ndarray,
    pool: ndarray,
    groups: ndarray,
    barred: ndarray,
    facts: ndarray,
    starts: ndarray,
    degrees: ndarray,
    first: ndarray,
) -> None:
    """Go through the pool's edges, which are far fewer than its pairs with the queries."""
    # Each group's queries form a chain, from first[group] through following[query].
    following = np.empty(len(groups), np.int64)
    for query, group in enumerate(groups):
        following[query], first[group] = first[group], query
        row, entity = out[query], barred[query]
        for column in range(len(pool)):
            row[column] = pool[column] == entity
    for column, entity in enumerate(pool):
        for edge in range(starts[entity], starts[entity] + degrees[entity]):
            query = first[facts[edge] - entity * len(first)]
            while query >= 0:
                out[query, column] = True
                query = following[query]
    for group in groups:
        first[group] = -1

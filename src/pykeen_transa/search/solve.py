"""Exact ranks and top-k among all candidates.

Every back end estimates all distances cheaply, with a bound on the error, and works out only those that the estimate
leaves undecided. For a diagonal W, and with Triton, the result is that of the formula in float64. For a full W it is
otherwise that of the model's own `score_t`.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..ops.dispatch import Backend, choose_backend
from . import dense
from .dense import all_scores, best_by
from .problem import Best, Search

__all__ = ["Progress", "all_scores", "best", "best_by", "count_better"]

#: Is told the number of queries just finished.
Progress = Callable[[int], object]

#: Queries handed to a kernel at a time.
_KERNEL_QUERIES = 4096
#: The kernel keeps its best answers in a sorted list, which is slow when long.
_MAX_KERNEL_K = 512


def count_better(search: Search, truths: Tensor, progress: Progress | None = None) -> Tensor:
    """Count the candidates that score above, and at least as high as, each query's true answer.

    :param truths: Each query's true answer: a position among the candidates.
    :returns: Counts of shape (queries, 2, 2): [unknown, known] candidates x [above, at least as high].
    """
    count: Callable[[Search, Tensor], Tensor]
    if _kernels_apply(search):
        from . import kernels

        count, size = kernels.count_better, _KERNEL_QUERIES
    else:
        count, size = dense.Counter(search), dense.batch_size(search.left_out)
    counts = truths.new_empty(len(truths), 2, 2)
    for queries in _batches(search, size):
        counts[queries] = count(search[queries], truths[queries])
        if progress is not None:
            progress(len(queries))
    return counts


def best(search: Search, k: int) -> Best:
    """Find each query's k best candidates that are not left out. Of two that tie, the earlier comes first."""
    k = min(k, len(search.candidates))
    find: Callable[[Search, int], Best]
    if _kernels_apply(search) and k <= _MAX_KERNEL_K:
        from . import kernels

        find, size = kernels.best, _KERNEL_QUERIES
    else:
        find, size = dense.best, dense.batch_size(search.left_out)
    shape, like = (len(search), k), search.candidates
    result = Best(search.anchors.new_empty(shape), like.new_empty(shape), like.new_empty(shape))
    for queries in _batches(search, size) if k else ():
        for whole, part in zip(result, find(search[queries], k), strict=True):
            whole[queries] = part.to(whole.dtype)
    return result


def _kernels_apply(search: Search) -> bool:
    backend = choose_backend(search.candidates, len(search.space.entities))
    return backend is Backend.NUMBA and len(search.directions) == 1


def _batches(search: Search, size: int) -> Iterator[Tensor]:
    """Yield the queries' numbers by relation, so that each batch needs few matrices."""
    order = torch.argsort(search.directions[0].rows, stable=True)
    for start in range(0, len(order), size):
        yield order[start : start + size]

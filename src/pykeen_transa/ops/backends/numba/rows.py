"""Adagrad's step on distinct rows of a table, in place."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from .simd import at, kernel, prefetch_row
from .threads import run_in_parts, written


def adagrad_(table: Tensor, squares: Tensor, gradient: Tensor, rate: float, epsilon: float) -> None:
    """Take Adagrad's step for a coalesced sparse gradient; `squares` is its running sum."""
    arguments = written(table), written(squares), gradient.indices()[0], gradient.values()
    run_in_parts(_adagrad, *arguments, np.float32(rate), np.float32(epsilon), work=32 * gradient.values().numel())


@kernel
def _adagrad(
    part: int,
    parts: int,
    _: ndarray,
    table: ndarray,
    squares: ndarray,
    rows: ndarray,
    values: ndarray,
    rate: float,
    epsilon: float,
) -> None:
    dim = table.shape[1]
    for i in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
        prefetch_row(table, rows, i)
        prefetch_row(squares, rows, i)
        row, summed, gradient = at(table, rows[i] * dim), at(squares, rows[i] * dim), at(values, i * dim)
        for j in range(dim):
            summed[j] += gradient[j] * gradient[j]
            row[j] -= rate * gradient[j] / (np.sqrt(summed[j]) + epsilon)

"""Kernels that change distinct rows of a table in place."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from .simd import LANES, at, kernel, load_within, multiply_add, prefetch_row, splat, total
from .threads import run_in_parts, written


def normalize_(table: Tensor, rows: Tensor) -> None:
    """Scale the rows to unit length, as `torch.nn.functional.normalize` does."""
    run_in_parts(_normalize, written(table), rows, work=16 * len(rows) * table.shape[1])


def adagrad_(table: Tensor, squares: Tensor, gradient: Tensor, rate: float, epsilon: float) -> None:
    """Take Adagrad's step for a coalesced sparse gradient; `squares` is its running sum."""
    arguments = written(table), written(squares), gradient.indices()[0], gradient.values()
    run_in_parts(_adagrad, *arguments, np.float32(rate), np.float32(epsilon), work=32 * gradient.values().numel())


@kernel
def _normalize(part: int, parts: int, _: ndarray, table: ndarray, rows: ndarray) -> None:
    dim = table.shape[1]
    for i in range(len(rows) * part // parts, len(rows) * (part + 1) // parts):
        prefetch_row(table, rows, i)
        row, squares = at(table, rows[i] * dim), splat(0)
        for j in range(0, dim, LANES):
            entries = load_within(row, j, dim)
            squares = multiply_add(entries, entries, squares)
        factor = np.float32(1) / max(np.sqrt(total(squares)), np.float32(1e-12))
        for j in range(dim):
            row[j] *= factor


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

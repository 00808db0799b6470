"""Kernels that change distinct rows of a table in place."""

from numpy import ndarray
from torch import Tensor

from .simd import (
    LANES,
    Pointer,
    Vector,
    at,
    inline,
    kernel,
    load,
    load_within,
    maximum,
    multiply_add,
    prefetch,
    splat,
    square_root,
    store,
    store_within,
    total,
)
from .threads import run_in_parts, written

_AHEAD = 6


def normalize_(table: Tensor, rows: Tensor) -> None:
    """Scale the rows to unit length, as `torch.nn.functional.normalize` does."""
    run_in_parts(_normalize, written(table), rows, work=16 * len(rows) * table.shape[1], scratch=LANES)


def adagrad_(table: Tensor, squares: Tensor, gradient: Tensor, rate: float, epsilon: float) -> None:
    """Take Adagrad's step for a coalesced sparse gradient; `squares` is its running sum."""
    values = gradient.values()
    arguments = written(table), written(squares), gradient.indices()[0], values, rate, float(epsilon)
    run_in_parts(_adagrad, *arguments, work=32 * values.numel())


@kernel
def _normalize(part: int, parts: int, factors: ndarray, table: ndarray, rows: ndarray) -> None:
    dim, stop = table.shape[1], len(rows) * (part + 1) // parts
    # A pass for each stage, so that no row waits for its own root and division.
    for first in range(len(rows) * part // parts, stop, LANES):
        count = min(LANES, stop - first)
        for i in range(count):
            prefetch(at(table, rows[min(first + i + LANES, stop - 1)] * dim), dim)
            row, squares = at(table, rows[first + i] * dim), splat(0)
            for j in range(0, dim, LANES):
                entries = load_within(row, j, dim)
                squares = multiply_add(entries, entries, squares)
            factors[i] = total(squares)
        lengths = square_root(load(at(factors, 0), 0))
        store(at(factors, 0), 0, splat(1) / maximum(lengths, splat(1e-12)))
        for i in range(count):
            _scale(at(table, rows[first + i] * dim), dim, splat(factors[i]))


@inline
def _scale(row: Pointer, dim: int, factor: Vector) -> None:
    if dim < LANES:
        store_within(row, 0, dim, factor * load_within(row, 0, dim))
        return
    # The last vector overlaps the one before it, which is quicker than storing its lanes one by one.
    last = factor * load(row, dim - LANES)
    for j in range(0, dim - LANES, LANES):
        store(row, j, factor * load(row, j))
    store(row, dim - LANES, last)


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
        ahead = rows[min(i + _AHEAD, len(rows) - 1)] * dim
        prefetch(at(table, ahead), dim)
        prefetch(at(squares, ahead), dim)
        row, row_squares = at(table, rows[i] * dim), at(squares, rows[i] * dim)
        for j in range(0, dim, LANES):
            gradient = load_within(at(values, i * dim), j, dim)
            summed = multiply_add(gradient, gradient, load_within(row_squares, j, dim))
            step = splat(rate) * gradient / (square_root(summed) + splat(epsilon))
            store_within(row_squares, j, dim, summed)
            store_within(row, j, dim, load_within(row, j, dim) - step)

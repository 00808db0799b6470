"""Distances under a diagonal W: bounded by a float32 matrix product, and worked out in float64."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from ...ops.backends.numba.simd import LANES, ROWS, at, block_product, load, multiply_add, splat, store
from ..problem import product_tolerance
from .scratch import Scratch, Window, array, step


class Diagonal(NamedTuple):
    """f = w.q^2 - 2 (w q).c + w.c^2, for a query at the point q and a candidate c."""

    entities: ndarray
    #: (queries,): each query's row of `weights`, ascending.
    slots: ndarray
    weights: ndarray
    #: (queries, d): q, in float64.
    points: ndarray
    #: (queries, d): -2 w q.
    factors: ndarray
    #: (queries,): w.q^2.
    squares: ndarray
    tolerance: float
    #: What squares that underflow may add to the error.
    underflow: float

    @classmethod
    def of(cls, entities: Tensor, points: Tensor, slots: Tensor, weights: Tensor) -> Diagonal:
        """Prepare the queries at these points."""
        weighted, dim = weights[slots] * points, points.shape[1]
        spare_rows = 0, 0, 0, ROWS  # So that a block of ROWS rows may start at any row.
        return cls(
            entities=array(entities),
            slots=array(slots, torch.long),
            weights=array(pad(weights, spare_rows)),
            points=array(points, torch.float64),
            factors=array(pad(-2 * weighted, spare_rows)),
            squares=array((weighted * points).sum(dim=1)),
            tolerance=product_tolerance(dim, torch.float32),
            underflow=dim * torch.finfo(torch.float32).tiny * (1 + float(weights.max())),
        )

    def bound_block(self, scratch: Scratch, window: Window, top: int) -> None:
        if top == window.first:
            _fill_norms(self, scratch, window)
        dim, depth, chunk = self.points.shape[1], scratch.tiles.shape[1], scratch.norms.shape[1]
        factors = at(self.factors, top * dim)
        for column in range(0, window.width, LANES):
            products = block_product(factors, dim, 1, at(scratch.tiles, column * depth), LANES, dim)
            for row in range(ROWS):
                store(at(scratch.low, row * chunk), column, products[row])

        for row in range(min(ROWS, window.stop - top)):
            norms = at(scratch.norms, (self.slots[top + row] - self.slots[window.first]) * chunk)
            low, high = at(scratch.low, row * chunk), at(scratch.high, row * chunk)
            less, more, square = 1 - self.tolerance, 1 + self.tolerance, self.squares[top + row]
            least, most = splat(square * less - self.underflow), splat(square * more + self.underflow)
            for column in range(0, window.width, LANES):
                product, norm = load(low, column), load(norms, column)
                store(low, column, multiply_add(norm, splat(less), least) + product)
                store(high, column, multiply_add(norm, splat(more), most) + product)

    def measure(self, scratch: Scratch, query: int, ids: ndarray, power_norm: bool) -> None:
        point, weights = self.points[query], self.weights[self.slots[query]]
        for i in range(len(ids)):
            distance = _distance(point, self.entities[ids[i]], weights)
            scratch.scores[i] = -distance if power_norm else -np.sqrt(distance)


@step
def _fill_norms(form: Diagonal, scratch: Scratch, window: Window) -> None:
    """Work out w.c^2, which all queries of a relation share."""
    dim, depth, chunk = form.points.shape[1], scratch.tiles.shape[1], scratch.norms.shape[1]
    first_slot, last_slot = form.slots[window.first], form.slots[window.stop - 1]
    squared = at(scratch.spare, 0)
    for column in range(0, window.width, LANES):
        tile = at(scratch.tiles, column * depth)
        for j in range(0, dim * LANES, LANES):
            store(squared, j, load(tile, j) * load(tile, j))
        for slot in range(first_slot, last_slot + 1, ROWS):
            norms = block_product(at(form.weights, slot * dim), dim, 1, squared, LANES, dim)
            for row in range(ROWS):
                store(at(scratch.norms, (slot - first_slot + row) * chunk), column, norms[row])


# Free to reorder its sum, LLVM vectorises it.
@partial(step, fastmath={"reassoc"})
def _distance(point: ndarray, candidate: ndarray, weights: ndarray) -> float:
    total = 0.0
    for j in range(len(point)):
        residual = point[j] - candidate[j]
        total += weights[j] * residual * residual
    return total

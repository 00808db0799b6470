"""Distances under a diagonal W: bounded by a float32 matrix product, and worked out in float64."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ...ops.backends.numba.simd import LANES, ROWS, at, block_product, load, multiply_add, splat, store
from ..bounds import product_tolerance
from ..problem import Search
from .parts import Scratch, Window, array, spare_rows, step


class Diagonal(NamedTuple):
    """f = w.q^2 - 2 (w q).c + w.c^2, for a query at the point q and a candidate c."""

    candidates: ndarray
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
    def of(cls, search: Search) -> Diagonal:
        """Prepare a search's queries."""
        (direction,) = search.directions
        used, slots = direction.rows.unique(return_inverse=True)
        weights, points = search.space.weights[used], search.points(direction)
        weighted = weights[slots] * points
        dim = points.shape[1]
        return cls(
            candidates=array(search.candidates),
            slots=array(slots, torch.long),
            weights=array(spare_rows(weights)),
            points=array(points, torch.float64),
            factors=array(spare_rows(-2 * weighted)),
            squares=array((weighted * points).sum(dim=1)),
            tolerance=product_tolerance(dim, torch.float32),
            underflow=dim * torch.finfo(torch.float32).tiny * (1 + float(weights.max())),
        )

    def start_chunk(self, scratch: Scratch, window: Window) -> None:
        """Work out w.c^2, which all queries of a relation share."""
        dim, depth, chunk = self.points.shape[1], scratch.tiles.shape[1], scratch.norms.shape[1]
        first_slot, last_slot = self.slots[window.first], self.slots[window.stop - 1]
        squared = at(scratch.spare, 0)
        for column in range(0, window.width, LANES):
            tile = at(scratch.tiles, column * depth)
            for j in range(0, dim * LANES, LANES):
                store(squared, j, load(tile, j) * load(tile, j))
            for slot in range(first_slot, last_slot + 1, ROWS):
                norms = block_product(at(self.weights, slot * dim), dim, 1, squared, LANES, dim)
                for row in range(ROWS):
                    store(at(scratch.norms, (slot - first_slot + row) * chunk), column, norms[row])

    def bound_block(self, scratch: Scratch, window: Window, top: int) -> None:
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

    def measure(self, scratch: Scratch, query: int, positions: ndarray) -> None:
        point, weights = self.points[query], self.weights[self.slots[query]]
        for i in range(len(positions)):
            scratch.distances[i] = _distance(point, self.candidates[positions[i]], weights)

    def root(self, distance: float) -> float:
        return np.sqrt(distance)


# Free to reorder its sum, LLVM vectorises it.
@partial(step, fastmath={"reassoc"})
def _distance(point: ndarray, candidate: ndarray, weights: ndarray) -> float:
    total = 0.0
    for j in range(len(point)):
        residual = point[j] - candidate[j]
        total += weights[j] * residual * residual
    return total

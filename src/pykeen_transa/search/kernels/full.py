"""Distances under a full W: bounded by its eigenvalues, and worked out by `score_t`'s routine, so both round alike."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...ops.backends.numba.pairwise import pack_triangles, tile_distances
from ...ops.backends.numba.simd import LANES, ROWS, absolute, at, lane, load, multiply_add, opaque, splat, store
from .scratch import Scratch, Window, array, fill_tile


def eigen_bounds(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Return each matrix's v and c such that c0 p + c1 n <= f <= c2 p + c3 n, where p = (v . a)^2 and n = |a|^2.

    That costs O(d) where f costs O(d^2). With eigenvalues m1 >= m2 >= ... >= md, the part of a along the top
    eigenvector v counts m1 times, and the rest between md and m2 times. That holds for indefinite matrices too.
    """
    dim = matrices.shape[-1]
    values, vectors = torch.linalg.eigh((matrices.double() + matrices.mT) / 2)
    top, runner_up, last = values[:, -1], values[:, max(dim - 2, 0)], values[:, 0]
    # Room for the rounding of both f and the bounds, each a sum of d terms that is at most the norm times n.
    slack = 4 * (dim + 4) * torch.finfo(matrices.dtype).eps * values.abs().amax(dim=1)
    coefficients = torch.stack([top - last, last - slack, top - runner_up, runner_up + slack], dim=1)
    return vectors[:, :, -1].to(matrices), coefficients.to(matrices)


class Full(NamedTuple):
    """The queries, and the matrices with their `eigen_bounds`."""

    entities: ndarray
    #: (queries, d).
    points: ndarray
    #: (queries,): each query's matrix.
    slots: ndarray
    triangles: ndarray
    vectors: ndarray
    coefficients: ndarray

    @classmethod
    def of(cls, entities: Tensor, points: Tensor, slots: Tensor, matrices: Tensor) -> Full:
        """Prepare the queries at these points."""
        by_matrix = pack_triangles(matrices), *eigen_bounds(matrices)
        return cls(array(entities), array(points), array(slots, torch.long), *map(array, by_matrix))

    def bound_block(self, scratch: Scratch, window: Window, top: int) -> None:
        dim, depth, chunk = self.points.shape[1], scratch.tiles.shape[1], scratch.low.shape[1]
        # Two tiles at once give the CPU enough independent sums.
        for column in range(0, window.width, 2 * LANES):
            tile0, tile1 = at(scratch.tiles, column * depth), at(scratch.tiles, (column + LANES) * depth)
            for row in range(min(ROWS, window.stop - top)):
                point, slot = at(self.points, (top + row) * dim), self.slots[top + row]
                vector, c = at(self.vectors, slot * dim), at(self.coefficients, 4 * slot)
                along0 = along1 = norm0 = norm1 = splat(0)
                j, one = 0, opaque(1)
                while j < dim:
                    x0, x1 = splat(point[j]) - load(tile0, j * LANES), splat(point[j]) - load(tile1, j * LANES)
                    along0 = multiply_add(splat(vector[j]), absolute(x0), along0)
                    along1 = multiply_add(splat(vector[j]), absolute(x1), along1)
                    norm0 = multiply_add(x0, x0, norm0)
                    norm1 = multiply_add(x1, x1, norm1)
                    j += one
                low, high = at(scratch.low, row * chunk + column), at(scratch.high, row * chunk + column)
                for start, along, norm in ((0, along0, norm0), (LANES, along1, norm1)):
                    store(low, start, multiply_add(splat(c[0]), along * along, splat(c[1]) * norm))
                    store(high, start, multiply_add(splat(c[2]), along * along, splat(c[3]) * norm))

    def measure(self, scratch: Scratch, query: int, ids: ndarray, power_norm: bool) -> None:
        dim, tile, magnitudes = self.points.shape[1], at(scratch.spare[0], 0), at(scratch.spare[1], 0)
        fill_tile(tile, self.entities, ids, np.int64(0))
        triangle = at(self.triangles[self.slots[query]], 0)
        distances = tile_distances(at(self.points, query * dim), tile, triangle, dim, magnitudes)
        for i in range(len(ids)):
            # The root is in float32: two distances may share one, and then the model's scores tie.
            scratch.scores[i] = -lane(distances, i) if power_norm else -np.sqrt(lane(distances, i))

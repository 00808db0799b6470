"""Distances under a full W: bounded by its eigenvalues, and worked out by `score_t`'s routine, so both round alike."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ...ops.backends.numba.pairwise import pack_triangles, tile_distances
from ...ops.backends.numba.simd import (
    LANES,
    ROWS,
    Pointer,
    Vector,
    absolute,
    at,
    inline,
    lane,
    load,
    multiply_add,
    opaque,
    splat,
    store,
)
from ..bounds import eigen_bounds
from ..problem import Search
from .parts import Scratch, Window, array
from .tiles import finish_tile, stage_row


class Full(NamedTuple):
    """The queries, and the matrices with their `EigenBounds`."""

    candidates: ndarray
    #: (queries,): each query's matrix.
    slots: ndarray
    #: (queries, d).
    points: ndarray
    triangles: ndarray
    vectors: ndarray
    coefficients: ndarray
    pair_weights: ndarray

    @classmethod
    def of(cls, search: Search) -> Full:
        """Prepare a search's queries."""
        (direction,) = search.directions
        used, slots = direction.rows.unique(return_inverse=True)
        matrices = search.space.weights[used]
        bounds = eigen_bounds(matrices, search.space.mirrors)
        return cls(
            candidates=array(search.candidates),
            slots=array(slots, torch.long),
            points=array(search.points(direction)),
            triangles=array(pack_triangles(matrices)),
            vectors=array(bounds.vectors),
            coefficients=array(bounds.coefficients),
            pair_weights=array(bounds.pair_weights),
        )

    def start_chunk(self, scratch: Scratch, window: Window) -> None:
        """Do nothing: these queries share no work."""

    def bound_block(self, scratch: Scratch, window: Window, top: int) -> None:
        dim, depth, chunk = self.points.shape[1], scratch.tiles.shape[1], scratch.low.shape[1]
        # Two tiles at once give the CPU enough independent sums.
        for column in range(0, window.width, 2 * LANES):
            tiles = at(scratch.tiles, column * depth), at(scratch.tiles, (column + LANES) * depth)
            for row in range(min(ROWS, window.stop - top)):
                query = top + row
                point, vector = at(self.points, query * dim), at(self.vectors, self.slots[query] * dim)
                along, norms = _project(point, vector, tiles, dim)
                for i in range(2):
                    low, high = _bounds(self, query, tiles[i], along[i], norms[i])
                    store(at(scratch.low, row * chunk), column + i * LANES, low)
                    store(at(scratch.high, row * chunk), column + i * LANES, high)

    def measure(self, scratch: Scratch, query: int, positions: ndarray) -> None:
        dim = self.points.shape[1]
        tile, magnitudes = at(scratch.spare[0], 0), at(scratch.spare[1], 0)
        for i in range(LANES):
            stage_row(tile, i, at(self.candidates, positions[min(i, len(positions) - 1)] * dim), dim)
        finish_tile(tile, dim)
        triangle = at(self.triangles[self.slots[query]], 0)
        distances = tile_distances(at(self.points, query * dim), tile, triangle, dim, magnitudes)
        for i in range(len(positions)):
            scratch.distances[i] = lane(distances, i)

    def root(self, distance: float) -> float:
        # Two distances may share a float32 root, and then the model's scores tie.
        return np.float64(np.sqrt(np.float32(distance)))


@inline
def _project(
    point: Pointer, vector: Pointer, tiles: tuple[Pointer, Pointer], dim: int
) -> tuple[tuple[Vector, Vector], tuple[Vector, Vector]]:
    """Return v . a and |a|^2, for a query and two tiles."""
    along0 = along1 = norm0 = norm1 = splat(0)
    j, one = 0, opaque(1)
    while j < dim:
        coordinate, v = splat(point[j]), splat(vector[j])
        x0, x1 = coordinate - load(tiles[0], j * LANES), coordinate - load(tiles[1], j * LANES)
        along0 = multiply_add(v, absolute(x0), along0)
        along1 = multiply_add(v, absolute(x1), along1)
        norm0 = multiply_add(x0, x0, norm0)
        norm1 = multiply_add(x1, x1, norm1)
        j += one
    return (along0, along1), (norm0, norm1)


@inline
def _bounds(form: Full, query: int, tile: Pointer, along: Vector, norm: Vector) -> tuple[Vector, Vector]:
    slot, pairs = form.slots[query], form.pair_weights.shape[1]
    point, c = at(form.points, query * form.points.shape[1]), at(form.coefficients, 4 * slot)
    mirrored = splat(0)
    for i in range(pairs):
        first = splat(point[i]) - load(tile, i * LANES)
        second = splat(point[pairs + i]) - load(tile, (pairs + i) * LANES)
        mirrored = multiply_add(splat(form.pair_weights[slot, i]), absolute(first * second), mirrored)
    low = multiply_add(splat(c[0]), along * along, multiply_add(splat(c[1]), norm, mirrored))
    high = multiply_add(splat(c[2]), along * along, multiply_add(splat(c[3]), norm, mirrored))
    return low, high

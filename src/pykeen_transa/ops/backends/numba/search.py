"""The kernel behind ranks and top-k: one sweep that bounds every candidate and scores only the undecided ones.

Each query has a limit: its true answer's distance, or the k-th best distance so far. Exact distances come from the
routine that `score_t` uses, so both round alike.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from ....core.bounds import eigen_bounds
from ....core.known import KnownAnswers
from .pairwise import pack_triangles, put_in_lane, tile_distances
from .simd import (
    LANES,
    ROWS,
    Pointer,
    Vector,
    absolute,
    at,
    count_bits,
    inline,
    kernel,
    lane,
    lanes_below,
    load,
    lowest_bit,
    multiply_add,
    opaque,
    round_up,
    splat,
)
from .threads import run_in_parts

#: Two tiles are bounded at once, which gives the CPU enough independent sums.
_PAIR = 2 * LANES
#: This many queries pass over this many floats of candidates, which stay in cache meanwhile.
_QUERIES, _CHUNK = 32, 2**15
#: With this many undecided lanes, scoring the whole tile is cheaper than moving them to another.
_CROWDED = 10


class Sweep:
    """Candidates laid out in tiles, to be searched by batches of queries."""

    def __init__(self, matrices: Tensor, candidates: Tensor, power_norm: bool) -> None:
        self.matrices, self.candidates, self.root = matrices, candidates, not power_norm
        padded = pad(candidates, (0, 0, 0, round_up(len(candidates), _PAIR) - len(candidates)))
        self.tiles = padded.view(-1, LANES, candidates.shape[1]).mT.contiguous()

    def count(self, queries: Tensor, relations: Tensor, known: KnownAnswers, truths: Tensor) -> Tensor:
        """See `Search.count_better`."""
        return self._run(queries, relations, known, truths, k=0)[0]

    def best(self, queries: Tensor, relations: Tensor, known: KnownAnswers, k: int) -> tuple[Tensor, Tensor]:
        """Return the positions and distances of each query's k closest unknown candidates."""
        return self._run(queries, relations, known, relations[:0], k)[1:]

    def _run(
        self, queries: Tensor, relations: Tensor, known: KnownAnswers, truths: Tensor, k: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        used, slots = relations.unique(return_inverse=True)
        matrices, (count, dim) = self.matrices[used], queries.shape
        results = slots.new_zeros(count, 2, 2), slots.new_zeros(count, k), queries.new_full((count, k), torch.inf)
        run_in_parts(
            _sweep,
            *(queries, slots, pack_triangles(matrices), *eigen_bounds(matrices), self.candidates, self.tiles),
            *(known.answers, known.starts.clone(), known.stops, truths, self.root, *results),
            work=count * self.tiles.numel() * 4,
            scratch=2 * dim * LANES + _QUERIES,
        )
        return results


@inline
def _compare(p: Vector, n: Vector, coefficients: Pointer, limit: Vector) -> tuple[int, int]:
    low = multiply_add(splat(coefficients[0]), p * p, splat(coefficients[1]) * n)
    high = multiply_add(splat(coefficients[2]), p * p, splat(coefficients[3]) * n)
    return lanes_below(high, limit), lanes_below(limit, low)


@inline
def _decide(
    query: Pointer, tiles: Pointer, v: Pointer, coefficients: Pointer, dim: int, limit: float
) -> tuple[int, int]:
    """Return bit masks of the candidates in a pair of tiles that are surely below the limit, and surely above it."""
    p0 = p1 = n0 = n1 = splat(0)
    j, step = 0, opaque(1)
    while j < dim:
        x0, x1 = splat(query[j]) - load(tiles, j * LANES), splat(query[j]) - load(tiles, (dim + j) * LANES)
        p0, p1 = multiply_add(splat(v[j]), absolute(x0), p0), multiply_add(splat(v[j]), absolute(x1), p1)
        n0, n1 = multiply_add(x0, x0, n0), multiply_add(x1, x1, n1)
        j += step
    below0, above0 = _compare(p0, n0, coefficients, splat(limit))
    below1, above1 = _compare(p1, n1, coefficients, splat(limit))
    return below0 | below1 << LANES, above0 | above1 << LANES


@kernel
def _sweep(
    part: int,
    parts: int,
    scratch: ndarray,
    queries: ndarray,
    slots: ndarray,
    triangles: ndarray,
    eigenvectors: ndarray,
    coefficients: ndarray,
    candidates: ndarray,
    tiles: ndarray,
    answers: ndarray,
    cursors: ndarray,
    stops: ndarray,
    truths: ndarray,
    root: bool,
    counts: ndarray,
    best: ndarray,
    best_distances: ndarray,
) -> None:
    """Fill `counts` if k is 0, else `best` and `best_distances`, whose width is k."""
    (size, dim), k = candidates.shape, best.shape[1]
    gathered, a, limits = at(scratch, 0), at(scratch, dim * LANES), at(scratch, 2 * dim * LANES)
    chunk = max(1, _CHUNK // (dim * _PAIR)) * _PAIR
    # Undecided candidates wait here until they fill a tile, each as 2 * position + whether it is known.
    waiting, lengths = np.empty((_QUERIES, LANES + _PAIR), np.int64), np.zeros(_QUERIES, np.int64)

    for first in range(part * _QUERIES, len(queries), parts * _QUERIES):
        for start in range(0, size, chunk):
            for q in range(first, min(first + _QUERIES, len(queries))):
                own, query, slot = q - first, at(queries, q * dim), slots[q]
                triangle = at(triangles, slot * triangles.shape[1] * dim * ROWS)
                if start == 0:
                    limits[own] = np.inf
                    if k == 0:
                        for i in range(LANES):
                            put_in_lane(gathered, i, at(candidates, truths[q] * dim), dim)
                        limits[own] = lane(tile_distances(query, gathered, triangle, dim, a), 0)

                for base in range(start, min(start + chunk, size), _PAIR):
                    v, own_coefficients = at(eigenvectors, slot * dim), at(coefficients, slot * 4)
                    below, above = _decide(query, at(tiles, base * dim), v, own_coefficients, dim, limits[own])
                    known = 0
                    while cursors[q] < stops[q] and answers[cursors[q]] < base + _PAIR:
                        known |= 1 << (answers[cursors[q]] - base)
                        cursors[q] += 1
                    undecided = ~above & ((1 << min(_PAIR, size - base)) - 1)
                    if k:
                        undecided &= ~known
                    elif below & undecided:
                        for i in range(2):
                            counts[q, 0, i] += count_bits(below & undecided & ~known)
                            counts[q, 1, i] += count_bits(below & undecided & known)
                        undecided &= ~below
                    last = base + _PAIR >= size

                    while undecided or lengths[own] >= LANES or (last and lengths[own]):
                        length = lengths[own]
                        if undecided:
                            # Queue one tile's undecided lanes. A crowded tile is scored where it lies.
                            shift = 0 if undecided & ((1 << LANES) - 1) else LANES
                            bits = undecided & (((1 << LANES) - 1) << shift)
                            undecided ^= bits
                            count = count_bits(bits)
                            for i in range(length, length + count):
                                waiting[own, i] = 2 * (base + lowest_bit(bits)) + (known >> lowest_bit(bits) & 1)
                                bits &= bits - 1
                            if count < _CROWDED:
                                lengths[own] += count
                                continue
                            tile, in_place = at(tiles, (base + shift) * dim), True
                        else:
                            count = min(LANES, length)
                            length = lengths[own] = length - count
                            for i in range(LANES):
                                position = waiting[own, length + min(i, count - 1)] // 2
                                put_in_lane(gathered, i, at(candidates, position * dim), dim)
                            tile, in_place = gathered, False

                        distances = tile_distances(query, tile, triangle, dim, a)
                        for i in range(count):
                            position, is_known = divmod(waiting[own, length + i], 2)
                            f, limit = lane(distances, position % LANES if in_place else i), limits[own]
                            if k == 0:
                                if root:  # Two distances may share a root, and then their scores tie.
                                    f, limit = np.sqrt(f), np.sqrt(limit)
                                counts[q, is_known, 0] += f < limit
                                counts[q, is_known, 1] += f <= limit
                            elif f < limit:
                                j = k - 1
                                while j and best_distances[q, j - 1] > f:
                                    best[q, j], best_distances[q, j] = best[q, j - 1], best_distances[q, j - 1]
                                    j -= 1
                                best[q, j], best_distances[q, j] = position, f
                                limits[own] = best_distances[q, k - 1]

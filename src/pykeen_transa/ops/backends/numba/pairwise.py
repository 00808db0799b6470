"""The kernel that scores queries against all candidates.

Candidates are transposed into tiles of d x LANES, so each lane of a vector follows one candidate.
"""

from numpy import ndarray
from torch import Tensor
from torch.nn.functional import pad

from . import simd
from .memory import empty, release_holes
from .simd import LANES, ROWS, Pointer, Vector, at, inline, kernel, load, multiply_add, splat, store
from .threads import run_in_parts

#: Tiles that stay in cache while all queries pass over them.
_TILES = 16
#: From this many scores on, the caller's temporaries take megabytes.
_LARGE = 2**18


def distances(queries: Tensor, relations: Tensor, matrices: Tensor, candidates: Tensor) -> Tensor:
    """Return the (queries, candidates) distances, where query i uses `matrices[relations[i]]`."""
    used, slots = relations.unique(return_inverse=True)
    out, dim = empty(len(queries), len(candidates)), queries.shape[1]
    if out.numel() >= _LARGE:
        release_holes()
    run_in_parts(
        _distances,
        *(queries, slots, slots.argsort(), pack_triangles(matrices[used]), candidates, out),
        work=out.numel() * dim * dim,
        scratch=(_TILES + 1) * dim * LANES,
    )
    return out


def pack_triangles(matrices: Tensor) -> Tensor:
    """Fold each W into the upper triangle U with a' U a = a' W a, as (matrices, row blocks, d, ROWS)."""
    count, dim, _ = matrices.shape
    upper = pad(matrices.triu() + matrices.mT.triu(1), (0, 0, 0, simd.round_up(dim, ROWS) - dim))
    return upper.view(count, upper.shape[1] // ROWS, ROWS, dim).mT.contiguous()


@inline
def tile_distances(query: Pointer, tile: Pointer, triangle: Pointer, dim: int, a: Pointer) -> Vector:
    """Return the distances from a query to a tile's candidates. `a` is scratch for dim vectors."""
    for j in range(dim):
        store(a, j * LANES, simd.absolute(splat(query[j]) - load(tile, j * LANES)))
    f, whole = splat(0), dim // ROWS * ROWS
    for i in range(0, whole, ROWS):
        block, rest, skipped = at(triangle, i * dim + i * ROWS), at(a, i * LANES), ROWS - 1
        # A block's first columns are partly below the diagonal, so each row adds its share of those by itself.
        y = simd.block_product(at(block, skipped * ROWS), 1, ROWS, at(rest, skipped * LANES), LANES, dim - i - skipped)
        own = splat(0)
        for row in range(ROWS):
            own = multiply_add(_add_columns(y[row], block, rest, row, skipped), load(rest, row * LANES), own)
        f = f + own
    block, rest = at(triangle, whole * dim + whole * ROWS), at(a, whole * LANES)
    for row in range(dim - whole):
        f = multiply_add(_add_columns(splat(0), block, rest, row, dim - whole), load(rest, row * LANES), f)
    return f


@inline
def _add_columns(y: Vector, block: Pointer, a: Pointer, row: int, stop: int) -> Vector:
    for column in range(row, stop):
        y = multiply_add(splat(block[column * ROWS + row]), load(a, column * LANES), y)
    return y


@kernel
def _distances(
    part: int,
    parts: int,
    scratch: ndarray,
    queries: ndarray,
    slots: ndarray,
    order: ndarray,
    triangles: ndarray,
    candidates: ndarray,
    out: ndarray,
) -> None:
    count, dim = candidates.shape
    tiles, a = at(scratch, 0), at(scratch, _TILES * dim * LANES)
    low, high = count * part // parts, count * (part + 1) // parts
    for first in range(low, high, _TILES * LANES):
        size = min(_TILES * LANES, high - first)
        for i in range((size + LANES - 1) // LANES * LANES):
            row = at(candidates, (first + min(i, size - 1)) * dim)
            lane = at(tiles, i // LANES * LANES * dim + i % LANES)
            for j in range(dim):
                lane[j * LANES] = row[j]
        for q in order:
            query, triangle = at(queries, q * dim), at(triangles, slots[q] * triangles.shape[1] * dim * ROWS)
            for i in range(0, size, LANES):
                f = tile_distances(query, at(tiles, i * dim), triangle, dim, a)
                simd.store_within(at(out, q * count + first), i, size, f)

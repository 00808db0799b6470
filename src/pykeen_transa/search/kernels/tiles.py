"""Transposing candidates into tiles, a block of vectors at a time."""

from ...ops.backends.numba.simd import LANES, Pointer, at, inline, load_within, store, transpose


@inline
def stage_row(tile: Pointer, lane: int, row: Pointer, dim: int) -> None:
    """Copy a candidate towards one lane of a tile. Once all lanes are staged, `finish_tile` puts them in place."""
    for j in range(0, dim, LANES):
        store(tile, (j + lane) * LANES, load_within(row, j, dim))


@inline
def finish_tile(tile: Pointer, dim: int) -> None:
    """Turn staged rows into a tile."""
    for j in range(0, dim, LANES):
        transpose(at(tile, j * LANES))

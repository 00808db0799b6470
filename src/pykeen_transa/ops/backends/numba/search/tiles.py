"""Transposing candidates into tiles, a block of vectors at a time."""

from typing import Any

from numba import types

from ..simd import _INTS, LANES, Pointer, _address, _instruction, _pointer, at, inline, load_within, store


@_instruction(types.void(_pointer))
def _transpose(builder: Any, block: Any) -> None:
    """Transpose LANES x LANES floats in place: each round interleaves the upper rows with the lower ones."""
    half = LANES // 2
    addresses = [_address(builder, block, _INTS.element(i * LANES)) for i in range(LANES)]
    rows = [builder.load(address, align=4) for address in addresses]
    zips = [_INTS([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [builder.shuffle_vector(rows[i], rows[half + i], lanes) for i in range(half) for lanes in zips]
    for row, address in zip(rows, addresses, strict=True):
        builder.store(row, address, align=4)


@inline
def stage_row(tile: Pointer, lane: int, row: Pointer, dim: int) -> None:
    """Copy a candidate towards one lane of a tile. Once all lanes are staged, `finish_tile` puts them in place."""
    for j in range(0, dim, LANES):
        store(tile, (j + lane) * LANES, load_within(row, j, dim))


@inline
def finish_tile(tile: Pointer, dim: int) -> None:
    """Turn staged rows into a tile."""
    for j in range(0, dim, LANES):
        _transpose(at(tile, j * LANES))

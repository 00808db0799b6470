"""The kernels for all pairs of queries and candidates. They import nothing but Triton, so a test compiles them alone.

A program keeps a tile of candidates in registers, and streams a group of queries past it. The queries come sorted by
relation, so a run of them shares one load of W. A large W is cut into blocks of columns, each with programs of its own.

The tensor cores multiply float16 and add in float32. Each operand is scaled so that its largest value is `_TOP`, which
uses float16's narrow range in full.
"""

import triton
import triton.language as tl

_TOP = tl.constexpr(2.0**14)


def sizes(dim: int, backward: bool) -> dict[str, int]:
    """Return a kernel's compile-time sizes. The backward pass holds more at a time, so its blocks are narrower."""
    depth = max(16, triton.next_power_of_2(dim))
    block = 2**12 if backward else 2**14
    return {"DIM": dim, "DEPTH": depth, "COLUMNS": min(depth, block // depth), "TILE": 64, "GROUP": 32}


def warps(dim: int) -> int:
    """Return how many warps share a tile."""
    return 4 if dim <= 32 else 8


@triton.jit
def _load_rows(
    table: tl.tensor, rows: tl.tensor, present: tl.tensor, columns: tl.tensor, DIM: tl.constexpr
) -> tl.tensor:
    """Load some columns of some rows of a table that is DIM wide, with zeros for those that it lacks."""
    mask = present[:, None] & (columns < DIM)[None, :]
    return tl.load(table + rows[:, None] * DIM + columns[None, :], mask=mask, other=0.0)


@triton.jit
def _add_rows(
    table: tl.tensor, rows: tl.tensor, present: tl.tensor, columns: tl.tensor, values: tl.tensor, DIM: tl.constexpr
) -> None:
    mask = present[:, None] & (columns < DIM)[None, :]
    tl.atomic_add(table + rows[:, None] * DIM + columns[None, :], values, mask=mask, sem="relaxed")


@triton.jit
def _residuals(point: tl.tensor, tile: tl.tensor, columns: tl.tensor, DIM: tl.constexpr) -> tl.tensor:
    return tl.load(point + columns, mask=columns < DIM, other=0.0)[None, :] - tile


@triton.jit
def _load_block(
    matrix: tl.tensor, inner: tl.tensor, columns: tl.tensor, DIM: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a block of W in float16, and the factor that undoes its scaling."""
    block = _load_rows(matrix, inner, inner < DIM, columns, DIM)
    largest = tl.maximum(tl.max(tl.abs(block)), 1e-30)
    return (block * (_TOP / largest)).to(tl.float16), largest / _TOP


@triton.jit
def _share_of_work(
    num_queries: tl.tensor, num_candidates: tl.tensor, TILE: tl.constexpr, GROUP: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return this program's candidates, and the range of its sorted queries."""
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(num_candidates, TILE)
    first = program // tiles * GROUP
    return program % tiles * TILE + tl.arange(0, TILE), first, tl.minimum(first + GROUP, num_queries)


@triton.jit(do_not_specialize=["num_queries", "num_candidates"])
def forward(
    queries: tl.tensor,
    candidates: tl.tensor,
    matrices: tl.tensor,
    order: tl.tensor,
    sorted_rows: tl.tensor,
    run_stops: tl.tensor,
    reach: tl.tensor,
    out: tl.tensor,
    num_queries: tl.tensor,
    num_candidates: tl.tensor,
    DIM: tl.constexpr,
    DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """Write each block of columns' share of the distances to `out`, of shape (blocks, queries, candidates)."""
    own, place, stop = _share_of_work(num_queries, num_candidates, TILE, GROUP)
    present, inner = own < num_candidates, tl.arange(0, DEPTH)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    tile = _load_rows(candidates, own, present, inner, DIM)
    tile_columns = _load_rows(candidates, own, present, columns, DIM)
    out += tl.program_id(1).to(tl.int64) * num_queries * num_candidates
    scale = _TOP / tl.load(reach)

    while place < stop:
        block, unit = _load_block(matrices + tl.load(sorted_rows + place) * DIM * DIM, inner, columns, DIM)
        run_stop = tl.minimum(tl.load(run_stops + place), stop)
        while place < run_stop:
            query = tl.load(order + place)
            a = tl.abs(_residuals(queries + query * DIM, tile, inner, DIM))
            products = tl.dot((a * scale).to(tl.float16), block)
            if COLUMNS < DEPTH:
                a = tl.abs(_residuals(queries + query * DIM, tile_columns, columns, DIM))
            distances = tl.sum(products * a, axis=1) / scale * unit
            tl.store(out + query * num_candidates + own, distances, mask=present)
            place += 1


@triton.jit(do_not_specialize=["num_queries", "num_candidates"])
def backward(
    queries: tl.tensor,
    candidates: tl.tensor,
    matrices: tl.tensor,
    order: tl.tensor,
    sorted_rows: tl.tensor,
    run_stops: tl.tensor,
    reach: tl.tensor,
    weights: tl.tensor,
    heaviest: tl.tensor,
    query_gradient: tl.tensor,
    candidate_gradient: tl.tensor,
    metric_gradient: tl.tensor,
    num_queries: tl.tensor,
    num_candidates: tl.tensor,
    DIM: tl.constexpr,
    DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    GROUP: tl.constexpr,
    ADAPT: tl.constexpr,
) -> None:
    """Add up the gradients of the distances times their `weights`: 2 sign(x) W a for x, and with ADAPT a a' for W."""
    own, place, stop = _share_of_work(num_queries, num_candidates, TILE, GROUP)
    present, inner = own < num_candidates, tl.arange(0, DEPTH)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    tile = _load_rows(candidates, own, present, inner, DIM)
    tile_columns = _load_rows(candidates, own, present, columns, DIM)
    scale, weight_unit = _TOP / tl.load(reach), tl.load(heaviest)
    tile_gradient = tl.zeros((TILE, COLUMNS), tl.float32)

    while place < stop:
        offset = tl.load(sorted_rows + place) * DIM * DIM
        block, unit = _load_block(matrices + offset, inner, columns, DIM)
        outer = tl.zeros((DEPTH, COLUMNS), tl.float32)
        run_stop = tl.minimum(tl.load(run_stops + place), stop)
        while place < run_stop:
            query = tl.load(order + place)
            own_weights = tl.load(weights + query * num_candidates + own, mask=present, other=0.0)
            a = (tl.abs(_residuals(queries + query * DIM, tile, inner, DIM)) * scale).to(tl.float16)
            x = _residuals(queries + query * DIM, tile_columns, columns, DIM)

            slopes = tl.dot(a, block) * (own_weights * (2 * unit / scale))[:, None]
            slopes = tl.where(x > 0, slopes, tl.where(x < 0, -slopes, 0.0))
            tile_gradient -= slopes
            total = tl.sum(slopes, axis=0)
            tl.atomic_add(query_gradient + query * DIM + columns, total, mask=columns < DIM, sem="relaxed")
            if ADAPT:
                weighted = tl.abs(x) * (own_weights / weight_unit * scale)[:, None]
                outer = tl.dot(tl.trans(a), weighted.to(tl.float16), outer)
            place += 1
        if ADAPT:
            _add_rows(metric_gradient + offset, inner, inner < DIM, columns, outer / scale / scale * weight_unit, DIM)
    _add_rows(candidate_gradient, own, present, columns, tile_gradient, DIM)

"""A thread's working memory, and how the sweep's functions are compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba.extending import overload
from numpy import ndarray
from torch import Tensor

from ...ops.backends.numba.memory import empty
from ...ops.backends.numba.simd import LANES, ROWS, Pointer, at, load_within, round_up, store, transpose

#: Nothing here allocates, and threads would fight over the reference counts of the arrays that they share.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
#: Floats of candidates that stay in cache while a thread's queries pass over them, and the most candidates.
_CHUNK_FLOATS, _MAX_CHUNK = 2**16, 512


def step(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only the sweep calls."""
    return numba.njit(function, **_OPTIONS | {"no_cpython_wrapper": True} | options)


def by_type(declaration: Callable[..., Any]) -> Any:
    """Declare a function whose body is the method of the same name of its first argument, a named tuple."""

    def choose(part: Any, *_: Any) -> Any:
        return getattr(part.instance_class, declaration.__name__)

    choose.__wrapped__ = declaration  # type: ignore[attr-defined]
    overload(declaration, strict=False, jit_options=_OPTIONS)(choose)
    return declaration


def array(values: Tensor, dtype: torch.dtype = torch.float32) -> ndarray:
    """Return a contiguous array. One dtype for each field means one compiled kernel."""
    return values.to(dtype).contiguous().numpy()


class Scratch(NamedTuple):
    """One thread's buffers. A tile is 16 candidates, transposed so that each lane of a vector follows one of them."""

    #: (tiles, d rounded up, LANES): the chunk of candidates at hand. Tiles come in pairs.
    tiles: ndarray
    #: Two more tiles, and (relations, chunk) floats, for a form's own use.
    spare: ndarray
    norms: ndarray
    #: (ROWS, chunk): the bounds on a block of queries' distances.
    low: ndarray
    high: ndarray
    #: (chunk,): one query's offsets. (tiles,): a bit for each of its known answers.
    offsets: ndarray
    known: ndarray
    #: (queries, LANES) and (queries,): the ids of undecided candidates wait here until they fill a tile.
    waiting: ndarray
    lengths: ndarray
    #: (LANES,): the model's exact scores for them.
    scores: ndarray

    @classmethod
    def of(cls, queries: int, dim: int) -> Scratch:
        """Make room for this many queries at a time."""
        depth = round_up(dim, LANES)
        tiles = 2 * max(1, min(_MAX_CHUNK, _CHUNK_FLOATS // depth) // (2 * LANES))
        chunk = tiles * LANES
        return cls(
            tiles=empty(tiles, depth, LANES).numpy(),
            spare=empty(2, depth, LANES).numpy(),
            norms=empty(queries + ROWS, chunk).numpy(),
            low=empty(ROWS, chunk).numpy(),
            high=empty(ROWS, chunk).numpy(),
            offsets=empty(chunk).numpy(),
            known=np.empty(tiles, np.int64),
            waiting=np.empty((queries, LANES), np.int64),
            lengths=np.zeros(queries, np.int64),
            scores=np.empty(LANES, np.float64),
        )


class Window(NamedTuple):
    """A thread's queries `first` to `stop`, and the chunk of `width` candidates from the position `start`."""

    first: int
    stop: int
    start: int
    width: int


@step
def fill_tile(tile: Pointer, vectors: ndarray, ids: ndarray, first: int) -> None:
    """Transpose the vectors of `ids`, from `first` on, into a tile. The last of them fills the lanes that are left."""
    dim = vectors.shape[1]
    for lane in range(LANES):
        vector = at(vectors, ids[min(first + lane, len(ids) - 1)] * dim)
        for j in range(0, dim, LANES):
            store(tile, (j + lane) * LANES, load_within(vector, j, dim))
    for j in range(0, dim, LANES):
        transpose(at(tile, j * LANES))

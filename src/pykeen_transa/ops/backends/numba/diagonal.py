"""The kernel that scores triples under diagonal matrices, without gradients."""

from numpy import ndarray
from torch import Tensor

from .memory import empty
from .simd import LANES, at, kernel, load_within, multiply_add, prefetch, splat, total
from .threads import run_in_parts

#: How many triples ahead rows are prefetched.
_AHEAD = 6


def triple_distances(entities: Tensor, relations: Tensor, weights: Tensor, triples: Tensor) -> Tensor:
    """Return f for (n, 3) triples of ids into the tables and the (R, d) weights."""
    triples, out = triples.long(), empty(len(triples))
    if len(triples):
        heads, rows, tails = (int(column.max()) for column in triples.unbind(dim=1))
        if triples.min() < 0 or max(heads, tails) >= len(entities) or rows >= len(relations):
            raise IndexError(f"A triple has an id outside {len(entities)} entities and {len(relations)} relations")
    run_in_parts(_distances, entities, relations, weights, triples, out, work=16 * len(out) * entities.shape[1])
    return out


@kernel
def _distances(
    part: int,
    parts: int,
    _: ndarray,
    entities: ndarray,
    relations: ndarray,
    weights: ndarray,
    triples: ndarray,
    out: ndarray,
) -> None:
    count, dim = len(triples), entities.shape[1]
    for i in range(count * part // parts, count * (part + 1) // parts):
        ahead = min(i + _AHEAD, count - 1)
        prefetch(at(entities, triples[ahead, 0] * dim), dim)
        prefetch(at(entities, triples[ahead, 2] * dim), dim)
        h, t = at(entities, triples[i, 0] * dim), at(entities, triples[i, 2] * dim)
        r, w = at(relations, triples[i, 1] * dim), at(weights, triples[i, 1] * dim)
        f = splat(0)
        for j in range(0, dim, LANES):
            x = load_within(h, j, dim) + load_within(r, j, dim) - load_within(t, j, dim)
            f = multiply_add(x * x, load_within(w, j, dim), f)
        out[i] = total(f)

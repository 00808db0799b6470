"""From distances to scores: the root, the optional offsets, and the answers that are left out."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ...ops.backends.numba.simd import (
    LANES,
    Pointer,
    absolute,
    at,
    load,
    load_within,
    maximum,
    multiply_add,
    splat,
    square_root,
    store,
)
from ..offsets import ScoreOffsets, SparseOffsets
from ..problem import Search
from ..ragged import IdLists
from .parts import Scratch, Window, array, step

#: Room for the rounding of a bound's few float32 operations.
_SLACK = 4 * float(np.finfo(np.float32).eps)


class Lists(NamedTuple):
    """`IdLists` as arrays."""

    starts: ndarray
    stops: ndarray
    ids: ndarray

    @classmethod
    def of(cls, lists: IdLists) -> Lists:
        return cls(array(lists.starts, torch.long), array(lists.stops, torch.long), array(lists.ids, torch.long))


class Scoring(NamedTuple):
    """A search's `ScoreOffsets` and `LeftOut` as arrays. Without offsets, the scale is 1 and the prior has no rows."""

    power_norm: bool
    scale: ndarray
    prior: ndarray
    prior_rows: ndarray
    sparse: Lists
    sparse_values: ndarray
    known: Lists
    loops: ndarray

    @classmethod
    def of(cls, search: Search) -> Scoring:
        zeros = torch.zeros_like(search.anchors)
        offsets = search.offsets or ScoreOffsets(torch.ones(len(search)), torch.empty(0, 0), zeros)
        sparse = offsets.sparse or SparseOffsets(zeros, zeros, zeros[:0], torch.empty(0))
        return cls(
            power_norm=search.space.power_norm,
            scale=array(offsets.scale),
            prior=array(offsets.prior),
            prior_rows=array(offsets.prior_rows, torch.long),
            sparse=Lists.of(sparse),
            sparse_values=array(sparse.values),
            known=Lists.of(search.left_out.known),
            loops=array(search.left_out.loops, torch.long),
        )


@step
def first_from(lists: Lists, query: int, position: int) -> int:
    """Return the place of the first id in a query's list that is at least `position`."""
    low, high = lists.starts[query], lists.stops[query]
    while low < high:
        middle = (low + high) >> 1
        if lists.ids[middle] < position:
            low = middle + 1
        else:
            high = middle
    return low


@step
def find(lists: Lists, query: int, position: int) -> int:
    """Return the place of `position` in a query's list, or -1."""
    place = first_from(lists, query, position)
    return place if place < lists.stops[query] and lists.ids[place] == position else -1


@step
def within(lists: Lists, query: int, window: Window) -> tuple[int, int]:
    """Return the range of places whose ids, in a query's list, lie in the window's chunk."""
    return first_from(lists, query, window.start), first_from(lists, query, window.start + window.width)


@step
def exact_score(scoring: Scoring, query: int, position: int, size: float) -> float:
    """Return a pair's score, given the `size` of the model's: the distance or its root."""
    if position == scoring.loops[query]:
        return -np.inf
    if not len(scoring.prior):
        return -size
    offset = scoring.prior[scoring.prior_rows[query], position]
    place = find(scoring.sparse, query, position)
    if place >= 0:
        offset += scoring.sparse_values[place]
    return -size * scoring.scale[query] + offset


@step
def gather_offsets(scoring: Scoring, scratch: Scratch, window: Window, query: int) -> None:
    """Add up a query's prior and sparse offsets for the chunk."""
    if not len(scoring.prior):
        return
    prior = at(scoring.prior, scoring.prior_rows[query] * scoring.prior.shape[1] + window.start)
    for column in range(0, window.width, LANES):
        store(at(scratch.offsets, 0), column, load_within(prior, column, window.width))
    begin, end = within(scoring.sparse, query, window)
    for place in range(begin, end):
        scratch.offsets[scoring.sparse.ids[place] - window.start] += scoring.sparse_values[place]


@step
def as_bound(scoring: Scoring, score: float) -> np.float32:
    """Return a score in the units of `bound_scores`. Without offsets, -f sorts as well, and spares the root."""
    return np.float32(score if len(scoring.prior) or scoring.power_norm else -score * score)


@step
def bound_scores(
    scoring: Scoring, scratch: Scratch, window: Window, query: int, row: int, side: int, out: Pointer
) -> None:
    """Turn the bounds in a block's `row` into a query's highest possible scores, or with `side` -1 its lowest."""
    scale = scoring.scale[query]
    distances = at(scratch.low if scale * side > 0 else scratch.high, row * scratch.low.shape[1])
    factor, slack = splat(side * _SLACK * abs(scale) - scale), splat(side * _SLACK)
    if len(scoring.prior):
        offsets, power_norm = at(scratch.offsets, 0), scoring.power_norm
        for column in range(0, window.width, LANES):
            sizes, offset = maximum(load(distances, column), splat(0)), load(offsets, column)
            scaled = factor * (sizes if power_norm else square_root(sizes))
            store(out, column, scaled + multiply_add(slack, absolute(offset), offset))
    else:
        for column in range(0, window.width, LANES):
            store(out, column, factor * load(distances, column))
    if 0 <= scoring.loops[query] - window.start < window.width:
        out[scoring.loops[query] - window.start] = -np.inf

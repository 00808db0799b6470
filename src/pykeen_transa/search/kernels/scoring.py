"""From the model's scores to whole ones: the offsets, and the answers that are left out."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray

from ...ops.backends.numba.simd import LANES, at, load_within, store
from ..known import IdLists
from ..problem import ScoreOffsets, Search
from .scratch import Scratch, Window, array, step

#: An offset that no limit but -inf lets pass.
_LOWEST = np.finfo(np.float32).min


class Lists(NamedTuple):
    """`IdLists` as arrays, and how far the sweep has come in each list."""

    starts: ndarray
    stops: ndarray
    ids: ndarray
    unread: ndarray

    @classmethod
    def of(cls, lists: IdLists) -> Lists:
        starts, stops, ids = (array(part, torch.long) for part in lists)
        return cls(starts, stops, ids, starts.copy())


class Scoring(NamedTuple):
    """A `Search` and its `ScoreOffsets` as arrays."""

    power_norm: bool
    candidates: ndarray
    positions: ndarray
    known: Lists
    loops: ndarray
    constants: ndarray
    prior: ndarray
    prior_rows: ndarray
    scale: ndarray
    listed: Lists
    listed_scores: ndarray

    @classmethod
    def of(cls, search: Search, power_norm: bool) -> Scoring:
        zeros = torch.zeros_like(search.queries[:, 0])
        no_prior, no_lists = torch.zeros(1, len(search.candidates)), IdLists(zeros, zeros, zeros[:0])
        offsets = search.offsets or ScoreOffsets(zeros, no_prior, zeros, zeros + 1, no_lists, zeros[:0])
        return cls(
            power_norm=power_norm,
            candidates=array(search.candidates, torch.long),
            positions=array(search.positions, torch.long),
            known=Lists.of(search.known),
            loops=array(search.loops, torch.long),
            constants=array(offsets.constants),
            prior=array(offsets.prior),
            prior_rows=array(offsets.prior_rows, torch.long),
            scale=array(offsets.scale),
            listed=Lists.of(offsets.listed),
            listed_scores=array(offsets.listed_scores),
        )


@step
def find(lists: Lists, query: int, entity: int) -> int:
    """Return the place of an entity in a query's list, or -1."""
    low, high = lists.starts[query], lists.stops[query]
    while low < high:  # `np.searchsorted` does not compile without reference counts.
        middle = (low + high) >> 1
        if lists.ids[middle] < entity:
            low = middle + 1
        else:
            high = middle
    return low if low < lists.stops[query] and lists.ids[low] == entity else -1


@step
def whole_score(scoring: Scoring, query: int, entity: int, model_score: float) -> float:
    """Return a pair's score, given the model's."""
    position = scoring.positions[entity]
    if position == scoring.loops[query]:
        return -np.inf
    place = find(scoring.listed, query, entity)
    if place >= 0:
        return scoring.listed_scores[place]
    added = np.float64(scoring.prior[scoring.prior_rows[query], position]) + scoring.constants[query]
    return model_score * scoring.scale[query] + added


@step
def gather_offsets(scoring: Scoring, scratch: Scratch, window: Window, query: int, row: int) -> None:
    """Fill in a query's offsets for the chunk, without its constant, and its known answers.

    A listed candidate gets its score as the offset, and the distance 0 in the block's `row`.
    """
    prior = at(scoring.prior, scoring.prior_rows[query] * scoring.prior.shape[1] + window.start)
    for column in range(0, window.width, LANES):
        store(at(scratch.offsets, 0), column, load_within(prior, column, window.width))
        scratch.known[column // LANES] = 0
    for column in range(window.width, len(scratch.offsets)):
        scratch.offsets[column] = -np.inf

    last = scoring.candidates[window.start + window.width - 1]
    for place in _read_up_to(scoring.listed, query, last):
        column = scoring.positions[scoring.listed.ids[place]] - window.start
        if column >= 0:
            scratch.offsets[column] = scoring.listed_scores[place] - scoring.constants[query]
            scratch.low[row, column] = scratch.high[row, column] = 0
    for place in _read_up_to(scoring.known, query, last):
        column = scoring.positions[scoring.known.ids[place]] - window.start
        if column >= 0:
            scratch.known[column // LANES] |= 1 << column % LANES
    if 0 <= scoring.loops[query] - window.start < window.width:
        scratch.offsets[scoring.loops[query] - window.start] = _LOWEST


@step
def _read_up_to(lists: Lists, query: int, last: int) -> range:
    """Return the places of a query's unread ids up to `last`."""
    begin = end = lists.unread[query]
    while end < lists.stops[query] and lists.ids[end] <= last:
        end += 1
    lists.unread[query] = end
    return range(begin, end)

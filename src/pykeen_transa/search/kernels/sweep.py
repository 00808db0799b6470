"""The loop over queries and candidates.

Each query has a limit: its true answer's score, or the k-th best so far. Bounds put most candidates surely below or
above it. The others wait until they fill a tile, and are then scored exactly.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...ops.backends.numba.simd import (
    LANES,
    ROWS,
    Vector,
    absolute,
    at,
    count_bits,
    inline,
    kernel,
    lanes_below,
    load,
    lowest_bit,
    round_up,
    splat,
)
from ...ops.backends.numba.threads import run_in_parts
from ..problem import Search
from .diagonal import Diagonal
from .full import Full
from .scoring import Scoring, find, gather_offsets, whole_score
from .scratch import Scratch, Window, array, by_type, fill_tile, step

#: The most queries that a thread takes at a time. Laying out the candidates for them costs about as much as 5 more.
_PANEL = 384
#: Room for the rounding of a comparison's few float32 operations: relative, and so large that its square is above 0.
_SLACK, _LEAST_SLACK = 8 * float(np.finfo(np.float32).eps), 1e-15


class Results(NamedTuple):
    """What a sweep finds: the k best candidates or, if k is 0, how many are ahead of the true answer."""

    truths: ndarray
    limits: ndarray
    #: (queries, [all, known], [above, at least as high]).
    counts: ndarray
    #: (queries, k), best first.
    ids: ndarray
    scores: ndarray

    @classmethod
    def of(cls, search: Search, k: int) -> Results:
        truths = array(search.queries[:, 2], torch.long)
        limits, counts = np.full(len(truths), -np.inf), np.zeros((len(truths), 2, 2), np.int64)
        return cls(truths, limits, counts, np.full((len(truths), k), -1), np.full((len(truths), k), -np.inf))


def count_better(search: Search) -> Tensor:
    """Do `dense.count_better` for queries that are sorted by relation."""
    run(search, results := Results.of(search, k=0))
    return torch.from_numpy(results.counts)


def best(search: Search, k: int) -> tuple[Tensor, Tensor]:
    """Do `dense.best` for queries that are sorted by relation."""
    run(search, results := Results.of(search, k))
    return torch.from_numpy(results.ids), torch.from_numpy(results.scores)


def run(search: Search, results: Results) -> int:
    """Fill in the results, and return how many scores had to be worked out."""
    tables: Any = search.model
    (direction,), entities = search.directions, tables.entity_vectors
    used, slots = direction.rows.unique(return_inverse=True)
    kind = Diagonal if tables.metric_weights.ndim == 2 else Full
    form = kind.of(entities, search.points(tables, direction), slots, tables.metric_weights[used])
    scoring, queries, dim = Scoring.of(search, tables.power_norm), len(slots), entities.shape[1]

    panels = round_up(-(-queries // _PANEL), torch.get_num_threads())
    size = round_up(-(-queries // panels), ROWS)
    # Some relations prune better than others, so each thread takes the next panel when it is free.
    pending, measured = iter(range(0, queries, size)), []

    def work(*_: object) -> None:
        scratch = Scratch.of(size, dim)
        for first in pending:
            measured.append(_sweep(form, scoring, results, scratch, first, min(first + size, queries)))

    run_in_parts(work, work=queries * len(search.candidates) * dim)
    return sum(measured)


@by_type
def bound_block(form: Diagonal | Full, scratch: Scratch, window: Window, top: int) -> None:
    """Fill `scratch.low` and `scratch.high` for the ROWS queries from `top`."""


@by_type
def measure(form: Diagonal | Full, scratch: Scratch, query: int, ids: ndarray, power_norm: bool) -> None:
    """Fill `scratch.scores` with the model's exact scores for a query and 1 to LANES entities."""


@kernel
def _sweep(form: Diagonal | Full, scoring: Scoring, results: Results, scratch: Scratch, first: int, stop: int) -> int:
    for query in range(first, first if results.ids.shape[1] else stop):
        measure(form, scratch, query, results.truths[query : query + 1], scoring.power_norm)
        results.limits[query] = whole_score(scoring, query, results.truths[query], scratch.scores[0])

    candidates, chunk, measured = len(scoring.candidates), len(scratch.offsets), 0
    for start in range(0, candidates, chunk):
        window = Window(first, stop, start, min(chunk, candidates - start))
        measured += _visit_chunk(form, scoring, results, scratch, window)

    for query in range(first, stop):
        measured += _settle(form, scoring, results, scratch, query, query - first)
    return measured


@step
def _visit_chunk(form: Diagonal | Full, scoring: Scoring, results: Results, scratch: Scratch, window: Window) -> int:
    """Compare the chunk's candidates with each query's limit. Return how many were scored exactly."""
    for column in range(0, min(window.width + LANES, len(scratch.offsets)), LANES):  # Tiles come in pairs.
        tile = at(scratch.tiles, column * scratch.tiles.shape[1])
        fill_tile(tile, form.entities, scoring.candidates, window.start + column)

    is_counting, power_norm, measured = results.ids.shape[1] == 0, scoring.power_norm, 0
    for query in range(window.first, window.stop):
        own = query - window.first
        row = own % ROWS
        if row == 0:
            bound_block(form, scratch, window, query)
        gather_offsets(scoring, scratch, window, query, row)
        offsets, low, high = at(scratch.offsets, 0), at(scratch.low[row], 0), at(scratch.high[row], 0)
        weight = scoring.scale[query] if power_norm else scoring.scale[query] ** 2
        lighter, heavier = splat(weight * (1 - _SLACK)), splat(weight * (1 + _SLACK))
        lower, upper = _around(results.limits[query], scoring.constants[query])

        for column in range(0, window.width, LANES):
            offset, known = load(offsets, column), scratch.known[column // LANES]
            undecided = _passing(lighter * load(low, column), offset - lower, power_norm)
            if not undecided:
                continue
            if is_counting:
                ahead = _passing(heavier * load(high, column), offset - upper, power_norm)
                for kind in range(2):
                    results.counts[query, 0, kind] += count_bits(ahead)
                    results.counts[query, 1, kind] += count_bits(ahead & known)
                undecided &= ~ahead
            else:
                undecided &= ~known
            while undecided:
                position = window.start + column + lowest_bit(undecided)
                undecided &= undecided - 1
                scratch.waiting[own, scratch.lengths[own]] = scoring.candidates[position]
                scratch.lengths[own] += 1
                if scratch.lengths[own] == LANES:
                    measured += _settle(form, scoring, results, scratch, query, own)
                    lower, upper = _around(results.limits[query], scoring.constants[query])
    return measured


@inline
def _around(limit: float, constant: float) -> tuple[Vector, Vector]:
    """Return a little less and a little more than what the limit asks of a score without its constant."""
    slack = _SLACK * (abs(limit) + abs(constant)) + _LEAST_SLACK
    return splat(limit - constant - slack), splat(limit - constant + slack)


@inline
def _passing(weighted_distances: Vector, leads: Vector, power_norm: bool) -> int:
    """Return a bit for each lane whose offset leads the limit by more than its distance costs. It takes no root."""
    return lanes_below(weighted_distances, leads if power_norm else leads * absolute(leads))


@step
def _settle(form: Diagonal | Full, scoring: Scoring, results: Results, scratch: Scratch, query: int, own: int) -> int:
    """Score the candidates that wait for a query, which is the thread's `own`-th. Return how many they were."""
    entities = scratch.waiting[own, : scratch.lengths[own]]
    scratch.lengths[own] = 0
    if len(entities):
        measure(form, scratch, query, entities, scoring.power_norm)
    ids, scores = results.ids[query], results.scores[query]
    for i, entity in enumerate(entities):
        score, limit = whole_score(scoring, query, entity, scratch.scores[i]), results.limits[query]
        if not len(ids):
            for among in range(1 + (find(scoring.known, query, entity) >= 0)):
                results.counts[query, among, 0] += score > limit
                results.counts[query, among, 1] += score >= limit
        elif score > limit:
            place = len(ids) - 1
            while place and scores[place - 1] < score:
                ids[place], scores[place] = ids[place - 1], scores[place - 1]
                place -= 1
            ids[place], scores[place] = entity, score
            results.limits[query] = scores[-1]
    return len(entities)

"""The loop over queries and candidates."""

import numpy as np
import torch
from numpy import ndarray

from ...ops.backends.numba.simd import LANES, ROWS, Vector, at, kernel, lanes_below, load, lowest_bit, round_up, splat
from ...ops.backends.numba.threads import run_in_parts
from .diagonal import Diagonal
from .full import Full
from .jobs import Count, Top
from .parts import Scratch, Window, by_type, step
from .scoring import Scoring, as_bound, bound_scores, exact_score, gather_offsets
from .tiles import finish_tile, stage_row

Form = Diagonal | Full
Job = Count | Top

#: The most queries that a thread takes at a time. Laying out the candidates for them costs about as much as 5 more.
_PANEL = 384
_ALL_LANES = 2**LANES - 1


def run(form: Form, scoring: Scoring, job: Job) -> int:
    """Fill in the job's results, and return how many distances had to be worked out."""
    queries, dim = len(job.limits), form.candidates.shape[1]
    threads = torch.get_num_threads()
    panels = round_up(-(-queries // _PANEL), threads)
    size = round_up(-(-queries // panels), ROWS)
    # Some relations prune better than others, so each thread takes the next panel when it is free.
    pending = iter(range(0, queries, size))
    measured = []

    def work(part: int, parts: int, _: ndarray) -> None:
        scratch = Scratch.of(size, dim)
        for first in pending:
            measured.append(_sweep(form, scoring, job, scratch, first, min(first + size, queries)))

    run_in_parts(work, work=queries * form.candidates.size)
    return sum(measured)


@by_type
def start_chunk(form: Form, scratch: Scratch, window: Window) -> None:
    """Do the work on the chunk's tiles that the window's queries share."""


@by_type
def bound_block(form: Form, scratch: Scratch, window: Window, top: int) -> None:
    """Fill `scratch.low` and `scratch.high` for the ROWS queries from `top`."""


@by_type
def measure(form: Form, scratch: Scratch, query: int, positions: ndarray) -> None:
    """Fill `scratch.distances` with a query's exact distances to at most LANES candidates."""


@by_type
def root(form: Form, distance: float) -> None:
    """Return a distance's square root, in the form's precision."""


@by_type
def screen(job: Job, scoring: Scoring, scratch: Scratch, window: Window, query: int, row: int) -> None:
    """Deal with the chunk's candidates that need no exact score."""


@by_type
def settled(job: Job, scratch: Scratch, column: int, limit: Vector) -> None:
    """Return a bit for each lane of a tile that `screen` has dealt with, though its ceiling reaches the limit."""


@by_type
def take(job: Job, scoring: Scoring, query: int, position: int, score: float, distance: float) -> None:
    """Take one candidate's exact score."""


@kernel
def _sweep(form: Form, scoring: Scoring, job: Job, scratch: Scratch, first: int, stop: int) -> int:
    candidates, chunk, measured = len(form.candidates), len(scratch.ceiling), 0
    for query in range(first, stop):
        _settle(form, scoring, job, scratch, query, job.seeds[query])

    for start in range(0, candidates, chunk):
        window = Window(first, stop, start, min(chunk, candidates - start))
        _lay_out(form.candidates, scratch.tiles, window)
        start_chunk(form, scratch, window)
        measured += _visit_chunk(form, scoring, job, scratch, window)

    for own in range(stop - first):
        _settle(form, scoring, job, scratch, first + own, scratch.waiting[own, : scratch.lengths[own]])
        measured += scratch.lengths[own]
        scratch.lengths[own] = 0
    return measured


@step
def _lay_out(candidates: ndarray, tiles: ndarray, window: Window) -> None:
    """Transpose the chunk's candidates into pairs of tiles. The last candidate fills the lanes that are left."""
    dim, pairs = candidates.shape[1], (window.width + 2 * LANES - 1) // (2 * LANES)
    for column in range(0, pairs * 2 * LANES, LANES):
        tile = at(tiles, column * tiles.shape[1])
        for i in range(LANES):
            stage_row(tile, i, at(candidates, (window.start + min(column + i, window.width - 1)) * dim), dim)
        finish_tile(tile, dim)


@step
def _visit_chunk(form: Form, scoring: Scoring, job: Job, scratch: Scratch, window: Window) -> int:
    """Bound each query's scores and queue its undecided candidates. Return how many left the queues."""
    ceiling, measured = at(scratch.ceiling, 0), 0
    for own in range(window.stop - window.first):
        query, row = window.first + own, own % ROWS
        if row == 0:
            bound_block(form, scratch, window, query)
        gather_offsets(scoring, scratch, window, query)
        bound_scores(scoring, scratch, window, query, row, np.int64(1), ceiling)
        screen(job, scoring, scratch, window, query, row)

        limit = splat(as_bound(scoring, job.limits[query]))
        for column in range(0, window.width, LANES):
            decided = lanes_below(load(ceiling, column), limit) | settled(job, scratch, column, limit)
            if decided == _ALL_LANES:
                continue
            undecided = ~decided & ((1 << min(LANES, window.width - column)) - 1)
            while undecided:
                scratch.waiting[own, scratch.lengths[own]] = window.start + column + lowest_bit(undecided)
                scratch.lengths[own] += 1
                undecided &= undecided - 1
                if scratch.lengths[own] == LANES:
                    _settle(form, scoring, job, scratch, query, scratch.waiting[own])
                    scratch.lengths[own] = 0
                    measured += LANES
                    limit = splat(as_bound(scoring, job.limits[query]))
    return measured


@step
def _settle(form: Form, scoring: Scoring, job: Job, scratch: Scratch, query: int, positions: ndarray) -> None:
    """Hand the job the exact scores of a few candidates."""
    if len(positions):
        measure(form, scratch, query, positions)
    for i in range(len(positions)):
        distance = scratch.distances[i]
        size = distance if scoring.power_norm else root(form, distance)
        take(job, scoring, query, positions[i], exact_score(scoring, query, positions[i], size), distance)

"""What a sweep is for: counting the candidates ahead of the true answer, or keeping the best ones.

A job has a limit for each query. Candidates that surely score below it are of no interest.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...ops.backends.numba.simd import LANES, Vector, at, count_bits, lanes_below, load, splat
from .parts import Scratch, Window, array
from .scoring import Scoring, as_bound, bound_scores, find, within


class Count(NamedTuple):
    """The limit is the true answer's score."""

    limits: ndarray
    #: (queries, 1): the true answers.
    seeds: ndarray
    #: (queries, 2, 2): [unknown, known] candidates x [above, at least as high].
    counts: ndarray

    @classmethod
    def of(cls, truths: Tensor) -> Count:
        counts = np.zeros((len(truths), 2, 2), np.int64)
        return cls(np.full(len(truths), np.nan), array(truths[:, None], torch.long), counts)

    def screen(self, scoring: Scoring, scratch: Scratch, window: Window, query: int, row: int) -> None:
        """Count the candidates that are surely ahead."""
        floor, limit = at(scratch.floor, 0), as_bound(scoring, self.limits[query])
        bound_scores(scoring, scratch, window, query, row, -1, floor)
        for column in range(window.width, len(scratch.floor)):
            floor[column] = -np.inf
        ahead = known = 0
        for column in range(0, window.width, LANES):
            ahead += count_bits(lanes_below(splat(limit), load(floor, column)))
        begin, end = within(scoring.known, query, window)
        for place in range(begin, end):
            known += limit < floor[scoring.known.ids[place] - window.start]
        for kind in range(2):
            self.counts[query, 0, kind] += ahead - known
            self.counts[query, 1, kind] += known

    def settled(self, scratch: Scratch, column: int, limit: Vector) -> int:
        return lanes_below(limit, load(at(scratch.floor, 0), column))

    def take(self, scoring: Scoring, query: int, position: int, score: float, distance: float) -> None:
        if np.isnan(self.limits[query]):  # The seed comes first, and is counted when the sweep gets to it.
            self.limits[query] = score
            return
        known = int(find(scoring.known, query, position) >= 0)
        self.counts[query, known, 0] += score > self.limits[query]
        self.counts[query, known, 1] += score >= self.limits[query]


class Top(NamedTuple):
    """The limit is the k-th best score so far."""

    limits: ndarray
    #: (queries, 0).
    seeds: ndarray
    #: (queries, k), best first.
    positions: ndarray
    scores: ndarray
    distances: ndarray

    @classmethod
    def of(cls, queries: int, k: int) -> Top:
        return cls(
            limits=np.full(queries, -np.inf),
            seeds=np.empty((queries, 0), np.int64),
            positions=np.full((queries, k), -1, np.int64),
            scores=np.full((queries, k), -np.inf),
            distances=np.full((queries, k), np.nan),
        )

    def screen(self, scoring: Scoring, scratch: Scratch, window: Window, query: int, row: int) -> None:
        """Rule out the known answers, which would mostly be undecided."""
        begin, end = within(scoring.known, query, window)
        for place in range(begin, end):
            scratch.ceiling[scoring.known.ids[place] - window.start] = -np.inf

    def settled(self, scratch: Scratch, column: int, limit: Vector) -> int:
        return 0

    def take(self, scoring: Scoring, query: int, position: int, score: float, distance: float) -> None:
        if score <= self.limits[query] or find(scoring.known, query, position) >= 0:
            return
        positions, scores, distances = self.positions[query], self.scores[query], self.distances[query]
        place = len(scores) - 1
        while place and scores[place - 1] < score:
            positions[place] = positions[place - 1]
            scores[place] = scores[place - 1]
            distances[place] = distances[place - 1]
            place -= 1
        positions[place], scores[place], distances[place] = position, score, distance
        self.limits[query] = scores[-1]

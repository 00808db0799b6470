"""Exact ranks and top-k among all candidates: from bounds where the kernels apply, else by scoring everything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.formula import to_scores
from ..core.known import KnownAnswers
from .backends import numba as kernels
from .pairwise import pairwise_distances

#: Queries handed to a kernel at a time, and scores held at a time without one.
_KERNEL_QUERIES, _DENSE_SCORES = 2048, 2**22
#: But never fewer queries than this, as each call reads all candidates from memory.
_DENSE_QUERIES = 16
#: The kernel keeps its best answers in a sorted list, which is slow when long.
_MAX_KERNEL_K = 512
#: Fewer queries are scored in full before the candidates would be laid out for the sweep.
_MIN_KERNEL_QUERIES = 8


@dataclass(frozen=True)
class Search:
    """Query i asks for the candidates closest to `queries[i]` under `matrices[relations[i]]`."""

    queries: Tensor
    relations: Tensor
    matrices: Tensor
    candidates: Tensor
    known: KnownAnswers
    power_norm: bool

    def __post_init__(self) -> None:
        # A sum is finite only if all its terms are. Comparisons with NaN would win every query rank 1.
        if not all(values.sum().isfinite() for values in (self.queries, self.matrices, self.candidates)):
            raise RuntimeError("The model holds NaN or infinite values: its training diverged.")

    def count_better(self, truths: Tensor, progress: Callable[[int], object] = int) -> Tensor:
        """Count the candidates that score above, and at least as high as, each query's true answer.

        :param truths: Each query's true answer: a position among the candidates.
        :param progress: Told the number of queries just finished.
        :returns: Counts of shape (queries, 2, 2): [unknown, known] candidates x [above, at least as high].
        """
        counts = truths.new_empty(len(truths), 2, 2)
        if kernels.suit(self.candidates):
            from .backends.numba.search import Sweep

            sweep = Sweep(self.matrices, self.candidates, self.power_norm)
            for rows in self._by_relation():
                counts[rows] = sweep.count(self.queries[rows], self.relations[rows], self.known[rows], truths[rows])
                progress(len(rows))
            return counts
        # A matrix product rounds by position, so equal candidates tie only if they are scored as one.
        distinct, places = self.candidates.unique(dim=0, return_inverse=True)
        score = replace(self, candidates=distinct)._scores
        for rows, scores, known in _in_chunks(lambda rows: score(rows)[:, places], self.known, len(places)):
            true_scores = scores.gather(1, truths[rows, None])
            for column, better in enumerate((scores > true_scores, scores >= true_scores)):
                counts[rows, 0, column] = (better & ~known).sum(dim=1)
                counts[rows, 1, column] = (better & known).sum(dim=1)
            progress(len(rows))
        return counts

    def best(self, k: int) -> tuple[Tensor, Tensor]:
        """Return the positions and scores of each query's k best unknown candidates, padded with -1 and -inf."""
        k = min(k, len(self.candidates))
        if not kernels.suit(self.candidates) or k > _MAX_KERNEL_K or len(self.queries) < _MIN_KERNEL_QUERIES:
            return best_of_all(self._scores, self.known, len(self.candidates), k)
        from .backends.numba.search import Sweep

        sweep = Sweep(self.matrices, self.candidates, self.power_norm)
        positions, scores = self.relations.new_empty(len(self.queries), k), self.queries.new_empty(len(self.queries), k)
        for rows in self._by_relation():
            positions[rows], distances = sweep.best(self.queries[rows], self.relations[rows], self.known[rows], k)
            scores[rows] = to_scores(distances, self.power_norm)
        return positions.masked_fill_(scores.isneginf(), -1), scores

    def _by_relation(self) -> tuple[Tensor, ...]:
        return self.relations.argsort(stable=True).split(_KERNEL_QUERIES) if len(self.relations) else ()

    def _scores(self, rows: Tensor) -> Tensor:
        distances = pairwise_distances(self.queries[rows], self.relations[rows], self.matrices, self.candidates)
        return to_scores(distances, self.power_norm)


def best_of_all(
    score: Callable[[Tensor], Tensor], known: KnownAnswers, candidates: int, k: int
) -> tuple[Tensor, Tensor]:
    """Do what `Search.best` does for any function that scores some of the queries against all candidates."""
    chunks = _in_chunks(score, known, candidates)
    best = [scores.masked_fill_(mask, -torch.inf).topk(min(k, candidates), dim=1) for _, scores, mask in chunks]
    scores, positions = (torch.cat(parts) for parts in zip(*best, strict=True))
    return positions.masked_fill_(scores.isneginf(), -1), scores


def _in_chunks(
    score: Callable[[Tensor], Tensor], known: KnownAnswers, candidates: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    queries = torch.arange(len(known.starts), device=known.starts.device)
    for rows in queries.split(max(_DENSE_QUERIES, _DENSE_SCORES // max(1, candidates))):
        yield rows, score(rows), known[rows].mask(candidates)

"""Exact ranks and top-k among all candidates: from bounds where the kernels apply, else by scoring everything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from . import kernels
from .formula import to_scores
from .known import KnownAnswers
from .pairwise import pairwise_distances

#: Queries handed to a kernel at a time, and scores held at a time without one.
_KERNEL_QUERIES, _DENSE_SCORES = 2048, 2**22
#: The kernel keeps its best answers in a sorted list, which is slow when long.
_MAX_KERNEL_K = 512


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
            from .kernels.search import Sweep

            sweep = Sweep(self.matrices, self.candidates, self.power_norm)
            for rows in self._by_relation():
                counts[rows] = sweep.count(self.queries[rows], self.relations[rows], self.known[rows], truths[rows])
                progress(len(rows))
            return counts
        for rows, scores, known in self._dense():
            true_scores = scores.gather(1, truths[rows, None])
            for column, better in enumerate((scores > true_scores, scores >= true_scores)):
                counts[rows, 0, column] = (better & ~known).sum(dim=1)
                counts[rows, 1, column] = (better & known).sum(dim=1)
            progress(len(rows))
        return counts

    def best(self, k: int) -> tuple[Tensor, Tensor]:
        """Return the positions and scores of each query's k best unknown candidates, padded with -1 and -inf."""
        k = min(k, len(self.candidates))
        positions, scores = self.relations.new_empty(len(self.queries), k), self.queries.new_empty(len(self.queries), k)
        if kernels.suit(self.candidates) and k <= _MAX_KERNEL_K and len(self.queries) > 1:
            from .kernels.search import Sweep

            sweep = Sweep(self.matrices, self.candidates, self.power_norm)
            for rows in self._by_relation():
                positions[rows], distances = sweep.best(self.queries[rows], self.relations[rows], self.known[rows], k)
                scores[rows] = to_scores(distances, self.power_norm)
        else:
            for rows, all_scores, known in self._dense():
                scores[rows], positions[rows] = all_scores.masked_fill_(known, -torch.inf).topk(k, dim=1)
        return positions.masked_fill_(scores.isneginf(), -1), scores

    def _by_relation(self, size: int = _KERNEL_QUERIES) -> tuple[Tensor, ...]:
        return self.relations.argsort(stable=True).split(size) if len(self.relations) else ()

    def _dense(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for rows in self._by_relation(max(1, _DENSE_SCORES // max(1, len(self.candidates)))):
            distances = pairwise_distances(self.queries[rows], self.relations[rows], self.matrices, self.candidates)
            yield rows, to_scores(distances, self.power_norm), self.known[rows].mask(len(self.candidates))

"""Some queries, with all that the engine needs to search them by the whole score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.inverses import relation_of
from ..reranker.reranker import Reranker
from ..search.engine import Queries, QueryEngine
from ..search.offsets import ScoreOffsets, SparseOffsets


class QueryBatch(NamedTuple):
    """Without a reranker, the score is the model's own."""

    #: The queries' numbers among all, and the (n, 3) queries (anchor, row, answer).
    numbers: Tensor
    queries: Tensor
    #: What each query's scores lack when they come from the engine.
    constants: Tensor
    reranker: Reranker | None = None
    offsets: ScoreOffsets | None = None
    #: The raw score of each candidate with a sparse offset, in the order of their ids.
    listed_scores: Tensor | None = None

    def only(self, chosen: Tensor) -> QueryBatch:
        """Keep the queries at these positions, and no sparse offsets but theirs, as the engine would check them all."""
        batch = self._replace(
            numbers=self.numbers[chosen], queries=self.queries[chosen], constants=self.constants[chosen]
        )
        if self.offsets is None or self.offsets.sparse is None or self.listed_scores is None:
            return batch
        sparse = self.offsets.sparse[chosen]
        entries, stops = sparse.entries()[1], sparse.lengths.cumsum(0)
        sparse = SparseOffsets(stops - sparse.lengths, stops, sparse.ids[entries], sparse.values[entries])
        return batch._replace(
            offsets=replace(self.offsets[chosen], sparse=sparse), listed_scores=self.listed_scores[entries]
        )

    def within_reach(self, bar: float) -> tuple[Tensor, Tensor] | None:
        """Say which queries, and which entities as their answers, could score above the bar under a TransA."""
        if self.offsets is None or (sparse := self.offsets.sparse) is None or self.listed_scores is None:
            return None
        # Without a sparse offset a score is at most the constant plus the prior, as no distance is below zero.
        rows, places = self.offsets.prior_rows.unique(return_inverse=True)
        prior = self.offsets.prior[rows]
        highest = prior.new_full((len(rows),), -torch.inf).scatter_reduce(0, places, self.constants, "amax")
        queries = self.constants + prior.amax(dim=1)[places] > bar
        entities = (prior + highest[:, None] > bar).any(dim=0)

        owners, entries = sparse.entries()
        passes = self.listed_scores[entries] > bar
        queries[owners[passes]] = True
        entities[sparse.ids[entries[passes]]] = True
        return queries, entities

    def ask(self, engine: QueryEngine, candidates: Tensor | None = None) -> Iterator[tuple[Tensor, Queries]]:
        """Yield the positions and the engine's queries of each target."""
        return engine.ask_by_rows(self.queries, self.offsets, candidates)

    def best(self, engine: QueryEngine, k: int, candidates: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the ids and scores of each query's k best answers, padded with -1 and -inf."""
        ids = torch.full((len(self.queries), k), -1)
        scores = self.constants.new_full(ids.shape, -torch.inf)
        for positions, queries in self.ask(engine, candidates):
            found = queries.best(k)
            ids[positions, : found.ids.shape[1]] = found.ids.cpu()
            scores[positions, : found.ids.shape[1]] = found.scores.to(scores)
        return ids, self.finish(scores)

    def finish(self, scores: Tensor) -> Tensor:
        """Turn the engine's (queries, n) scores into whole ones."""
        if self.reranker is None:
            return scores
        return self.reranker.log_odds(relation_of(self.queries[:, 1:2]), scores + self.constants[:, None])

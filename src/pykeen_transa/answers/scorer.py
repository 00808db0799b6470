"""The one score behind `predict`, `classify`, `evaluate` and `discover`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ..core.inverses import directed, relation_of, undirected
from ..core.irreflexive import irreflexive_relations, is_forbidden
from ..core.tables import AnyModel
from ..features.embedding import distances
from ..graph.index import GraphIndex
from ..graph.labels import is_among, is_seen
from ..reranker.reranker import Reranker, ScoredBatch
from ..search.engine import QueryEngine, TopK, own_irreflexive
from ..search.known import AnswerIndex
from ..search.problem import ScoreOffsets


@dataclass(frozen=True)
class Scorer:
    """Scores triples by a model and, given a reranker, by the evidence among some triples. Ids are on the CPU.

    With a reranker a score is the log-odds of being a missing fact. Without one it is minus the distance.
    """

    model: AnyModel
    #: The (n, 3) triples that it draws on, and their index.
    triples: Tensor
    graph: GraphIndex
    #: Which relations' self-loops are no answers.
    irreflexive: Tensor
    reranker: Reranker | None = None
    #: Whether a model with inverse triples searches by the mean of both directions. PyKEEN's protocol uses one.
    both_directions: bool = True
    #: Which relations hold both ways, if any do. Such a triple has the score of its better direction.
    symmetric: Tensor | None = None
    #: How many of its triples, at the end, are held out. They are scored from the others alone, as in the metrics.
    held_out: int = 0

    @classmethod
    def of(cls, source: AnyModel | Scorer, triples: Tensor | None = None) -> Scorer:
        """Return a scorer as it is, and for a model one that scores and ranks as PyKEEN does."""
        if isinstance(source, Scorer):
            return source
        triples = torch.empty(0, 3, dtype=torch.long) if triples is None else triples
        return cls(source, triples, _indexed(source, triples), own_irreflexive(source), both_directions=False)

    @classmethod
    def after_training(
        cls, model: AnyModel, training: Tensor, reranker: Reranker | None = None, symmetric: Tensor | None = None
    ) -> Self:
        """Return the scorer that draws on a model's training triples. They decide which relations are irreflexive."""
        irreflexive = irreflexive_relations(training, model.num_real_relations)
        return cls(model, training, _indexed(model, training), irreflexive, reranker, symmetric=symmetric)

    def without(self, triples: Tensor) -> Self:
        """Return a scorer that does not draw on any of these triples."""
        if not is_among(triples, self.triples).any():
            return self
        others = self.triples[~is_among(self.triples, triples)]
        graph, relations = _indexed(self.model, others), torch.arange(self.model.num_real_relations)
        reranker = self.reranker and self.reranker.carried_to(self.model, graph, relations)
        return replace(self, triples=others, graph=graph, reranker=reranker)

    def engine(self, known: Tensor | None) -> QueryEngine:
        """Return an engine that leaves out these triples and the forbidden self-loops."""
        return QueryEngine(self.model, known, self.irreflexive, self.both_directions)

    def scores(self, triples: Tensor) -> Tensor:
        """Score (n, 3) triples. One with an unknown label gets NaN, and a forbidden self-loop -inf."""
        triples = triples.cpu()
        seen = triples[is_seen(triples)]
        if self.reranker is None:
            found = -self.distances(seen)
        else:
            found = self.reranker.log_odds(seen[:, 1], self._better_way(self._raw_scores, seen))
        scores = found.new_full((len(triples),), torch.nan)
        scores[is_seen(triples)] = found.masked_fill(is_forbidden(seen, self.irreflexive), -torch.inf)
        return scores

    def distances(self, triples: Tensor) -> Tensor:
        """Return the model's distances of (n, 3) triples with known labels."""
        return -self._better_way(lambda each: -distances(self.model, each), triples)

    def is_symmetric(self, relations: Tensor) -> Tensor:
        """Say which of these relations hold both ways."""
        return torch.zeros_like(relations, dtype=torch.bool) if self.symmetric is None else self.symmetric[relations]

    def best(self, engine: QueryEngine, queries: Tensor, k: int, candidates: Tensor | None) -> TopK:
        """Return the k best answers of (n, 3) queries (anchor, row, ?), padded with -1 and -inf."""
        ids = torch.full((len(queries), k), -1)
        scores = torch.full(ids.shape, -torch.inf, dtype=torch.float32)
        for numbers, offsets in self.batches(engine, queries):
            found = engine.best(queries[numbers], k, candidates, offsets)
            width = found.ids.shape[1]
            ids[numbers, :width], scores[numbers, :width] = found.ids.cpu(), found.scores.to(scores)
        return TopK(ids, self._finished(queries, scores))

    def all_scores(self, engine: QueryEngine, queries: Tensor) -> Tensor:
        """Return such queries' scores for all entities."""
        scores = torch.empty(len(queries), self.model.num_entities, dtype=torch.float32)
        for numbers, offsets in self.batches(engine, queries):
            scores[numbers] = engine.scores(queries[numbers], offsets=offsets).to(scores)
        return self._finished(queries, scores)

    def batches(self, engine: QueryEngine, queries: Tensor) -> Iterator[tuple[Tensor, ScoreOffsets | None]]:
        """Yield some queries' numbers, and the offsets with which the engine searches them by the raw score."""
        if self.reranker is None:
            yield torch.arange(len(queries)), None
            return
        for scored in self.reranker.batches(self.model, self.graph, queries[:, 0], queries[:, 1]):
            offsets = scored.search_offsets(self._listed_scores(engine, scored))
            yield scored.batch.queries.numbers, offsets.only(scored.batch.queries.places)

    def _finished(self, queries: Tensor, scores: Tensor) -> Tensor:
        return scores if self.reranker is None else self.reranker.log_odds(relation_of(queries[:, 1:2]), scores)

    def _listed_scores(self, engine: QueryEngine, scored: ScoredBatch) -> Tensor:
        """Score anew the held-out triples that the engine may offer. All known triples are among the listed."""
        batch = scored.batch.queries
        owners, held_out = self._held_out_index.pairs(torch.stack([batch.anchors, batch.rows], dim=1))
        is_offered = ~engine.known.contains(held_out)
        if not is_offered.any():
            return scored.listed
        owners, held_out = owners[is_offered], held_out[is_offered]
        return scored.listed.index_put((batch.find(owners, held_out[:, 2]),), self._raw_scores(undirected(held_out)))

    def _raw_scores(self, triples: Tensor) -> Tensor:
        assert self.reranker is not None
        scores, is_held_out = (
            torch.empty(len(triples), dtype=torch.float32),
            self._held_out_index.contains(directed(triples)),
        )
        scores[~is_held_out] = self.reranker.raw_scores(self.model, self.graph, triples[~is_held_out])
        if is_held_out.any():
            scores[is_held_out] = self.reranker.raw_scores(self.model, self._training_graph, triples[is_held_out])
        return scores

    @cached_property
    def _held_out_index(self) -> AnswerIndex:
        held_out = self.triples[len(self.triples) - self.held_out :]
        return AnswerIndex(held_out, self.model.num_entities, self.model.num_real_relations)

    @cached_property
    def _training_graph(self) -> GraphIndex:
        return _indexed(self.model, self.triples[: -self.held_out])

    def _better_way(self, score: Callable[[Tensor], Tensor], triples: Tensor) -> Tensor:
        scores, mutual = score(triples), self.is_symmetric(triples[:, 1])
        if mutual.any():
            scores[mutual] = torch.maximum(scores[mutual], score(triples[mutual].flip(1)))
        return scores


def _indexed(model: AnyModel, triples: Tensor) -> GraphIndex:
    return GraphIndex.of(triples, model.num_entities, model.num_real_relations)

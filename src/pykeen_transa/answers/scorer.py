"""The one score behind `predict`, `classify`, `evaluate` and `discover`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ..core.inverses import row_of
from ..core.irreflexive import irreflexive_relations, is_forbidden
from ..core.tables import AnyModel
from ..features.embedding import distances
from ..graph.index import GraphIndex
from ..graph.labels import is_among, is_seen
from ..reranker.reranker import Reranker, ScoredBatch
from ..search.engine import QueryEngine
from .query_batch import QueryBatch

#: Without evidence, this many queries are posed at a time.
_BATCH = 4096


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
        relations, rows = torch.arange(source.num_real_relations), getattr(source, "irreflexive_rows", None)
        own_rows = row_of(relations) if source.use_inverse_triples else relations
        irreflexive = torch.zeros(len(relations), dtype=torch.bool) if rows is None else rows.cpu()[own_rows]
        triples = torch.empty(0, 3, dtype=torch.long) if triples is None else triples
        return cls(source, triples, _indexed(source, triples), irreflexive, both_directions=False)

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

    def pose(self, queries: Tensor, with_known: bool = False) -> Iterator[QueryBatch]:
        """Yield each of the (n, 3) queries (anchor, row, answer) once. Only ranks need the answer.

        :param with_known: Whether its own triples may be among the answers.
        """
        if self.reranker is None:
            for numbers in queries[:, 1].argsort(stable=True).split(_BATCH):
                yield QueryBatch(numbers, queries[numbers], torch.zeros(len(numbers), dtype=torch.float32))
            return
        for scored in self.reranker.batches(self.model, self.graph, queries[:, 0], queries[:, 1]):
            numbers, places = scored.batch.queries.numbers, scored.batch.queries.places
            listed_scores = self._listed_scores(scored) if with_known else scored.listed_scores[0]
            offsets, constants = scored.offsets(listed_scores)
            yield QueryBatch(
                numbers, queries[numbers], constants[places], self.reranker, offsets[places], listed_scores
            )

    def _listed_scores(self, scored: ScoredBatch) -> Tensor:
        scores, queries = scored.listed_scores[0].clone(), scored.batch.queries
        triples = scored.batch.triples(queries.owners, queries.ids)
        is_held_out = self._is_held_out(triples)
        scores[is_held_out] = self._raw_scores(triples[is_held_out])
        return scores

    def _raw_scores(self, triples: Tensor) -> Tensor:
        assert self.reranker is not None
        scores, is_held_out = torch.empty(len(triples), dtype=torch.float32), self._is_held_out(triples)
        scores[~is_held_out] = self.reranker.raw_scores(self.model, self.graph, triples[~is_held_out])
        if is_held_out.any():
            scores[is_held_out] = self.reranker.raw_scores(self.model, self._training_graph, triples[is_held_out])
        return scores

    def _is_held_out(self, triples: Tensor) -> Tensor:
        return is_among(triples, self.triples[len(self.triples) - self.held_out :])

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

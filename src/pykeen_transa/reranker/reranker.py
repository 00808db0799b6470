"""The combined score, which is defined here and nowhere else."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ..core.inverses import opposite, relation_of
from ..core.tables import AnyModel
from ..features.extractor import Extractor, FeatureBatch
from ..features.priors import NO_FACTS
from ..features.texts import Texts
from ..graph.index import GraphIndex
from ..search.known import IdLists
from ..search.problem import ScoreOffsets
from .weights import Weights

#: Triples described at a time, so that their features stay in the cache.
_CHUNK = 2**15
#: A relation of n triples backs odds of up to (n / 20) ** 1.5. Below 20 triples, it is not expected to lack even one.
_TRIPLES_FOR_EVEN_ODDS, _ODDS_POWER = 20, 1.5


@dataclass(frozen=True)
class Reranker:
    """All that is counted and learned about the evidence. Ids are on the CPU."""

    extractor: Extractor
    weights: Weights
    #: Each relation's number of training triples.
    sizes: Tensor
    #: The number of known triples when the weights were fitted.
    fitted_on: int

    def log_odds(self, relations: Tensor, raw_scores: Tensor) -> Tensor:
        """Return the log-odds of being a missing fact: the raw scores, but held back where a relation is too small.

        They keep a relation's order, and are never above the raw scores.
        """
        limits = _ODDS_POWER * (self.sizes[relations].clamp_min(1) / _TRIPLES_FOR_EVEN_ODDS).log().to(raw_scores)
        return raw_scores.minimum(limits) + (raw_scores - limits).clamp_min(0).log1p() / 4

    def raw_scores(self, model: AnyModel, graph: GraphIndex, triples: Tensor) -> Tensor:
        """Score (n, 3) triples."""
        anchors, rows, candidates = graph.from_cheaper_end(triples).T  # Both ends give the same score.
        scores = torch.empty(len(triples), dtype=torch.float32)
        for batch in self.extractor.batches(model, graph, anchors, rows, wanted=candidates):
            numbers, places = batch.queries.numbers, batch.queries.places
            scores[numbers] = ScoredBatch(self, batch).listed[batch.queries.find(places, candidates[numbers])]
        return scores

    def batches(self, model: AnyModel, graph: GraphIndex, anchors: Tensor, rows: Tensor) -> Iterator[ScoredBatch]:
        """Yield each query (anchor, row, ?) in one batch."""
        return (ScoredBatch(self, batch) for batch in self.extractor.batches(model, graph, anchors, rows))

    def prior_weights(self, rows: Tensor) -> Tensor:
        """Return the weights for the priors of each row's source."""
        relations, columns = relation_of(rows), self.extractor.columns
        linear, leading = self.weights.linear[relations], self.extractor.leading_rows[relations]
        return linear[:, columns.source].where((rows == leading)[:, None], linear[:, columns.target])

    @property
    def weighs_texts(self) -> bool:
        """Whether the texts count between entities that have facts."""
        return bool(self.weights.linear[:, self.extractor.from_texts].any())

    @cached_property
    def both_new(self) -> Tensor:
        """What each relation adds to the score of two entities without facts.

        The weight for having none makes up for all the evidence that such a triple lacks, so it counts only once. And
        no hidden entity shows how likely such a pair is, so its odds are cut to a twentieth.
        """
        return -math.log(20) - self.weights.linear[:, self.extractor.columns.no_facts].amax(dim=1).clamp_min(0)

    def carried_to(self, model: AnyModel, graph: GraphIndex, sources: Tensor, texts: Texts | None = None) -> Self:
        """Keep the weights for another model and graph, whose relation r was `sources[r]`, or is new if that is -1."""
        extractor = Extractor.count(model, graph, texts, like=self.extractor)
        as_before = 2 * torch.arange(len(sources)) + self.extractor.leading_rows[sources] % 2
        extractor = replace(extractor, leading_rows=as_before.where(sources >= 0, extractor.leading_rows))
        return replace(self, extractor=extractor, weights=self.weights.renumbered(sources), sizes=sizes_of(graph))

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        own = {"sizes": self.sizes, "fitted_on": torch.tensor(self.fitted_on)}
        return self.extractor.tensors() | self.weights.tensors() | own

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""
        weights = Weights.from_tensors(tensors)
        return cls(Extractor.from_tensors(tensors), weights, tensors["sizes"], int(tensors["fitted_on"]))


def sizes_of(graph: GraphIndex) -> Tensor:
    """Return each relation's number of triples."""
    return torch.from_numpy(graph.row_sizes()[::2].copy())


@dataclass(frozen=True)
class ScoredBatch:
    """A batch of queries under a reranker's weights. All scores here are raw."""

    reranker: Reranker
    batch: FeatureBatch

    @cached_property
    def listed(self) -> Tensor:
        """The scores of all candidates that the batch lists."""
        queries, weights, columns = self.batch.queries, self.reranker.weights, self.reranker.extractor.columns
        scores, relations = queries.tallies.new_empty(len(queries.ids)), relation_of(queries.rows)[queries.owners]
        for start in range(0, len(scores), _CHUNK):
            part = slice(start, start + _CHUNK)
            features = self.batch.features(queries.owners[part], queries.ids[part], queries.tallies[part])
            runs, lengths = relations[part].unique_consecutive(return_counts=True)
            pieces = zip(runs[:, None], features.split(lengths.tolist()), strict=True)
            scores[part] = torch.cat([weights.scores(own[None], run, columns)[0] for run, own in pieces])
            scores[part] += self.reranker.both_new[relations[part]] * features[:, columns.no_facts].prod(dim=1)
        return scores

    def search_offsets(self, listed_scores: Tensor) -> ScoreOffsets:
        """State the distinct queries' scores for the engine, given those of the listed candidates."""
        reranker, queries, priors = self.reranker, self.batch.queries, self.batch.priors
        weights, relations, model_score = reranker.weights, relation_of(queries.rows), reranker.extractor.model_score
        anchor_priors = priors.of(queries.rows, queries.anchors).T
        # Queries share a row of priors if they ask for the same side, and their anchors both have facts or both none.
        kinds, prior_rows = (2 * opposite(queries.rows) + anchor_priors[:, NO_FACTS].long()).unique(return_inverse=True)
        rows, prior_weights = kinds // 2, reranker.prior_weights(kinds // 2)
        prior_weights[:, NO_FACTS] += reranker.both_new[relation_of(rows)] * (kinds % 2)

        scale = weights.linear[relations, reranker.extractor.columns.model] / model_score.spread
        own_priors = (anchor_priors * reranker.prior_weights(queries.rows)).sum(dim=1)
        constants = own_priors + weights.intercepts[relations] + scale * model_score.centres[relations]
        listed = IdLists(queries.starts[:-1], queries.starts[1:], queries.ids)
        return ScoreOffsets(constants, priors.weighted(rows, prior_weights), prior_rows, scale, listed, listed_scores)

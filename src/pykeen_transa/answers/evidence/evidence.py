"""The score that a graph's evidence and a model give together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from ...core.inverses import directed, opposite, relation_of
from ...graph.index import GraphIndex
from ...plugin.model import TransA
from ...search.offsets import Bonus, Terms
from .features import MODEL, SOURCE, TARGET, Describer, Standard
from .gathering import Batch, gather
from .profiles import Profiles
from .rules import Rules
from .signs import RESTATED, Reach
from .weights import Weights

#: Triples described at a time, so that their features stay in the cache.
_CHUNK = 2**15


@dataclass(frozen=True)
class Weighing:
    """All that is learned about the evidence, and stored in the model folder."""

    rules: Rules
    standard: Standard
    weights: Weights

    def recounted(self, graph: GraphIndex) -> Self:
        """Return it with the rules of another graph."""
        return replace(self, rules=Rules.count(graph, Reach.suiting(graph, like=self.rules.reach)))

    def tensors(self) -> dict[str, Tensor]:
        """Return what `from_tensors` needs."""
        return self.rules.tensors() | vars(self.standard) | vars(self.weights)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Undo `tensors`."""
        standard, weights = ({each.name: tensors[each.name] for each in fields(part)} for part in (Standard, Weights))
        return cls(Rules.from_tensors(tensors), Standard(**standard), Weights(**weights))


@dataclass(frozen=True)
class Evidence:
    """Scores triples by a model and by what a graph has to say for them. Ids are on the CPU."""

    model: TransA
    graph: GraphIndex
    weighing: Weighing

    def batches(self, anchors: Tensor, rows: Tensor) -> Iterator["Weighed"]:
        """Yield each query (anchor, row, ?) in one batch."""
        weighing = self.weighing
        for batch in gather(self.graph, weighing.rules, anchors, rows):
            profiles = Profiles(self.graph, torch.cat([batch.rows, opposite(batch.rows)]))
            describe = Describer(self.model, weighing.standard, weighing.weights.leading_rows, profiles)
            yield Weighed(batch, describe, weighing.weights)

    def scores(self, triples: Tensor) -> Tensor:
        """Score (n, 3) triples."""
        degrees = torch.from_numpy(self.graph.degrees())
        # Both ends give the same score, and the one with fewer edges gives it sooner.
        from_tail = degrees[triples[:, 2]] < degrees[triples[:, 0]]
        anchors, rows, candidates = directed(triples, inverse=True).where(from_tail[:, None], directed(triples)).T
        scores = torch.empty(len(triples), dtype=torch.float32)
        for weighed in self.batches(anchors, rows):
            batch, asked = weighed.batch, candidates[weighed.batch.numbers]
            scores[batch.numbers] = weighed.scores(batch.places, asked, batch.signs_of(batch.places, asked))[0]
        return scores


@dataclass(frozen=True)
class Weighed:
    """A batch of queries, with all that it takes to score their candidates."""

    batch: Batch
    describe: Describer
    weights: Weights

    def features(self, places: Tensor, candidates: Tensor, signs: Tensor) -> Tensor:
        """Describe candidates of the distinct queries at `places`."""
        return self.describe(self.batch.anchors[places], self.batch.rows[places], candidates, signs)

    def scores(self, places: Tensor, candidates: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        """Return such candidates' scores, and those that they would have without their signs."""
        scores, plain = signs.new_empty(2, len(places))
        relations = relation_of(self.batch.rows)[places]
        for chunk in range(0, len(places), _CHUNK):
            part = slice(chunk, chunk + _CHUNK)
            features = self.features(places[part], candidates[part], signs[part])
            runs, lengths = (each.tolist() for each in relations[part].unique_consecutive(return_counts=True))
            pieces = (each.split(lengths) for each in (features, scores[part], plain[part]))
            for relation, own, own_scores, own_plain in zip(runs, *pieces, strict=True):
                own_scores[:] = self.weights.weigh(own[None], torch.tensor([relation]))[0]
                own_plain[:] = self.weights.without_signs(own, relation)
        # A hold-out keeps a fact and its restatement together, so no weight can learn what a missing one means.
        restated = signs[:, RESTATED].nonzero()[:, 0]
        scores[restated] = scores[restated].logaddexp(signs[restated, RESTATED].logit(eps=1e-6))
        return scores, plain

    @cached_property
    def touched_scores(self) -> tuple[Tensor, Tensor]:
        """The same for the batch's own candidates."""
        return self.scores(self.batch.owners, self.batch.ids, self.batch.signs)

    def terms(self) -> tuple[Terms, Tensor]:
        """Return the distinct queries' terms for the engine, and each one's constant, which the engine leaves out."""
        batch, weights, standard = self.batch, self.weights, self.describe.standard
        scores, plain = self.touched_scores
        bonus = Bonus(batch.starts[:-1], batch.starts[1:], batch.ids, scores - plain)
        rows, prior_rows = opposite(batch.rows).unique(return_inverse=True)
        prior = self.describe.profiles.weighed(rows, self._profile_weights(rows))

        relations = relation_of(batch.rows)
        scale = weights.linear[relations, MODEL] / standard.spread
        own = self.describe.profiles.of(batch.rows, batch.anchors) * self._profile_weights(batch.rows)
        constants = own.sum(dim=1) + weights.intercepts[relations] + scale * standard.centres[relations]
        return Terms(scale, prior, prior_rows, bonus), constants

    def _profile_weights(self, rows: Tensor) -> Tensor:
        """Return the weights for the profile of each row's source."""
        linear, leading = self.weights.linear[relation_of(rows)], self.weights.leading_rows[relation_of(rows)]
        return linear[:, SOURCE].where((rows == leading)[:, None], linear[:, TARGET])

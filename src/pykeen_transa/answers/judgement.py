"""What turns a trained model into answers: the weighing of the evidence, and the thresholds."""

from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..graph.labels import Labels, only_seen
from ..graph.splits import Splits, no_triples
from ..plugin.model import TransA
from .classification import Classifier
from .evidence import learning
from .evidence.features import Standard
from .evidence.weights import carry_over
from .negatives import threshold_triples
from .scorer import Scorer
from .scoring import is_forbidden


class Judgement(NamedTuple):
    """A scorer that draws on the training triples, and thresholds for its scores."""

    scorer: Scorer
    classifier: Classifier

    @classmethod
    def fit(cls, model: TransA, splits: Splits, evidence: bool) -> Self:
        """Fit both on the validation triples. Without any, the score is the distance alone."""
        scorer = Scorer.after_training(model, splits.training, symmetric=splits.labels.is_symmetric())
        validation = only_seen(splits.validation)
        if evidence and len(validation):
            weighing = learning.learn(model, scorer.graph, splits.training, validation, scorer.irreflexive)
            scorer = scorer.weighing_by(weighing)
        # Test triples would steer the drawing of false ones.
        true, false = threshold_triples(replace(splits, testing=no_triples()))
        if not is_forbidden(false, scorer.irreflexive).all():
            return cls(scorer, Classifier.fit(scorer, true, false))
        # Every triple that can be formed is in the graph.
        return cls(scorer, Classifier(torch.full((model.num_real_relations,), -torch.inf, dtype=torch.float64), 1.0))

    def carried_to(self, model: TransA, training: Tensor, labels: Labels, sources: Tensor) -> Self:
        """Keep what was fitted for another model, whose relation r was `sources[r]`, or is new where that is -1."""
        scorer = Scorer.after_training(model, training, symmetric=labels.is_symmetric())
        thresholds, slope, sharpness = self.classifier.thresholds, self.classifier.slope, self.classifier.sharpness
        sharpness = None if sharpness is None else carry_over(sharpness, sources)
        if self.scorer.weighing is not None:
            weighing = learning.carry(self.scorer.weighing, sources, model, scorer.graph)
            return type(self)(
                scorer.weighing_by(weighing), Classifier(carry_over(thresholds, sources), slope, sharpness)
            )
        # Each model has its own scale of distances.
        old, new = (Standard.of(each.model, each.graph) for each in (self.scorer, scorer))
        ratio = float(new.spread / old.spread)
        thresholds = ratio * carry_over(thresholds + old.centres, sources) - new.centres
        return type(self)(scorer, Classifier(thresholds, slope / ratio, sharpness))

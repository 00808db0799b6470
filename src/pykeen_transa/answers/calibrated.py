"""What turns a trained model into answers: the reranker, and the thresholds."""

from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..core.irreflexive import is_forbidden
from ..core.tables import AnyModel
from ..features.embedding import ModelScore
from ..features.texts import Texts
from ..graph.labels import Labels
from ..graph.splits import Splits, no_triples
from ..reranker.fitting import fit_reranker
from ..reranker.weights import carry_over
from .classification import Classifier
from .negatives import threshold_triples
from .scorer import Scorer


class CalibratedScorer(NamedTuple):
    """A scorer that draws on the training triples, and thresholds for its scores."""

    scorer: Scorer
    classifier: Classifier

    @classmethod
    def fit(
        cls, model: AnyModel, splits: Splits, evidence: bool, texts: Texts | None = None, blind: bool = False
    ) -> Self:
        """Fit both on the validation triples. Without any, the score is the distance alone.

        :param blind: Whether to leave the distance out of the score, as the model has trained on those triples.
        """
        scorer = Scorer.after_training(model, splits.training, symmetric=splits.labels.is_symmetric())
        if evidence and len(splits.among_trained(splits.validation)):
            scorer = replace(
                scorer, reranker=fit_reranker(model, scorer.graph, splits, texts, scorer.irreflexive, blind)
            )
        # Test triples would steer the drawing of false ones.
        true, false = threshold_triples(replace(splits, testing=no_triples()))
        if not is_forbidden(false, scorer.irreflexive).all():
            return cls(scorer, Classifier.fit(scorer, true, false))
        # Every triple that can be formed is in the graph.
        return cls(scorer, Classifier(torch.full((model.num_real_relations,), -torch.inf, dtype=torch.float64), 1.0))

    def carried_to(
        self, model: AnyModel, training: Tensor, labels: Labels, sources: Tensor, texts: Texts | None = None
    ) -> Self:
        """Keep what was fitted for another model, whose relation r was `sources[r]`, or is new where that is -1."""
        scorer = Scorer.after_training(model, training, symmetric=labels.is_symmetric())
        thresholds, slope, sharpness = self.classifier.thresholds, self.classifier.slope, self.classifier.sharpness
        sharpness = None if sharpness is None else carry_over(sharpness, sources)
        if self.scorer.reranker is not None:
            scorer = replace(scorer, reranker=self.scorer.reranker.carried_to(model, scorer.graph, sources, texts))
            return type(self)(scorer, Classifier(carry_over(thresholds, sources), slope, sharpness))
        # Each model has its own scale of distances.
        old, new = (ModelScore.measure(each.model, each.graph) for each in (self.scorer, scorer))
        ratio = float(new.spread / old.spread)
        thresholds = ratio * carry_over(thresholds + old.centres, sources) - new.centres
        return type(self)(scorer, Classifier(thresholds, slope / ratio, sharpness))

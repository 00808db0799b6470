"""From a trained embedding model to one that answers: words, reranker, thresholds and metrics."""

from dataclasses import replace
from typing import Any

import torch

from ..answers.breakdown import Breakdown
from ..answers.classification import Classifier
from ..answers.fitted import Fitted
from ..answers.negatives import sample, threshold_triples
from ..answers.scorer import Scorer
from ..core.irreflexive import is_forbidden
from ..core.tables import AnyModel, Tables
from ..features.embedding import ModelScore
from ..features.new_entities import with_vectors_from_words
from ..features.texts import Texts
from ..graph.labels import is_seen
from ..graph.splits import Splits, no_triples
from ..reranker.fitting import fit_reranker
from ..reranker.weights import carry_over

#: The most validation triples in the report. The weights were fitted on them, so their metrics are only a guide.
_VALIDATED = 5000


def calibrate_and_measure(
    model: AnyModel,
    splits: Splits,
    report: dict[str, Any],
    *,
    evidence: bool = True,
    words: bool = False,
    like: Fitted | None = None,
    metrics: bool = True,
    progress: bool = False,
) -> Fitted:
    """Weigh a trained model's evidence, choose its thresholds, and add its metrics to the report.

    :param like: Take the weights and thresholds from this model, by relation label, and only count anew.
    """
    words = words and evidence
    model, texts = _with_words(model, splits, words, report, like)
    if like is None:
        scorer, classifier = _fit(model, splits, evidence, texts)
        source = "validation" if is_seen(splits.validation).any() else "training"
    else:
        scorer, classifier = _carried_over(like, model, splits, texts)
        source = like.report["thresholds_from"]
    report = report | {"thresholds_from": source, "evidence": evidence, "words": words}
    for name, triples in (("validation", sample(splits.validation, _VALIDATED)), ("test", splits.test_sample)):
        if metrics and is_seen(triples).any():
            breakdown = Breakdown.of(scorer, triples, splits.known, splits.labels, progress)
            report[name], report["behind_popularity"] = breakdown.summary(), breakdown.behind_popularity()
    return Fitted(model, splits, classifier, report, scorer.reranker)


def weighed_anew(
    model: AnyModel, splits: Splits, report: dict[str, Any], metrics: bool = True, progress: bool = False
) -> Fitted:
    """Weigh the evidence without training. For want of validation triples, hide training ones and ignore the model."""
    like, words = None, report["words"]
    if not is_seen(splits.validation).any() and (drawn := splits.for_calibration(seed=0)) is not None:
        model, texts = _with_words(model, splits, words, report)
        scorer, classifier = _fit(model, drawn, evidence=True, texts=texts, blind=True)
        like = Fitted(model, drawn, classifier, {"thresholds_from": "validation"}, scorer.reranker)
    return calibrate_and_measure(model, splits, report, words=words, like=like, metrics=metrics, progress=progress)


def _fit(
    model: AnyModel, splits: Splits, evidence: bool, texts: Texts | None, blind: bool = False
) -> tuple[Scorer, Classifier]:
    """Fit the reranker and the thresholds on the validation triples. Without any, the score is the distance alone.

    :param blind: Whether to leave the distance out of the score, as the model has trained on those triples.
    """
    scorer = Scorer.after_training(model, splits.training, symmetric=splits.labels.is_symmetric())
    if evidence and len(splits.among_trained(splits.validation)):
        scorer = replace(scorer, reranker=fit_reranker(model, scorer.graph, splits, texts, scorer.irreflexive, blind))
    # Test triples would steer the drawing of false ones.
    true, false = threshold_triples(replace(splits, testing=no_triples()))
    if is_forbidden(false, scorer.irreflexive).all():  # Every triple that can be formed is in the graph.
        return scorer, Classifier(torch.full((model.num_real_relations,), -torch.inf, dtype=torch.float64), 1.0)
    return scorer, Classifier.fit(scorer, true, false)


def _carried_over(like: Fitted, model: AnyModel, splits: Splits, texts: Texts | None) -> tuple[Scorer, Classifier]:
    """Keep the reranker's weights and the thresholds of another model. A new relation gets typical ones."""
    scorer = Scorer.after_training(model, splits.training, symmetric=splits.labels.is_symmetric())
    sources = torch.from_numpy(like.labels.relations.get_indexer(splits.labels.relations))
    thresholds, slope, sharpness = like.classifier.thresholds, like.classifier.slope, like.classifier.sharpness
    sharpness = None if sharpness is None else carry_over(sharpness, sources)
    if like.reranker is not None:
        scorer = replace(scorer, reranker=like.reranker.carried_to(model, scorer.graph, sources, texts))
        return scorer, Classifier(carry_over(thresholds, sources), slope, sharpness)
    # Each model has its own scale of distances.
    old, new = (ModelScore.measure(each.model, each.graph) for each in (like.training_scorer, scorer))
    ratio = float(new.spread / old.spread)
    thresholds = ratio * carry_over(thresholds + old.centres, sources) - new.centres
    return scorer, Classifier(thresholds, slope / ratio, sharpness)


def _with_words(
    model: AnyModel, splits: Splits, words: bool, report: dict[str, Any], like: Fitted | None = None
) -> tuple[AnyModel, Texts | None]:
    """Index the entities' texts, and give those without facts their vectors."""
    has_facts = splits.has_facts
    always = like is not None and like.reranker is not None and like.reranker.extractor.texts is not None
    texts = Texts.of(splits.labels, has_facts.numpy(), always=always) if words or always else None
    # A pipeline's model stays as it is, even if its factory numbers entities that only other parts have.
    if (model.num_entities < len(has_facts) or "updates" in report) and (tables := Tables.of(model)):
        model = with_vectors_from_words(tables, texts, has_facts)
    return model, texts

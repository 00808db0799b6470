"""Classification, the tables of ranks, LDL weights and warm starts."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_adapted, assert_close, random_graph, random_model, train
from pykeen.datasets import Kinships, Nations
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import DistMult
from pykeen.triples import TriplesFactory
from sklearn.metrics import f1_score, roc_auc_score

from pykeen_transa import Breakdown, Classifier, TransA, fit_metric, warm_start
from pykeen_transa.answers.breakdown import categories
from pykeen_transa.answers.negatives import draw_negatives
from pykeen_transa.core.ldl import ldl_weights, weight_difference
from pykeen_transa.features.embedding import distances
from pykeen_transa.graph.labels import Labels
from pykeen_transa.search.known import AnswerIndex

LABELS = Labels(pd.Index(list(map(str, range(37)))), pd.Index(list("abcd")))


def line_model():
    """Scores (0, r, t) as -t."""
    model = random_model(random_graph(), 1, entity_constrainer=None).reset_parameters_()
    model.entity_vectors.data = torch.arange(37.0)[:, None]
    model.relation_vectors.data.zero_()
    return model


def from_zero(**tails):
    return torch.tensor([[0, "abcd".index(relation), tail] for relation, own in tails.items() for tail in own])


def test_thresholds_per_relation_and_a_global_one():
    positives, negatives = from_zero(a=[1, 2, 3, 9], b=[10, 12], c=[4]), from_zero(a=[5, 6, 8], b=[20, 22, 24])
    classifier = Classifier.fit(line_model(), positives, negatives)
    # Over all relations, cutting at 4.5 and at 16 each make three mistakes.
    assert classifier.thresholds[:2].tolist() == [-4, -16]
    assert classifier.thresholds[2] == classifier.thresholds[3] in (-4.5, -16)
    judged = classifier.judge(line_model(), from_zero(a=[1, 3, 4, 5, -1]))
    assert judged["verdict"].tolist() == [True, True, True, False, pd.NA]
    assert judged["probability"][:4].is_monotonic_decreasing
    assert judged["probability"][2] == 0.5


def test_probabilities_are_calibrated():
    torch.manual_seed(0)
    triples = from_zero(a=torch.randint(37, (4000,)).tolist(), b=torch.randint(37, (4000,)).tolist())
    chance = torch.sigmoid((18.5 - triples[:, 2]) / torch.where(triples[:, 1] == 0, 1.5, 6))
    true = torch.rand(8000) < chance
    judged = Classifier.fit(line_model(), triples[true], triples[~true]).judge(line_model(), triples)
    assert np.abs(judged["probability"] - chance.numpy()).mean() < 0.03


def test_the_report_counts_unseen_triples():
    classifier = Classifier(torch.full((4,), -10.0), 1.0)
    report = classifier.report(line_model(), from_zero(a=[1, 2, 12, -1], b=[3]), from_zero(a=[4, 20, -1]), LABELS)
    true, called = [1, 1, 1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 1, 1, 0, 0]
    auc = roc_auc_score(true, [-1, -2, -12, -99, -3, -4, -20, -99])
    assert report.iloc[0, 1:].tolist() == pytest.approx([8, 2, 5 / 8, 4 / 6, f1_score(true, called), auc])
    assert report["relation"][1:].tolist() == ["a", "b"]
    assert report["triples"].tolist() == [8, 7, 1]


def test_drawn_negatives_are_seeded_false_and_leave_the_generator_alone():
    known, state = Nations().training.mapped_triples, torch.get_rng_state()
    first, again, other = (draw_negatives(known[:200], known, 14, seed) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert len(first) > 190
    assert not set(map(tuple, first.tolist())) & set(map(tuple, known.tolist()))
    assert torch.equal(state, torch.get_rng_state())


def test_categories():
    pairs = [[(0, 1), (2, 3)], [(0, 1), (0, 2), (4, 5)], [(1, 0), (2, 0)], [(0, 2), (0, 3), (1, 2), (1, 3)]]
    triples = torch.tensor([[h, r, t] for r, own in enumerate(pairs) for h, t in own])
    assert categories(AnswerIndex(triples, 6, 4)).tolist() == ["1-1", "1-N", "N-1", "N-N"]


def test_tables_equal_the_stock_evaluator_on_each_part():
    graph = random_graph(600)
    model, known, test = random_model(graph), graph.mapped_triples, graph.mapped_triples[::5]
    breakdown = Breakdown.of(model, torch.cat([test, torch.tensor([[-1, 0, 0]])]), known, LABELS)
    table = breakdown.table("relation").set_index(["relation", "side"])
    stock = RankBasedEvaluator().evaluate(model, test[test[:, 1] == 2], additional_filter_triples=known, use_tqdm=False)
    for side in ("head", "tail", "both"):
        expected = [stock.get_metric(f"{side}.{name}") for name in ("mrr", "hits@10", "mr", "count")]
        assert table.loc[("c", side), ["mrr", "hits_at_10", "mean_rank", "queries"]].tolist() == pytest.approx(expected)
    assert (table["raw_mean_rank"] > table["mean_rank"]).all()
    assert breakdown.table("category")["queries"].sum() == 4 * len(test)
    assert breakdown.summary()["unseen"] == 1


@pytest.mark.parametrize(
    ("matrix", "weights", "difference"),
    [
        ([[1, 2, 0], [2, 9, 0], [0, 0, 2]], [1, 5, 2], 1.5),
        ([[0, 3], [3, 0]], [-3, 3], 0),
        ([[1, 1, 1]] * 3, [1, 0, 0], np.inf),
        ([[1, 4, 0], [4, 8, 0], [0, 0, 2]], [-1, 8, 2], 3),
    ],
    ids=["definite", "no plain factorisation", "singular", "indefinite"],
)
def test_ldl_weights(matrix, weights, difference):
    found = ldl_weights(np.array(matrix, np.float32))
    assert found.tolist() == pytest.approx(weights)
    assert weight_difference(found) == pytest.approx(difference)


@pytest.mark.parametrize(
    ("name", "options", "source_inverse", "inverse"),
    [
        ("TransE", {}, False, False),
        ("TransE", {"scoring_fct_norm": 2, "power_norm": True, "entity_constrainer": None}, False, True),
        ("TransA", {}, True, True),
        ("TransA", {"metric_mirrors": 2}, True, False),
        ("TransA", {}, False, True),
    ],
)
def test_a_warm_start_scores_as_its_source_by_label(name, options, source_inverse, inverse):
    source = train(options, model=name, dataset_kwargs={"create_inverse_triples": source_inverse})
    # New labels that sort first shift every id.
    shared = Nations().testing.triples
    target = TriplesFactory.from_labeled_triples(np.vstack([shared, ["a", "a", "usa"]]), create_inverse_triples=inverse)
    kwargs = warm_start(source.model, source.training, target)
    testing = target.clone_and_exchange_triples(target.mapped_triples[:5], create_inverse_triples=False)
    frozen = {"training": target, "testing": testing, "epochs": 1, "optimizer_kwargs": {"lr": 0.0}}
    model = train(kwargs | {"metric_update": "fixed"}, **frozen).model
    ours, theirs = (factory.map_triples(shared) for factory in (target, source.training))
    assert_close(model.predict_hrt(ours), source.model.predict_hrt(theirs))
    if inverse and not source_inverse:
        assert_close(-distances(model, ours), source.model.predict_hrt(theirs)[:, 0])
    if inverse and source_inverse:
        assert_close(distances(model, ours), distances(source.model, theirs))


def test_fitting_the_matrices_alone():
    source = train(model="TransE")
    model = fit_metric(source.model, source.training)
    assert_adapted(model)
    assert not torch.allclose(model.metric_matrices, torch.tensor(1.0), atol=0.1)
    assert_close(model.entity_vectors, source.model.entity_representations[0]())


def test_bad_warm_starts():
    nations, kinships = Nations().training, Kinships().training
    with pytest.raises(TypeError, match="TransE or a TransA"):
        warm_start(DistMult(triples_factory=nations), nations, nations)
    with pytest.raises(ValueError, match="shares no entity label"):
        warm_start(random_model(nations), nations, kinships)
    with pytest.raises(ValueError, match="not what the model was trained on"):
        warm_start(random_model(nations), kinships, kinships)
    with pytest.raises(ValueError, match="symmetric, non-negative"):
        TransA(triples_factory=nations, metric_initializer=torch.rand_like)

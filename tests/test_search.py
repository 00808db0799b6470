"""Ranks and top-k from bounds, against the stock evaluator and full scoring."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers import assert_close, random_graph, random_model, train
from hypothesis import given
from hypothesis import strategies as st
from pykeen.evaluation import RankBasedEvaluator
from pykeen.evaluation.ranks import Ranks
from pykeen.hpo import hpo_pipeline

from pykeen_transa import TransAEvaluator, top_k
from pykeen_transa.core.formula import distance
from pykeen_transa.search.kernels import sweep
from pykeen_transa.search.kernels.full import eigen_bounds

KINDS = ["trained", "untrained", "ones", "indefinite", "tied", "all tied"]


@cache
def trained(inverse):
    graph = random_graph(3000, 333, 3, inverse)
    few = graph.clone_and_exchange_triples(graph.mapped_triples[:5])
    return graph, train({"embedding_dim": 19, "metric_rate": 0.9}, training=graph, testing=few).model


def make(kind, inverse=False, dim=19, entities=333, **options):
    if kind == "trained":
        return trained(inverse)
    graph = random_graph(3000, entities, 3, inverse)
    model = random_model(graph, dim, metric_start="ones" if kind == "ones" else "identity", **options)
    if kind in ("untrained", "ones"):
        model.reset_parameters_()
    if "tied" in kind:
        # Whole numbers, so that ties are exact on every path.
        model.entity_vectors.data = torch.randint(2, (7, dim))[torch.arange(entities) % 7] * float(kind == "tied")
        model.relation_vectors.data.round_()
        model.metric_matrices.round_()
    return graph, model


def assert_same_ranks(model, triples, **options):
    ours, stock = (cls(clear_on_finalize=False) for cls in (TransAEvaluator, RankBasedEvaluator))
    results = [each.evaluate(model, triples, use_tqdm=False, **options).to_flat_dict() for each in (ours, stock)]
    for actual, expected in ((ours.ranks, stock.ranks), (ours.num_candidates, stock.num_candidates)):
        assert actual.keys() == expected.keys()
        for key in expected:
            np.testing.assert_array_equal(np.concatenate(actual[key]), np.concatenate(expected[key]))
    assert results[0] == pytest.approx(results[1], nan_ok=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("inverse", [False, True])
def test_ranks_equal_the_stock_evaluators(backend, kind, inverse):
    graph, model = make(kind, inverse)
    assert_same_ranks(model, graph.mapped_triples[::40], additional_filter_triples=graph.mapped_triples)


@pytest.mark.parametrize("backend", ["kernels"], indirect=True)
@pytest.mark.parametrize(("dim", "entities"), [(1, 50), (2, 2), (70, 1100)])
def test_odd_sizes(backend, dim, entities):
    graph, model = make("indefinite", dim=dim, entities=entities, power_norm=True)
    assert_same_ranks(model, graph.mapped_triples[::40], additional_filter_triples=[graph.mapped_triples])


@pytest.mark.parametrize("backend", ["kernels"], indirect=True)
def test_a_mirrored_model_is_scored_densely(backend, monkeypatch):
    monkeypatch.setattr(sweep, "run", None)
    graph, model = make("indefinite", metric_mirrors=4)
    assert_same_ranks(model, graph.mapped_triples[::40], additional_filter_triples=[graph.mapped_triples])


@pytest.mark.parametrize(
    "options",
    [
        {"targets": ["head"]},
        {"additional_filter_triples": None},
        {"restrict_entities_to": list(range(300, 20, -2)), "pre_filtered_triples": False},
        {"restrict_relations_to": [1], "pre_filtered_triples": False},
        {"restrict_entities_to": list(range(200)), "do_time_consuming_checks": False},
    ],
)
def test_evaluation_options(backend, options):
    graph, model = make("indefinite")
    options = {"additional_filter_triples": [graph.mapped_triples]} | options
    assert_same_ranks(model, graph.mapped_triples[::20], **options)


def test_triples_outside_the_restriction_are_refused_as_in_pykeen():
    graph, model = make("indefinite")
    with pytest.raises(ValueError, match="not contained in restrict_entities_to"):
        TransAEvaluator().evaluate(model, graph.mapped_triples, restrict_entities_to=[0, 1])


@pytest.mark.parametrize("kind", ["indefinite", "tied"])
def test_raw_ranks(backend, kind):
    graph, model = make(kind)
    triples, evaluator = graph.mapped_triples[::40], TransAEvaluator(filtered=False, clear_on_finalize=False)
    evaluator.evaluate(model, triples, use_tqdm=False)
    for target, column in (("head", 0), ("tail", 2)):
        scores = model.predict(triples, target)
        for rank_type, expected in Ranks.from_scores(scores.gather(1, triples[:, [column]]), scores).items():
            np.testing.assert_array_equal(*evaluator.ranks[target, rank_type], expected)


def test_other_models_go_to_the_stock_evaluator():
    graph, saturated = make("indefinite", predict_with_sigmoid=True, power_norm=True)
    saturated.metric_matrices.mul_(100)
    assert_same_ranks(saturated, graph.mapped_triples[::40])
    results = [train(model="TransE", evaluator=name).metric_results.to_dict() for name in ("TransA", "rankbased")]
    assert results[0] == results[1]


def test_by_name_in_early_stopping_and_hpo(monkeypatch):
    monkeypatch.setattr(RankBasedEvaluator, "process_scores_", None)
    options = {"evaluator": "TransA", "stopper": "early", "stopper_kwargs": {"frequency": 1}}
    assert len(train(**options).stopper.results) == 2
    brief = {"num_epochs": 2, "batch_size": 512, "use_tqdm": False}
    study = hpo_pipeline(model="TransA", dataset="Nations", n_trials=2, training_kwargs=brief, **options).study
    assert 0 < study.best_value <= 1


def test_a_diverged_model_wins_no_ranks(backend):
    graph, model = make("indefinite")
    model.entity_vectors.data[7, 0] = torch.nan
    with pytest.raises(RuntimeError, match="diverged"):
        TransAEvaluator().evaluate(model, graph.mapped_triples[:5], use_tqdm=False)


@pytest.mark.parametrize("kind", ["trained", "indefinite", "tied"])
@pytest.mark.parametrize(("target", "inverse"), [("tail", False), ("head", False), ("head", True)])
@pytest.mark.parametrize(("k", "candidates"), [(1, None), (10, None), (400, torch.arange(300, 0, -3))])
def test_top_k_equals_full_scoring(backend, kind, target, inverse, k, candidates):
    graph, model = make(kind, inverse)
    known, triples = graph.mapped_triples, graph.mapped_triples[::40]
    given, column = ([0, 1], 2) if target == "tail" else ([1, 2], 0)
    scores = model.predict(triples, target).detach()
    for row, pair in zip(scores, triples[:, given], strict=True):
        row[known[(known[:, given] == pair).all(dim=1), column]] = -torch.inf
    if candidates is not None:
        scores[:, ~torch.isin(torch.arange(333), candidates)] = -torch.inf

    best = top_k(model, triples[:, given], k, target=target, known=known, candidates=candidates)
    torch.testing.assert_close(best.scores, scores.topk(min(k, 100)).values)
    found = best.ids >= 0
    assert torch.equal(found, best.scores.isfinite())
    assert_close(scores.gather(1, best.ids.clamp_min(0))[found], best.scores[found])
    assert all(len(ids[kept].unique()) == kept.sum() for ids, kept in zip(best.ids, found, strict=True))


def test_top_k_refuses_bad_input(backend):
    model, pairs = make("indefinite")[1], torch.tensor([[0, 0], [1, 0]])
    assert top_k(model, pairs[:0]).ids.shape == (0, 10)
    assert top_k(model, pairs, candidates=pairs[:0, 0]).ids.shape == (2, 0)
    with pytest.raises(ValueError, match="k must be at least 1"):
        top_k(model, pairs, 0)
    with pytest.raises(ValueError, match="'head' or 'tail'"):
        top_k(model, pairs, target="relation")
    with pytest.raises(IndexError, match="no relation 3"):
        top_k(model, pairs + 3)
    with pytest.raises(IndexError, match="no entity -1"):
        top_k(model, pairs, candidates=torch.tensor([-1]))


@given(dim=st.integers(1, 40), density=st.floats(0, 1), ones=st.booleans(), seed=st.integers(0, 99))
def test_bounds_hold_in_float32(dim, density, ones, seed):
    torch.manual_seed(seed)
    noise = torch.rand(1, dim, dim) * (torch.rand(dim, dim) < density)
    matrices, a = torch.ones(1, dim, dim) if ones else noise + noise.mT, torch.randn(500, dim).abs()
    (v,), (c,) = eigen_bounds(matrices)
    f, p, n = distance(a, matrices), (a @ v).square(), a.square().sum(dim=1)
    assert (c[0] * p + c[1] * n <= f).all()
    assert (f <= c[2] * p + c[3] * n).all()

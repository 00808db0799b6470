"""`fit`: its accuracy, its seeds, the best epoch, false triples and odd graphs."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_state, assert_valid_matrices, random_triples
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pykeen.datasets import Nations
from pykeen.datasets.nations import NATIONS_TRAIN_PATH as NATIONS

import pykeen_transa
from pykeen_transa import load
from pykeen_transa.ops.dispatch import Backend, choose_backend
from pykeen_transa.training import monitor
from pykeen_transa.training import settings as fit_settings


def fit(triples=NATIONS, directory=None, **options):
    brief = {"epochs": 4, "embedding_dim": 8, "evidence": False, "progress": False}
    return pykeen_transa.fit(triples, directory, **brief | options)


def test_a_seed_repeats_exactly_from_any_form_of_the_triples():
    factory = Nations().training
    first = fit(seed=1, epochs=1)
    for form in (
        factory,
        factory.triples[::-1],
        pd.DataFrame(factory.triples[:, ::-1], columns=["tail", "relation", "head"]),
    ):
        assert_same_state(fit(form, seed=1, epochs=1).model, first.model)
    assert not torch.equal(fit(seed=2, epochs=1).splits.testing, first.splits.testing)


def test_given_parts_are_kept_but_for_leaks(caplog):
    validation = [*Nations().validation.triples, Nations().training.triples[0], ["mars", "ngo", "usa"]]
    report = fit(validation=validation, testing=Nations().testing, epochs=1).report
    assert (report["validation"]["triples"], report["validation"]["unseen"]) == (199, 1)
    assert report["test"]["triples"] == 201
    assert "Left out 1 validation triples" in caplog.text


@pytest.mark.parametrize(
    ("mrrs", "scheduled", "epochs", "best"),
    [
        ([0.1, 0.5, 0.2, 0.3], True, 4, 2),
        ([0.5, 0.1, 0.1, 0.1, 0.1, 0.49], True, 6, 6),
        ([0.5, 0.1, 0.1, 0.1, 0.1, 0.49], False, 4, 1),
    ],
)
def test_the_best_epoch_is_kept(monkeypatch, mrrs, scheduled, epochs, best):
    if not scheduled:
        monkeypatch.setattr(fit_settings, "SPARSE_FROM", 1)
    seen = []

    def validate(model):
        seen.append(model.metric_matrices.clone())
        return mrrs[len(seen) - 1]

    monkeypatch.setattr(monitor, "validator", lambda _: validate)
    trained = fit(epochs=len(mrrs))
    assert (trained.report["epochs"], trained.report["best_epoch"]) == (epochs, best)
    assert torch.equal(trained.model.metric_matrices, seen[best - 1])


def test_a_tiny_graph_trains_and_says_that_it_was_not_evaluated(caplog):
    trained = fit([["a", "likes", "b"], ["b", "likes", "c"], ["a", "is", "a"], ["b", "is", "b"]])
    assert "not evaluated" in caplog.text
    assert trained.predict("c", "likes")["tail"].isin(["a", "b"]).all()
    assert "c" in trained.predict("c", "is")["tail"].tolist()


@settings(max_examples=10)
@given(
    rows=st.lists(st.tuples(*map(st.sampled_from, ("abc", "rs", "abc"))), max_size=25),
    dim=st.sampled_from([1, 2, 17]),
    double=st.booleans(),
)
@example(rows=[("a", "r", "a"), ("a", "s", "a"), ("b", "r", "a")], dim=17, double=False)
def test_odd_graphs(rows, dim, double):
    rows = [("a", "r", "b"), *rows]
    torch.set_default_dtype(torch.float64 if double else torch.float32)
    try:
        trained = fit(rows, embedding_dim=dim, epochs=2)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_valid_matrices(trained.model.metric_matrices)
    assert np.isfinite(trained.classify(rows)[["score", "probability"]]).all(axis=None)
    # With all entities at one point, everything ties, and nothing may come first for it.
    trained.model.entity_vectors.data.zero_()
    ranks, count = trained.rank(rows, include_trained=True).ranks, trained.model.num_entities
    has_loops = ranks["relation"].isin([relation for head, relation, tail in rows if head == tail])
    assert (ranks["raw"] == (count + has_loops) / 2).all()


def test_a_diverging_run_says_so():
    config = {"pipeline": {"optimizer": "sgd", "optimizer_kwargs": {"lr": 1e30}, "model_kwargs": {"power_norm": True}}}
    with pytest.raises(RuntimeError, match="diverged in epoch 1"):
        fit(config=config)


def club_rows(clubs=110, count=7000, seed=0):
    """Random links between the ten members of each club."""
    members = random_triples(count, 10, 3, seed).tolist()
    rows = ((f"{i % clubs} {h}", f"r{r}", f"{i % clubs} {t}") for i, (h, r, t) in enumerate(members) if h != t)
    return list(dict.fromkeys(rows))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_graph_large_enough_for_the_kernels_is_learned_and_answered(monkeypatch, sparse):
    if sparse:
        monkeypatch.setattr(fit_settings, "SPARSE_FROM", 1000)
    trained = fit(club_rows(), evidence=True, epochs=8, embedding_dim=16)
    assert trained.model.sparse == sparse
    assert choose_backend(trained.model.entity_vectors, trained.model.num_entities) is Backend.NUMBA
    # By the distance alone. Chance is 0.007, and knowing the clubs gives about 0.35.
    assert monitor.validator(trained.splits)(trained.model) > 0.2

    facts = trained.labels.decode(trained.splits.testing)
    answers = trained.predict_many(facts.assign(tail="?"), include_known=True)
    assert len(answers.merge(facts)) > 0.7 * len(facts)
    assert trained.classify(answers.iloc[:50, 1:4])["score"].tolist() == pytest.approx(answers["score"][:50], abs=1e-3)


def test_random_edges_that_are_stated_twice_score_chance():
    pairs = random_triples(2000, 400, 1)[:, ::2].tolist()
    report = fit([*((h, "parent", t) for h, t in pairs), *((t, "child", h) for h, t in pairs)], evidence=True).report
    assert report["test"]["triples"] > 150
    assert report["test"]["mrr"] < 0.035  # Chance is 0.016.


def test_seeded_runs_are_the_same_under_threads():
    def others():
        while not all(run.done() for run in runs):
            load(Path(__file__).parent / "data" / "model-v1").evaluate_classification()
            time.sleep(0.05)

    rows = club_rows(10, 700)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(fit, rows, seed=seed, evidence=True, epochs=2) for seed in (1, 2)]
        others()
    for seed, run in enumerate(runs, start=1):
        alone = fit(rows, seed=seed, evidence=True, epochs=2)
        assert_same_state(run.result().model, alone.model)
        assert torch.equal(run.result().classifier.thresholds, alone.classifier.thresholds)


def test_false_triples_set_the_thresholds_and_are_kept_to_test_them(tmp_path):
    true = Nations().training.triples.tolist()
    drawn = fit()
    # Those that the model only just calls true: a threshold that has to keep them out is a higher one.
    queries = [[head, relation, "?"] for head in drawn.labels.entities for relation in drawn.labels.relations]
    judged = drawn.classify(drawn.predict_many(queries, k=3).dropna(subset="score")[["head", "relation", "tail"]])
    false = judged[judged["verdict"]].nsmallest(150, "probability")[["head", "relation", "tail"]]
    fit(true, tmp_path, negatives=false)
    given = load(tmp_path)
    assert given.classify(false)["verdict"].mean() < drawn.classify(false)["verdict"].mean() - 0.2
    tested = given.labels.decode(given.splits.false_testing)
    assert len(tested.merge(false)) == len(tested) > 10
    assert given.evaluate_classification().equals(given.evaluate_classification(negatives=tested))


@pytest.mark.parametrize("evidence", [False, True])
def test_a_model_without_held_out_triples_still_calls_new_facts_true(evidence):
    rows = club_rows(40, 1700)
    trained = fit(rows[200:], hold_out=False, evidence=evidence, epochs=12, embedding_dim=32)
    assert len(trained.splits.training) == len(rows) - 200
    assert (trained.reranker is not None) == evidence
    assert trained.classify(rows[:200])["verdict"].mean() > 0.8
    assert trained.evaluate_classification(rows[:200])["accuracy"][0] > 0.8


def test_names_are_checked_before_training(monkeypatch):
    monkeypatch.setattr(monitor, "train", None)
    with pytest.raises(ValueError, match="none of its ids is in the graph"):
        fit(names={"mars": "Mars"})

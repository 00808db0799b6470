"""Discovering, screening and neighbours."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import random_triples
from test_evidence import COLUMNS, families, weighed

from pykeen_transa import UnknownLabelError
from pykeen_transa.answers import discovery
from pykeen_transa.answers.scorer import Scorer
from pykeen_transa.graph.splits import Splits

ENTITIES = [f"e{i}" for i in range(25)]


@functools.cache
def small(evidence):
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in random_triples(300, 25, 3).tolist() if h != t or r == 2]
    return weighed(Splits.make(rows + [(t, r, h) for h, r, t in rows if r == "r0"]), evidence=evidence)


@functools.cache
def all_answers(evidence):
    return small(evidence).predict_many([[h, f"r{r}", "?"] for h in ENTITIES for r in range(3)], k=25)


@pytest.mark.parametrize("evidence", [True, False])
@pytest.mark.parametrize("k", [1, 40, 5000])
@pytest.mark.parametrize(
    "where",
    [
        {},
        {"relation": "r1"},
        {"head": "e3"},
        {"tail": "e3", "heads": ENTITIES[:9]},
        {"heads": ENTITIES[:4], "tails": ENTITIES[2:]},
        {"tails": []},
    ],
    ids=lambda where: "+".join(where),
)
def test_discover_equals_brute_force(evidence, k, where, monkeypatch):
    monkeypatch.setattr(discovery, "_FIRST_ANSWERS", 1)
    monkeypatch.setattr(discovery, "_QUERIES", 20)
    expected = all_answers(evidence).sort_values("probability", ascending=False)
    for name, wanted in where.items():
        expected = expected[expected[name.rstrip("s")].isin(np.atleast_1d(wanted))]
    rows = expected[COLUMNS].to_numpy()
    expected = expected[
        ~pd.Series([(r, *(sorted((h, t)) if r == "r0" else (h, t))) for h, r, t in rows]).duplicated().to_numpy()
    ]
    found = small(evidence).discover(k=k, **where)
    np.testing.assert_allclose(found["probability"], expected["probability"][:k], rtol=1e-4)
    matched = found.merge(all_answers(evidence), on=COLUMNS)
    assert len(matched.drop_duplicates(COLUMNS)) == len(found)
    np.testing.assert_allclose(matched["score_x"], matched["score_y"], atol=1e-4)


def test_a_large_search_skips_hopeless_queries_unless_it_is_to_be_exact(monkeypatch):
    trained, asked, best = families(), [], Scorer.best
    queries = [[h, r, "?"] for h, r in itertools.product(trained.labels.entities, trained.labels.relations)]
    expected = trained.predict_many(queries, k=2).nlargest(2, "score")
    monkeypatch.setattr(Scorer, "best", lambda *arguments: asked.append(len(arguments[2])) or best(*arguments))
    monkeypatch.setattr(discovery, "_EXACT_UP_TO", 0)
    found = trained.discover(k=2)
    assert found[COLUMNS].to_numpy().tolist() == expected[COLUMNS].to_numpy().tolist()
    assert found["head"].tolist() == ["p0.0", "c1.0"]
    assert sum(asked) < len(queries) / 2
    asked.clear()
    trained.discover(k=2, exact=True)
    assert sum(asked) >= len(queries)


def test_a_large_search_goes_on_while_it_finds_answers(monkeypatch):
    expected = small(True).discover(k=200)
    monkeypatch.setattr(discovery, "_EXACT_UP_TO", 0)
    monkeypatch.setattr(discovery, "_FIRST_ANCHORS", 2)
    np.testing.assert_allclose(small(True).discover(k=200)["score"], expected["score"], atol=1e-4)


def test_the_relations_that_join_two_entities_already_are_no_answers():
    trained = small(True)
    known = trained.labels.decode(trained.splits.known).query("head != tail")
    head, _, tail = known.iloc[0]
    joining = set(known.query("head == @head and tail == @tail")["relation"])
    found = trained.predict(head=head, tail=tail)
    assert set(found["relation"]) == {"r0", "r1", "r2"} - joining
    assert len(trained.predict(head=head, tail=tail, include_known=True)) == 3


def test_probabilities_promise_as_many_facts_as_are_hidden():
    # Links fall mostly within clubs, and one relation is far denser than the other.
    generator = np.random.default_rng(0)
    pairs = np.array(list(itertools.permutations(range(120), 2)))
    is_within = pairs[:, 0] // 12 == pairs[:, 1] // 12
    rows = [
        (str(h), relation, str(t))
        for relation, chance in (("often", 0.6), ("seldom", 0.15))
        for h, t in pairs[generator.random(len(pairs)) < np.where(is_within, chance, 0.003)]
    ]
    rows = pd.DataFrame(generator.permutation(rows), columns=COLUMNS)
    found = weighed(Splits.make(rows[400:], validation=rows[:200])).discover(k=1500)
    found["hidden"] = found[COLUMNS].merge(rows[200:400], how="left", indicator=True)["_merge"] == "both"
    sums = found.groupby("relation")[["probability", "hidden"]].sum()
    assert sums["hidden"].sum() > 100
    assert (sums["probability"] / sums["hidden"]).between(1 / 1.5, 1.5).all()


def test_few_self_loops_do_not_promise_one_for_every_entity():
    rows = [(f"e{h}", "r", f"e{t}") for h, _, t in random_triples(1500, 300, 1).tolist() if h != t]
    loops = [(f"e{i}", "same", f"e{i}") for i in range(60)]
    trained = weighed(Splits.make(rows[100:] + loops[15:], validation=rows[:100] + loops[:15]))
    assert trained.predict("e200", "same")["tail"][0] == "e200"
    assert trained.discover(relation="same", k=300)["probability"].sum() < 2 * 15


def test_a_lower_true_share_calls_fewer_triples_true():
    trained, rows = small(True), all_answers(True)[COLUMNS]
    even, screened = trained.classify(rows), trained.classify(rows, true_share=0.01)
    shift = (
        torch.tensor(screened["probability"].to_numpy()).logit() - torch.tensor(even["probability"].to_numpy()).logit()
    )
    np.testing.assert_allclose(shift, np.log(1 / 99))
    assert (screened["verdict"] == (screened["probability"] >= 0.5)).all()
    assert screened["verdict"].sum() < even["verdict"].sum() / 10


def test_classify_marks_the_rows_that_were_trained_on():
    splits = small(True).splits
    rows = splits.labels.decode(torch.cat([splits.training[:2], splits.validation[:1], splits.testing[:1]]))
    assert small(True).classify([*rows.to_numpy(), ("new", "r0", "e1")])["in_training"].tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("relation", [None, "lives"])
def test_similar(inverse, relation):
    trained = families(inverse)
    vectors, matrices = trained.entity_embeddings(), trained.matrices()
    matrix = (matrices if relation is None else matrices.loc[relation]).groupby("row").mean().to_numpy()
    gaps = (vectors.drop("c1.0") - vectors.loc["c1.0"]).abs()
    expected = np.sqrt(((gaps @ matrix) * gaps).sum(axis=1)).nsmallest(5)
    found = trained.similar("$Bart", 5, relation=relation)
    assert found["entity"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(found["distance"], expected, rtol=1e-5)
    assert list(found) == ["entity", "distance", "name"]


def test_bad_requests():
    trained = small(False)
    with pytest.raises(ValueError, match="`head` or `heads`, not both"):
        trained.discover(head="e1", heads=["e2"])
    with pytest.raises(UnknownLabelError, match="Unknown entity 'e99'"):
        trained.discover(tails=["e1", "e99"])
    with pytest.raises(ValueError, match="k must be at least 1"):
        trained.similar("e1", k=0)
    with pytest.raises(ValueError, match="true_share must lie between 0 and 1"):
        trained.classify([["e1", "r0", "e2"]], true_share=1)

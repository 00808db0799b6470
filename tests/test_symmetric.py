"""Undirected graphs, and `symmetric=`."""

import functools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from test_cli import run
from test_fit import club_rows, fit

from pykeen_transa import UnknownLabelError, load, read_triples, tune
from pykeen_transa.graph.labels import is_among, only_seen
from pykeen_transa.graph.splits import Splits

COLUMNS = ["head", "relation", "tail"]
#: Each edge of r0 is listed one way only.
ROWS = [(h, r, t) for h, r, t in club_rows(15, 2000) if r != "r0" or h < t]
EDGES = [(head, tail) for head, relation, tail in ROWS if relation == "r0"]
GEPHI = pd.DataFrame(EDGES, columns=["Source", "Target"]).assign(Type="Undirected", Label="r0")


@functools.cache
def trained(evidence):
    # These settings make a diagonal model without inverse triples, whose two directions differ most.
    options = {"model_kwargs": {"metric_form": "diagonal"}, "training_kwargs": {"batch_size": 64}}
    return fit(ROWS, symmetric=["r0"], evidence=evidence, config={"pipeline": options})


def pairs(frame):
    return [frozenset(pair) for pair in zip(frame["head"], frame["tail"], strict=True)]


def assert_undirected(model, edges=EDGES, relation="r0"):
    known, entities = set(map(frozenset, edges)), model.labels.entities
    for queries in ([(each, relation, "?") for each in entities], [("?", relation, each) for each in entities]):
        assert known.isdisjoint(pairs(model.predict_many(queries, k=20)))
    found = pairs(model.discover(relation=relation, k=300))
    assert known.isdisjoint(found)
    assert len(set(found)) == 300
    rows = pd.DataFrame([(head, relation, tail) for head in entities[:25] for tail in entities[:25]], columns=COLUMNS)
    forward, backward = model.classify(rows), model.classify(rows.set_axis(COLUMNS[::-1], axis=1))
    assert forward["verdict"].nunique() == 2
    pd.testing.assert_frame_equal(forward.drop(columns=COLUMNS), backward.drop(columns=COLUMNS), atol=1e-5)


@pytest.mark.parametrize("evidence", [True, False])
def test_an_edge_is_one_fact_also_after_loading_and_updating(evidence, tmp_path):
    assert_undirected(trained(evidence))
    trained(evidence).save(tmp_path)
    assert_undirected(load(tmp_path))
    news = [("new", "0 1"), ("0 2", "new")]
    updated = load(tmp_path).update([(head, "r0", tail) for head, tail in news], progress=False)
    assert_undirected(updated, EDGES + news)


def test_the_other_relations_keep_their_direction():
    head, _, tail = next(row for row in ROWS if row[1] == "r1" and row[::-1] not in ROWS)
    assert head in trained(False).predict(tail, "r1", k=999)["tail"].tolist()
    assert trained(False).classify([(head, "r1", tail), (tail, "r1", head)])["score"].nunique() == 2


@pytest.mark.parametrize("evidence", [True, False])
def test_predict_and_discover_give_the_best_of_the_scores_that_classify_gives(evidence):
    model = trained(evidence)
    others = [each for each in model.labels.entities if {each, "3 3"} not in [*map(set, EDGES), {"3 3"}]]
    expected = model.classify([("3 3", "r0", other) for other in others]).nlargest(20, "score")
    for ask in (model.predict, model.discover):
        for given, asked in (("head", "tail"), ("tail", "head")):
            found = ask(relation="r0", k=20, **{given: "3 3"})
            assert set(found[given]) == {"3 3"}
            assert found[asked].tolist() == expected["tail"].tolist()
            np.testing.assert_allclose(found[["score", "distance"]], expected[["score", "distance"]], atol=1e-4)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (GEPHI, {}),
        (nx.Graph(EDGES), {"relation_name": "r0"}),
        ([(tail, "r0", head) for head, tail in EDGES], {"symmetric": True}),
        ([(head, "r0", tail) for head, tail in EDGES], {"symmetric": np.array(["r0", "r0"])}),
        ([(head, "r0", tail) for head, tail in [*EDGES, EDGES[0][::-1]]], {"symmetric": "r0"}),
    ],
    ids=["Gephi", "networkx", "True", "an array", "a relation"],
)
def test_both_directions_are_in_one_part(source, options):
    splits = Splits.make(source, **options)
    assert splits.labels.symmetric == {"r0"}
    assert len(splits.known) == read_triples(source, **options).num_triples == 2 * len(EDGES)
    assert torch.equal(splits.testing, Splits.make(GEPHI).testing)
    for part in (splits.training, splits.validation, splits.testing):
        assert len(part) >= 10
        assert is_among(part.flip(1), part).all()


def test_a_trained_edge_is_no_test_backwards():
    rows = [(head, "r0", tail) for head, tail in EDGES]
    splits = Splits.make(rows[20:], testing=[row[::-1] for row in rows[:30]], symmetric=True)
    assert len(only_seen(splits.testing)) > 30
    assert not is_among(splits.testing.flip(1), splits.training).any()
    model = trained(False)
    head, relation, tail = next(row for row in model.labels.decode(model.splits.training).to_numpy() if row[1] == "r0")
    with pytest.raises(ValueError, match="trained on all"):
        model.rank([(tail, relation, head)])


def test_an_update_makes_only_new_relations_symmetric():
    model, news = trained(False), [(f"{club} 0", "meets", f"{club} 1") for club in range(10)]
    assert model.update(news, symmetric=True, progress=False).labels.symmetric == {"r0", "meets"}
    with pytest.raises(ValueError, match="has 'r1' as a directed relation"):
        model.update([("0 0", "r1", "9 9")], symmetric=True)
    rows = pd.DataFrame({"source": "0 0", "target": "9 9", "type": "Undirected", "label": ["r1", "meets"]})
    updated = model.update(rows, progress=False)
    assert updated.labels.symmetric == {"r0", "meets"}
    assert len(updated.splits.known) == len(model.splits.known) + 4


def test_audit_lists_an_edge_once():
    assert sorted(map(sorted, pairs(fit(GEPHI, epochs=1).audit(progress=False)))) == sorted(map(list, EDGES))


def test_a_study_holds_out_what_fit_does(tmp_path):
    trials = tune(ROWS, tmp_path, symmetric=True, trials=1, epochs=1)
    replayed = fit(ROWS, symmetric=True, config=tmp_path / "best.json", embedding_dim=None, epochs=None, evidence=True)
    assert replayed.report["validation"]["mrr"] == trials["mrr"][0]


def test_an_unknown_relation_is_named():
    with pytest.raises(UnknownLabelError, match="Unknown relation 'r9'"):
        fit(ROWS, symmetric=["r0", "r9"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--symmetric"], {"r0", "r1", "r2"}), (["--symmetric", "r0", "--symmetric=r2"], {"r0", "r2"})],
)
def test_the_option(options, expected, tmp_path):
    text = "\n".join(map(",".join, ROWS))
    run("fit", "-", *options, "-o", tmp_path / "model", "--epochs", 1, "--no-evidence", text=text)
    assert load(tmp_path / "model").labels.symmetric == expected

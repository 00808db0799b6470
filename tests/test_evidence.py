"""What the weighed evidence does for the answers."""

import copy
import dataclasses
import functools
import io
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import random_model, random_triples
from pykeen.triples import CoreTriplesFactory
from simulated_device import DEVICE, simulated_device
from test_features import all_paths, edges_of

from pykeen_transa import TrainedTransA, load
from pykeen_transa.answers.baselines import popularity_ranks
from pykeen_transa.core.inverses import both_directions
from pykeen_transa.graph.index import GraphIndex
from pykeen_transa.graph.labels import Labels
from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.labels import Annotations
from pykeen_transa.search.known import AnswerIndex
from pykeen_transa.training import finishing

COLUMNS = ["head", "relation", "tail"]


def test_popularity_ranks():
    training, test = random_triples(150, 15, 3), random_triples(40, 15, 3, seed=1)
    known, counts = edges_of(torch.cat([training, test])), Counter()
    for edges in edges_of(training).values():
        counts.update(edges)
    expected = []
    for anchor, row, answer in both_directions(test).tolist():
        others = np.array([counts[row, other] for other in range(15) if (row, other) not in known[anchor]])
        expected.append(1 + (others > counts[row, answer]).sum() + (others == counts[row, answer]).sum() / 2)
    found = popularity_ranks(
        GraphIndex.of(training, 15, 3), both_directions(test), AnswerIndex(torch.cat([training, test]), 15, 3)
    )
    assert found.tolist() == expected


def calibrate_and_measure(*arguments, **options):
    return TrainedTransA.of(finishing.calibrate_and_measure(*arguments, **options))


def weighed(splits, inverse=False, **options):
    """An untrained model, so that whatever the answers get right is the evidence's doing."""
    sizes = len(splits.labels.entities), len(splits.labels.relations)
    model = random_model(CoreTriplesFactory(splits.training, *sizes, create_inverse_triples=inverse), dim=4)
    return calibrate_and_measure(model, splits, {}, **options)


def family_rows(families=40):
    """Parents and children stated both ways; each family lives in one town, and speaks its town's language."""
    rows = []
    for family in range(families):
        parents, children = ([f"{role}{family}.{i}" for i in range(2)] for role in "pc")
        for parent, child in itertools.product(parents, children):
            rows += [(parent, "child", child), (child, "parent", parent)]
        for person in parents + children:
            rows += [(person, "lives", f"town{family % 8}"), (person, "speaks", f"language{family % 4}")]
    return rows


MISSING = ("p0.0", "child", "c0.1")


@functools.cache
def families(inverse=False):
    splits = Splits.make([row for row in family_rows() if row not in (MISSING, ("c1.0", "lives", "town1"))])
    names = Annotations(names={"town1": "Springfield", "c1.0": "$Bart"}, relation_names={"lives": "lives in"})
    return weighed(dataclasses.replace(splits, labels=splits.labels.annotated(names)), inverse)


def test_evidence_finds_what_the_distance_cannot():
    trained = families()
    alone = weighed(trained.splits, evidence=False)
    assert trained.report["test"]["mrr"] > 0.85
    assert alone.report["test"]["mrr"] < trained.report["test"]["popularity_mrr"] < 0.5
    assert trained.report["behind_popularity"] == []
    assert {"lives", "speaks"} <= set(alone.report["behind_popularity"])
    assert (alone.predict("c1.0", "lives").eval("score + distance").abs() < 1e-5).all()


def test_a_missing_twin_comes_first():
    for query in (MISSING[:2], (None, *MISSING[1:]), (MISSING[0], None, MISSING[2])):
        first = families().predict(*query).iloc[0]
        assert tuple(first[COLUMNS]) == MISSING
        assert first["probability"] > 0.95


@pytest.mark.parametrize("inverse", [False, True])
def test_one_score_serves_predict_classify_and_evaluate(inverse, backend, threads):
    trained = families(inverse)
    threads(2)
    for query in (("c1.0", "lives", None), (None, "child", "c3.1"), ("c1.0", None, "p1.0")):
        answers = trained.predict(*query, k=500, include_known=True)
        judged = trained.classify(answers[COLUMNS])
        np.testing.assert_allclose(answers[["score", "distance"]], judged[["score", "distance"]], atol=1e-4)
        assert answers["score"].is_monotonic_decreasing

    # A model that has never heard of the held-out triples puts each just where `rank` says.
    held_out = torch.cat([trained.splits.testing, trained.splits.validation])
    splits = dataclasses.replace(trained.splits, validation=held_out[:0], testing=held_out[:0])
    tested = trained.labels.decode(held_out)
    answers = dataclasses.replace(trained, splits=splits).predict_many(tested.assign(tail="?"), k=500)
    is_held_out = answers[COLUMNS].merge(tested, how="left", indicator=True)["_merge"] == "both"
    ranks = (~is_held_out).groupby(answers["query"]).cumsum() + 1
    is_own = answers["tail"].to_numpy() == tested["tail"].to_numpy()[answers["query"] - 1]
    assert ranks[is_own].tolist() == trained.rank(tested).ranks.query("side == 'tail'")["filtered"].tolist()


def random_splits():
    triples = random_triples(3000, 150, 3).unique(dim=0)
    triples = triples[torch.randperm(len(triples), generator=torch.Generator().manual_seed(0))]
    labels = Labels(*(pd.Index(list(map(str, range(count))), dtype=object) for count in (150, 3)))
    return Splits(labels, triples[900:], triples[:300], triples[300:900])


def test_nothing_leaks_on_a_random_graph():
    splits = random_splits()
    trained = weighed(splits)
    assert trained.report["test"]["mean_rank"] == pytest.approx(72, abs=5)
    assert trained.report["test"]["mrr"] < 0.05
    # Nor do triples that it trained on vouch for themselves.
    on_trained = trained.rank(splits.labels.decode(splits.training[:400]), include_trained=True)
    assert on_trained.summary()["mean_rank"] == pytest.approx(72, abs=5)

    other = weighed(dataclasses.replace(splits, testing=splits.testing.flip(1)))
    # The test triples enter only the calibration, which scales all weights alike.
    weights = [each.reranker.weights for each in (other, trained)]
    torch.testing.assert_close(*(each.linear[:, 3:] / each.linear[0, -1] for each in weights))
    assert torch.equal(weights[0].hidden, weights[1].hidden)


@pytest.mark.parametrize("evidence", [True, False])
def test_weights_carry_over_to_another_scale_and_new_relations(evidence):
    old = families() if evidence else weighed(families().splits, evidence=False)
    rows = pd.concat(
        [old.labels.decode(old.splits.known), pd.DataFrame([["c1.0", "admires", "c2.0"]], columns=COLUMNS)]
    )
    splits = Splits.make(rows, hold_out=False)
    model = random_model(CoreTriplesFactory(splits.training, len(old.labels.entities), 5), dim=4)
    model.entity_vectors.data = 10 * old.model.entity_vectors.data
    model.relation_vectors.data[1:] = 10 * old.model.relation_vectors.data
    model.metric_weights[1:] = old.model.metric_weights
    model.metric_weights[0] = old.model.metric_weights[0]
    new = calibrate_and_measure(model, splits, {}, like=old)
    asked = pd.concat([rows[:-1:7], rows[:-1:7].assign(head="c9.1")])
    before, after = (each.classify(asked)["probability"] for each in (old, new))
    assert (before - after).abs().mean() < 0.03
    assert new.predict("c1.0", "admires")["probability"].between(0, 1).all()


def test_every_reason_is_true_of_the_graph():
    trained = families()
    known = set(trained.labels.decode(trained.splits.known).itertuples(index=False, name=None))
    reasons = trained.evidence("$Bart", "lives in", "Springfield")
    assert {"path", "peers", "similar"} == set(reasons["kind"])
    assert all(triple in known for cited in reasons["triples"] for triple in cited)
    assert reasons["reason"][0].startswith("$Bart ")
    assert "-[lives in]-> Springfield" in reasons["reason"][0]

    edges = edges_of(trained.splits.known)
    paths, lives = all_paths(edges, 4, most_product=5000), 2 * trained.labels.find("relation", "lives")
    ends = trained.labels.find("head", "c1.0"), trained.labels.find("tail", "town1")
    for reason in reasons.query("kind == 'path'").itertuples():
        steps, at = [], "c1.0"
        for head, relation, tail in reason.triples:
            steps.append(2 * trained.labels.find("relation", relation) + (head != at))
            at = tail if head == at else head
        assert at == "town1"
        pairs = {(on[0], on[-1]) for on, rows, _ in paths if list(rows) == steps}
        alike = sum(list(rows) == steps and (on[0], on[-1]) == ends for on, rows, _ in paths)
        assert (f"(and {alike - 1} more like it)" in reason.reason) == (alike > 1)
        assert (reason.cases, reason.holds) == (len(pairs), sum((lives, t) in edges[h] for h, t in pairs))

    (peers,) = reasons.query("kind == 'peers'")[:1].itertuples()
    _, relation, tail = peers.triples[0]
    others = {h for h, r, t in known if (r, t) == (relation, tail)} - {"c1.0"}
    assert (peers.cases, peers.holds) == (len(others), sum((h, "lives", "town1") in known for h in others))
    assert trained.evidence("town1", "child", "language2")["kind"].tolist() == ["none"]
    assert trained.evidence("p1.0", "lives", "town1")["kind"][0] == "known"


def test_paths_through_hubs_are_counted_among_those_alike():
    middles = [f"m{i}" for i in range(5)]
    rows = [(f"a{i}", "to", m) for i in range(20) for m in middles] + [(m, "on", "z") for m in middles]
    rows += [(f"a{i}", "reaches", "z") for i in range(1, 20)] + [
        (m, "has", f"x{i}") for m in middles[2:] for i in range(1000)
    ]
    reasons = weighed(Splits.make(rows, hold_out=False)).evidence("a0", "reaches", "z")["reason"]
    assert reasons.str.startswith("a0 -[to]-> m0 -[on]-> z (and 4 more like it)").any()


def test_the_picture_draws_the_paths_by_name():
    figure = families().plot("c1.0", "lives", "town1")
    figure.savefig(io.BytesIO())
    assert {"$Bart", "lives in", "Springfield"} <= {text.get_text() for text in figure.axes[0].texts}


def test_the_folder_keeps_evidence_and_names(tmp_path):
    families().save(tmp_path)
    answers = load(tmp_path).predict("$bart", "lives in")
    assert answers.equals(families().predict("c1.0", "lives"))
    assert answers.loc[0, ["head_name", "relation_name", "tail_name"]].tolist() == ["$Bart", "lives in", "Springfield"]


def test_answers_from_a_model_on_another_device():
    trained = families()
    expected = trained.predict("c1.0", "lives"), trained.discover(k=3), trained.similar("c1.0")
    with simulated_device():
        moved = calibrate_and_measure(copy.deepcopy(trained.model).to(DEVICE), trained.splits, {})
        found = moved.predict("c1.0", "lives"), moved.discover(k=3), moved.similar("c1.0")
        assert len(moved.evidence("c1.0", "lives", "town1")) > 1
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-2)

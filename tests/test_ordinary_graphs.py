"""Right answers, honest probabilities and honest metrics on ordinary graphs."""

import numpy as np
import pandas as pd
import pytest
import torch
from ordinary_graphs import COLUMNS, assert_keeps_its_promise, clubs, frame, mirrored, parted, staff, tree
from sklearn.metrics import roc_auc_score
from test_evidence import weighed

import pykeen_transa
from pykeen_transa.graph.growth import grow
from pykeen_transa.graph.labels import is_among
from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.reader import read


def fit(*arguments, **options):
    return pykeen_transa.fit(
        *arguments, **{"epochs": 2, "embedding_dim": 8, "progress": False, "device": "cpu"} | options
    )


@pytest.mark.parametrize(("shape", "seed"), [(staff, 0), (tree, 1)])
def test_a_triple_does_not_count_against_itself(shape, seed):
    trained = fit(shape(seed), seed=seed, epochs=6, embedding_dim=16)
    parts = (trained.labels.decode(part) for part in (trained.splits.training, trained.splits.testing))
    training, testing = (trained.classify(part)["verdict"].mean() for part in parts)
    assert training > 0.6
    assert testing > 0.8 or shape is tree  # Only a dozen of a tree's triples can be held out.


@pytest.mark.parametrize("backward", ["knows", "known_by"])
def test_classify_scores_held_out_triples_as_evaluate_does(backward):
    trained = weighed(Splits.make(mirrored(backward=backward)))
    true = trained.labels.decode(trained.splits.testing)
    judged, combined = trained.classify(true), trained.as_pykeen()
    assert judged["held_out"].all()
    np.testing.assert_allclose(judged["score"], combined.predict_hrt(trained.splits.testing)[:, 0], atol=1e-5)
    false = clubs(seed=5).merge(mirrored(), how="left", indicator=True).query("_merge == 'left_only'")[COLUMNS]
    scores = np.append(judged["score"], trained.classify(false)["score"].dropna())
    assert roc_auc_score(np.arange(len(scores)) < len(true), scores) < 0.75


@pytest.mark.parametrize(
    ("backward", "share", "seed"),
    [
        ("knows", 0.02, 0),
        ("known_by", 0.08, 1),
        ("knows", 0.12, 0),
        ("known_by", 0.17, 1),
        ("known_by", 0.3, 0),
        ("knows", 0.5, 1),
    ],
)
def test_missing_twins_come_first_at_any_share(backward, share, seed):
    kept, hidden = parted(mirrored(seed, backward), share, seed)
    trained = weighed(Splits.make(kept, seed=seed))
    twins = trained.splits.labels.decode(trained.splits.training).rename(columns={"head": "tail", "tail": "head"})
    lonely = hidden.merge(twins[["head", "tail"]])
    assert trained.rank(lonely).summary()["mrr"] > 0.9
    if share < 0.2:
        assert_keeps_its_promise(trained, hidden, len(lonely) // 2)


@pytest.mark.parametrize(("size", "seed"), [(1, 0), (4, 1)])
def test_little_data_means_a_modest_probability(size, seed):
    kept, hidden = parted(clubs(seed), 0.05, seed)
    ends = np.random.default_rng(seed).integers(300, size=(40, size, 2))
    rare = frame([(f"e{a}", f"rare{number}", f"e{b}") for number, own in enumerate(ends) for a, b in own])
    trained = weighed(Splits.make(pd.concat([kept, rare])))
    top = trained.discover(k=100).query("relation != 'knows'")
    assert (top["probability"] < 0.04 * size).all()
    assert size > 1 or len(top) < 10
    assert_keeps_its_promise(trained, hidden, 100)


@pytest.mark.parametrize(("shape", "seed"), [(staff, 1), (clubs, 0), (clubs, 1), (tree, 0)])
def test_a_top_list_keeps_its_promise(shape, seed):
    kept, hidden = parted(shape(seed), 0.05, seed)
    trained = weighed(Splits.make(kept, seed=seed))
    for k in (30, 300):
        assert_keeps_its_promise(trained, hidden, k)


@pytest.mark.parametrize(
    ("shape", "first", "hold_out"), [(staff, 0.01, True), (clubs, 0.5, True), (staff, 0.5, False), (clubs, 0.5, False)]
)
def test_a_grown_graph_is_weighed_anew(shape, first, hold_out):
    kept, hidden = parted(shape(), 0.05)
    later, earlier = parted(kept, first)
    trained = fit(earlier, hold_out=hold_out).update(later, progress=False)
    assert trained.reranker.fitted_on == len(kept)
    assert ("test" in trained.report) == hold_out
    assert_keeps_its_promise(trained, hidden, 100)


def test_an_update_adds_no_evidence_to_a_model_that_declined_it():
    later, earlier = parted(clubs(), 0.5)
    assert fit(earlier, evidence=False).update(later, progress=False).reranker is None


@pytest.mark.parametrize("backward", ["knows", "known_by"])
def test_an_update_keeps_the_twins_of_your_own_test_triples_out_of_training(backward):
    rows = mirrored(backward=backward)
    testing, twins = rows[:600:10], rows[len(rows) // 2 :][:600:10]
    splits = Splits.make(rows.drop([*testing.index, *twins.index]), testing=testing)
    grown, _ = grow(splits, read(twins))
    pairs = {(head, tail) for head, _, tail in grown.training.tolist()}
    assert not any((tail, head) in pairs for head, _, tail in splits.testing.tolist())
    assert len(grown.testing) > 110


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_an_update_with_their_reverses_does_not_inflate_the_metrics(share):
    rest, tested = parted(clubs(), 0.05)
    turned = rest.sample(frac=share, random_state=0).rename(columns={"head": "tail", "tail": "head"})
    splits = Splits.make(pd.concat([rest, turned]), testing=tested)
    grown, _ = grow(splits, read(tested.rename(columns={"head": "tail", "tail": "head"})))
    assert len(grown.testing) > len(splits.testing) + 20
    assert not is_among(splits.testing.flip(1), grown.training).any()


def test_the_headline_counts_repeats_once_and_unanswerable_triples_as_misses():
    trained = weighed(Splits.make(staff()))
    rows = trained.labels.decode(trained.splits.testing)
    plain = trained.rank(rows).summary()
    assert trained.rank(pd.concat([rows, *[rows[:5]] * 20])).summary() == plain
    strangers = rows.assign(head=[f"stranger{i}" for i in range(len(rows))])
    halved = trained.rank(pd.concat([rows, strangers, strangers]))
    assert halved.summary()["mrr"] == pytest.approx(plain["mrr"] / 2)
    assert halved.summary()["mean_rank"] == plain["mean_rank"]
    assert halved.table().set_index("side").loc["both", "hits_at_10"] == pytest.approx(plain["hits_at_10"] / 2)


def test_a_partly_mirrored_relation_is_reported_without_its_twins_too():
    rows = mirrored()
    one_way = weighed(Splits.make(rows[: len(rows) // 2])).report["test"]
    dropped = rows[len(rows) // 2 :].sample(frac=0.45, random_state=0)
    partly = weighed(Splits.make(rows.drop(dropped.index))).report["test"]
    assert one_way["twins"] == 0
    assert partly["twins"] / partly["triples"] == pytest.approx(0.6, abs=0.2)
    assert partly["mrr"] > 1.5 * partly["mrr_without_twins"]
    assert partly["mrr_without_twins"] < one_way["mrr"]


def test_the_models_score_counts_where_the_graph_shows_nothing_else():
    # Each entity lies on a line, and has a single triple, to the next one. Only the vectors know the order.
    rows = frame([(f"e{i:03}", "next", f"e{i + 1:03}") for i in range(400)])
    labels = Splits.make(rows, hold_out=False).labels
    ids = labels.encode(rows)[torch.randperm(400, generator=torch.Generator().manual_seed(0))]
    model = pykeen_transa.TransA(
        triples_factory=labels.factory(ids), embedding_dim=1, entity_constrainer=None, random_seed=0
    )
    model.entity_vectors.data[:, 0], model.relation_vectors.data[:] = torch.arange(401) * 0.01, 0.01
    rows = [labels.decode(part) for part in (ids[:60], ids[60:120])]
    trained = pykeen_transa.from_pipeline(
        model=model, training=labels.factory(ids[120:]), validation=rows[0], testing=rows[1]
    )
    assert trained.rank().ranks["filtered"].max() < 30


def test_numpys_numbers_are_saved_and_a_function_is_refused_before_training(tmp_path):
    rows = clubs(count=3)
    fit(rows, tmp_path / "model", embedding_dim=np.int64(8), epochs=np.int32(1), seed=np.int64(3), evidence=np.True_)
    assert pykeen_transa.load(tmp_path / "model").report["run"]["model_kwargs.embedding_dim"] == 8
    config = {"pipeline": {"model_kwargs": {"entity_initializer": torch.nn.init.normal_}}}
    with pytest.raises(ValueError, match=r"entity_initializer is <function.*PyKEEN's name"):
        fit(rows, tmp_path / "other", config=config)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

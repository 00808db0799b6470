"""`audit` and `update`."""

import functools
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import assert_valid_matrices, train
from sklearn.metrics import roc_auc_score
from test_cli import run
from test_fit import club_rows, fit

from pykeen_transa import from_pipeline, load
from pykeen_transa.answers.scorer import Scorer
from pykeen_transa.graph.growth import grow
from pykeen_transa.graph.labels import is_among
from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.reader import read
from pykeen_transa.training import auditing
from pykeen_transa.training.updating import starting_point

COLUMNS = ["head", "relation", "tail"]
FACTS = club_rows(30, 1900)
ERRORS = [(f"{club} 1", "r0", f"{club + 7} 2") for club in range(20)]
#: A new member of club 3, another that only knows her, a new relation, and two entities that know nobody else.
NEWS = [
    *(("new", "r0", f"3 {member}") for member in range(4)),
    ("newer", "r1", "new"),
    *((f"{club} 0", "leads", f"{club} 1") for club in range(20)),
    ("far", "r0", "away"),
]


@functools.cache
def first():
    return fit(FACTS + ERRORS, evidence=True, epochs=10, embedding_dim=32, names={"3 0": "Ada"})


@functools.cache
def updated():
    before = {name: tensor.clone() for name, tensor in first().model.state_dict().items()}
    held_out = first().labels.decode(first().splits.testing[:5]).to_numpy().tolist()
    model = first().update([*NEWS, *held_out, ("new", "r1", "Ada")], names={"new": "Bea"}, progress=False)
    torch.testing.assert_close(first().model.state_dict(), before, rtol=0, atol=0)
    return model


def test_audit_finds_errors_by_models_and_counts_that_have_not_seen_them(monkeypatch):
    def train_to_the_end(options, splits, *others):
        trained_on.append(splits.training)
        return train_fold(options, splits, *others)

    def scores(scorer, triples):
        assert not is_among(triples, torch.cat([scorer.triples, trained_on[-1]])).any()
        return score(scorer, triples)

    trained, trained_on, train_fold, score = first(), [], auditing.train_to_the_end, Scorer.scores
    monkeypatch.setattr(auditing, "train_to_the_end", train_to_the_end)
    monkeypatch.setattr(Scorer, "scores", scores)
    judged = trained.audit(progress=False)
    rows = list(judged[COLUMNS].itertuples(index=False, name=None))
    assert sorted(rows) == sorted(FACTS + ERRORS)
    assert judged["probability"].is_monotonic_increasing
    assert roc_auc_score([row not in ERRORS for row in rows], judged["probability"]) > 0.95
    assert judged["probability"].median() > 0.99
    assert "Ada" in judged["head_name"].tolist()
    assert judged["support"].between(0, 25).all()


def test_audit_keeps_the_statements_of_a_fact_together_and_bears_rare_labels(monkeypatch):
    def train_to_the_end(options, splits, *others):
        mutual = splits.training[splits.training[:, 1] == 0]
        assert is_among(mutual.flip(1), mutual).all()
        return train_fold(options, splits, *others)

    pairs = {(head, tail) for head, _, tail in club_rows(10, 300)}
    rows = {(a, "mutual", b) for pair in pairs for a, b in (pair, pair[::-1])}
    trained, train_fold = (
        fit([*rows, ("leaf", "rare", "0 0"), ("0 1", "mutual", "0 1")], epochs=1),
        auditing.train_to_the_end,
    )
    monkeypatch.setattr(auditing, "train_to_the_end", train_to_the_end)
    judged = trained.audit(progress=False)
    assert judged["probability"].notna().all()
    assert judged.iloc[0, :4].tolist() == ["0 1", "mutual", "0 1", 0]
    assert judged.set_index("head").loc["leaf", "support"] == 0


def test_what_cannot_be_audited_or_updated():
    tiny = fit(FACTS[:20], epochs=1)
    with pytest.raises(ValueError, match="too few"):
        tiny.audit()
    with pytest.raises(ValueError, match="true_share must lie between"):
        tiny.audit(1)
    with pytest.raises(ValueError, match="None of these 5 triples is new"):
        tiny.update(FACTS[:5])
    with pytest.raises(ValueError, match="comes from a pipeline"):
        from_pipeline(train(epochs=1)).update(NEWS)


def test_an_update_learns_the_news_and_keeps_the_rest():
    old, new = first(), updated()
    assert list(new.labels.entities) == [*old.labels.entities, "away", "far", "new", "newer"]
    assert torch.equal(new.splits.testing, old.splits.testing)
    assert torch.equal(new.splits.validation, old.splits.validation)
    assert len(new.splits.training) == len(old.splits.training) + len(NEWS) + 1
    assert new.report["test"]["mrr"] == pytest.approx(old.report["test"]["mrr"], abs=0.04)
    moved = (new.model.entity_vectors[:-4] - old.model.entity_vectors).norm() / old.model.entity_vectors.norm()
    assert 0 < moved < 0.2

    assert new.predict("Bea", "r2", k=5)["tail"].str.startswith("3 ").sum() >= 4
    assert new.similar("new", k=5)["entity"].str.match("3 |newer").sum() >= 4
    assert new.classify([("new", "r1", "3 0")])[["in_training", "tail_name"]].iloc[0].tolist() == [True, "Ada"]


def test_new_labels_start_from_their_neighbours_and_not_in_the_middle():
    old = first()
    splits, new = grow(old.splits, read(NEWS))
    entities, relations, _ = starting_point(old.model, splits, new, old.splits.has_facts)
    vectors = pd.DataFrame(entities.numpy(), splits.labels.entities)
    nearest = (vectors.iloc[:-4] - vectors.loc["new"]).pow(2).sum(axis=1).nsmallest(5).index
    assert nearest.str.startswith("3 ").all()
    steps = [vectors.loc[tail] - vectors.loc[head] for head, relation, tail in NEWS if relation == "leads"]
    assert relations[-1].tolist() == pytest.approx(pd.DataFrame(steps).mean().tolist(), abs=1e-5)
    radii = (entities - entities.mean(dim=0)).norm(dim=1)
    assert radii[-4:].min() > 0.8 * radii.median()


def test_new_triples_do_not_give_away_held_out_ones():
    pairs = [(head, tail) for head, relation, tail in FACTS if relation == "r0"]
    splits = Splits.make([(head, "parent", tail) for head, tail in pairs], negatives=[("0 0", "parent", "9 9")])
    news = [*((tail, "child", head) for head, tail in pairs), ("0 0", "parent", "9 9")]
    grown, _ = grow(splits, read(news))
    assert (len(grown.testing), len(grown.validation)) == (2 * len(splits.testing), 2 * len(splits.validation))
    assert len(splits.false_validation) + len(splits.false_testing) == 1
    assert len(grown.false_validation) + len(grown.false_testing) == 0


def test_a_name_that_two_entities_share_is_no_new_entity():
    with pytest.raises(ValueError, match=r"'Ada' is the name of 2 ids: \['0 0', '0 1'\]"):
        fit(FACTS, epochs=1, names={"0 0": "Ada", "0 1": "Ada"}).update([("Ada", "r0", "0 2")])


def test_a_model_of_format_1_with_full_matrices_and_inverses_is_updated():
    old = load(Path(__file__).parent / "data" / "model-v1")
    new = old.update([("café", "likes", "tea"), ("tea", "is_inverse", "7")], progress=False)
    assert_valid_matrices(new.model.metric_matrices)
    assert len(new.predict("tea", "likes", k=3)) == 3


def test_the_commands(tmp_path):
    model, news = tmp_path / "model", "\n".join(map("\t".join, NEWS))
    fit(FACTS[:900], model, epochs=1, hold_out=False)
    earlier = shutil.copytree(model, tmp_path / "copy")
    assert "must be another folder" in run("update", model, "-", "-o", model, "--overwrite", text=news, code=2).stderr
    assert "exists already" in run("update", model, "-", "-o", earlier, text=news, code=1).stderr
    assert (
        "New to the model: 26 of the 26 triples" in run("update", model, "-", "-o", tmp_path / "new", text=news).stderr
    )
    assert (model / "model.json").read_bytes() == (earlier / "model.json").read_bytes()
    again = load(tmp_path / "new").update(ERRORS, progress=False)
    assert again.report["updates"] == 2
    assert again.report["run"]["optimizer_kwargs.lr"] == load(model).report["run"]["optimizer_kwargs.lr"]

    assert len(json.loads(run("audit", tmp_path / "new", "--format", "json").stdout)) == 900 + len(NEWS)
    assert len(run("audit", model, "-k", 3).stdout.splitlines()) == 2 + 3

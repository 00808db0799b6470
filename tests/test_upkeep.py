"""`audit` and `update`."""

import functools
import json
import re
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
from pykeen_transa.graph.growth import grow
from pykeen_transa.graph.splits import Splits
from pykeen_transa.io.reader import read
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


def test_audit_finds_errors_and_names_likelier_answers():
    judged = first().audit(reasons=True, progress=False)
    rows = list(judged[COLUMNS].itertuples(index=False, name=None))
    is_error = pd.Series([row in ERRORS for row in rows])
    assert sorted(rows) == sorted(FACTS + ERRORS)
    assert judged["probability"].is_monotonic_increasing
    assert roc_auc_score(~is_error, judged["probability"]) > 0.95
    assert judged["probability"].median() > 0.99
    assert "Ada" in judged["head_name"].tolist()
    for row in judged[is_error].itertuples():
        assert re.search(r"others with that link and any r0 link, .*none.* For the likelier one: ", row.reason)
        side, _, entity = row.likelier.partition(": ")
        assert entity == "Ada" or entity.split()[0] == (row.tail if side == "head" else row.head).split()[0]


@pytest.mark.parametrize("declared", [False, True])
def test_an_error_that_is_stated_twice_does_not_vouch_for_itself(declared):
    pairs = {(head, tail) for head, _, tail in [*club_rows(20, 700), *ERRORS[:10]]}
    rows = [(a, "mutual", b) for pair in sorted(pairs) for a, b in (pair, pair[::-1])]
    odd = [("leaf", "rare", "0 0"), ("0 1", "mutual", "0 1")]
    judged = fit(rows + odd, epochs=1, symmetric=["mutual"] * declared).audit(progress=False)
    assert judged.iloc[0, :4].tolist() == ["0 1", "mutual", "0 1", 0]
    assert judged.set_index("head").loc["leaf", "support"] == 0
    mutual = judged.query("relation == 'mutual'")
    is_within = mutual["head"].str.split().str[0] == mutual["tail"].str.split().str[0]
    assert roc_auc_score(is_within, mutual["probability"]) > 0.9


def test_what_speaks_against_a_triple_is_true_of_the_graph():
    rows = [(f"p{i}", "lives", "Rome") for i in range(9)] + [(f"p{i}", "speaks", "Italian") for i in range(1, 7)]
    trained = fit([*rows, ("p0", "speaks", "Dutch")], epochs=1)
    assert trained.reasons.against(*trained.labels.find_triple("p0", "speaks", "Dutch")) == (
        "p0 -[lives]-> Rome. Of the 6 others with that link and any speaks link, none -[speaks]-> Dutch."
    )


def test_an_audit_without_any_likelier_answer_gives_its_reasons():
    # Each head has all tails of the right type.
    rows = [(f"p{i}", "has", f"t{j}") for i in range(10) for j in range(4)]
    ends = sorted({*row[::2] for row in rows})
    types = pd.DataFrame({"id": ends, "type": [end[0] for end in ends]})
    judged = fit(rows, epochs=1, names=types).audit(reasons=True, progress=False)
    assert judged["likelier"].isna().all()
    assert judged["reason"].str.startswith("No group of similar entities").all()


def test_a_rare_fact_is_no_doubtful_one():
    leaves = [(f"leaf {club}", "r0", f"{club} 0") for club in range(30)]
    judged = fit(FACTS + ERRORS + leaves, epochs=1).audit(progress=False)
    assert not judged["head"][:20].str.startswith("leaf").any()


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

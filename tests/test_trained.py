"""Predicting, classifying, explaining and storing, by label."""

import functools
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import run_python, train
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pykeen.datasets import Nations

from pykeen_transa import ModelFolderError, UnknownLabelError, files, from_pipeline, load

VERSION_1 = Path(__file__).parent / "data" / "model-v1"
QUERY = {"head": "usa", "relation": "embassy", "tail": "cuba"}


@functools.cache
def convert(inverse):
    result = train(dataset_kwargs={"create_inverse_triples": inverse})
    return from_pipeline(result, Nations().validation, Nations().testing)


@pytest.fixture(params=[False, True], ids=["plain", "inverse"])
def trained(request):
    return convert(request.param)


def known_rows():
    return {tuple(row) for part in Nations().factory_dict.values() for row in part.triples.tolist()}


def score_from_exports(trained, head, relation, tail):
    entities, relations, matrices = trained.entity_embeddings(), trained.relation_embeddings(), trained.matrices()
    scores = []
    for inverse, (start, end) in enumerate([(head, tail), (tail, head)][: 1 + trained.model.use_inverse_triples]):
        a = (entities.loc[start] + relations.loc[relation, bool(inverse)] - entities.loc[end]).abs().to_numpy()
        scores.append(-np.sqrt(a @ matrices.loc[relation, bool(inverse)].to_numpy() @ a))
    return np.mean(scores)


@pytest.mark.parametrize("target", QUERY)
@pytest.mark.parametrize("include_known", [False, True])
def test_predictions_by_label(trained, target, include_known):
    given_parts = {name: label for name, label in QUERY.items() if name != target}
    rows = [tuple((QUERY | {target: label}).values()) for label in trained.labels.of_column(target)]
    rows = [row for row in rows if row[0] != row[2] and (include_known or row not in known_rows())]
    expected = sorted(((score_from_exports(trained, *row), row) for row in rows), reverse=True)
    found = trained.predict(**given_parts, k=99, include_known=include_known)
    assert list(found.columns) == ["head", "relation", "tail", "score"]
    assert [tuple(row) for row in found.to_numpy()[:, :3]] == [row for _, row in expected]
    assert found["score"].tolist() == pytest.approx([score for score, _ in expected], rel=1e-5)


def test_one_score_stands_for_a_triple(trained):
    score = pytest.approx(score_from_exports(trained, *QUERY.values()), rel=1e-5)
    assert trained.classify([list(QUERY.values())])["score"].item() == score
    assert -trained.explain(**QUERY)["contribution"].sum() == score
    assert trained.matrix("embassy").equals(trained.matrices().loc["embassy", False].reset_index(drop=True))
    assert trained.explain(relation="embassy").sort_values("dimension")["diagonal"].tolist() == pytest.approx(
        np.diag(trained.matrix("embassy"))
    )
    assert trained.explain()["relation"].tolist() == trained.relation_embeddings().reset_index()["relation"].tolist()


def test_candidates(trained):
    found = trained.predict("usa", "embassy", candidates=["uk", "cuba", "uk"], include_known=True)
    assert sorted(found["tail"]) == ["cuba", "uk"]
    assert trained.predict("usa", "embassy", candidates=[]).empty
    with pytest.raises(UnknownLabelError, match=r"Unknown entity 'Cubba'. Closest: 'cuba'"):
        trained.predict("usa", "embassy", candidates=["Cubba"])


def test_bad_queries_leave_the_others_answered(trained):
    queries = [["usa", "embasy", "?"], [None, "militaryactions", "uk"], ["usa", "", ""], ["usa", "?", "uk"]]
    answers = trained.predict_many(queries, k=2)
    assert answers["query"].tolist() == [1, 2, 2, 3, 4, 4]
    assert answers["score"].isna().tolist() == answers["problem"].notna().tolist() == [1, 0, 0, 1, 0, 0]
    assert answers["problem"][0].startswith("Unknown relation 'embasy'. Closest: 'embassy'")
    assert answers["head"][1:3].tolist() == trained.predict(None, "militaryactions", "uk", 2)["head"].tolist()


def test_classify_keeps_order_repeats_and_unknown_labels(trained):
    rows = [["usa", "embassy", "uk"], ["mars", "embassy", "uk"], ["cuba", "ngo", "uk"], ["usa", "embassy", "uk"]]
    judged = trained.classify(rows)
    assert judged.to_numpy()[:, :3].tolist() == rows
    assert judged["verdict"].isna().tolist() == judged["problem"].notna().tolist() == [False, True, False, False]
    assert judged.iloc[0].equals(judged.iloc[3])


def test_labels_stay_text_in_pictures():
    trained = load(VERSION_1)
    for parts in ({"relation": r"$\nocommand$"}, {"head": "=1+1", "relation": r"$\nocommand$", "tail": "007"}):
        figure = trained.plot(**parts)
        figure.savefig(io.BytesIO())
        assert r"$\nocommand$" in figure.get_suptitle()


def test_a_new_process_gives_the_same_answers(tmp_path):
    call = "predict_many([['usa', 'ngo', '?'], ['?', 'ngo', 'uk'], ['usa', '?', 'uk']], include_known=True).to_csv()"
    for inverse in (False, True):
        convert(inverse).save(tmp_path / str(inverse))
    code = f"import sys, pykeen_transa\nfor folder in sys.argv[1:]: print(pykeen_transa.load(folder).{call}, end='')"
    expected = "".join(eval(f"convert({inverse}).{call}") for inverse in (False, True))
    assert run_python(code, tmp_path / "False", tmp_path / "True") == expected


def test_a_folder_keeps_everything_and_holds_no_pickle(trained, tmp_path):
    trained.save(tmp_path)
    loaded = load(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    assert loaded.report == trained.report
    assert loaded.evaluate(by="category").equals(trained.evaluate(by="category"))
    assert loaded.evaluate_classification().equals(trained.evaluate_classification())


def test_version_1_opens():
    expected = pd.read_json(VERSION_1.with_name("model-v1-verdicts.json"), dtype=False, precise_float=True)
    judged = load(VERSION_1).classify(expected)
    assert judged["verdict"].tolist() == expected["verdict"].tolist()
    np.testing.assert_allclose(judged[["score", "probability"]], expected[["score", "probability"]], rtol=1e-4)


def test_a_folder_is_replaced_only_when_asked_and_keeps_other_files(tmp_path):
    convert(False).save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        convert(True).save(tmp_path)
    assert not load(tmp_path).model.use_inverse_triples
    convert(True).save(tmp_path, overwrite=True)
    assert load(tmp_path).model.use_inverse_triples
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, monkeypatch, failing):
    convert(False).save(tmp_path / "old")
    for name in ("old", "new"):
        calls = iter(range(2))

        def fsync(_, calls=calls):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")

        monkeypatch.setattr(files.os, "fsync", fsync)
        with pytest.raises(OSError, match=r"Cannot write .*No space left"):
            convert(True).save(tmp_path / name, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
    assert not load(tmp_path / "old").model.use_inverse_triples


def test_missing_and_newer_folders(tmp_path):
    with pytest.raises(ModelFolderError, match="no such folder"):
        load(tmp_path / "none")
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(ModelFolderError, match=r"format version 2.*Upgrade"):
        load(tmp_path)
    shutil.copy(VERSION_1 / "model.json", tmp_path)
    with pytest.raises(ModelFolderError, match="safetensors is missing"):
        load(tmp_path)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(which=st.integers(0, 1), place=st.floats(0, 0.999), patch=st.binary(max_size=2), cut=st.booleans())
def test_any_damage_is_noticed_or_harmless(tmp_path, which, place, patch, cut):
    path = sorted(shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True).iterdir())[which]
    data = path.read_bytes()
    start = int(place * len(data))
    path.write_bytes(data[:start] + patch + (b"" if cut else data[start + 1 :]))
    try:
        loaded = load(tmp_path)
    except ModelFolderError:
        return
    original = load(VERSION_1)
    assert (loaded.report, loaded.classifier.slope) == (original.report, original.classifier.slope)
    assert loaded.entity_embeddings().equals(original.entity_embeddings())
    assert torch.equal(loaded.splits.known, original.splits.known)

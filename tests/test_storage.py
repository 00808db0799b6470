"""The model folder."""

import functools
import json
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import run_python, train
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pykeen.datasets import Nations

from pykeen_transa import ModelFolderError, TransA, files, from_pipeline, load
from pykeen_transa.features.paths import Paths
from pykeen_transa.storage import folder

VERSION_1 = Path(__file__).parent / "data" / "model-v1"


@functools.cache
def convert(inverse):
    """With inverse triples, the model also has the diagonal form and irreflexive relations."""
    options = {"metric_form": "diagonal", "metric_update": "step", "irreflexive": True} if inverse else {}
    result = train(options, dataset_kwargs={"create_inverse_triples": inverse})
    if inverse:
        result.model.irreflexive_rows[:4] = False
    return from_pipeline(result, Nations().validation, Nations().testing)


@pytest.fixture(params=[False, True], ids=["full", "diagonal"])
def trained(request):
    return convert(request.param)


ANSWERING = """
import sys
from pykeen_transa import load
from pykeen_transa.cli import main

*folders, queries = sys.argv[1:]
for folder in folders:
    load(folder).predict_many(queries, include_known=True).to_csv(f"{folder}.csv")
for command, *options in map(str.split, sys.stdin):
    main([command, folders[-1], *options], standalone_mode=False)
print([name for name in ("pykeen", "sklearn", "optuna", "scipy.stats") if name in sys.modules])
"""
QUESTIONS = """predict --head usa --relation ngo --reasons
discover --relation ngo
similar usa
explain --head usa --relation ngo --tail uk
evaluate
"""


def test_a_new_process_gives_the_same_answers_and_imports_no_pykeen(tmp_path):
    queries, models = (
        tmp_path / "queries.tsv",
        {tmp_path / "full": convert(False), tmp_path / "diagonal": convert(True)},
    )
    queries.write_text("usa\tngo\t?\n?\tngo\tuk\nusa\t?\tuk\n")
    for directory, trained in models.items():
        trained.save(directory)
    assert run_python(ANSWERING, *models, queries, input=QUESTIONS).splitlines()[-1] == "[]"
    for directory, trained in models.items():
        assert directory.with_suffix(".csv").read_text() == trained.predict_many(queries, include_known=True).to_csv()


def test_a_folder_keeps_everything_and_holds_no_pickle(trained, tmp_path):
    trained.save(tmp_path)
    loaded = load(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    assert loaded.report == trained.report
    assert loaded.evaluate(by="category").equals(trained.evaluate(by="category"))
    assert loaded.evaluate_classification().equals(trained.evaluate_classification())


def test_a_model_that_has_answered_can_be_pickled(trained, tmp_path):
    trained.save(tmp_path)
    loaded = load(tmp_path)
    answers, model = loaded.predict("usa", "ngo", reasons=True), loaded.model
    copy = pickle.loads(pickle.dumps(loaded))
    assert copy.predict("usa", "ngo", reasons=True).equals(answers)
    copy.model.entity_vectors.data.zero_()
    assert not copy.entity_embeddings().any(axis=None)
    assert model.entity_vectors.any()


def test_a_loaded_model_starts_afresh_from_random_vectors(trained, tmp_path):
    trained.save(tmp_path)
    loaded = load(tmp_path)
    model = loaded.model.reset_parameters_()
    assert model.entity_vectors.std() > 0
    assert model.relation_vectors.std() > 0
    # As after `fit`, the answers follow the model when it is trained on.
    model.entity_vectors.data += 1
    model.relation_vectors.data += 1
    assert np.array_equal(loaded.entity_embeddings(), model.entity_vectors.data)
    assert np.array_equal(loaded.relation_embeddings(), model.relation_vectors.data)


def test_version_1_opens():
    expected = pd.read_json(VERSION_1.with_name("model-v1-verdicts.json"), dtype=False, precise_float=True)
    judged = load(VERSION_1).classify(expected)
    assert judged["verdict"].tolist() == expected["verdict"].tolist()
    np.testing.assert_allclose(judged[["score", "probability"]], expected[["score", "probability"]], rtol=1e-4)


def test_version_2_opens_with_its_names(tmp_path):
    expected = pd.read_json(VERSION_1.with_name("model-v2-answers.json"), dtype=False)
    old = load(VERSION_1.with_name("model-v2"))
    old.save(tmp_path)
    for model in (old, load(tmp_path)):
        kept = expected.drop(columns=["score", "probability"])
        judged = model.classify(kept[["head", "relation", "tail"]])
        pd.testing.assert_frame_equal(judged[list(kept)], kept, check_dtype=False, atol=1e-4)
        assert model.predict("One", "is near", k=1)["tail"][0] == expected["tail"][0]
        assert model.labels.relation_names == {"near": "is near"}


@pytest.mark.parametrize("name", ["model-v2-evidence", "model-v2-no-hold-out"])
def test_version_2s_evidence_is_weighed_anew(name, tmp_path, caplog):
    expected = pd.read_json(VERSION_1.with_name(f"{name}.json"), dtype=False)
    old = load(VERSION_1.with_name(name))
    judged = old.classify(expected[["head", "relation", "tail"]])
    np.testing.assert_allclose(judged["distance"], expected["distance"], rtol=1e-5)
    assert old.reranker is not None
    assert (judged["verdict"] == expected["verdict"]).mean() > 0.85
    old.save(tmp_path)
    assert load(tmp_path).classify(expected[["head", "relation", "tail"]]).equals(judged)
    assert caplog.text.count("weighed anew") == 1


def test_version_3_gives_its_stored_answers():
    """If this fails, a feature's values have changed, and its family needs a new version."""
    expected = pd.read_json(VERSION_1.with_name("model-v3.json"), dtype=False)
    judged = load(VERSION_1.with_name("model-v3")).classify(expected[["head", "relation", "tail"]])
    np.testing.assert_allclose(judged["score"], expected["score"], atol=1e-3)


def test_a_new_version_of_a_family_refits_a_stored_reranker(monkeypatch, caplog):
    stored = load(VERSION_1.with_name("model-v3"))
    monkeypatch.setattr(Paths, "version", Paths.version + 1)
    monkeypatch.setattr(Paths, "describe", lambda self, tallies, _: torch.cat([tallies, tallies[:3]]))
    refitted = load(VERSION_1.with_name("model-v3"))
    assert "weighed anew" in caplog.text
    assert not torch.equal(refitted.reranker.weights.linear, stored.reranker.weights.linear)
    assert refitted.report["test"]["mrr"] > stored.report["test"]["mrr"] - 0.1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("training", lambda ids: ids + 10**6),
        ("training", lambda ids: ids - 1),
        ("validation", lambda ids: ids[:, [0, 0, 2]]),
        ("testing", lambda ids: ids[:, :2]),
        ("entity_vectors", lambda table: table[:-1]),
        ("irreflexive_rows", lambda rows: rows[:-1]),
        ("metric_weights", lambda table: table[:, :-1]),
        ("reranker.leading_rows", lambda rows: rows.repeat(2)),
    ],
)
def test_ids_and_tables_that_do_not_fit_are_refused(tmp_path, name, damage):
    description, tensors = folder.read(VERSION_1.with_name("model-v3"))
    del description["tensors_sha256"]
    folder.write(tmp_path, description, tensors | {name: damage(tensors[name])}, overwrite=False)
    with pytest.raises(ModelFolderError, match=f"`{name}` does not fit"):
        load(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
def test_each_rename_is_synced_to_its_folder(tmp_path, monkeypatch):
    def fsync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, (tmp_path / "model" / "model.json").exists()))

    synced = []
    monkeypatch.setattr(files.os, "fsync", fsync)
    convert(False).save(tmp_path / "model")
    assert synced[-1] == (tmp_path.stat().st_ino, True)
    convert(True).save(tmp_path / "model", overwrite=True)
    assert synced[-1][0] == synced[-3][0] == (tmp_path / "model").stat().st_ino


def test_a_folder_is_replaced_only_when_asked_and_keeps_other_files(tmp_path):
    convert(False).save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        convert(True).save(tmp_path)
    assert not load(tmp_path).model.use_inverse_triples
    convert(True).save(tmp_path, overwrite=True)
    assert load(tmp_path).model.use_inverse_triples
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("failing", [0, 2])
def test_a_full_disk_leaves_things_as_they_were(tmp_path, monkeypatch, failing):
    convert(False).save(tmp_path / "old")
    for name in ("old", "new"):
        calls = iter(range(3))  # The tensors, their folder, the manifest.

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
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(ModelFolderError, match=r"format version 4.*Upgrade"):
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


def test_a_folder_keeps_the_models_options(trained, tmp_path):
    trained.save(tmp_path)
    loaded = load(tmp_path)
    assert type(loaded.model) is TransA
    assert loaded.model.metric_rule == trained.model.metric_rule
    assert loaded.model.entity_representations[0].constrainer is torch.nn.functional.normalize
    assert torch.equal(loaded.model.metric_weights, trained.model.metric_weights)
    loops = torch.tensor([[0, relation, 0] for relation in range(5)])
    assert torch.equal(loaded.model.predict_hrt(loops), trained.model.predict_hrt(loops))


def test_loading_draws_no_random_numbers_and_takes_a_device(monkeypatch):
    state = torch.get_rng_state()
    monkeypatch.setattr(torch, "set_rng_state", None)  # Putting it back would disturb another thread's run.
    assert load(VERSION_1, device="meta").model.metric_weights.is_meta
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="CUDA device"):
        load(VERSION_1, device="cuda:99")
    with pytest.raises(ValueError, match="'gpu' is no torch device"):
        load(VERSION_1, device="gpu")


def write_number(directory, number, overwrite):
    folder.write(directory, {"number": number}, {"numbers": torch.full((999,), number)}, overwrite)


def read_number(directory):
    description, tensors = folder.read(directory)
    assert (tensors["numbers"] == description["number"]).all()
    return description["number"]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("overwrite", [False, True])
def test_writers_at_once_leave_one_whole_model(tmp_path, exists, overwrite):
    def write(directory, number):
        start.wait()
        try:
            write_number(directory, number, overwrite)
        except FileExistsError:
            return None
        return number

    start, directories = threading.Barrier(3), [tmp_path / str(i) for i in range(8)]
    for directory in directories:
        if exists:
            directory.mkdir()
        with ThreadPoolExecutor(3) as pool:
            written = set(pool.map(write, [directory] * 3, range(3))) - {None}
        assert len(written) == (3 if overwrite else 1)
        assert read_number(directory) in written
        assert len(list(directory.iterdir())) == 2
    assert set(tmp_path.iterdir()) == set(directories)


def test_a_reader_that_is_overtaken_by_a_writer_gets_the_new_model(tmp_path, monkeypatch):
    def overtaken(directory):
        description = read_description(directory)
        if description["number"] < 2:
            write_number(directory, description["number"] + 1, overwrite=True)
        return description

    write_number(tmp_path, 0, overwrite=False)
    read_description = folder.read_description
    monkeypatch.setattr(folder, "read_description", overtaken)
    assert read_number(tmp_path) == 2

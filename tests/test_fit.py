"""`fit` and `tune`: splits, the best epoch, faults and odd graphs."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_state, assert_valid_matrices
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pykeen.datasets import Nations
from pykeen.datasets.nations import NATIONS_TRAIN_PATH as NATIONS

import pykeen_transa
from pykeen_transa import fitting, load, tune
from pykeen_transa.training.run import Run


def fit(triples=NATIONS, directory=None, **options):
    return pykeen_transa.fit(triples, directory, **{"epochs": 4, "embedding_dim": 8, "progress": False} | options)


def test_a_seed_repeats_exactly_from_any_form_of_the_triples():
    factory = Nations().training
    first = fit(seed=1)
    for form in (
        factory,
        factory.triples[::-1],
        pd.DataFrame(factory.triples[:, ::-1], columns=["tail", "relation", "head"]),
    ):
        assert_same_state(fit(form, seed=1).model, first.model)
    assert not torch.equal(fit(seed=2).splits.testing, first.splits.testing)


def test_given_parts_are_kept_but_for_leaks(caplog):
    validation = [*Nations().validation.triples, Nations().training.triples[0], ["mars", "ngo", "usa"]]
    report = fit(validation=validation, testing=Nations().testing).report
    assert (report["validation"]["triples"], report["validation"]["unseen"]) == (199, 1)
    assert report["test"]["triples"] == 201
    assert "Left out 1 validation triples" in caplog.text


@pytest.mark.parametrize(("mrrs", "epochs", "best"), [([0.1, 0.5, 0.2, 0.3], 4, 2), ([0.5] + [0.1] * 19, 10, 1)])
def test_the_best_epoch_is_kept(monkeypatch, mrrs, epochs, best):
    seen = []

    def validate(model):
        seen.append(model.metric_matrices.clone())
        return mrrs[len(seen) - 1]

    monkeypatch.setattr(fitting, "_validator", lambda _: validate)
    trained = fit(epochs=len(mrrs))
    assert (trained.report["epochs"], trained.report["best_epoch"]) == (epochs, best)
    assert torch.equal(trained.model.metric_matrices, seen[best - 1])


def test_a_tiny_graph_trains_and_says_that_it_was_not_evaluated(caplog):
    trained = fit([["a", "likes", "b"], ["b", "likes", "c"], ["a", "is", "a"], ["b", "is", "b"]])
    assert "not evaluated" in caplog.text
    assert trained.predict("c", "likes")["tail"].isin(["a", "b"]).all()
    assert "c" in trained.predict("c", "is")["tail"].tolist()


@settings(max_examples=20)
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
        trained = fit(rows, embedding_dim=dim)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_valid_matrices(trained.model.metric_matrices)
    assert np.isfinite(trained.classify(rows)[["score", "probability"]]).all(axis=None)
    # With all entities at one point, everything ties, and nothing may come first for it.
    trained.model.entity_vectors.data.zero_()
    assert (trained.rank(rows, include_trained=True).ranks["raw"] == (trained.model.num_entities + 1) / 2).all()


def test_a_diverging_run_says_so():
    config = {"pipeline": {"optimizer": "sgd", "optimizer_kwargs": {"lr": 1e30}, "model_kwargs": {"power_norm": True}}}
    with pytest.raises(RuntimeError, match="diverged in epoch 1"):
        fit(config=config)


def test_a_taken_or_unwritable_folder_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "train", None)
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError, match="exists already"):
        fit(directory=tmp_path)
    with pytest.raises(OSError, match="Cannot write in"):
        fit(directory=tmp_path / "file" / "model")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "model.checkpoint.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"Cannot write .*model.checkpoint: No space left"):
        fit(directory=tmp_path / "model")


def test_ctrl_c_keeps_the_best_epoch_and_the_run_resumes(tmp_path, monkeypatch):
    def interrupt(self, epoch, **_):
        if epoch == 3:
            raise KeyboardInterrupt

    folder = tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr(Run, "post_batch", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(directory=folder)
    assert load(folder).report["interrupted"]
    assert load(folder).report["epochs"] == 2
    with pytest.raises(FileExistsError, match="unfinished run"):
        fit(directory=folder)
    with pytest.raises(ValueError, match="embedding_dim was 8 and is now 9"):
        fit(directory=folder, resume=True, embedding_dim=9)
    with pytest.raises(ValueError, match=r"the set of training triples was 1,4\d\d with"):
        fit(Nations().training.triples[1:], folder, resume=True)
    fit(directory=folder, resume=True)
    assert_same_state(load(folder).model, fit().model)
    assert list(tmp_path.iterdir()) == [folder]


KILLED_RUNS = """
import os, signal, sys, pykeen_transa, torch._dynamo
from pykeen_transa import files, fitting
from pykeen_transa.training import run
run._CHECKPOINT_SHARE = float("inf")
for moment in sys.argv[3:]:
    if not os.fork():
        kill, syncs = lambda: os.kill(os.getpid(), signal.SIGKILL), iter(range(1, 99))
        run.Run.post_batch = lambda self, epoch, **_: moment == "epoch" and epoch == 3 and kill()
        # Four checkpoints are synced, then the model's tensors, then its manifest.
        files.os.fsync = lambda _: next(syncs) == {"checkpoint": 3, "tensors": 5, "manifest": 6}.get(moment) and kill()
        pykeen_transa.fit(sys.argv[1], f"{sys.argv[2]}/{moment}", epochs=4, embedding_dim=8, overwrite=True)
        os._exit(0)
    assert os.wait()[1] == signal.SIGKILL, moment
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
def test_killed_runs_resume_to_the_unbroken_result(tmp_path):
    moments, earlier, unbroken = ["epoch", "checkpoint", "tensors", "manifest"], fit(seed=5), fit()
    for moment in moments:
        earlier.save(tmp_path / moment)
    subprocess.run([sys.executable, "-c", KILLED_RUNS, NATIONS, tmp_path, *moments], check=True, capture_output=True)
    for moment in moments:
        assert_same_state(load(tmp_path / moment).model, earlier.model)
        fit(directory=tmp_path / moment, resume=True, overwrite=True)
        assert_same_state(load(tmp_path / moment).model, unbroken.model)
        assert len(list((tmp_path / moment).iterdir())) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(moments)


def test_two_processes_fill_one_study_whose_best_trial_replays(tmp_path):
    command = [sys.executable, "-m", "pykeen_transa", "tune", NATIONS, "-o", tmp_path, "--trials", "3", "--epochs", "2"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    workers = [subprocess.Popen([*command, "--seed", "7"], env=environment) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    trials = tune(NATIONS, tmp_path, trials=1, epochs=2, seed=7)
    assert sorted(trials["trial"]) == list(range(7))
    assert trials["optimizer.lr"].nunique() == 7
    assert json.loads((tmp_path / "best.json").read_text())["metadata"]["validation_mrr"] == trials["mrr"][0]

    replayed = pykeen_transa.fit(NATIONS, config=tmp_path / "best.json", progress=False)
    assert fitting._validator(replayed.splits)(replayed.model) == pytest.approx(trials["mrr"][0], abs=2e-3)
    assert "usa" in replayed.labels.entities
    with pytest.raises(ValueError, match="other triples, another seed"):
        tune(NATIONS, tmp_path, epochs=2)

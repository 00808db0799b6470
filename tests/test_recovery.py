"""No run and no finished model is lost: to Ctrl-C, a crash, a closed pipe, or another run."""

import functools
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from pykeen.datasets import Nations
from pykeen.datasets.nations import NATIONS_TRAIN_PATH as NATIONS
from test_fit import fit

import pykeen_transa
from pykeen_transa import files, fitting, load
from pykeen_transa.search.engine import rank
from pykeen_transa.training import checkpoint, monitor, settings
from pykeen_transa.training.checkpoint import Checkpoint
from pykeen_transa.training.monitor import Monitor

RUN_VERSION_1 = Path(__file__).parent / "data" / "run-v1"


@functools.cache
def unbroken(seed=0):
    return fit(seed=seed)


def assert_same_weights(first, second):
    """A folder does not keep the running means of the rule for each step."""
    for name in ("entity_vectors", "relation_vectors", "metric_weights"):
        assert torch.equal(getattr(first, name), getattr(second, name))


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def interrupted_fit(monkeypatch):
    """Runs `fit` until a Ctrl-C in its third epoch."""

    def run(directory, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Monitor, "post_batch", lambda _, epoch, **__: epoch == 3 and press_ctrl_c())
            with pytest.raises(KeyboardInterrupt):
                fit(directory=directory, **options)

    return run


def test_a_taken_or_unwritable_folder_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "train", None)
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError, match="exists already"):
        fit(directory=tmp_path)
    with pytest.raises(OSError, match="Cannot write in"):
        fit(directory=tmp_path / "file" / "model")


def test_a_second_run_into_a_busy_folder_is_refused(tmp_path, monkeypatch):
    def second_run(*_, **__):
        monkeypatch.setattr(monitor, "train", None)
        with pytest.raises(FileExistsError, match="Another run is training"):
            fit(directory=tmp_path / "model", overwrite=True)
        refusals.append(True)

    refusals = []
    monkeypatch.setattr(Monitor, "post_train", second_run)
    fit(directory=tmp_path / "model", epochs=1)
    assert refusals
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "model.checkpoint.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"Cannot write .*model.checkpoint: No space left"):
        fit(directory=tmp_path / "model")


def test_ctrl_c_keeps_the_best_epoch_and_the_run_resumes(tmp_path, interrupted_fit, monkeypatch, caplog):
    folder, expected = tmp_path / "model", unbroken(seed=5)
    interrupted_fit(folder, seed=5)
    assert load(folder).report["epochs"] == 2
    assert "holds a partly trained model" in caplog.text
    with pytest.raises(FileExistsError, match="unfinished run"):
        fit(directory=folder)
    with pytest.raises(ValueError, match="embedding_dim was 8 and is now 9"):
        fit(directory=folder, resume=True, embedding_dim=9)
    with pytest.raises(ValueError, match=r"the set of training triples was 1,4\d\d with"):
        fit(Nations().training.triples[9:], folder, resume=True)

    monkeypatch.setattr(settings, "choose", None)  # Our defaults may have changed meanwhile.
    pykeen_transa.fit(NATIONS, folder, resume=True, progress=False)
    caplog.clear()
    assert_same_weights(load(folder).model, expected.model)
    assert load(folder).reranker is None
    assert "partly" not in caplog.text
    assert list(tmp_path.iterdir()) == [folder]


def test_ctrl_c_under_overwrite_keeps_the_finished_model(tmp_path, interrupted_fit):
    folder = tmp_path / "model"
    unbroken(seed=5).save(folder)
    interrupted_fit(folder, overwrite=True)
    assert_same_weights(load(folder).model, unbroken(seed=5).model)
    fit(directory=folder, resume=True)
    assert_same_weights(load(folder).model, unbroken().model)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_after_the_last_epoch_loses_nothing(tmp_path, monkeypatch, presses):
    def calibrate(*arguments, **options):
        for _ in range(presses):
            press_ctrl_c()
        return original(*arguments, **options)

    folder, expected, original = tmp_path / "model", unbroken(), fitting.calibrate_and_measure
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "calibrate_and_measure", calibrate)
        with pytest.raises(KeyboardInterrupt):
            fit(directory=folder)
        if presses == 1:
            assert fit().report == expected.report
    assert folder.exists() == (presses == 1)
    if presses == 2:
        monkeypatch.setattr(Monitor, "post_batch", None)  # No epoch is run again.
        fit(directory=folder, resume=True)
    assert load(folder).report == expected.report
    assert_same_weights(load(folder).model, expected.model)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_closed_pipe_does_not_end_the_run(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w"), write_through=True) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", pipe)
        fit(directory=tmp_path / "model", epochs=1, progress=True)
    assert not load(tmp_path / "model").report["interrupted"]


def test_a_writable_folder_inside_a_read_only_one(tmp_path, interrupted_fit, monkeypatch):
    def probe(dir, **options):  # Permissions would not stop root.
        if dir == tmp_path:
            raise OSError(30, "Read-only file system")
        return temporary_file(dir=dir, **options)

    folder, temporary_file = tmp_path / "model", files.tempfile.TemporaryFile
    folder.mkdir()
    untouched = tmp_path.stat().st_mtime_ns
    monkeypatch.setattr(files.tempfile, "TemporaryFile", probe)
    interrupted_fit(folder)
    assert (folder / "fit.checkpoint").exists()
    fit(directory=folder, resume=True)
    assert_same_weights(load(folder).model, unbroken().model)
    assert len(os.listdir(folder)) == 2
    assert tmp_path.stat().st_mtime_ns == untouched


def test_a_config_with_an_optimizer_without_state_resumes(tmp_path, interrupted_fit):
    config = {"pipeline": {"optimizer": "sgd", "optimizer_kwargs": {"lr": 0.1}}}
    interrupted_fit(tmp_path / "model", config=config)
    assert_same_weights(fit(directory=tmp_path / "model", resume=True).model, fit(config=config).model)


def test_a_checkpoint_of_format_1_resumes_to_the_result_of_its_release(tmp_path):
    shutil.copy(RUN_VERSION_1 / "model.checkpoint", tmp_path)
    trained = pykeen_transa.fit(NATIONS, tmp_path / "model", resume=True, progress=False)
    assert (trained.report["epochs"], len(trained.splits.testing)) == (4, 80)
    ranks = [rank(trained.model, trained.splits.testing, side, trained.splits.known) for side in ("head", "tail")]
    mrr = torch.cat([each.filtered.realistic for each in ranks]).reciprocal().mean()
    assert mrr == pytest.approx(0.3418, abs=0.002)


def test_checkpoints_hold_cudas_random_state(tmp_path, monkeypatch):
    cuda, restored = torch.device("cuda:1"), []
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: torch.tensor([device.index]))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: restored.append((state.item(), device)))
    monkeypatch.setattr(monitor, "cuda_random_state", lambda _: checkpoint.cuda_random_state(cuda))
    monkeypatch.setattr(fitting, "calibrate_and_measure", None)
    with pytest.raises(TypeError):
        fit(directory=tmp_path / "model", epochs=1)
    saved = Checkpoint.read(tmp_path / "model.checkpoint")
    for device in (torch.device("cpu"), cuda):
        checkpoint.restore_random_states(saved, device)
    assert restored == [(1, cuda)]


def test_damaged_and_newer_checkpoints(tmp_path):
    for content, message in (({"format_version": 3}, "newer release"), ([1], "is damaged")):
        torch.save(content, tmp_path / "model.checkpoint")
        with pytest.raises(ValueError, match=message):
            fit(directory=tmp_path / "model", resume=True)


KILLED_RUNS = """
import os, signal, sys, pykeen_transa, torch._dynamo
from pykeen_transa import files
from pykeen_transa.training import monitor
monitor._CHECKPOINT_SHARE = float("inf")
options = {"overwrite": True, "evidence": False}
for moment in sys.argv[3:]:
    if not os.fork():
        kill, syncs = lambda: os.kill(os.getpid(), signal.SIGKILL), iter(range(1, 99))
        monitor.Monitor.post_batch = lambda self, epoch, **_: moment == "epoch" and epoch == 3 and kill()
        # Four checkpoints are synced, then the model's tensors, then its manifest, and after each its folder.
        files.os.fsync = lambda _: next(syncs)== {"checkpoint": 5, "tensors": 9, "manifest": 11}.get(moment) and kill()
        pykeen_transa.fit(sys.argv[1], f"{sys.argv[2]}/{moment}", epochs=4, embedding_dim=8, **options)
        os._exit(0)
    assert os.wait()[1] == signal.SIGKILL, moment
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
def test_killed_runs_resume_to_the_unbroken_result(tmp_path):
    moments, earlier = ["epoch", "checkpoint", "tensors", "manifest"], unbroken(seed=5)
    for moment in moments:
        earlier.save(tmp_path / moment)
    subprocess.run([sys.executable, "-c", KILLED_RUNS, NATIONS, tmp_path, *moments], check=True, capture_output=True)
    for moment in moments:
        assert_same_weights(load(tmp_path / moment).model, earlier.model)
        fit(directory=tmp_path / moment, resume=True)
        assert_same_weights(load(tmp_path / moment).model, unbroken().model)
        assert len(list((tmp_path / moment).iterdir())) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(moments)

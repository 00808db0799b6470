"""TransA by name from each kind of install, outside the checkout. `make test-installs` runs this; it takes minutes.

Each install goes into an environment of its own, which borrows only the dependencies of the running one.
"""

import json
import pkgutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pykeen
import pytest

import pykeen_transa

ROOT = Path(__file__).parents[2]
SUBPACKAGES = [module.name for module in pkgutil.iter_modules(pykeen.__path__) if module.ispkg]
OUR_MODULES = [module.name for module in pkgutil.iter_modules([str(ROOT / "src/pykeen_transa/plugin")])]
FIRST_IMPORTS = [
    *(f"import pykeen.{name}" for name in [*SUBPACKAGES, "cli", "losses", "predict", "models.cli"]),
    "import pykeen_transa",
    *(f"from pykeen_transa import {name}" for name in dir(pykeen_transa)),
    *(f"import pykeen_transa.plugin.{name}" for name in OUR_MODULES),
    "import pykeen_transa.plugin.patches.training_hook",
    "import torch; torch.load('model.pkl', weights_only=False)",
]
# Importing torch takes most of the time, so each order runs in a fork of one interpreter that has not seen PyKEEN.
ORDERS = """
import os, sys, traceback, numpy, optuna, pandas, scipy.stats, sklearn.metrics, torch, torch._dynamo
failed = []
for first in sys.argv[1:]:
    if not os.fork():
        try:
            exec(first)
            from pykeen import evaluation, models, nn, sampling, training
            import pykeen.cli
            for resolver in models.model_resolver, nn.interaction_resolver, evaluation.evaluator_resolver:
                resolver.lookup("TransA")
            training.callback_resolver.lookup("TransA"), sampling.negative_sampler_resolver.lookup("mixed")
            assert training.TrainingLoop.train.__code__.co_name == "_train_with_callback"
            training.training_loop_resolver.lookup("shared")
            assert pykeen.cli.train.commands["transa"].callback.func.__module__.startswith("pykeen_transa")
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.wait()[1]:
        failed.append(first)
assert not failed, failed
"""
PIPELINES = """
from pykeen.ablation import ablation_pipeline
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline
result = pipeline(model="TransA", dataset="Nations")
assert result.model.metric_matrices.triu(1).max() > 0
result.save_model("model.pkl")
study = hpo_pipeline(model="TransA", dataset="Nations", n_trials=1, epochs=1).study
assert "model.metric_start" in study.best_params
ablation_pipeline(
    "Nations", "ablation", "TransA", "NSSA", "Adam", "sLCWA", epochs=1, n_trials=1, best_replicates=1,
    model_to_training_loop_to_training_kwargs={"TransA": {"sLCWA": {"batch_size": 512}}},
)
"""
# `pykeen optimize` has no option for the number of epochs, and would draw up to 1,000.
BRIEF_PYKEEN = """
from pykeen import cli, training
training.TrainingLoop.hpo_default = {"num_epochs": {"type": int, "low": 1, "high": 2}}
cli.main()
"""


@pytest.fixture(scope="module", params=["wheel", "editable", "git"])
def installed(request, tmp_path_factory):
    """Install the last commit. Return its folder, and a function that runs a program there."""
    folder = tmp_path_factory.mktemp(request.param)

    def run(*command):
        result = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr[-5000:]
        assert "could not be added" not in result.stderr
        return result.stdout

    venv.create(folder / "env", symlinks=True)
    python, borrowed = folder / "env/bin/python", folder / "borrowed"
    borrowed.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "pykeen_transa" not in entry.name:
            (borrowed / entry.name).symlink_to(entry)
    next(folder.glob("env/lib/*/site-packages")).joinpath("borrowed.pth").write_text(str(borrowed))
    assert run(python, "-c", "import importlib.util as u; print(u.find_spec('pykeen_transa'))") == "None\n"

    run("git", "clone", ROOT, "clone")
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *offline, "./clone")
    source = {"wheel": folder.glob("*.whl"), "editable": ["-e", "clone"], "git": [f"git+{(folder / 'clone').as_uri()}"]}
    run(python, "-m", "pip", "install", *offline, *source[request.param])
    run(python, "-c", PIPELINES)
    return folder, lambda *arguments: run(python, *arguments)


def test_pipelines(installed):
    assert list(installed[0].glob("ablation/**/trained_model.pkl"))


def test_import_orders(installed):
    installed[1]("-c", ORDERS, *FIRST_IMPORTS)


def test_commands(installed):
    folder, python = installed
    assert "pykeen_transa.plugin.TransA" in python("-m", "pykeen", "ls", "models")
    assert "hits_at_10" in python("-m", "pykeen", "train", "transa", "--dataset", "nations", "-n", 1)
    python("-c", BRIEF_PYKEEN, "optimize", "transa", "nations", "--n-trials", 1, "-o", "study")
    assert (folder / "study/best_pipeline/pipeline_config.json").exists()
    (folder / "run.json").write_text(
        json.dumps({"metadata": {}, "pipeline": {"model": "TransA", "dataset": "Nations"}})
    )
    python("-m", "pykeen", "experiments", "run", "run.json", "-d", "experiment")
    assert list(folder.glob("experiment/**/results.json"))

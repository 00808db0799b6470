"""Finding TransA by name. `make test-installs` tries every import order and kind of install."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from helpers import random_graph, random_model, run_python
from pykeen.cli import main
from pykeen.datasets.nations import NATIONS_TRAIN_PATH
from pykeen.pipeline import pipeline

import pykeen_transa

TRANSE_RUN = """
import hashlib, pykeen.datasets
from pykeen.pipeline import pipeline
{first}
result = pipeline(model="TransE", dataset="Nations", epochs=1, random_seed=1, use_tqdm=False)
weights = b"".join(tensor.numpy().tobytes() for tensor in result.model.state_dict().values())
print(hashlib.md5(weights).hexdigest(), result.get_metric("mrr"), sorted(pykeen.datasets.dataset_resolver.options))
"""


def pykeen_command(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_other_models_are_untouched_and_survive_a_broken_plugin():
    first = """
import sys
from pykeen.training import TrainingLoop
train = TrainingLoop.train
pipeline(model="TransA", dataset="Nations", epochs=1, use_tqdm=False)
assert TrainingLoop.train is train, "no constructor may patch PyKEEN"
assert "numba" not in sys.modules, "a small graph must not wait for a kernel"
assert type(pykeen) is type(sys)
"""
    sabotage = """
import sys
class Broken:
    def find_spec(name, *_):
        if name.startswith("pykeen_transa.plugin"):
            raise ZeroDivisionError
sys.meta_path.insert(0, Broken)
import pykeen.cli
assert "transa" not in pykeen.models.model_resolver.options
"""
    assert run_python(TRANSE_RUN.format(first=first)) == run_python(sabotage + TRANSE_RUN.format(first=""))


def test_importing_our_own_functions_first():
    code = "from pykeen_transa import top_k\nfrom pykeen.evaluation import evaluator_resolver as r\n"
    assert run_python(code + "print(r.lookup('TransA').__name__)") == "TransAEvaluator\n"


def test_an_unpickled_model_adapts_with_no_import_of_ours(tmp_path):
    graph = random_graph()
    torch.save((random_model(graph), graph), tmp_path / "model.pkl")
    code = """
import sys, torch
model, graph = torch.load(sys.argv[1], weights_only=False)
from pykeen.training import SLCWATrainingLoop
SLCWATrainingLoop(model=model, triples_factory=graph).train(graph)
print(model.metric_matrices.triu(1).max().item())
"""
    assert float(run_python(code, tmp_path / "model.pkl")) > 0


def test_kernels_run_with_nowhere_to_cache_them_and_in_a_forked_worker(tmp_path):
    package = shutil.copytree(
        Path(pykeen_transa.__file__).parent, tmp_path / "pykeen_transa", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in a folder's place stops even root from writing.
    blocked = package / "ops" / "backends" / "numba" / "__pycache__"
    blocked.touch()
    code = """
import torch
from pykeen_transa.ops import pairwise
def score(*_):
    queries, candidates = torch.ones(9, 32), torch.zeros(9000, 32)
    return pairwise.pairwise_distances(queries, torch.zeros(9).long(), torch.eye(32)[None], candidates)
workers = torch.utils.data.DataLoader([0], collate_fn=score, num_workers=1, multiprocessing_context="fork")
print(pairwise.__file__, score().unique().tolist(), next(iter(workers)).unique().tolist())
"""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = run_python(code, cwd=tmp_path, env=environment | {"XDG_CACHE_HOME": str(blocked), "HOME": str(blocked)})
    assert output.split() == [str(package / "ops" / "pairwise.py"), "[32.0]", "[32.0]"]


@pytest.mark.parametrize("kind", ["models", "evaluators"])
def test_pykeen_ls(kind):
    result = pykeen_command("ls", kind)
    assert "transa" in result.stdout.lower().replace("translat", "")
    assert "TransA" not in result.stderr


@pytest.mark.parametrize("inverse", [False, True])
def test_pykeen_train_with_own_files_equals_the_python_api(tmp_path, inverse):
    # The test file has few of the labels, so numbering it on its own would give other ids.
    lines = Path(NATIONS_TRAIN_PATH).read_text().splitlines(keepends=True)
    training, testing = tmp_path / "train.tsv", tmp_path / "test.tsv"
    training.write_text("".join(lines[:-20]))
    testing.write_text("".join(lines[-20:]))
    options = ["--random-seed", 3, "-n", 2, "--metric-update", "paper", "--output-directory", tmp_path]
    pykeen_command("train", "transa", "-t", training, "-q", testing, *options, *["-I"] * inverse)
    expected = pipeline(
        training=str(training),
        testing=str(testing),
        dataset_kwargs={"create_inverse_triples": inverse},
        model="TransA",
        model_kwargs={"metric_update": "paper"},
        epochs=2,
        random_seed=3,
    )
    assert expected.model.use_inverse_triples == inverse
    assert json.loads((tmp_path / "results.json").read_text())["metrics"] == expected.metric_results.to_dict()


def test_every_public_name_loads():
    assert all(getattr(pykeen_transa, name).__name__ == name for name in dir(pykeen_transa))
    assert not hasattr(pykeen_transa, "TransB")

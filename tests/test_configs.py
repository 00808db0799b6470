"""The shipped experiments."""

import pandas as pd
import pytest
from pykeen.pipeline import pipeline_from_config, replicate_pipeline_from_config

from pykeen_transa import TransA, experiment
from pykeen_transa.training import configs, settings

SETS = [name for name in configs.experiment_names() if (configs.CONFIGS / f"{name}.json").exists()]


def on_nations(name):
    config = experiment(name)
    return config | {"pipeline": settings.override(config["pipeline"], 4, 1, None) | {"dataset": "Nations"}}


@pytest.mark.parametrize("name", [*SETS, "codex-s-paper", "wn11-fixed", "fb13-published", "wn18-published"])
def test_they_run_in_pykeen(name):
    update = pipeline_from_config(on_nations(name), use_tqdm=False).model.metric_rule.update
    if name in SETS:
        assert update in ("step", "loss")
    else:
        assert update == name.rpartition("-")[2].replace("published", "once")


@pytest.mark.parametrize("name", SETS)
def test_the_baselines_have_none_of_our_additions(name):
    published, defaults = (experiment(f"{name}-{baseline}")["pipeline"] for baseline in configs.BASELINES)
    assert not {"irreflexive", "metric_mirrors", "metric_form"} & published["model_kwargs"].keys()
    assert (published["negative_sampler"], published["optimizer"]) == ("bernoulli", "SGD")
    assert not {"model_kwargs", "loss", "optimizer", "training_loop"} & defaults.keys()


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("control", ["fixed", "paper"])
def test_a_control_gets_the_same_dimension_negatives_and_epochs(name, control):
    own, other = (experiment(each)["pipeline"] for each in (name, f"{name}-{control}"))
    assert other["model_kwargs"]["metric_update"] == control
    assert other["model_kwargs"]["embedding_dim"] == own["model_kwargs"]["embedding_dim"]
    assert {key for key in own if own[key] != other[key]} <= {"model_kwargs", "optimizer_kwargs"}


@pytest.mark.parametrize("name", ["fb15k", "fb15k237"])
def test_a_quick_run_ends_with_its_schedule(name):
    own, quick = (experiment(each)["pipeline"] for each in (name, f"{name}-quick"))
    epochs = quick["training_kwargs"]["num_epochs"]
    assert epochs < own["training_kwargs"]["num_epochs"]
    assert quick == settings.override(own, None, epochs, None)


@pytest.mark.parametrize("name", SETS)
def test_the_default_hpo_ranges_cover_them(name):
    options = experiment(name)["pipeline"]["model_kwargs"]
    for option, limits in TransA.hpo_default.items():
        if option in options:
            assert limits["low"] <= options[option] <= limits["high"]


def test_replication_compares_with_our_results(tmp_path):
    replicate_pipeline_from_config(on_nations("codex-s"), tmp_path, 1, save_replicates=False, use_tqdm=False)
    assert pd.read_csv(tmp_path / "comparison.tsv", sep="\t")["difference"].notna().all()

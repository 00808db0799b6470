"""The pipeline's options: ours for a graph's size, or an experiment file's."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from .splits import Splits

#: What an experiment says about its data. Ours come from the caller instead.
_DATA_KEYS = ("dataset", "training", "validation", "testing")


#: What a study varies: each option between these multiples of our own setting.
_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "model": {"embedding_dim": (0.5, 1.5), "metric_rate": (0.5, 3), "metric_prior": (0.5, 100)},
    "optimizer": {"lr": (0.5, 2), "weight_decay": (0.25, 3)},
    "negative_sampler": {"num_negs_per_pos": (0.5, 2), "loops": (0.1, 4)},
}


def choose(splits: Splits) -> dict[str, Any]:
    """Return the options that did best across the benchmark graphs, scaled to this one."""
    triples, entities, relations = len(splits.training), len(splits.labels.entities), len(splits.labels.relations)
    epochs = min(100, max(20, round(3e6 / triples)))
    return {
        "model": "TransA",
        "model_kwargs": {"embedding_dim": 64, "entity_constrainer": None, "metric_rate": 0.1, "metric_prior": 20.0},
        "dataset_kwargs": {"create_inverse_triples": True},
        "loss": "CrossEntropy",
        "negative_sampler": "mixed",
        "negative_sampler_kwargs": {"num_negs_per_pos": 16, "side": "tail", "loops": 0.05},
        "optimizer": "Adam",
        "optimizer_kwargs": {"lr": 0.03, "weight_decay": 0.1, "decoupled_weight_decay": True, "fused": True},
        "lr_scheduler": "CosineAnnealing",
        "lr_scheduler_kwargs": {"T_max": epochs},
        "training_kwargs": {"num_epochs": epochs, "batch_size": 1024},
    }


def study_options(base: Mapping[str, Any]) -> dict[str, Any]:
    """Return `hpo_pipeline`'s options for a search around `base`. No trial takes more than a few times as long."""
    options = {key: value for key, value in base.items() if key not in ("dataset_kwargs", "random_seed")}
    for part, factors in _RANGES.items():
        own = base[f"{part}_kwargs"]
        options[f"{part}_kwargs"] = {key: value for key, value in own.items() if key not in factors}
        options[f"{part}_kwargs_ranges"] = {
            key: {
                "type": type(own[key]),
                "low": type(own[key])(low * own[key]),
                "high": type(own[key])(high * own[key]),
                "log": True,
            }
            for key, (low, high) in factors.items()
            if key in own
        }
    options["training_kwargs"] = base["training_kwargs"] | {"use_tqdm": False}
    options["model_kwargs"] |= {"metric_start": base["model_kwargs"].get("metric_start", "identity")}
    return options | {
        "training_loop_kwargs": {"automatic_memory_optimization": False},
        "evaluator": "TransA",
        "evaluation_kwargs": {"use_tqdm": False},
        "metric": "mrr",
    }


def read_experiment(config: str | PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Return a PyKEEN experiment's metadata, its dataset, and its other pipeline options."""
    try:
        content = config if isinstance(config, Mapping) else json.loads(Path(config).read_bytes())
        options = {key: value for key, value in content["pipeline"].items() if key not in _DATA_KEYS}
        model = options.setdefault("model", "TransA")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{config} is not a PyKEEN experiment in JSON, with a 'pipeline': {error!r}") from None
    if str(model).lower() != "transa":
        raise ValueError(f"{config} is an experiment for {model}, not for TransA")
    return {"metadata": content.get("metadata", {}), "pipeline": options, "dataset": content["pipeline"].get("dataset")}


def override(options: Mapping[str, Any], dim: int | None, epochs: int | None, seed: int | None) -> dict[str, Any]:
    """Return the options with whichever of these is given. The number of epochs and a seed are always set."""
    options = {"random_seed": 0, **options, **({} if seed is None else {"random_seed": seed})}
    training = {"num_epochs": options.pop("epochs", 5)} | options.get("training_kwargs", {})
    options["training_kwargs"] = training | ({} if epochs is None else {"num_epochs": epochs})
    if epochs is not None and "T_max" in options.get("lr_scheduler_kwargs", {}):
        options["lr_scheduler_kwargs"] = options["lr_scheduler_kwargs"] | {"T_max": epochs}
    if dim is not None:
        options["model_kwargs"] = options.get("model_kwargs", {}) | {"embedding_dim": dim}
    return options

"""The pipeline's options: ours for a graph's size, or an experiment file's."""

import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from ..graph.labels import is_among
from ..graph.splits import Splits

#: What an experiment says about its data. Ours come from the caller instead.
_DATA_KEYS = ("dataset", "training", "validation", "testing")


#: From this many entities on, a step that touches every row costs more than dense Adam gains.
SPARSE_FROM = 200_000
#: The dimension shrinks to keep all matrices within this many numbers.
_MATRIX_ENTRIES = 10**8
#: From this share of triples that also hold backwards, an eighth of the dimensions is mirrored.
_SYMMETRIC = 0.05
#: What a study varies: each option between these multiples of our own setting.
_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "model": {"embedding_dim": (0.5, 1.5), "metric_rate": (0.5, 3), "metric_prior": (0.5, 100)},
    "loss": {"margin": (0.5, 1.5)},
    "optimizer": {"lr": (0.5, 2), "weight_decay": (0.25, 3)},
    "negative_sampler": {"num_negs_per_pos": (0.5, 2), "loops": (0.1, 4)},
}


def choose(splits: Splits) -> dict[str, Any]:
    """Return the options that did best across the benchmark graphs, scaled to this one."""
    triples, entities, relations = len(splits.training), len(splits.labels.entities), len(splits.labels.relations)
    degree, sparse = 2 * triples / entities, entities >= SPARSE_FROM
    # An entity with few triples needs more passes; a small graph can afford them, and a huge one cannot.
    epochs = round(min(max(600 / degree, 30, 6e5 / triples), 100, max(10, 3e7 / triples)))
    # About a hundred steps an epoch, over the triples and their inverses.
    batch = min(max(2 ** round(math.log2(2 * triples / 100)), 256), 8192)
    dim = max(16, min(64, 16 * int(math.sqrt(_MATRIX_ENTRIES / (2 * relations)) / 16)))
    options: dict[str, Any] = {
        "model": "TransA",
        "model_kwargs": {
            "embedding_dim": dim,
            "entity_constrainer": None,
            "metric_start": "identity",
            "metric_rate": 0.1,
            "metric_prior": 20.0,
            "metric_mirrors": dim // 16 if _symmetric_share(splits.training) >= _SYMMETRIC else 0,
            "sparse": sparse,
        },
        "dataset_kwargs": {"create_inverse_triples": True},
        "negative_sampler": "mixed",
        "negative_sampler_kwargs": {"num_negs_per_pos": 8 if sparse else 16, "side": "tail", "loops": 0.04},
        "training_kwargs": {"num_epochs": epochs, "batch_size": batch},
    }
    if degree >= 15 and not sparse:
        options |= {"loss": "CrossEntropy", "loss_kwargs": {}}
    else:
        options |= {"loss": "NSSA", "loss_kwargs": {"margin": 6.0, "adversarial_temperature": 1.0}}
    if sparse:
        return options | {"optimizer": "Adagrad", "optimizer_kwargs": {"lr": 0.3}}
    # Decay is what keeps the matrices from overfitting. This is its share per epoch; rare entities bear less.
    rate, decay, steps = 0.03, min(0.6, 0.018 * degree), max(2 * triples / batch, 50)
    adam = {"lr": rate, "weight_decay": round(decay / (rate * steps), 4), "decoupled_weight_decay": True, "fused": True}
    schedule = {"lr_scheduler": "CosineAnnealing", "lr_scheduler_kwargs": {"T_max": epochs}}
    return options | {"optimizer": "Adam", "optimizer_kwargs": adam, **schedule}


def _symmetric_share(triples: Tensor) -> float:
    sample = triples[:: 1 + len(triples) // 10_000]
    return float((is_among(sample.flip(1), triples) & (sample[:, 0] != sample[:, 2])).float().mean())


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
        model = options["model_kwargs"] = dict(options.get("model_kwargs", {}))
        if "metric_mirrors" in model:  # They keep their share of the dimensions.
            model["metric_mirrors"] = model["metric_mirrors"] * dim // model.get("embedding_dim", 50)
        model["embedding_dim"] = dim
    return options

"""The pipeline's options: ours for a graph, or an experiment file's."""

import json
import math
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
lazy from pykeen.triples import CoreTriplesFactory

from ..graph.splits import Splits

#: What an experiment says about its data. Ours come from the caller instead.
_DATA_KEYS = ("dataset", "training", "validation", "testing")

#: From this many entities on, a step that touches every row costs more than dense Adam gains.
SPARSE_FROM = 200_000
#: A graph is dense from this share of linked pairs of entities on, and is then worth the full matrices.
_DENSE = 0.1
#: But not past this many triples or relations, as they cost d times as much.
_MOST_FULL_TRIPLES, _MOST_FULL_RELATIONS = 50_000, 500
#: With fewer triples for each entity, a graph is thin: uniform negatives are then too easy.
_THIN = 20


def recommended_options(triples_factory: CoreTriplesFactory) -> dict[str, Any]:
    """Return :func:`fit`'s settings for a graph, as keyword arguments of ``pipeline``.

    Write ``pipeline(training=training, testing=testing, **recommended_options(training))``. They suit the factory as
    it is, with or without inverse triples. The model alone ranks better with them.
    """
    sizes = triples_factory.num_entities, triples_factory.real_num_relations
    options = _options_for(triples_factory.mapped_triples, *sizes, triples_factory.create_inverse_triples)
    del options["dataset_kwargs"]
    return options | {"evaluator": "TransA"}


def choose(splits: Splits) -> dict[str, Any]:
    """Return the options that did best across the benchmark graphs, scaled to this one."""
    return _options_for(splits.training, len(splits.labels.entities), len(splits.labels.relations))


def _options_for(triples: Tensor, entities: int, relations: int, inverse: bool | None = None) -> dict[str, Any]:
    count, degree, sparse = len(triples), 2 * len(triples) / entities, entities >= SPARSE_FROM
    _, twins = (triples[:, ::2].amin(dim=1) * entities + triples[:, ::2].amax(dim=1)).unique(return_counts=True)
    dense = 2 * len(twins) >= _DENSE * entities**2 and count <= _MOST_FULL_TRIPLES and relations <= _MOST_FULL_RELATIONS
    # Without inverse triples one distance serves both directions, which keeps answers quick on a large graph.
    inverse = dense if inverse is None else inverse

    model: dict[str, Any] = {"metric_update": "step", "metric_scale": 3.0, "metric_decay": 0.5}
    model |= {"irreflexive": True, "entity_constrainer": None, "sparse": sparse}
    loop: dict[str, Any]
    if dense:
        model |= {"metric_form": "full", "embedding_dim": 64, "metric_mirrors": 32, "metric_rate": 0.1}
        loop = {"negatives": 24, "by_degree": 0.0}
    else:
        model |= {"metric_form": "diagonal", "embedding_dim": 64 if sparse else 128, "metric_rate": 0.2}
        loop = {"negatives": 256 if sparse else 512, "by_degree": 0.25, "stand_in": 1.0}
        loop["neighbours"] = 8 if degree < _THIN else 0

    # A small graph needs more passes, and can afford them.
    epochs = 40 if dense else round(min(max(250 / count**0.25, 12), 30))
    # About 150 steps an epoch, each with both queries of this many triples.
    batch = min(max(2 ** round(math.log2(count / 150)), 128), 4096)
    options: dict[str, Any] = {
        "model": "TransA",
        "model_kwargs": model,
        "dataset_kwargs": {"create_inverse_triples": inverse},
        "loss": "CrossEntropy",
        "training_loop": "shared",
        "training_loop_kwargs": loop,
        "training_kwargs": {"num_epochs": epochs, "batch_size": 2 * batch if inverse else batch},
    }
    if sparse:
        return options | {"optimizer": "Adagrad", "optimizer_kwargs": {"lr": 0.3}}
    # Decay keeps the model from learning its triples by heart. Where most linked pairs are linked twice, though,
    # knowing them by heart is what predicts.
    twice = float(torch.where(twins > 1, twins, 0).sum() / count)
    decay = (0.6 if dense else 0.3) * (1 - 0.8 * twice**2)
    return options | _adam(0.04, decay, max(count / batch, 50), epochs)


def _adam(rate: float, decay: float, steps: float, epochs: int) -> dict[str, Any]:
    """Return Adam on a cosine schedule, which at first shrinks the vectors by `decay` in an epoch of `steps`."""
    kwargs = {"lr": rate, "weight_decay": round(decay / (rate * steps), 5), "decoupled_weight_decay": True}
    schedule = {"lr_scheduler": "CosineAnnealing", "lr_scheduler_kwargs": {"T_max": epochs}}
    return {"optimizer": "Adam", "optimizer_kwargs": kwargs | {"fused": True}, **schedule}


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


def as_json(value: Any, name: str = "config") -> Any:
    """Return options as a model folder and a checkpoint will hold them, or refuse those that they cannot hold."""
    if isinstance(value, Mapping):
        return {str(key): as_json(each, str(key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each, name) for each in value]
    value = value.item() if isinstance(value, np.generic) else fspath(value) if isinstance(value, PathLike) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(
        f"{name} is {value!r}, but a model folder holds only names and finite numbers. Give PyKEEN's name for it, or "
        "train with pipeline and call from_pipeline."
    )


def describe_run(options: Mapping[str, Any], splits: Splits) -> dict[str, Any]:
    """Describe the options and the triples in one flat dict, which is a model's `report["run"]`."""
    return _flattened(options) | splits.identity()


def _flattened(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Join nested names with dots. PyKEEN's function for this would make a quick update import all of PyKEEN."""
    flat: dict[str, Any] = {}
    for name, value in options.items():
        flat |= _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def options_of(run: Mapping[str, Any]) -> dict[str, Any]:
    """Return the pipeline's options that `describe_run` has flattened."""
    options: dict[str, Any] = {}
    for name, value in run.items():
        if name.startswith("the set of "):
            continue
        *groups, key = name.split(".")
        place = options
        for group in groups:
            place = place.setdefault(group, {})
        place[key] = value
    return options


def check_numbers(seed: int | None, **counts: int | None) -> None:
    """Refuse a seed that torch and NumPy cannot take, or a count below 1."""
    if seed is not None and not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, but got {seed}")
    for name, count in counts.items():
        if count is not None and count < 1:
            raise ValueError(f"{name} must be at least 1, but got {count}")

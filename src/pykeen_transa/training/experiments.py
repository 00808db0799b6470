"""Runs the experiments that ship with the package."""

import time
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from pykeen.datasets import get_dataset

from ..answers.breakdown import Breakdown
from ..answers.classification import Classifier
from ..graph.labels import Labels, distinct_triples
from ..graph.splits import Splits
from ..io.reader import read
from . import configs, settings
from .pipeline import train

_SPLITS = ("train", "valid", "test")


def reproduce(
    name: str, data: str | PathLike[str] | None = None, *, seed: int | None = None, device: str | None = None
) -> dict[str, Any]:
    """Run a shipped experiment, and return its test results as one flat dict.

    :param name: A benchmark set such as ``"wn18"``, or one of its controls such as ``"wn18-fixed"``.
    :param data: The set's folder, or the folder above it. It holds ``train.tsv.gz``, ``valid.tsv.gz`` and
        ``test.tsv.gz``, and for classification ``valid_negatives.tsv.gz`` and ``test_negatives.tsv.gz``.
        Without it, PyKEEN's dataset is used.
    :param seed: In place of the experiment's.
    :param device: A torch device; by default CUDA if there is one.
    """
    experiment = settings.read_experiment(configs.experiment(name))
    metadata, options = experiment["metadata"], settings.override(experiment["pipeline"], None, None, seed)
    ranking = "ranking" in metadata["tasks"]
    # A set that ships inside PyKEEN has no folder.
    if data is not None and metadata["data"] is not None:
        splits, negatives = read_folder(Path(data), metadata["data"], ranking, "classification" in metadata["tasks"])
    elif experiment["dataset"] is not None:
        splits, negatives = read_dataset(experiment["dataset"]), []
    else:
        raise ValueError(f"PyKEEN has no dataset for {name}. Set `data` to its folder.")

    started = time.perf_counter()
    model: Any = train(splits, options, device).model
    results = {"name": name, "seed": options["random_seed"]}
    if ranking:
        breakdown = Breakdown.of(model, splits.testing, splits.known, splits.labels)
        results |= breakdown.summary()
        for row in breakdown.table("category").query("side != 'both'").itertuples():
            results[f"hits_at_10_{row.category}_{row.side}"] = row.hits_at_10
    if negatives:
        classifier = Classifier.fit(model, splits.validation, negatives[0])
        overall = classifier.report(model, splits.testing, negatives[1], splits.labels).iloc[0]
        results |= {key: float(overall[key]) for key in ("accuracy", "accuracy_seen", "f1", "auc")}
        results |= {"classified": int(overall["triples"]), "classified_unseen": int(overall["unseen"])}
    return results | {"seconds": round(time.perf_counter() - started, 1)}


def read_dataset(name: str) -> Splits:
    """Return one of PyKEEN's datasets, in its own splits."""
    dataset: Any = get_dataset(dataset=name)
    parts = (factory.mapped_triples for factory in (dataset.training, dataset.validation, dataset.testing))
    return Splits(Labels.of_factory(dataset.training), *parts)


def read_folder(
    data: Path, name: str, ranking: bool = True, negatives: bool = False
) -> tuple[Splits, list[torch.Tensor]]:
    """Read a benchmark set as it is, and its validation and test negatives if asked.

    For `ranking`, entities that only the held-out triples have get vectors too, so that no triple is dropped.
    """
    folder = data / name if (data / name).is_dir() else data
    files = [*_SPLITS, "valid_negatives", "test_negatives"] if negatives else _SPLITS
    rows = [read(folder / f"{file}.tsv.gz", columns=[0, 1, 2], header=False).rows for file in files]
    labels = Labels.of_rows(*rows[: 3 if ranking else 1])
    training, validation, testing, *false = map(labels.encode, rows)
    return Splits(labels, distinct_triples(training), validation, testing), false

"""A ready hyper-parameter study for the user's own triples."""

import json
import sqlite3
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import optuna
import pandas as pd

from .core.devices import resolve_device
from .files import check_writable, locked, replacing
from .fitting import carry_out
from .graph.labels import is_seen
from .graph.reading import Symmetric
from .graph.splits import Splits
from .io.layout import Layout, Triples
from .training import settings
from .training.checkpoint import Plan

#: The study's name, and the attribute in which it keeps its triples' checksums and its search space.
_STUDY, _SETUP = "transa", "pykeen_transa"
#: What a study varies: each option between these multiples of our own setting.
_RANGES = {
    "model.embedding_dim": (0.5, 1.5),
    "model.metric_scale": (0.4, 2.5),
    "model.metric_rate": (0.3, 3),
    "optimizer.lr": (0.5, 2),
    "optimizer.weight_decay": (0.25, 3),
    "training_loop.negatives": (0.5, 2),
}


def tune(
    triples: Triples,
    directory: str | PathLike[str],
    *,
    validation: Triples | None = None,
    testing: Triples | None = None,
    symmetric: Symmetric = False,
    trials: int = 20,
    epochs: int | None = None,
    seed: int = 0,
    storage: str | None = None,
    device: str | None = None,
    **layout: Unpack[Layout],
) -> pd.DataFrame:
    """Search around :func:`fit`'s settings for the best validation MRR. Return the finished trials, best first.

    The folder gets ``best.json``, a PyKEEN experiment that ``fit(triples, config=...)`` replays, with the same
    validation MRR. Processes that are given the same folder fill the same study.

    :param triples: As for :func:`fit`, and so are ``validation``, ``symmetric``, ``seed``, ``device`` and ``layout``.
    :param testing: The test triples that you will give to ``fit``. They are only filtered from the ranks.
    :param trials: How many trials this call adds.
    :param epochs: The epochs of each trial; by default as many as ``fit`` would take.
    :param storage: An Optuna storage URL, in place of ``study.db`` in the folder.
    """
    resolve_device(device)
    settings.check_numbers(seed, trials=trials, epochs=epochs)
    folder = Path(directory)
    check_writable(folder)
    splits = Splits.make(triples, validation, testing, True, seed, None, symmetric, **layout)
    if not is_seen(splits.validation).any():
        raise ValueError("Tuning needs validation triples with known labels, and the graph can spare none.")

    # Two processes that set up a new database at once would collide.
    with locked(folder / ".lock"):
        study = optuna.create_study(
            storage=storage or _database(folder), study_name=_STUDY, direction="maximize", load_if_exists=True
        )
        setup = _set_up(study, splits, epochs, seed, folder)

    def objective(trial: optuna.Trial) -> float:
        values = {name: _suggest(trial, name, *limits) for name, limits in setup["ranges"].items()}
        plan = Plan(_with_values(setup["options"], values), seed, early_stopping=False)
        return carry_out(plan, splits, device, progress=False).report["validation"]["mrr"]

    try:
        study.optimize(objective, n_trials=trials, catch=(MemoryError, RuntimeError))
    finally:  # After Ctrl-C too.
        with locked(folder / ".lock"):
            if finished := study.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
                _write_best(folder / "best.json", study.best_trial, setup["options"], seed)
    if not finished:
        raise RuntimeError("Every trial failed. Optuna's warnings above say why.")
    rows = [{"trial": trial.number, "mrr": trial.value, **trial.params} for trial in finished]
    return pd.DataFrame(rows).sort_values("mrr", ascending=False, ignore_index=True)


def _database(folder: Path) -> optuna.storages.RDBStorage:
    """Open the study's file by its path. In a URL, a "?" or a "%" in the folder's name would mean something else."""
    connect = partial(sqlite3.connect, folder.resolve() / "study.db", check_same_thread=False)
    return optuna.storages.RDBStorage("sqlite:///study.db", engine_kwargs={"creator": connect})


def _set_up(study: optuna.Study, splits: Splits, epochs: int | None, seed: int, folder: Path) -> dict[str, Any]:
    """Return the options and ranges to search. A study keeps those that it began with, should our defaults change."""
    if _SETUP not in study.user_attrs:
        options = settings.override(settings.choose(splits), None, epochs, seed)
        study.set_user_attr(_SETUP, {"triples": splits.identity(), "options": options, "ranges": _ranges(options)})
    setup = study.user_attrs[_SETUP]
    if "options" not in setup:
        raise ValueError(
            f"The study in {folder} comes from a release that held out other triples, so new trials would not compare "
            "with its own. Use a new folder. Its best.json still works as fit's `config`."
        )
    same_options = settings.override(setup["options"], None, epochs, seed) == setup["options"]
    if setup["triples"] != splits.identity() or not same_options:
        raise ValueError(f"The study in {folder} has other triples, another seed or other epochs. Use a new folder.")
    return setup


def _ranges(options: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """Return the limits of a search around our options. No trial takes over a few times as long as they do."""
    ranges = {}
    for name, (low, high) in _RANGES.items():
        part, key = name.split(".")
        if key == "embedding_dim" and options["model_kwargs"].get("metric_mirrors"):
            low = 1  # The mirrors need all the dimensions that they have.
        if (own := options[f"{part}_kwargs"].get(key)) is not None:
            ranges[name] = type(own)(low * own), type(own)(high * own)
    return ranges


def _suggest(trial: optuna.Trial, name: str, low: float, high: float) -> float:
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(name, low, high, log=True)
    return trial.suggest_float(name, low, high, log=True)


def _with_values(options: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with values such as `optimizer.lr` in their places."""
    options = dict(options)
    for name, value in values.items():
        part, key = name.split(".")
        options[f"{part}_kwargs"] = options[f"{part}_kwargs"] | {key: value}
    return options


def _write_best(path: Path, trial: optuna.trial.FrozenTrial, options: Mapping[str, Any], seed: int) -> None:
    metadata = {"trial": trial.number, "validation_mrr": trial.value, "split_seed": seed}
    experiment = {"metadata": metadata, "pipeline": _with_values(options, trial.params)}
    with replacing(path) as file:
        file.write(json.dumps(experiment, indent=2).encode())

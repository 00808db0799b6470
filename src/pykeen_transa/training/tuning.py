"""A ready hyper-parameter study for the user's own triples."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from filelock import FileLock
from pykeen.hpo import hpo_pipeline

from ..files import check_writable, replacing
from ..graph.reader import Triples
from ..graph.splits import Splits
from . import settings
from .pipeline import quiet_pykeen

_STUDY = "transa"


def tune(
    triples: Triples,
    directory: str | PathLike[str],
    *,
    validation: Triples | None = None,
    trials: int = 20,
    epochs: int | None = None,
    seed: int = 0,
    storage: str | None = None,
    device: str | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Search around :func:`fit`'s settings for the best validation MRR. Return the finished trials, best first.

    The folder gets ``best.json``, a PyKEEN experiment that ``fit(triples, config=...)`` replays. Processes that are
    given the same folder fill the same study.

    :param triples: As for :func:`fit`, and so are ``validation``, ``seed``, ``device`` and the file's ``layout``.
    :param trials: How many trials this call adds.
    :param epochs: The epochs of each trial; by default as many as ``fit`` would take.
    :param storage: An Optuna storage URL, in place of ``study.db`` in the folder.
    """
    if trials < 1 or (epochs is not None and epochs < 1):
        raise ValueError(f"trials and epochs must be at least 1, but got {trials} and {epochs}")
    folder = Path(directory)
    check_writable(folder)
    splits = Splits.make(triples, validation, seed=seed, **layout)
    held_out = splits.labels.factory(splits.validation[(splits.validation >= 0).all(dim=1)])
    if not held_out.num_triples:
        raise ValueError("Tuning needs validation triples with known labels, and the graph can spare none.")
    base = settings.override(settings.choose(splits), None, epochs, None)
    options = settings.study_options(base)

    storage = storage or f"sqlite:///{folder.resolve() / 'study.db'}"
    # Two processes that set up a new database at once would collide.
    with FileLock(folder / ".lock"):
        study = optuna.create_study(storage=storage, study_name=_STUDY, direction="maximize", load_if_exists=True)
        identity = splits.identity() | {"epochs": base["training_kwargs"]["num_epochs"]}
        if study.user_attrs.get("pykeen_transa", identity) != identity:
            raise ValueError(
                f"The study in {folder} has other triples, another seed or other epochs. Use a new folder."
            )
        study.set_user_attr("pykeen_transa", identity)

    try:
        with quiet_pykeen():
            hpo_pipeline(
                training=splits.labels.factory(splits.training, base["dataset_kwargs"]["create_inverse_triples"]),
                validation=held_out,
                testing=held_out,
                storage=storage,
                study_name=_STUDY,
                load_if_exists=True,
                n_trials=trials,
                device=device,
                **options,
            )
    finally:  # After Ctrl-C too.
        with FileLock(folder / ".lock"):
            finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
            if finished:
                _write_best(folder / "best.json", study.best_trial, base, seed)
    if not finished:
        raise RuntimeError("Every trial failed. Optuna's warnings above say why.")
    rows = [{"trial": trial.number, "mrr": trial.value, **trial.params} for trial in finished]
    return pd.DataFrame(rows).sort_values("mrr", ascending=False, ignore_index=True)


def _write_best(path: Path, trial: optuna.trial.FrozenTrial, base: dict[str, Any], seed: int) -> None:
    options = base | {"random_seed": trial.user_attrs["random_seed"]}
    for name, value in trial.params.items():
        part, key = name.split(".")
        options[f"{part}_kwargs"] = options[f"{part}_kwargs"] | {key: value}
    metadata = {"trial": trial.number, "validation_mrr": trial.value, "split_seed": seed}
    with replacing(path) as file:
        file.write(json.dumps({"metadata": metadata, "pipeline": options}, indent=2).encode())

"""`tune`, and its replay through `fit`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import optuna
import pytest
from ordinary_graphs import clubs, parted
from pykeen.datasets.nations import NATIONS_TRAIN_PATH as NATIONS

from pykeen_transa import fit, tune
from pykeen_transa.training import settings

ROWS, HELD_OUT = parted(clubs(count=8), 0.2)


def test_two_workers_fill_one_study_whose_best_trial_replays(tmp_path, monkeypatch):
    parts = {"validation": HELD_OUT[::2], "testing": HELD_OUT[1::2]}
    with ThreadPoolExecutor(2) as pool:
        for worker in [pool.submit(tune, ROWS, tmp_path, trials=1, epochs=1, seed=7, **parts) for _ in range(2)]:
            worker.result()
    monkeypatch.setattr(settings, "choose", None)  # A study keeps the settings that it began with.
    trials = tune(ROWS, tmp_path, trials=1, seed=7, **parts)
    assert sorted(trials["trial"]) == [0, 1, 2]
    assert trials["optimizer.lr"].nunique() == 3
    assert json.loads((tmp_path / "best.json").read_text())["metadata"]["validation_mrr"] == trials["mrr"][0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["best.json", "study.db"]

    replayed = fit(ROWS, config=tmp_path / "best.json", progress=False, **parts)
    assert replayed.report["validation"]["mrr"] == trials["mrr"][0]
    for changed in ({"seed": 8}, {"seed": 7, "epochs": 2}):
        with pytest.raises(ValueError, match="other triples, another seed or other epochs"):
            tune(ROWS, tmp_path, **changed, **parts)


def test_the_database_is_in_the_folder_whatever_its_name(tmp_path):
    folder = tmp_path / "what?%41#"
    tune(ROWS, folder, validation=HELD_OUT, trials=1, epochs=1)
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "best.json", folder / "study.db"]


def test_a_study_of_version_1_takes_no_new_trials_but_its_best_one_trains(tmp_path):
    study = optuna.create_study(storage=f"sqlite:///{tmp_path}/study.db", study_name="transa", direction="maximize")
    study.set_user_attr("pykeen_transa", {"the set of labels": "69 with checksum 3ec96a74", "epochs": 1})
    with pytest.raises(ValueError, match=r"held out other triples.*best\.json still works"):
        tune(NATIONS, tmp_path)
    trained = fit(
        NATIONS, config=Path(__file__).parent / "data" / "run-v1" / "best.json", evidence=False, progress=False
    )
    assert trained.model.entity_vectors.shape[1] == 36

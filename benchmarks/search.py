"""Does adapting W pay? Searches the same ranges with W adapting and with W fixed, and tests each side's best trial.

Trials start from a shipped experiment, run a share of its epochs, and are judged on validation triples only.
"""

import argparse
import json
import logging
import statistics
import time
from pathlib import Path
from typing import Any

from pykeen.datasets import get_dataset

from pykeen_transa.answers.breakdown import Breakdown
from pykeen_transa.graph.labels import Labels
from pykeen_transa.graph.splits import Splits
from pykeen_transa.training import settings
from pykeen_transa.training.configs import experiment, merged
from pykeen_transa.training.experiments import read_folder
from pykeen_transa.training.pipeline import train

SETS = ["codex-s", "kinships", "fb15k237", "wn18rr", "wn18", "fb15k"]
#: One option after the other is tried at these values, each time from the best trial so far.
SCALES = {"wn18": (2.0, 4.0, 10.0), "wn18rr": (2.0, 4.0, 10.0), "kinships": (1.0, 3.0, 8.0)}
OTHER_SCALES = (0.4, 1.0, 2.5)
DECAY_FACTORS = (0.5, 2.0)
#: A trial's share of the epochs, and the most validation triples that it ranks.
TRIAL_SHARE, RANKED = 0.3, 5000
#: Runs that take longer than this get one seed, not three.
SECONDS_FOR_SEEDS = 180


def load(name: str, data: Path) -> Splits:
    if name != "kinships":
        return read_folder(data, name)[0]
    dataset = get_dataset(dataset=name)
    parts = (factory.mapped_triples for factory in (dataset.training, dataset.validation, dataset.testing))
    return Splits(Labels.of_factory(dataset.training), *parts)


def log(**record: Any) -> None:
    print(json.dumps(record), flush=True)


def search(name: str, update: str, splits: Splits) -> dict[str, Any]:
    """Return the experiment's options with the best scale and decay for this rule."""
    base = merged(settings.read_experiment(experiment(name))["pipeline"], {"model_kwargs": {"metric_update": update}})
    epochs = round(TRIAL_SHARE * base["training_kwargs"]["num_epochs"])
    ranked = splits.validation[:: -(-len(splits.validation) // RANKED)]

    def trial(options: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        model = train(splits, settings.override(options, None, epochs, 0), "cpu").model
        mrr = Breakdown.of(model, ranked, splits.known, splits.labels).summary()["mrr"]
        log(data=name, update=update, **searched(options), validation_mrr=round(mrr, 4))
        return mrr, options

    trials = [trial(merged(base, {"model_kwargs": {"metric_scale": x}})) for x in SCALES.get(name, OTHER_SCALES)]
    best = max(trials, key=lambda result: result[0])[1]
    for factor in DECAY_FACTORS:
        decay = round(factor * best["optimizer_kwargs"]["weight_decay"], 5)
        trials.append(trial(merged(best, {"optimizer_kwargs": {"weight_decay": decay}})))
    return max(trials, key=lambda result: result[0])[1]


def searched(options: dict[str, Any]) -> dict[str, float]:
    return {"scale": options["model_kwargs"]["metric_scale"], "decay": options["optimizer_kwargs"]["weight_decay"]}


def test(name: str, options: dict[str, Any], splits: Splits, seeds: int) -> None:
    """Train in full, and rank the test triples with the irreflexive rule and without it."""
    mrrs, update = [], options["model_kwargs"]["metric_update"]
    for seed in range(seeds):
        started = time.process_time()
        model = train(splits, settings.override(options, None, None, seed), "cpu").model
        summary = Breakdown.of(model, splits.testing, splits.known, splits.labels).summary()
        seconds = round(time.process_time() - started)
        mrrs.append(summary["mrr"])
        if seed == 0:
            model.irreflexive_rows.fill_(False)
            with_loops = Breakdown.of(model, splits.testing, splits.known, splits.labels)
            summary["mrr_with_loops"] = with_loops.summary()["mrr"]
        log(data=name, update=update, **searched(options), seed=seed, cpu_seconds=seconds, **summary)
        if seconds > SECONDS_FOR_SEEDS:
            break
    log(data=name, update=update, mean_mrr=statistics.mean(mrrs), lowest=min(mrrs), highest=max(mrrs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--data", type=Path, required=True, help="a folder of benchmark sets")
    parser.add_argument("--rules", nargs="+", default=["step", "fixed"], help="the values of metric_update")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.sets:
        splits = load(name, options.data)
        for update in options.rules:
            test(name, search(name, update, splits), splits, options.seeds)


if __name__ == "__main__":
    main()

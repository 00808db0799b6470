"""Does adapting W pay? Searches the same ranges with W adapting and with W fixed, and tests each side's best trial.

Trials start from a shipped experiment, run a few epochs, and are judged on validation triples only.
"""

import argparse
import json
import logging
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from pykeen_transa.answers.breakdown import Breakdown
from pykeen_transa.graph.splits import Splits
from pykeen_transa.training import settings
from pykeen_transa.training.configs import experiment, merged
from pykeen_transa.training.experiments import read_dataset, read_folder
from pykeen_transa.training.pipeline import train


class Space(NamedTuple):
    """The scales are tried at the first decay, and then the best of them at the other decays."""

    trial_epochs: int
    scales: tuple[float, ...]
    decays: tuple[float, ...]


SPACES = {
    "codex-s": Space(6, (0.4, 1.0, 2.5), (0.19, 0.095, 0.38)),
    "kinships": Space(18, (1.0, 3.0, 8.0), (0.059, 0.0295, 0.118)),
    "fb15k237": Space(6, (0.4, 1.0, 2.5), (0.053, 0.0265, 0.106)),
    "wn18rr": Space(15, (12.0, 30.0, 75.0), (0.24, 0.15, 0.38)),
    "wn18": Space(10, (16.0, 40.0, 100.0), (0.09, 0.056, 0.14)),
    "fb15k": Space(4, (4.0, 10.0, 25.0), (0.06, 0.037, 0.096)),
}
#: The most validation triples that a trial ranks.
RANKED = 5000
#: Runs that take longer than this get one seed, not three.
SECONDS_FOR_SEEDS = 180


def load(name: str, data: Path) -> Splits:
    return read_dataset(name) if name == "kinships" else read_folder(data, name)[0]


def log(**record: Any) -> None:
    print(json.dumps(record), flush=True)


def search(name: str, update: str, splits: Splits) -> dict[str, Any]:
    """Return the experiment's options with the best scale and decay for this rule."""
    base = merged(settings.read_experiment(experiment(name))["pipeline"], {"model_kwargs": {"metric_update": update}})
    space = SPACES[name]
    ranked = splits.validation[:: -(-len(splits.validation) // RANKED)]

    def trial(scale: float, decay: float) -> tuple[float, dict[str, Any]]:
        options = merged(base, {"model_kwargs": {"metric_scale": scale}, "optimizer_kwargs": {"weight_decay": decay}})
        model = train(splits, settings.override(options, None, space.trial_epochs, 0), "cpu").model
        mrr = Breakdown.of(model, ranked, splits.known, splits.labels).summary()["mrr"]
        log(data=name, update=update, **searched(options), validation_mrr=round(mrr, 4))
        return mrr, options

    def best(trials: list[tuple[float, dict[str, Any]]]) -> dict[str, Any]:
        return max(trials, key=lambda result: result[0])[1]

    trials = [trial(scale, space.decays[0]) for scale in space.scales]
    best_scale = searched(best(trials))["scale"]
    return best(trials + [trial(best_scale, decay) for decay in space.decays[1:]])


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
    parser.add_argument("sets", nargs="*", default=list(SPACES))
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

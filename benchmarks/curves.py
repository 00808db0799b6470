"""Validation MRR against training time: TransA beside PyKEEN's TransE, ComplEx and RotatE, in both loops.

Time is the CPU's, on one thread, without the time for validation. `--plot` draws the lines that earlier runs printed.
"""

import argparse
import json
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pykeen.evaluation import evaluator_resolver
from pykeen.training.callbacks import TrainingCallback
from search import load

from pykeen_transa.graph.splits import Splits
from pykeen_transa.training import settings
from pykeen_transa.training.configs import experiment
from pykeen_transa.training.pipeline import train

SETS = {"fb15k237": "FB15k-237", "wn18rr": "WN18RR", "codex-s": "CoDEx-S"}
#: Each has 64 real numbers for an entity.
RIVALS: dict[str, dict[str, Any]] = {
    "TransE": {"embedding_dim": 64, "scoring_fct_norm": 1},
    "ComplEx": {"embedding_dim": 32, "regularizer": "no", "entity_initializer": "xavier_normal"},
    "RotatE": {"embedding_dim": 32},
}
#: The shares of the time at which a model is ranked, and how many validation triples it ranks.
CHECKS, RANKED = (1 / 8, 1 / 4, 1 / 2, 1), 500


class _TimeIsUpError(Exception):
    pass


class Curve(TrainingCallback):
    """Ranks the model at each check, and lowers its learning rate on a cosine that ends with the time."""

    def __init__(self, splits: Splits, seconds: float, record: dict[str, str], checks: tuple[float, ...]) -> None:
        super().__init__()
        self.splits, self.seconds, self.record, self.checks = splits, seconds, record, list(checks)
        self.used = 0.0
        self.since: float | None = None

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        if self.since is not None:  # The first batch loads the kernels.
            self.used += time.process_time() - self.since
        share = min(1.0, self.used / self.seconds)
        for group in self.optimizer.param_groups:
            first = group.setdefault("initial_lr", group["lr"])
            group["lr"] = first * float(1 + torch.tensor(torch.pi * share).cos()) / 2
        if share >= self.checks[0]:
            del self.checks[0]
            print(json.dumps(self.record | {"seconds": round(self.used, 1), "mrr": self._mrr()}), flush=True)
        if not self.checks:
            raise _TimeIsUpError
        self.since = time.process_time()

    def _mrr(self) -> float:
        validation = self.splits.validation
        ranked = validation[torch.randperm(len(validation), generator=torch.Generator().manual_seed(0))[:RANKED]]
        options = {"batch_size": 16, "use_tqdm": False, "additional_filter_triples": self.splits.known}
        results = evaluator_resolver.make("TransA").evaluate(self.model, ranked, **options)
        self.model.train()
        return round(results.get_metric("mrr"), 4)


def contenders(name: str) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the options of each model in each loop."""
    ours = settings.read_experiment(experiment(name))["pipeline"]
    ours = {key: value for key, value in ours.items() if not key.startswith("lr_scheduler")}
    ours["training_kwargs"] = ours["training_kwargs"] | {"num_epochs": 10**6}
    result = {("TransA", "shared"): ours}
    for model, options in RIVALS.items():
        rival = {"model": model, "model_kwargs": options, "optimizer_kwargs": {"lr": 0.02, "fused": True}}
        rival["training_kwargs"] = {"num_epochs": 10**6, "batch_size": 1024}
        loop = ours["training_loop_kwargs"] | {"negatives": 256 if model == "ComplEx" else 32}
        result[model, "shared"] = ours | rival | {"training_loop_kwargs": loop}
        result[model, "sLCWA"] = rival | {"loss": "CrossEntropy", "negative_sampler_kwargs": {"num_negs_per_pos": 16}}
    return result


def plot(lines: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    points = pd.read_json(lines, lines=True)
    colours = {"TransA": "#000000", "TransE": "#0072b2", "ComplEx": "#d55e00", "RotatE": "#009e73"}
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(SETS)), SETS.items(), strict=True):
        for (model, loop), own in points[points["data"] == name].groupby(["model", "loop"], sort=False):
            style = "o-" if loop == "shared" else "s--"
            axes.plot(own["seconds"], own["mrr"], style, color=colours[model], markersize=4, label=f"{model}, {loop}")
        axes.set(title=title, xlabel="seconds on one thread", ylabel="validation MRR", xlim=0, ylim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets")
    parser.add_argument("--seconds", type=float, default=120, help="each rival's time; TransA gets half")
    parser.add_argument("--models", nargs="+", default=["TransA", *RIVALS])
    parser.add_argument("--plot", nargs=2, type=Path, metavar=("LINES", "PICTURE"))
    options = parser.parse_args()
    if options.plot:
        plot(*options.plot)
        return
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    for name in options.sets:
        splits = load(name, options.data)
        for (model, loop), pipeline_options in contenders(name).items():
            if model in options.models:
                seconds = options.seconds / 2 if model == "TransA" else options.seconds
                curve = Curve(splits, seconds, {"data": name, "model": model, "loop": loop}, CHECKS)
                with suppress(_TimeIsUpError):
                    train(splits, {"random_seed": 0, **pipeline_options}, "cpu", callbacks=curve)


if __name__ == "__main__":
    main()

"""Validation MRR against training time: TransA beside PyKEEN's TransE, ComplEx and RotatE, in both loops.

Time is the CPU's, on one thread, without the time for validation. Each point is printed as a line of JSON, and
`--plot` draws a file of such lines.
"""

import argparse
import json
import logging
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pykeen.models import Model, RotatE
from pykeen.training.callbacks import TrainingCallback
from search import load

from pykeen_transa.core.inverses import directed, row_of
from pykeen_transa.core.irreflexive import irreflexive_relations
from pykeen_transa.graph.splits import Splits
from pykeen_transa.search.known import AnswerIndex
from pykeen_transa.training import settings
from pykeen_transa.training.configs import experiment, merged
from pykeen_transa.training.pipeline import train

SETS = {"fb15k237": "FB15k-237", "wn18rr": "WN18RR", "codex-s": "CoDEx-S"}
COLOURS = {"TransA": "#000000", "TransE": "#0072b2", "ComplEx": "#d55e00", "RotatE": "#009e73"}
#: In the shared loop, only a model that scores its pool by a matrix product can afford large steps.
LARGE_STEPS = {"training_loop_kwargs": {"negatives": 256}, "training_kwargs": {"batch_size": 2048}}
SMALL_STEPS = {"training_loop_kwargs": {"negatives": 32}}
RIVALS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "TransE": ({"embedding_dim": 64, "scoring_fct_norm": 1, "entity_constrainer": None}, SMALL_STEPS),
    "ComplEx": ({"embedding_dim": 64, "regularizer": None, "entity_initializer": "xavier_normal"}, LARGE_STEPS),
    "RotatE": ({"embedding_dim": 32}, SMALL_STEPS),
}
#: A contender tries these learning rates at the first weight decay, and then the best of them at the others.
RATES, DECAYS, TRIAL_SECONDS = (0.01, 0.03, 0.1), (0.05, 0.005, 0.25), 10
#: The shares of a run at which its model is ranked.
CHECKS = (1 / 8, 1 / 4, 1 / 2, 1)
#: How many validation triples a run and a trial rank.
RANKED, RANKED_IN_TRIALS = 1000, 400


class _TimeIsUpError(Exception):
    pass


class Curve(TrainingCallback):
    """Ranks the model at each check, and lowers its learning rate on a cosine that ends with the time."""

    def __init__(self, splits: Splits, seconds: float, checks: tuple[float, ...], ranked: int) -> None:
        super().__init__()
        self.seconds, self.checks = seconds, checks
        order = torch.randperm(len(splits.validation), generator=torch.Generator().manual_seed(0))
        self.ranked = splits.validation[order[:ranked]]
        self.irreflexive = irreflexive_relations(splits.training, len(splits.labels.relations))
        sizes = len(splits.labels.entities), len(splits.labels.relations)
        self.known = AnswerIndex(splits.known, *sizes)
        self.points: list[dict[str, float]] = []
        self._used, self._since = 0.0, math.inf

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        self._used += max(0.0, time.process_time() - self._since)  # The first batch loads the kernels, and is free.
        share = min(1.0, self._used / self.seconds)
        for group in self.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * (1 + math.cos(math.pi * share)) / 2
        if share >= self.checks[len(self.points)]:
            self.points.append({"seconds": round(self._used, 1), "mrr": self._mrr()})
        if len(self.points) == len(self.checks):
            raise _TimeIsUpError
        self._since = time.process_time()

    @torch.no_grad()
    def _mrr(self) -> float:
        """Rank with the irreflexive rule, whatever the model: it is no merit of TransA's."""
        ranks = []
        for column, target in ((0, "head"), (2, "tail")):
            for triples in self.ranked.split(8):
                scores = _scores(self.model, triples, target)
                true_scores = scores.gather(1, triples[:, [column]])
                known = self.known.of(directed(triples, inverse=column == 0))
                owners, places = known.entries()
                left_out = torch.zeros_like(scores, dtype=torch.bool)
                left_out[owners, known.ids[places]] = True
                left_out[torch.arange(len(triples)), triples[:, 2 - column]] |= self.irreflexive[triples[:, 1]]
                ranks.append(1 + (~(scores < true_scores) & ~left_out).sum(dim=1))
        self.model.train()
        return round(torch.cat(ranks).reciprocal().mean().item(), 4)


def _scores(model: Model, triples: torch.Tensor, target: str) -> torch.Tensor:
    if not isinstance(model, RotatE):
        return model.predict(triples, target)
    # PyKEEN's norm of complex numbers would make ranking take longer than training.
    entities, inverse = model.eval().entity_representations[0](), target == "head"
    points = entities[triples[:, 2 * inverse]] * model.relation_representations[0](row_of(triples[:, 1], inverse))
    return -torch.cdist(*(torch.view_as_real(vectors).flatten(1) for vectors in (points, entities)))


def contenders(name: str) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the options of each model in each loop."""
    shipped = settings.read_experiment(experiment(name))["pipeline"]
    common = {
        "dataset_kwargs": {"create_inverse_triples": True},
        "loss": "CrossEntropy",
        "optimizer_kwargs": {"decoupled_weight_decay": True, "fused": True},
        "training_kwargs": {"num_epochs": 10**6, "batch_size": 512},
        "random_seed": 0,
    }
    shared = common | {"training_loop": "shared", "training_loop_kwargs": shipped["training_loop_kwargs"]}
    ours = {"model": "TransA", "model_kwargs": shipped["model_kwargs"] | {"embedding_dim": 128}}
    result = {("TransA", "shared"): merged(shared | ours, LARGE_STEPS)}
    for model, (options, steps) in RIVALS.items():
        rival = {"model": model, "model_kwargs": options}
        result[model, "shared"] = merged(shared | rival, steps)
        result[model, "sLCWA"] = common | rival | {"negative_sampler_kwargs": {"num_negs_per_pos": 16}}
    return result


def run(splits: Splits, options: dict[str, Any], rate: float, decay: float, curve: Curve) -> list[dict[str, float]]:
    options = merged(options, {"optimizer_kwargs": {"lr": rate, "weight_decay": decay}})
    with suppress(_TimeIsUpError):
        train(splits, options, "cpu", callbacks=curve)
    return curve.points


def tune(splits: Splits, options: dict[str, Any]) -> tuple[float, float]:
    """Return the learning rate and the weight decay that do best in short trials."""

    def trial(rate: float, decay: float) -> tuple[float, float, float]:
        (point,) = run(splits, options, rate, decay, Curve(splits, TRIAL_SECONDS, (1,), RANKED_IN_TRIALS))
        return point["mrr"], rate, decay

    best = max(trial(rate, DECAYS[0]) for rate in RATES)
    return max(best, *(trial(best[1], decay) for decay in DECAYS[1:]))[1:]


def plot(lines: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    points = pd.read_json(lines, lines=True)
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(SETS)), SETS.items(), strict=True):
        for (model, loop), own in points[points["data"] == name].groupby(["model", "loop"], sort=False):
            style = "o-" if loop == "shared" else "s--"
            axes.plot(own["seconds"], own["mrr"], style, color=COLOURS[model], markersize=4, label=f"{model}, {loop}")
        axes.set(title=title, xlabel="seconds on one thread", ylabel="validation MRR", xlim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets")
    parser.add_argument("--seconds", type=float, default=120, help="each rival's time; TransA gets half")
    parser.add_argument("--models", nargs="+", default=list(COLOURS))
    parser.add_argument("--plot", nargs=2, type=Path, metavar=("LINES", "PICTURE"))
    arguments = parser.parse_args()
    if arguments.plot:
        plot(*arguments.plot)
        return
    if arguments.data is None:
        parser.error("Give --data to measure, or --plot to draw.")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    for name in arguments.sets:
        splits = load(name, arguments.data)
        for (model, loop), options in contenders(name).items():
            if model not in arguments.models:
                continue
            rate, decay = tune(splits, options)
            seconds = arguments.seconds / 2 if model == "TransA" else arguments.seconds
            for point in run(splits, options, rate, decay, Curve(splits, seconds, CHECKS, RANKED)):
                record = {"data": name, "model": model, "loop": loop, "rate": rate, "decay": decay}
                print(json.dumps(record | point), flush=True)


if __name__ == "__main__":
    main()

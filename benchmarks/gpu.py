"""Times TransA on a GPU beside its rivals, and prints each ratio with its target.

`--device cpu --small` runs the same code on tiny graphs, to check the script. Those ratios mean nothing.
"""

import argparse
import logging
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from graphs import Graph, generate
from pykeen.datasets import EagerDataset
from pykeen.evaluation import Evaluator, RankBasedEvaluator
from pykeen.models import Model, model_resolver
from pykeen.training import SLCWATrainingLoop, TrainingLoop, training_loop_resolver
from pykeen.triples import TriplesFactory
from tabulate import tabulate

from pykeen_transa import TransAEvaluator, fit
from pykeen_transa.core.devices import resolve_device

NEGATIVES, BATCH = 256, 1024


class Row(NamedTuple):
    work: str
    backend: str
    seconds: float
    result: str
    target: str


@dataclass(frozen=True)
class Setup:
    device: torch.device
    data: Path | None
    small: bool

    def graph(self, name: str) -> EagerDataset:
        if not self.small:
            return Graph(name, self.data).load()
        labels = {f"e{i}": i for i in range(40)}, {f"r{i}": i for i in range(3)}
        training, testing, validation = generate(40, 3, 60).split([50, 5, 5])
        return EagerDataset(*(TriplesFactory(part, *labels) for part in (training, testing, validation)))

    def model(self, name: str, graph: EagerDataset, dim: int, **options: Any) -> Model:
        model = model_resolver.make(name, options, triples_factory=graph.training, embedding_dim=dim, random_seed=0)
        return model.to(self.device)

    def backends(self, form: str) -> Iterator[str]:
        """Switch on each back end that can serve this form, and yield its name."""
        runs_triton = find_spec("triton") and (self.device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1")
        for name in ["", "triton"] if form == "full" and runs_triton else [""]:
            with patch.dict(os.environ, PYKEEN_TRANSA_BACKEND=name):
                yield name or "default"

    def once(self, work: Callable[[], object]) -> float:
        """Return the seconds until the device has finished the work."""
        synchronize = torch.get_device_module(self.device).synchronize
        synchronize(self.device)
        started = time.perf_counter()
        work()
        synchronize(self.device)
        return time.perf_counter() - started

    def seconds(self, work: Callable[[], object], rounds: int) -> float:
        """Return the median time, after a round that compiles and warms up."""
        work()
        return statistics.median(self.once(work) for _ in range(1 if self.small else rounds))


def ranking(setup: Setup) -> Iterator[Row]:
    graph = setup.graph("wn18")
    known = [graph.training.mapped_triples, graph.validation.mapped_triples]

    def seconds(evaluator: Evaluator, model: Model) -> float:
        options = {"additional_filter_triples": known, "use_tqdm": False}
        return setup.seconds(partial(evaluator.evaluate, model, graph.testing.mapped_triples, **options), rounds=1)

    for dim in (50, 200):
        rival = seconds(RankBasedEvaluator(), setup.model("TransE", graph, dim))
        for form in ("diagonal", "full"):
            for backend in setup.backends(form):
                ours = seconds(TransAEvaluator(), setup.model("TransA", graph, dim, metric_form=form))
                yield Row(f"WN18 test ranking, {form}, d = {dim}", backend, ours, f"{rival / ours:.1f}x TransE", "10x")


@torch.no_grad()
def all_pairs(setup: Setup) -> Iterator[Row]:
    dim, size = 128, 64 if setup.small else 8192
    matrix = torch.randn(size, size, device=setup.device, dtype=torch.float16)
    peak = size**3 / setup.seconds(lambda: matrix @ matrix, rounds=5)

    graph = setup.graph("wn18")
    model = setup.model("TransA", graph, dim).eval()
    pairs = graph.testing.mapped_triples[:2048, :2].to(setup.device)
    for backend in setup.backends("full"):
        ours = setup.seconds(partial(model.score_t, pairs), rounds=3)
        share = len(pairs) * model.num_entities * dim * dim / ours / peak
        yield Row(f"All-pairs scoring, full, d = {dim}", backend, ours, f"{share:.0%} of a float16 product", "35%")


def epochs(setup: Setup) -> Iterator[Row]:
    graph, dim = setup.graph("fb15k237"), 128
    training = graph.training
    common = {"triples_factory": training, "automatic_memory_optimization": False}

    def seconds(loop: TrainingLoop) -> float:
        few = training.clone_and_exchange_triples(training.mapped_triples[: 4 * BATCH])
        loop.train(few, batch_size=BATCH, use_tqdm=False)
        return setup.once(partial(loop.train, training, batch_size=BATCH, use_tqdm=False))

    transe = setup.model("TransE", graph, dim, loss="CrossEntropy")
    rival = seconds(SLCWATrainingLoop(model=transe, negative_sampler_kwargs={"num_negs_per_pos": NEGATIVES}, **common))
    for form, target in (("full", "5x"), ("diagonal", "10x")):
        for backend in setup.backends(form):
            model = setup.model("TransA", graph, dim, metric_form=form, metric_update="step", loss="CrossEntropy")
            ours = seconds(training_loop_resolver.make("shared", model=model, negatives=NEGATIVES, **common))
            work = f"FB15k-237 epoch, {NEGATIVES} negatives, {form}, d = {dim}"
            yield Row(work, backend, ours, f"{rival / ours:.1f}x TransE", target)


def fitting(setup: Setup) -> Iterator[Row]:
    graph, trained = setup.graph("fb15k"), []
    options = {"validation": graph.validation, "testing": graph.testing, "epochs": 1 if setup.small else None}
    seconds = setup.once(
        lambda: trained.append(fit(graph.training, device=str(setup.device), progress=False, **options))
    )
    mrr = trained[0].rank().summary()["mrr"]
    yield Row("fit on FB15k", "default", seconds, f"test MRR {mrr:.3f}", ".85 in 30 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--data", type=Path, help="a folder of benchmark sets; else graphs of their shapes are made")
    parser.add_argument("--small", action="store_true", help="use tiny graphs")
    arguments = parser.parse_args()
    try:
        setup = Setup(resolve_device(arguments.device), arguments.data, arguments.small)
    except ValueError as error:
        parser.error(str(error))
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    name = torch.cuda.get_device_name(setup.device) if setup.device.type == "cuda" else setup.device
    graphs = "tiny graphs" if setup.small else setup.data or "generated graphs, whose MRR says nothing about FB15k"
    print(f"{name}, torch {torch.__version__}, {graphs}")
    for job in (ranking, all_pairs, epochs, fitting):
        print(f"\n{tabulate(list(job(setup)), Row._fields, tablefmt='github', floatfmt='.3f')}", flush=True)


if __name__ == "__main__":
    main()

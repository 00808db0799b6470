"""Each step of the workflow on a large generated graph, beside a tenth of it; and memory over many epochs."""

import argparse
import gc
import logging
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from graphs import Graph, generate
from pykeen.training.callbacks import TrainingCallback
from tabulate import tabulate

from pykeen_transa import TrainedTransA, load
from pykeen_transa.graph.splits import Splits
from pykeen_transa.training import settings
from pykeen_transa.training.finishing import calibrate_and_measure
from pykeen_transa.training.pipeline import train


def write_graph(path: Path, entities: int) -> None:
    triples = generate(entities, 1000, 10 * entities).numpy()
    with path.open("w") as file:
        for start in range(0, len(triples), 10**6):
            file.writelines(f"e{h}\tr{r}\te{t}\n" for h, r, t in triples[start : start + 10**6].tolist())


def measure(path: Path) -> dict[str, tuple[float, float]]:
    """Return each step's seconds, and the peak memory so far."""
    logging.disable(logging.WARNING)
    steps = {}

    @contextmanager
    def step(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        steps[name] = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    with step("read and split"):
        splits = Splits.make(path)
    # Both sizes get the settings that `fit` picks for the large one.
    settings.SPARSE_FROM = 0
    options = settings.override(settings.choose(splits), 64, 1, 0)
    with step("set up and train an epoch"):
        model: Any = train(splits, options, "cpu").model
    gc.collect()
    with step("count, weigh and calibrate"):
        trained = TrainedTransA.of(calibrate_and_measure(model, splits, {}, metrics=False))
    with step("rank 1,000 triples"):
        trained.rank(splits.labels.decode(splits.testing[:1000]))
    with step("save"):
        trained.save(path.with_suffix(""))
    queries = splits.labels.decode(splits.testing[:100]).assign(tail="")
    del model, splits, trained
    gc.collect()
    with step("load and predict for 100 queries"):
        load(path.with_suffix("")).predict_many(queries)
    return steps


class _Memory(TrainingCallback):
    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        if epoch in (20, 100, 200):
            print(f"Resident memory after epoch {epoch}: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


def many_epochs() -> None:
    triples = Graph("codex-s", None).load().training.mapped_triples[:8000]
    splits = Splits.make(pd.DataFrame(triples.numpy()))
    train(splits, settings.override(settings.choose(splits), 32, 200, 0), "cpu", callbacks=_Memory())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=10**6, help="with ten triples for each, and 1,000 relations")
    parser.add_argument("--no-epochs", action="store_true", help="leave out the memory over many epochs")
    options = parser.parse_args()
    entities = options.entities
    results = []
    # A new process for each job, so that each has its own peak.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        for size in (entities // 10, entities):
            pool.submit(write_graph, Path(folder, f"{size}.tsv"), size).result()
            results.append(pool.submit(measure, Path(folder, f"{size}.tsv")).result())
        small, large = results
        rows = [
            [name, small[name][0], seconds, seconds / small[name][0], peak] for name, (seconds, peak) in large.items()
        ]
        print(tabulate(rows, ["Step", "A tenth, s", "Whole, s", "Growth", "Peak so far, GB"], "github", floatfmt=".1f"))
        if not options.no_epochs:
            pool.submit(many_epochs).result()


if __name__ == "__main__":
    main()

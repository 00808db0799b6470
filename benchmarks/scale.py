"""Each step of the workflow on a large generated graph, beside a tenth of it; and memory over many epochs."""

import argparse
import dataclasses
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
import torch
from graphs import Graph, generate
from pykeen.training.callbacks import TrainingCallback
from tabulate import tabulate

from pykeen_transa import Breakdown, TrainedTransA, load
from pykeen_transa.answers.scorer import Scorer
from pykeen_transa.core.tables import Tables
from pykeen_transa.features.extractor import Extractor
from pykeen_transa.graph.labels import Labels
from pykeen_transa.graph.splits import Splits
from pykeen_transa.reranker.reranker import Reranker, sizes_of
from pykeen_transa.reranker.weights import Weights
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


def rank_untrained(entities: int) -> tuple[float, float]:
    """Return the wall and CPU seconds of the ranking step alone, with random vectors and the starting weights."""
    triples, ones = generate(entities, 1000, 10 * entities), torch.ones(1000, 64)
    options = {"power_norm": False, "metric_form": "diagonal"}
    model = Tables(torch.randn(entities, 64), torch.randn(1000, 64), ones, None, False, options)
    labels = Labels(pd.RangeIndex(entities).astype(str), pd.RangeIndex(1000).astype(str))
    scorer = Scorer.after_training(model, triples[1000:])
    extractor = Extractor.count(model, scorer.graph, None)
    reranker = Reranker(extractor, Weights.start(extractor), sizes_of(scorer.graph), len(triples))
    scorer = dataclasses.replace(scorer, reranker=reranker)
    scorer.best(scorer.engine(None), torch.zeros(1, 3, dtype=torch.long), 1, None)  # Loads the kernels.
    started = time.perf_counter(), time.process_time()
    Breakdown.of(scorer.without(triples[:1000]), triples[:1000], triples, labels, neighbours=True)
    return time.perf_counter() - started[0], time.process_time() - started[1]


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
    parser.add_argument("--rank-only", action="store_true", help="time only the ranking, of an untrained model")
    options = parser.parse_args()
    entities = options.entities
    if options.rank_only:
        laps = rank_untrained(entities // 10), rank_untrained(entities)
        for clock, small, large in zip(("wall", "CPU"), *laps, strict=True):
            print(f"rank 1,000 triples, {clock}: a tenth {small:.1f} s, whole {large:.1f} s, {large / small:.1f}x")
        return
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

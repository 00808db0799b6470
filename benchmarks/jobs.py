"""The timed jobs. Each sets itself up, warms up, and then works in laps of the clock."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import plain
import torch
from graphs import Graph
from pykeen.evaluation import evaluator_resolver
from pykeen.models import model_resolver
from pykeen.pipeline import pipeline
from pykeen.training import training_loop_resolver
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory
from timing import Clock

from pykeen_transa import TransA, top_k

SGEMM_SIZE = 3072
SCORED_QUERIES = 128
TOP_K_QUERIES = 10_000
#: The rivals take this many queries at a time, which suits them best.
CHUNK = 256


def sgemm(clock: Clock, library: str) -> None:
    matrix = np.ones((SGEMM_SIZE, SGEMM_SIZE), np.float32)
    left, right, out = ((torch.from_numpy(x) if library == "torch" else x) for x in (matrix, matrix + 1, matrix + 2))
    multiply = torch.matmul if library == "torch" else np.matmul
    multiply(left, right, out=out)
    clock.repeat(lambda: multiply(left, right, out=out))


def scoring(clock: Clock, graph: Graph, dim: int) -> None:
    training = graph.load().training
    model = TransA(triples_factory=training, embedding_dim=dim, random_seed=0).eval()
    pairs = training.mapped_triples[torch.randperm(training.num_triples)[:SCORED_QUERIES], :2]
    with torch.inference_mode():
        model.score_t(pairs)
        clock.repeat(lambda: model.score_t(pairs))


def triple_scoring(clock: Clock, graph: Graph, dim: int) -> None:
    training = graph.load().training
    model = TransA(triples_factory=training, embedding_dim=dim, metric_form="diagonal", random_seed=0).eval()
    with torch.inference_mode():
        model.score_hrt(training.mapped_triples)
        clock.repeat(lambda: model.score_hrt(training.mapped_triples))


def stock_evaluation(clock: Clock, graph: Graph) -> None:
    """Rank by PyKEEN's evaluator in small batches. Whether its memory grows then depends on the heap's layout."""
    training = graph.load().training
    model = TransA(triples_factory=training, embedding_dim=8, random_seed=0)
    ranked, known = training.mapped_triples[:9000].tensor_split([3000])
    options = {"batch_size": 32, "additional_filter_triples": [known], "use_tqdm": False}
    clock.repeat(lambda: evaluator_resolver.make("rankbased").evaluate(model, ranked, **options))


def ranking(clock: Clock, graph: Graph, model: Path, route: str, share: float = 1.0) -> None:
    """Rank the test set's heads and tails by an evaluator, or by one of `plain.DISTANCES`."""
    dataset, trained = graph.load(), torch.load(model, weights_only=False)
    test = dataset.testing.mapped_triples
    test = test[torch.randperm(len(test))[: round(share * len(test))]]
    known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]

    def work(triples: torch.Tensor) -> None:
        if route not in plain.DISTANCES:
            evaluator_resolver.make(route).evaluate(trained, triples, additional_filter_triples=known, use_tqdm=False)
            return
        distances = plain.DISTANCES[route](trained)
        for chunk in torch.cat([triples, triples.flip(1)]).split(CHUNK):
            values = distances(chunk[:, :2])
            (values < values.gather(1, chunk[:, 2:])).count_nonzero(dim=1)

    with torch.inference_mode():
        work(test[:16])
        clock.repeat(lambda: work(test), share)


def top_ten(clock: Clock, graph: Graph, model: Path, route: str, share: float = 1.0) -> None:
    """Find the best tails by `top_k`, or by one of `plain.DISTANCES`."""
    triples, trained = graph.load().training.mapped_triples, torch.load(model, weights_only=False)
    queries = triples[torch.randperm(len(triples))[: round(share * TOP_K_QUERIES)], :2]

    def work(pairs: torch.Tensor) -> None:
        if route == "top_k":
            top_k(trained, pairs, 10, known=triples)
            return
        distances = plain.DISTANCES[route](trained)
        for chunk in pairs.split(CHUNK):
            distances(chunk).topk(10, largest=False)

    with torch.inference_mode():
        work(queries[:32])
        clock.repeat(lambda: work(queries), share)


class _EpochLaps(TrainingCallback):
    def __init__(self, clock: Clock, share: float) -> None:
        super().__init__()
        self.clock, self.share = clock, share

    def pre_batch(self, **kwargs: Any) -> None:
        if not hasattr(self.clock, "started"):
            self.clock.start()

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self.clock.stop(self.share)
        self.clock.start()


def epochs(
    clock: Clock, graph: Graph, model: dict[str, Any], loop: dict[str, Any], batch: int, share: float = 1.0
) -> None:
    """Train, by default with Adam. `model` and `loop` hold a `name` and options. `share` keeps some of the batches."""
    whole = graph.load().training
    triples = whole.mapped_triples
    if share < 1:
        # LCWA's work goes by distinct (head, relation) pairs, so those are what is sampled.
        keys = triples[:, :2].unique(dim=0, return_inverse=True)[1]
        triples = triples[(torch.randperm(int(keys.max()) + 1) < share * keys.max())[keys]]
    training = CoreTriplesFactory(triples, whole.num_entities, whole.num_relations)
    model, loop = dict(model), dict(loop)
    instance = model_resolver.make(model.pop("name"), model, triples_factory=training, random_seed=0)
    options = {"optimizer": "adam", "optimizer_kwargs": {"fused": True}, "automatic_memory_optimization": False}
    trainer = training_loop_resolver.make(loop.pop("name"), options | loop, model=instance, triples_factory=training)
    trainer.train(training.clone_and_exchange_triples(triples[:64]), 1, batch, use_tqdm=False)
    trainer.train(training, 10**6, batch, continue_training=True, use_tqdm=False, callbacks=_EpochLaps(clock, share))


def plain_shared_epochs(clock: Clock, graph: Graph, dim: int, negatives: int, batch: int) -> None:
    clock.repeat(plain.SharedTrainer(graph.load().training, dim, negatives, batch).run_epoch)


def default_pipeline(clock: Clock, graph: Graph, model: str, num_epochs: int) -> None:
    dataset = graph.load()
    options = {"training": dataset.training, "testing": dataset.testing, "validation": dataset.validation}
    pipeline(model=model, epochs=1, use_tqdm=False, **options)
    clock.repeat(lambda: pipeline(model=model, epochs=num_epochs, use_tqdm=False, **options))


def new_process(clock: Clock, code: str, compiled: bool = True) -> None:
    """Run code in a new interpreter; without `compiled`, as on the first run after an install."""
    with tempfile.TemporaryDirectory() as cache:
        folders = (Path(cache, str(lap)) for lap in itertools.count())

        def run() -> None:
            environment = os.environ | ({} if compiled else {"NUMBA_CACHE_DIR": str(next(folders))})
            subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=environment)

        clock.repeat(run)

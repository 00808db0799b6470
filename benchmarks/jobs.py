"""The timed jobs. Each sets itself up, warms up, and then works in laps of the clock."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from graphs import Graph
from plain import PlainTransA
from pykeen import predict
from pykeen.evaluation import evaluator_resolver
from pykeen.hpo import hpo_pipeline
from pykeen.models import Model, model_resolver
from pykeen.training import training_loop_resolver
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory
from timing import Clock

from pykeen_transa import top_k

SGEMM_SIZE = 3072
SCORED_QUERIES = 128
TOP_K_QUERIES = 10_000


def make_model(model: str | Path, training: CoreTriplesFactory, dim: int, **options: Any) -> Model:
    """Load a trained model, or make a new one by name."""
    if isinstance(model, Path):
        return torch.load(model, weights_only=False)
    kind = PlainTransA if model == "plain" else model
    return model_resolver.make(kind, triples_factory=training, embedding_dim=dim, random_seed=0, **options)


def sgemm(clock: Clock, library: str) -> None:
    matrix = np.ones((SGEMM_SIZE, SGEMM_SIZE), np.float32)
    left, right, out = ((torch.from_numpy(x) if library == "torch" else x) for x in (matrix, matrix + 1, matrix + 2))
    multiply = torch.matmul if library == "torch" else np.matmul
    multiply(left, right, out=out)
    clock.repeat(lambda: multiply(left, right, out=out))


def ranking(clock: Clock, graph: Graph, model: str | Path, dim: int, evaluator: str, share: float = 1.0) -> None:
    dataset = graph.load()
    instance, test = make_model(model, dataset.training, dim), dataset.testing.mapped_triples
    known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    evaluate = evaluator_resolver.make(evaluator).evaluate
    evaluate(instance, test[:2], use_tqdm=False)
    part = test[torch.randperm(len(test))[: round(share * len(test))]]
    clock.repeat(lambda: evaluate(instance, part, additional_filter_triples=known, use_tqdm=False), share)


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
    clock: Clock,
    graph: Graph,
    model: str,
    dim: int,
    batch: int,
    negatives: int | None,
    sparse: bool = False,
    spread: int = 1,
    share: float = 1.0,
) -> None:
    """Train under sLCWA, or LCWA without `negatives`. `spread` multiplies the entities and keeps the triples."""
    whole = graph.load().training
    triples = whole.mapped_triples * torch.tensor([spread, 1, spread])
    if share < 1:
        # LCWA's work goes by distinct (head, relation) pairs, so those are what is sampled.
        keys = triples[:, :2].unique(dim=0, return_inverse=True)[1] if negatives is None else torch.arange(len(triples))
        triples = triples[(torch.randperm(int(keys.max()) + 1) < share * keys.max())[keys]]
    training = CoreTriplesFactory(triples, spread * whole.num_entities, whole.num_relations)
    options: dict[str, Any] = {"sparse": True} if sparse else {} if negatives else {"loss": "crossentropy"}
    loop = training_loop_resolver.make(
        "slcwa" if negatives else "lcwa",
        {"negative_sampler_kwargs": {"num_negs_per_pos": negatives}} if negatives else {},
        model=make_model(model, training, dim, **options),
        triples_factory=training,
        optimizer="adagrad" if sparse else "adam",
        automatic_memory_optimization=False,
    )
    loop.train(training.clone_and_exchange_triples(triples[:64]), 1, batch, use_tqdm=False)
    loop.train(training, 10**6, batch, continue_training=True, use_tqdm=False, callbacks=_EpochLaps(clock, share))


def calls(clock: Clock, graph: Graph, model: str | Path, dim: int, call: str, share: float = 1.0) -> None:
    """Time one of the functions that users call on a model."""
    dataset = graph.load()
    instance, training = make_model(model, dataset.training, dim).eval(), dataset.training
    triples = training.mapped_triples[torch.randperm(training.num_triples)]
    queries = triples[: round(share * TOP_K_QUERIES), :2]

    def predict_target_loop() -> None:
        for head, relation in queries.tolist():
            predict.predict_target(instance, head=head, relation=relation, triples_factory=training).df.head(10)

    def predict_all() -> None:
        pairs = predict.AllPredictionDataset(instance.num_entities, instance.num_relations)
        part = torch.utils.data.Subset(pairs, range(round(share * len(pairs))))
        part.target = pairs.target
        predict.consume_scores(instance, part, predict.TopKScoreConsumer(k=10, device="cpu"), batch_size=1)

    work = {
        "score_t": lambda: instance.score_t(triples[: round(share * SCORED_QUERIES), :2]),
        "score_r": lambda: [instance.score_r(batch) for batch in triples[:1536, ::2].split(256)],
        "predict_triples": lambda: predict.predict_triples(instance, triples=triples[:20_000]),
        "predict_all": predict_all,
        "predict_target": predict_target_loop,
        "top_k": lambda: top_k(instance, queries, 10, known=training.mapped_triples),
    }[call]
    with torch.inference_mode():
        work()
        clock.repeat(work, share)


def hpo_trial(clock: Clock, graph: Graph, model: str, num_epochs: int) -> None:
    dataset = graph.load()
    options = {
        "training": dataset.training,
        "testing": dataset.testing,
        "validation": dataset.validation.clone_and_exchange_triples(dataset.validation.mapped_triples[:500]),
        "model_kwargs": {"embedding_dim": 64},
        "negative_sampler_kwargs": {"num_negs_per_pos": 8},
        "training_kwargs": {"num_epochs": num_epochs, "batch_size": 1024, "use_tqdm": False},
        "evaluation_kwargs": {"use_tqdm": False},
    }
    clock.repeat(lambda: hpo_pipeline(model=model, n_trials=1, **options))


def new_process(clock: Clock, code: str, compiled: bool = True) -> None:
    """Run code in a new interpreter; without `compiled`, as on the first run after an install."""
    with tempfile.TemporaryDirectory() as cache:
        folders = (Path(cache, str(lap)) for lap in itertools.count())

        def run() -> None:
            environment = os.environ | ({} if compiled else {"NUMBA_CACHE_DIR": str(next(folders))})
            subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=environment)

        clock.repeat(run)

"""What our code takes for granted about PyKEEN. Each failure names the module to look at."""

import inspect
import sys

import pykeen.cli
import torch
from helpers import random_graph
from pykeen.evaluation import Evaluator
from pykeen.models import TransE
from pykeen.nn import Embedding
from pykeen.stoppers import NopStopper
from pykeen.training import SLCWATrainingLoop, TrainingLoop
from pykeen.training.callbacks import TrainingCallback


def test_entry_point():
    assert "pykeen_transa._entry_point" in sys.modules, "_entry_point: PyKEEN no longer loads `pykeen.datasets` plugins"


def test_argument_names():
    for module, function, names in (
        ("training_hook", TrainingLoop.train, "triples_factory callbacks callbacks_kwargs gradient_clipping_max_norm"),
        ("evaluator", Evaluator.evaluate, "restrict_entities_to restrict_relations_to pre_filtered_triples targets"),
        ("train_command", pykeen.cli.train.commands["transe"].callback, "training_triples_factory dataset"),
    ):
        missing = set(names.split()) - set(inspect.signature(function).parameters)
        assert not missing, f"{module}: {function.__qualname__} no longer takes {missing}"


def test_the_evaluator_has_no_option_that_ours_would_ignore():
    assert len(inspect.signature(Evaluator.evaluate).parameters) == 14, "evaluator: Evaluator.evaluate has changed"


def test_an_embedding_wraps_torchs():
    assert isinstance(Embedding(3, shape=2)._embeddings, torch.nn.Embedding), "representations: ours needs this"


def test_inverse_triples():
    doubled = random_graph(inverse=True)._add_inverse_triples_if_necessary(torch.tensor([[5, 3, 7]]))
    assert doubled.tolist() == [[5, 6, 7], [7, 7, 5]], "core.inverses: relation r is rows 2r and 2r + 1"


def test_the_order_of_events_in_training():
    graph, events = random_graph(), []
    model = TransE(triples_factory=graph, random_seed=0)
    model.collect_regularization_term = lambda: events.append("term") or 0.0

    class Watch(TrainingCallback):
        def register_training_loop(self, training_loop):
            super().register_training_loop(training_loop)
            training_loop._epoch = 4

        def pre_batch(self, **_):
            self.before = [parameter.clone() for parameter in model.parameters()]
            events.append("batch")

        def post_batch(self, batch, **_):
            assert {"positives", "negatives"} <= batch.keys(), "adaptation: the paper's rule reads these"
            assert all(map(torch.equal, self.before, model.parameters(), strict=False)), (
                "callback: it runs before the step"
            )

        def post_epoch(self, epoch, **_):
            events.append(f"epoch {epoch}")
            self.training_loop._should_stop = True

    stopper = NopStopper()
    stopper.should_evaluate = lambda _: events.append("stopper")
    loop = SLCWATrainingLoop(model=model, triples_factory=graph, automatic_memory_optimization=False)
    loop.train(graph, num_epochs=9, batch_size=999, callbacks=Watch(), stopper=stopper, use_tqdm=False)
    assert events == ["batch", "term", "epoch 5", "stopper"], "callback, supervision, run: they rely on this order"

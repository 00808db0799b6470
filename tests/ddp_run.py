"""Run by test_lightning: two gloo processes, each of which saves its batches and its final weights."""

import os
import sys
from unittest.mock import patch

import pytorch_lightning
import torch
from pykeen.datasets import EagerDataset
from pykeen.triples import CoreTriplesFactory

from pykeen_transa import recommended_options
from pykeen_transa.plugin.lightning import ShardedSLCWA, SharedLitModule, TransALightningCallback
from pykeen_transa.training import settings

MODEL = {"embedding_dim": 8, "loss": "nssa", "random_seed": 1}
RUNS = {"loss": {}, "step": {"metric_update": "step", "metric_form": "diagonal"}}

#: One graph for each kind of recommended settings, by its entities and triples. The large ones get the kernel.
SHARED_RUNS = {"full": (20, 300), "diagonal": (1000, 384), "sparse": (1000, 384), "short last batch": (200, 257)}


class Record(pytorch_lightning.Callback):
    def __init__(self, name):
        self.name, self.epochs = name, []

    def on_train_epoch_start(self, *_):
        self.epochs.append([])

    def on_train_batch_start(self, trainer, module, batch, index):
        self.epochs[-1].append(batch)

    def on_train_end(self, trainer, module):
        torch.save((self.epochs, module.model.state_dict()), f"{sys.argv[1]}/{self.name}-{trainer.global_rank}.pt")


def make_trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    return pytorch_lightning.Trainer(**{"accelerator": "cpu", "max_epochs": 3} | quiet | options)


def make_module(kind=ShardedSLCWA, **options):
    return kind(model="TransA", model_kwargs=MODEL | options, batch_size=128, optimizer="sgd", learning_rate=1.0)


def make_shared_module(name):
    entities, count = SHARED_RUNS[name]
    generator = torch.Generator().manual_seed(0)
    triples = torch.stack([torch.randint(n, (count,), generator=generator) for n in (entities, 4, entities)], dim=1)
    graph = CoreTriplesFactory(triples, entities, 4, create_inverse_triples=name == "full")
    with patch.object(settings, "SPARSE_FROM", 0 if name == "sparse" else settings.SPARSE_FROM):
        options = settings.override(recommended_options(graph), dim=8, epochs=2, seed=1)
    return SharedLitModule(dataset=EagerDataset(graph, graph, graph), **options)


def train_shared(name, **options):
    module = make_shared_module(name)
    torch.manual_seed(int(os.environ.get("LOCAL_RANK", 0)))  # The ranks have to agree on a seed by themselves.
    make_trainer(max_epochs=module.num_epochs, **options).fit(module)
    return module


if __name__ == "__main__":
    for name, options in RUNS.items():
        callbacks = [TransALightningCallback(), Record(name)]
        make_trainer(devices=2, strategy="ddp", callbacks=callbacks).fit(make_module(**options))
    for name in SHARED_RUNS:
        module = train_shared(name, devices=2, strategy="ddp")
        torch.save(module.model.state_dict(), f"{sys.argv[1]}/{name}-{module.global_rank}.pt")

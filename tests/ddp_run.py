"""Run by test_lightning: two gloo processes, each of which saves its batches and its final weights."""

import sys

import pytorch_lightning
import torch

from pykeen_transa.plugin.lightning import ShardedSLCWA, TransALightningCallback

MODEL = {"embedding_dim": 8, "loss": "nssa", "random_seed": 1}
RUNS = {"loss": {}, "step": {"metric_update": "step", "metric_form": "diagonal"}}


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


if __name__ == "__main__":
    for name, options in RUNS.items():
        callbacks = [TransALightningCallback(), Record(name)]
        make_trainer(devices=2, strategy="ddp", callbacks=callbacks).fit(make_module(**options))

"""Data-parallel training through PyKEEN's Lightning modules. Needs the `lightning` extra."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import pytorch_lightning
import torch
from pykeen.contrib.lightning import LitModule, SLCWALitModule
from pykeen.triples.instances import BatchedSLCWAInstances
from pytorch_lightning import LightningModule, Trainer
from torch.utils.data import DataLoader

from .adaptation import Adaptation
from .model import TransA


class TransALightningCallback(pytorch_lightning.Callback):
    """Sets W_r as :class:`TransACallback` does, from the batches of all ranks."""

    def __init__(self) -> None:
        self._adaptation: Adaptation | None = None
        self._supervising = ExitStack()
        self._epoch_is_open = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # This early, as the learning-rate finder then takes its trial steps with all callbacks swapped out.
        if stage == "fit":
            self._supervising.enter_context(_checked_model(trainer, pl_module).supervision.during_run())

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.model.metric_rule.update != "fixed":
            add_over_ranks = partial(trainer.strategy.reduce, reduce_op="sum")
            self._adaptation = Adaptation(pl_module.model, pl_module.dataset.training, add_over_ranks)

    def on_train_batch_start(self, trainer: Trainer, *_: object) -> None:
        if self._adaptation is not None:
            scaler = getattr(trainer.precision_plugin, "scaler", None)
            self._adaptation.start_batch(loss_scale=None if scaler is None else scaler.get_scale())

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: object, batch: object, *_: int) -> None:
        if self._adaptation is not None:
            self._adaptation.finish_batch(batch, trainer.optimizers[0])
        # PyKEEN's modules constrain only after the next forward pass, which then scores unconstrained vectors.
        pl_module.model.post_parameter_update()
        self._epoch_is_open = True
        if trainer.is_last_batch:  # Validation comes before the epoch's end, and should see the new matrices.
            self.on_train_epoch_end()

    def on_train_epoch_end(self, *_: object) -> None:
        if self._adaptation is not None and self._epoch_is_open:
            self._adaptation.finish_epoch()
        self._epoch_is_open = False

    def on_train_end(self, *_: object) -> None:
        if self._adaptation is not None:
            self._adaptation.finish_run()

    def teardown(self, *_: object, **__: object) -> None:
        self._supervising.close()
        self._adaptation, self._epoch_is_open = None, False

    def on_exception(self, *_: object) -> None:
        self.teardown()


def _checked_model(trainer: Trainer, module: LightningModule) -> TransA:
    model = getattr(module, "model", None)
    if not isinstance(module, LitModule) or not isinstance(model, TransA):
        raise ValueError("TransALightningCallback needs one of PyKEEN's Lightning modules with model='TransA'")
    if trainer.world_size > 1 and isinstance(module, SLCWALitModule) and not isinstance(module, ShardedSLCWA):
        raise ValueError("PyKEEN's SLCWALitModule gives every rank all triples. Use ShardedSLCWA in its place.")
    if trainer.world_size > 1 and model.sparse:
        raise ValueError("Data-parallel training needs sparse=False.")
    return model


class ShardedSLCWA(SLCWALitModule):
    """PyKEEN's sLCWA module, with the training triples dealt out anew to the ranks in each epoch."""

    def train_dataloader(self) -> DataLoader:
        instances = _Shard.from_triples_factory(
            self.dataset.training,
            batch_size=self.batch_size,
            drop_last=False,
            negative_sampler=self.negative_sampler,
            negative_sampler_kwargs=self.negative_sampler_kwargs,
        )
        instances.module = self
        return DataLoader(instances, batch_size=None)


class _Shard(BatchedSLCWAInstances):
    module: LitModule

    def __len__(self) -> int:
        return -(-(len(self.mapped_triples) // self.module.trainer.world_size) // self.batch_size)

    def iter_triple_ids(self) -> Any:
        trainer = self.module.trainer
        # All ranks draw one order. They must take equally many steps, so up to one triple per rank sits an epoch out.
        seed = trainer.strategy.broadcast(int(torch.randint(2**31, ())))
        order = torch.randperm(len(self.mapped_triples), generator=torch.Generator().manual_seed(seed))
        own = order[: len(order) - len(order) % trainer.world_size][trainer.global_rank :: trainer.world_size]
        # Ranks that were seeded alike would otherwise draw the same negatives.
        torch.default_generator.manual_seed(seed + 1 + trainer.global_rank)
        return own.split(self.batch_size)

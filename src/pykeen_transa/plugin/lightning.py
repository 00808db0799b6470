"""Data-parallel training through PyKEEN's Lightning modules. Needs the `lightning` extra."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import pytorch_lightning
import torch
from class_resolver import HintOrType, OptionalKwargs
from pykeen.contrib.lightning import LitModule, SLCWALitModule
from pykeen.losses import Loss
from pykeen.lr_schedulers import lr_scheduler_resolver
from pykeen.triples import CoreTriplesFactory
from pykeen.triples.instances import BatchedSLCWAInstances
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from ..ops import sparse
from ..ops.negatives import PoolOptions, SharedBatch
from .adaptation import Adaptation
from .model import TransA
from .patches.sparse_steps import check_optimizer
from .shared_loop import shared_batches, shared_loss


class SharedLitModule(LitModule):
    """The loop with shared negatives: ``SharedLitModule(dataset=dataset, **recommended_options(dataset.training))``.

    All ranks draw the same batch, and each takes its part of the queries. So the batch size counts all ranks together,
    and any number of them takes the steps that one would. The module brings its own :class:`TransALightningCallback`.
    """

    def __init__(
        self,
        *,
        model_kwargs: OptionalKwargs = None,
        loss: HintOrType[Loss] = None,
        loss_kwargs: OptionalKwargs = None,
        optimizer_kwargs: OptionalKwargs = None,
        lr_scheduler: Any = None,
        lr_scheduler_kwargs: OptionalKwargs = None,
        training_loop: str = "shared",
        training_loop_kwargs: OptionalKwargs = None,
        training_kwargs: OptionalKwargs = None,
        random_seed: int | None = None,
        evaluator: object = None,
        **kwargs: Any,
    ) -> None:
        """Take the options of PyKEEN's ``LitModule``, and these of its ``pipeline``.

        :param training_kwargs: ``batch_size``, ``label_smoothing`` and ``num_epochs``. Give the last one, which is kept
            as :attr:`num_epochs`, to the trainer as ``max_epochs``.
        :param evaluator: Ignored, as Lightning reports only the validation loss.
        """
        if training_loop != "shared":
            raise ValueError(f"training_loop must be 'shared', but got {training_loop!r}. For sLCWA, use ShardedSLCWA.")
        training, optimizer = dict(training_kwargs or {}), dict(optimizer_kwargs or {})
        num_epochs = training.pop("num_epochs", None)
        if "lr" in optimizer:
            training["learning_rate"] = optimizer.pop("lr")
        model = {"loss": loss, "loss_kwargs": loss_kwargs, "random_seed": random_seed, **(model_kwargs or {})}
        super().__init__(model_kwargs=model, optimizer_kwargs=optimizer, **training, **kwargs)
        self.num_epochs, self.pool_options = num_epochs, PoolOptions(**(training_loop_kwargs or {}))
        self.lr_scheduler, self.lr_scheduler_kwargs = lr_scheduler, lr_scheduler_kwargs

    def configure_callbacks(self) -> list[pytorch_lightning.Callback]:
        return [TransALightningCallback()] if isinstance(self.model, TransA) else []

    def configure_optimizers(self) -> Any:
        optimizer = super().configure_optimizers()
        if isinstance(self.model, TransA) and self.model.sparse:
            check_optimizer(optimizer, {})
            if type(optimizer) is torch.optim.Adagrad:
                optimizer.__class__ = sparse.Adagrad
        scheduler = lr_scheduler_resolver.make_safe(self.lr_scheduler, self.lr_scheduler_kwargs, optimizer=optimizer)
        return optimizer if scheduler is None else ([optimizer], [scheduler])

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(_common_seed(self.trainer))

    def on_before_batch_transfer(self, batch: SharedBatch, dataloader_idx: int) -> SharedBatch:
        size, rank, ranks = batch.anchors.shape[1], self.global_rank, self.trainer.world_size
        start, stop = size * rank // ranks, size * (rank + 1) // ranks
        # Every rank must take the step, even if the last batch has fewer queries than there are ranks.
        return batch.part(start, max(stop, start + 1))

    def _dataloader(self, triples_factory: CoreTriplesFactory, shuffle: bool = False) -> Any:
        return shared_batches(self.model, triples_factory, self.pool_options, self.batch_size)

    def _step(self, batch: SharedBatch, prefix: str) -> Tensor:
        loss = shared_loss(self.model, batch, self.label_smoothing, self.mode)
        self.log(f"{prefix}_loss", loss, batch_size=batch.anchors.shape[1], sync_dist=not self.training)
        return loss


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
    if trainer.world_size > 1 and model.sparse and trainer.strategy.root_device.type != "cpu":
        raise ValueError("Only CPU processes can exchange sparse gradients. On several GPUs, set sparse=False.")
    return model


def _common_seed(trainer: Trainer) -> int:
    return trainer.strategy.broadcast(int(torch.randint(2**31, ())))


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
        seed = _common_seed(trainer)
        order = torch.randperm(len(self.mapped_triples), generator=torch.Generator().manual_seed(seed))
        own = order[: len(order) - len(order) % trainer.world_size][trainer.global_rank :: trainer.world_size]
        # Ranks that were seeded alike would otherwise draw the same negatives.
        torch.default_generator.manual_seed(seed + 1 + trainer.global_rank)
        return own.split(self.batch_size)

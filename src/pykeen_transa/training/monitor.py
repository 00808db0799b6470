"""Watches over `fit`'s training: shows progress, keeps the best epoch, stops early, and checkpoints.

PyKEEN's stopper forgets the best epoch when the epochs run out. It has no public way to stop a loop or to set its
epoch, so this module sets the loop's `_should_stop` and `_epoch`.
"""

import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
from pykeen.training import NonFiniteLossError, TrainingLoop
from pykeen.training.callbacks import TrainingCallback
from tqdm.auto import tqdm

from ..graph.labels import only_seen
from ..graph.splits import Splits
from ..plugin.model import TransA
from ..progress import progress_bar
from ..search.engine import rank
from .checkpoint import BestEpoch, Checkpoint, Plan, cuda_random_state, restore_random_states
from .interruptions import holding_back_ctrl_c
from .pipeline import train
from .settings import describe_run

#: Checkpoints take at most this share of the time.
_CHECKPOINT_SHARE = 0.03
#: The validation triples are ranked about this many times, and training stops after this many without a gain.
_CHECKS, _PATIENCE = 10, 3
#: The last epoch is kept unless its MRR is this share below the best, as a sample's MRR is about that uncertain.
_NOISE = 0.05
#: The most validation triples that are ranked each time.
_WATCHED = 1000


class Monitor(TrainingCallback):
    """Trains by a plan. A checkpoint can carry the run over to another process."""

    _bar: tqdm

    def __init__(self, plan: Plan, splits: Splits, checkpoint_path: Path | None = None) -> None:
        super().__init__()
        self.plan, self.splits, self.checkpoint_path = plan, splits, checkpoint_path
        self.identity = describe_run(plan.options, splits)
        self.validate = validator(splits) if plan.early_stopping else None
        self.epoch, self.stopped = 0, False
        self.best = BestEpoch(epoch=0, mrr=-1.0, weights=None)
        self._resumed: Checkpoint | None = None
        self._next_checkpoint = 0.0

    @property
    def done(self) -> bool:
        """Whether no epoch is left."""
        return self.stopped or self.epoch >= self.plan.epochs

    def resume(self, saved: Checkpoint) -> None:
        """Take up where a checkpoint left off, once training starts."""
        before, now = saved.identity, self.identity
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            differences = (f"{key} was {before.get(key)} and is now {now.get(key)}" for key in changed)
            raise ValueError(f"Cannot resume from {self.checkpoint_path}: {'; '.join(differences)}.")
        self.epoch, self.stopped, self.best, self._resumed = saved.epoch, saved.stopped, saved.best, saved

    def train(self, device: str | None, description: str, progress: bool) -> None:
        """Run the epochs that are left, under a progress bar with this description."""
        resuming = self._resumed is not None
        try:
            with progress_bar(description, self.plan.epochs, "epoch", progress) as self._bar:
                self._bar.update(self.epoch)
                train(self.splits, self.plan.options, device, callbacks=self, continue_training=resuming)
        except NonFiniteLossError:
            raise RuntimeError(f"Training diverged in epoch {self.epoch + 1}. Lower the learning rate.") from None

    @property
    def has_model(self) -> bool:
        """Whether there is a model with at least one epoch behind it."""
        return self.epoch > 0 and self._resumed is None

    def best_model(self) -> TransA:
        """Return the model with the best epoch's weights, or with the last one's where nothing was validated."""
        if self.best["weights"] is not None:
            self.model.load_state_dict(self.best["weights"])
        return cast(TransA, self.model.eval())

    def report(self) -> dict[str, Any]:
        """Say how the model was trained."""
        best_epoch = self.best["epoch"] or self.epoch
        return {"epochs": self.epoch, "best_epoch": best_epoch, "interrupted": not self.done, "run": self.identity}

    def register_training_loop(self, training_loop: TrainingLoop) -> None:
        super().register_training_loop(training_loop)
        if self._resumed is not None:
            self._restore(self._resumed)
            self._resumed = None

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        with holding_back_ctrl_c(f"Finishing epoch {epoch}") as pressed:
            self._validate(epoch)
            self.epoch = epoch
            self._bar.update()
            due = self.done or pressed.is_set() or time.monotonic() >= self._next_checkpoint
            if self.checkpoint_path is not None and due:
                self._save(self.checkpoint_path)
        if pressed.is_set():
            raise KeyboardInterrupt

    def _validate(self, epoch: int) -> None:
        epochs = self.plan.epochs
        every = max(1, round(epochs / _CHECKS))
        if self.validate is None or (epochs - epoch) % every:
            return
        mrr = self.validate(cast(TransA, self.model))
        self._bar.set_postfix_str(f"validation MRR by distance {mrr:.3f}", refresh=False)
        slack = _NOISE if epoch == epochs else 0
        if mrr > (1 - slack) * self.best["mrr"]:
            weights = {name: tensor.detach().to("cpu", copy=True) for name, tensor in self.model.state_dict().items()}
            self.best = BestEpoch(epoch=epoch, mrr=mrr, weights=weights)
        # Under a schedule the MRR sags while the learning rate is high, and gains most at the very end.
        may_stop = self.training_loop.lr_scheduler is None and 2 * epoch >= epochs
        self.stopped = may_stop and epoch - self.best["epoch"] >= _PATIENCE * every
        self.training_loop._should_stop = self.stopped

    def _save(self, path: Path) -> None:
        started = time.monotonic()
        # Of a run that has ended, only the model that it will return is of any use.
        weights = self.best["weights"] if self.done else None
        checkpoint = Checkpoint(
            self.plan,
            self.identity,
            self.epoch,
            self.stopped,
            self.best,
            weights=weights or self.model.state_dict(),
            optimizer=None if self.done else self.optimizer.state_dict(),
            random=torch.get_rng_state(),
            cuda_random=cuda_random_state(self.model.device),
        )
        checkpoint.write(path)
        self._next_checkpoint = started + (time.monotonic() - started) / _CHECKPOINT_SHARE

    def _restore(self, saved: Checkpoint) -> None:
        loop = self.training_loop
        self.model.load_state_dict(saved.weights)
        if saved.optimizer is not None:
            self.optimizer.load_state_dict(saved.optimizer)
        # PyKEEN takes an optimizer without any state, such as plain SGD, for one that has never trained.
        self.optimizer.state.setdefault(self.optimizer.param_groups[0]["params"][0], {})
        if loop.lr_scheduler is not None:
            # The loop steps it after the callbacks, so after the checkpoint was written.
            with warnings.catch_warnings(action="ignore"):
                loop.lr_scheduler.step(self.epoch)
        restore_random_states(saved, self.model.device)
        loop._epoch = self.plan.epochs if self.done else self.epoch


def train_to_the_end(
    options: dict[str, Any], splits: Splits, device: str | None, description: str, progress: bool
) -> TransA:
    """Run all epochs, with no validation and no checkpoint."""
    monitor = Monitor(Plan(options, early_stopping=False), splits)
    monitor.train(device, description, progress)
    return monitor.best_model()


def validator(splits: Splits) -> Callable[[TransA], float] | None:
    """Return what measures a model's filtered MRR on a sample of the validation triples, if there are any."""
    seen = only_seen(splits.validation)
    if not len(seen):
        return None
    known = torch.cat([splits.training, seen])
    watched = seen[:: math.ceil(len(seen) / _WATCHED)]

    def validate(model: TransA) -> float:
        ranks = [rank(model, watched, side, known).filtered.realistic for side in ("head", "tail")]
        return float(torch.cat(ranks).reciprocal().mean())

    return validate

"""Watches over `fit`'s training: shows progress, keeps the best epoch, stops early, and checkpoints.

PyKEEN's stopper forgets the best epoch when the epochs run out, and its checkpoints are written in place. It has no
public way to stop a loop or to set its epoch, so this module sets the loop's `_should_stop` and `_epoch`.
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pykeen.training import TrainingLoop
from pykeen.training.callbacks import TrainingCallback
from tqdm.auto import tqdm

from ..files import replacing

#: Checkpoints take at most this share of the time.
_CHECKPOINT_SHARE = 0.03
#: The validation triples are ranked about this many times, and training stops after this many without a gain.
_CHECKS, _PATIENCE = 25, 5


class Run(TrainingCallback):
    """One training run, which a checkpoint can carry over to another process."""

    def __init__(
        self,
        epochs: int,
        validate: Callable[[Any], float] | None,
        identity: dict[str, Any],
        checkpoint: Path | None,
        progress: tqdm,
    ) -> None:
        """`validate` returns a model's MRR. `identity` names the data and options that a resumed run must share."""
        super().__init__()
        self.epochs, self.validate, self.identity = epochs, validate, identity
        self.checkpoint, self.progress = checkpoint, progress
        self.epoch, self.stopped = 0, False
        self.best: dict[str, Any] = {"epoch": 0, "mrr": -1.0, "weights": None}
        self._resumed: dict[str, Any] | None = None
        self._next_checkpoint = 0.0

    def resume(self, saved: dict[str, Any]) -> None:
        """Take up where a checkpoint left off, once the loop starts."""
        before, self.epoch, self.stopped, self.best = (saved[key] for key in ("identity", "epoch", "stopped", "best"))
        if changed := [key for key in {**before, **self.identity} if before.get(key) != self.identity.get(key)]:
            details = (f"{key} was {before.get(key)} and is now {self.identity.get(key)}" for key in changed)
            raise ValueError(f"Cannot resume from {self.checkpoint}: {'; '.join(details)}.")
        self._resumed = saved
        self.progress.update(self.epoch)

    def register_training_loop(self, training_loop: TrainingLoop) -> None:
        super().register_training_loop(training_loop)
        saved, self._resumed = self._resumed, None
        if saved is not None:
            self.model.load_state_dict(saved["weights"])
            self.optimizer.load_state_dict(saved["optimizer"])
            if training_loop.lr_scheduler is not None:
                # The loop steps it after the callbacks, so after the checkpoint was written.
                with warnings.catch_warnings(action="ignore"):
                    training_loop.lr_scheduler.step(self.epoch)
            torch.set_rng_state(saved["random"])
            training_loop._epoch = self.epochs if self.stopped else self.epoch

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self.epoch, every = epoch, max(1, self.epochs // _CHECKS)
        if self.validate is not None and (epoch % every == 0 or epoch == self.epochs):
            mrr = self.validate(self.model)
            self.progress.set_postfix_str(f"validation MRR {mrr:.3f}", refresh=False)
            if mrr > self.best["mrr"]:
                weights = {name: tensor.detach().cpu().clone() for name, tensor in self.model.state_dict().items()}
                self.best = {"epoch": epoch, "mrr": mrr, "weights": weights}
            # While the learning rate is still high, a plateau says little.
            self.stopped = epoch - self.best["epoch"] >= _PATIENCE * every and 2 * epoch >= self.epochs
            self.training_loop._should_stop = self.stopped
        self.progress.update()
        if self.checkpoint is not None and time.monotonic() >= self._next_checkpoint:
            self._save(self.checkpoint)

    def restore_best(self) -> int:
        """Put the best epoch's weights into the model, or leave the last one's without validation. Return it."""
        if self.best["weights"] is None:
            return self.epoch
        self.model.load_state_dict(self.best["weights"])
        return self.best["epoch"]

    def _save(self, path: Path) -> None:
        started = time.monotonic()
        state = {"identity": self.identity, "epoch": self.epoch, "stopped": self.stopped, "best": self.best}
        state |= {"weights": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        with replacing(path) as file:
            try:
                torch.save(state | {"random": torch.get_rng_state()}, file)
            except RuntimeError as error:  # torch hides a full disk behind a message about its zip file.
                raise error.__context__ or error from None
        self._next_checkpoint = started + (time.monotonic() - started) / _CHECKPOINT_SHARE


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read what `Run` saved. Only tensors and plain values are accepted."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start afresh.") from error

"""Knows whether anything is adapting a model's matrices, and stops training if nothing is."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

#: One or two hand-made steps are a gradient check; more are training.
_FREE_STEPS = 2


class Supervision:
    """The link from a model to its current training run. A copied or pickled model starts without one."""

    def __init__(self) -> None:
        #: Whether a run is looking after the matrices.
        self.active = False
        #: Where backward passes add dLoss/dW_r at the moment.
        self.metric_gradient: Tensor | None = None
        # Outside a run: the distinct parameters at which gradients were taken, and those that steps led to.
        self._before_steps: set[float] = set()
        self._after_steps: set[float] = set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Supervision, ()

    @contextmanager
    def during_run(self) -> Iterator[None]:
        """Allow training, as the caller looks after the matrices."""
        was_active, self.active = self.active, True
        try:
            yield
        finally:
            self.active, self.metric_gradient = was_active, None
            self._before_steps.clear()
            self._after_steps.clear()

    def require(self) -> None:
        """Raise an error unless the matrices are being adapted."""
        if not self.active:
            raise RuntimeError(
                "This TransA is being trained outside PyKEEN's TrainingLoop.train, so its matrices would never adapt. "
                "Use pipeline(model='TransA') or a PyKEEN training loop; with Lightning, add "
                "pykeen_transa.plugin.lightning.TransALightningCallback(); run each epoch of your own loop inside "
                "`with pykeen_transa.adapting(model, training_triples_factory):`; or pass metric_update='fixed'."
            )

    def watch(self, scores: Tensor, model: nn.Module) -> None:
        """Notice a loop that never asks for the regularization term, by its backward passes at ever new parameters."""
        if not self.active and scores.requires_grad:
            if len(self._before_steps) > _FREE_STEPS:
                self.require()
            scores.register_hook(lambda _: self._before_steps.add(_fingerprint(model)))

    def note_step(self, model: nn.Module) -> None:
        """Notice a loop by its calls of `post_parameter_update`, as compiled scoring cannot be watched."""
        if not self.active and any(parameter.grad is not None for parameter in model.parameters()):
            self._after_steps.add(_fingerprint(model))
            if len(self._after_steps) > _FREE_STEPS:
                self.require()


@torch.no_grad()
def _fingerprint(model: nn.Module) -> float:
    """Return a number that any step changes. A fused optimizer leaves the tensors' version counters alone."""
    # Row by row, so that a step on a few rows of a large table is not rounded away.
    row_norms = (torch.linalg.vector_norm(parameter, 1, dim=-1) for parameter in model.parameters())
    return sum(norms.cpu().double().sum().item() for norms in row_norms)

"""Knows whether anything is adapting a model's matrices, and stops training if nothing is."""

from typing import Any

from torch import Tensor

#: One or two hand-made steps are a gradient check; more are training.
_FREE_STEPS = 2


class Supervision:
    """The link from a model to its current training run. A copied or pickled model starts without one."""

    def __init__(self) -> None:
        #: The run's `Adaptation`.
        self.adaptation: Any = None
        #: Where backward passes add dLoss/dW_r at the moment.
        self.sums: Tensor | None = None
        self._versions: set[float] = set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Supervision, ()

    def require(self) -> None:
        """Raise an error unless the matrices are being adapted."""
        if self.adaptation is None:
            raise RuntimeError(
                "This TransA is being trained outside PyKEEN's TrainingLoop.train, so its matrices would never adapt. "
                "Use pipeline(model='TransA') or a PyKEEN training loop; with Lightning, add "
                "pykeen_transa.plugin.lightning.TransALightningCallback(); run each epoch of your own loop inside "
                "`with pykeen_transa.adapting(model, training_triples_factory):`; or pass metric_update='fixed'."
            )

    def watch(self, scores: Tensor, weight: Tensor) -> None:
        """Notice a loop that never asks for the regularization term, by its backward passes at ever new weights."""
        if self.adaptation is None and scores.requires_grad:
            if len(self._versions) > _FREE_STEPS:
                self.require()
            # By value, since a fused optimizer leaves a tensor's version counter alone.
            scores.register_hook(lambda _: self._versions.add(weight.detach().abs().sum().item()))

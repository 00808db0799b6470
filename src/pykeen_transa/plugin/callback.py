"""The training callback that sets W_r."""

from typing import Any

from pykeen.training import TrainingLoop
from pykeen.training.callbacks import TrainingCallback, callback_resolver

from ..ops.sparse import speed_up_adagrad
from .adaptation import Adaptation
from .model import TransA


class TransACallback(TrainingCallback):
    """Sets every TransA's matrices at the end of each epoch, by the model's ``metric_update`` rule.

    It attaches itself ahead of your own callbacks, the stopper and the checkpoint, which all see the new matrices.
    Name it in ``callbacks`` only to give it another place in that order.
    """

    _adaptations: list[Adaptation]

    def register_training_loop(self, training_loop: TrainingLoop) -> None:
        super().register_training_loop(training_loop)
        models = [module for module in training_loop.model.modules() if isinstance(module, TransA)]
        if not models:
            raise ValueError(f"TransACallback needs a TransA, but the model is a {type(training_loop.model).__name__}")
        self._sparse = any(model.sparse for model in models)
        self._adaptations = [model.supervision.adaptation for model in models if model.supervision.adaptation]

    def pre_batch(self, **kwargs: Any) -> None:
        # Not earlier: the loop replaces its optimizer after it has registered the callbacks.
        if self._sparse:
            speed_up_adagrad(self.optimizer)
        for adaptation in self._adaptations:
            adaptation.start_batch()

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        for adaptation in self._adaptations:
            adaptation.finish_batch(batch, self.optimizer)

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        for adaptation in self._adaptations:
            adaptation.finish_epoch()


callback_resolver.register(TransACallback, synonyms=["transa"], raise_on_conflict=False)

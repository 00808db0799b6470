"""The training callback that sets W_r."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pykeen.training import TrainingLoop
from pykeen.training.callbacks import TrainingCallback, callback_resolver
from pykeen.triples import CoreTriplesFactory

from .adaptation import Adaptation
from .model import TransA, find_transas


class TransACallback(TrainingCallback):
    """Sets every TransA's matrices as training goes on, by the model's ``metric_update`` rule.

    It attaches itself ahead of your own callbacks, the stopper and the checkpoint, which all see the new matrices.
    Name it in ``callbacks`` only to give it another place in that order.
    """

    _adaptations: Sequence[Adaptation] = ()

    @contextmanager
    def during_run(self, models: Sequence[TransA], triples_factory: CoreTriplesFactory) -> Iterator[None]:
        """Look after the models' matrices for one call of `TrainingLoop.train`, which tells callbacks no triples."""
        adapted = [model for model in models if model.metric_rule.update != "fixed"]
        with ExitStack() as stack:
            for model in adapted:
                stack.enter_context(model.supervision.during_run())
            self._adaptations = [Adaptation(model, triples_factory) for model in adapted]
            try:
                yield
                for adaptation in self._adaptations:
                    adaptation.finish_run()
            finally:
                self._adaptations = ()

    def register_training_loop(self, training_loop: TrainingLoop) -> None:
        super().register_training_loop(training_loop)
        if not find_transas(training_loop.model):
            raise ValueError(f"TransACallback needs a TransA, but the model is a {type(training_loop.model).__name__}")

    def pre_batch(self, **kwargs: Any) -> None:
        for adaptation in self._adaptations:
            adaptation.start_batch()

    def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
        for adaptation in self._adaptations:
            adaptation.finish_batch(batch, self.optimizer)

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        for adaptation in self._adaptations:
            adaptation.finish_epoch()


callback_resolver.register(TransACallback, synonyms=["transa"], raise_on_conflict=False)

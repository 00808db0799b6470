"""Wraps `TrainingLoop.train`, because PyKEEN gives a model no way to bring its own callback.

The entry point imports this module when it registers the callback. The wrapper passes every other model straight
through.
"""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import wraps
from typing import Any

from pykeen.training import TrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback, TrainingCallback

# Modules and not their names: importing one of them first is one of the things that lead here.
from .. import callback, model
from . import joint_scoring, overhead, sparse_steps

_train = TrainingLoop.train


@wraps(_train)
def _train_with_callback(self: TrainingLoop, *args: Any, **kwargs: Any) -> list[float] | None:
    models = model.find_transas(self.model)
    if not models:
        return _train(self, *args, **kwargs)
    options = inspect.signature(_train).bind(self, *args, **kwargs).arguments
    # Resolved first, because PyKEEN would hand a single kwargs dict to our callback too.
    callbacks = MultiTrainingCallback(options.get("callbacks"), options.pop("callbacks_kwargs", None)).callbacks
    every_callback = list(_flatten(callbacks))
    ours = next((each for each in every_callback if isinstance(each, callback.TransACallback)), None)
    if ours is None:
        ours = callback.TransACallback()
        callbacks = [ours, *callbacks]
    options["callbacks"] = callbacks

    with ExitStack() as stack:
        if any(each.sparse for each in models):
            sparse_steps.refuse_what_needs_dense_gradients(self, options, every_callback)
            stack.enter_context(sparse_steps.using_adagrad_kernel(self))
        stack.enter_context(ours.during_run(models, options["triples_factory"]))
        stack.enter_context(joint_scoring.scoring_in_one_call(self))
        stack.enter_context(overhead.hiding_objects_from_collector())
        return _train(**options)


def _flatten(callbacks: Iterable[TrainingCallback]) -> Iterator[TrainingCallback]:
    for each in callbacks:
        if isinstance(each, MultiTrainingCallback):
            yield from _flatten(each.callbacks)
        else:
            yield each


TrainingLoop.train = _train_with_callback  # type: ignore[method-assign]

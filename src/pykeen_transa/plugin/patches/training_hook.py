"""Wraps `TrainingLoop.train`, because PyKEEN gives a model no way to bring its own callback.

The wrapper is installed when the first TransA is made, and passes every other model straight through.
"""

import inspect
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, wraps
from typing import Any

from pykeen.training import LCWATrainingLoop, SymmetricLCWATrainingLoop, TrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback, TrainingCallback
from torch import optim

from ..adaptation import Adaptation
from ..callback import TransACallback
from ..interaction import TransAInteraction
from ..memory import low_memory_overhead
from ..model import TransA


@cache
def install() -> None:
    """Wrap `TrainingLoop.train`, once."""
    train = TrainingLoop.train
    signature = inspect.signature(train)

    @wraps(train)
    def train_with_transa(self: TrainingLoop, *args: Any, **kwargs: Any) -> list[float] | None:
        models = _find_models(self)
        if not models:
            return train(self, *args, **kwargs)
        options = signature.bind(self, *args, **kwargs).arguments
        if any(model.sparse for model in models):
            _check_sparse(self, options)
        # Resolved first, because PyKEEN would hand a single kwargs dict to our callback too.
        callbacks = MultiTrainingCallback(options.get("callbacks"), options.pop("callbacks_kwargs", None)).callbacks
        options["callbacks"] = callbacks if _has_ours(callbacks) else [TransACallback(), *callbacks]
        with ExitStack() as stack:
            for model in models:
                if model.metric_rule.update != "fixed":
                    stack.enter_context(Adaptation(model, options["triples_factory"]))
            stack.enter_context(low_memory_overhead())
            return train(**options)

    TrainingLoop.train = train_with_transa  # type: ignore[method-assign]


def _find_models(loop: TrainingLoop) -> list[TransA]:
    modules = list(loop.model.modules())
    models = [module for module in modules if isinstance(module, TransA)]
    if {module for module in modules if isinstance(module, TransAInteraction)} - {m.interaction for m in models}:
        raise ValueError(
            "TransAInteraction cannot be trained alone: the optimizer would treat W_r as a free embedding, neither "
            "symmetric nor non-negative. Write model='TransA', model_kwargs=dict(embedding_dim=...) instead of "
            "interaction='TransA', dimensions=..."
        )
    return models


def _has_ours(callbacks: Iterable[TrainingCallback]) -> bool:
    return any(
        _has_ours(callback.callbacks)
        if isinstance(callback, MultiTrainingCallback)
        else isinstance(callback, TransACallback)
        for callback in callbacks
    )


def _check_sparse(loop: TrainingLoop, options: dict[str, Any]) -> None:
    if isinstance(loop, LCWATrainingLoop | SymmetricLCWATrainingLoop):
        raise ValueError("sparse=True needs training_loop='sLCWA': under LCWA every step touches every row.")
    if loop.optimizer is None:
        return
    kind = type(loop.optimizer)
    # An optimizer from outside torch gets the benefit of the doubt.
    if kind.__module__.startswith("torch.") and kind not in (optim.Adagrad, optim.SparseAdam, optim.SGD):
        raise ValueError(
            f"sparse=True needs an optimizer that takes sparse gradients, and {kind.__name__} does not. "
            "Use optimizer='Adagrad', 'SparseAdam' or 'SGD', or set sparse=False."
        )
    for settings in (options, *loop.optimizer.param_groups):
        for name in (
            "weight_decay",
            "momentum",
            "fused",
            "gradient_clipping_max_norm",
            "gradient_clipping_max_abs_value",
        ):
            if settings.get(name):
                raise ValueError(f"sparse=True does not work with {name}. Leave it out, or set sparse=False.")

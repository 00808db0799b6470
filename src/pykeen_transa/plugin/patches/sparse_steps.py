"""Fits a training loop to `sparse=True`, as PyKEEN knows no sparse gradients."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from pykeen.training import LCWATrainingLoop, SymmetricLCWATrainingLoop, TrainingLoop
from pykeen.training.callbacks import (
    GradientAbsClippingTrainingCallback,
    GradientNormClippingTrainingCallback,
    TrainingCallback,
)
from torch import optim

from ...ops import sparse

#: Options of `train` or of an optimizer.
_DENSE_OPTIONS = ("weight_decay", "momentum", "fused", "gradient_clipping_max_norm", "gradient_clipping_max_abs_value")
_DENSE_CALLBACKS = (GradientAbsClippingTrainingCallback, GradientNormClippingTrainingCallback)


def refuse_what_needs_dense_gradients(
    loop: TrainingLoop, options: Mapping[str, object], callbacks: Iterable[TrainingCallback]
) -> None:
    """Raise a `ValueError` before training, where torch would raise an obscure error in its first step."""
    if isinstance(loop, LCWATrainingLoop | SymmetricLCWATrainingLoop):
        raise ValueError("sparse=True needs training_loop='sLCWA': under LCWA every step touches every row.")
    if loop.optimizer is not None:
        check_optimizer(loop.optimizer, options, callbacks)


def check_optimizer(
    optimizer: optim.Optimizer, options: Mapping[str, object], callbacks: Iterable[TrainingCallback] = ()
) -> None:
    """Raise a `ValueError` if the optimizer, an option or a callback cannot take sparse gradients."""
    kind = type(optimizer)
    # An optimizer from outside torch gets the benefit of the doubt.
    if kind.__module__.startswith("torch.") and kind not in (optim.Adagrad, optim.SparseAdam, optim.SGD):
        raise ValueError(
            f"sparse=True needs an optimizer that takes sparse gradients, and {kind.__name__} does not. "
            "Use optimizer='Adagrad', 'SparseAdam' or 'SGD', or set sparse=False."
        )
    settings = [options, *optimizer.param_groups]
    obstacles = [name for name in _DENSE_OPTIONS if any(each.get(name) for each in settings)]
    obstacles += [type(callback).__name__ for callback in callbacks if isinstance(callback, _DENSE_CALLBACKS)]
    if obstacles:
        raise ValueError(f"sparse=True does not work with {obstacles[0]}. Leave it out, or set sparse=False.")


@contextmanager
def using_adagrad_kernel(loop: TrainingLoop) -> Iterator[None]:
    """Make a loop's plain Adagrad our subclass for a while. Any other optimizer is left alone.

    The class changes and not the object, which a scheduler may hold, and from whose class the loop makes a new one.
    """
    if type(loop.optimizer) is not optim.Adagrad:
        yield
        return
    given = loop.optimizer
    given.__class__ = sparse.Adagrad
    try:
        yield
    finally:
        for optimizer in (given, loop.optimizer):
            if type(optimizer) is sparse.Adagrad:
                optimizer.__class__ = optim.Adagrad  # type: ignore[assignment]

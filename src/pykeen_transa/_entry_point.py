"""Registers TransA when PyKEEN is imported.

PyKEEN has no entry-point group for models. It does load `pykeen.datasets`, but often while the packages that we need
are half imported. Python binds a subpackage on its parent only once it is complete, so we wait for that binding and
then import our matching module, which registers itself on its last line.
"""

import logging
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

# The entry point's target. PyKEEN knows it already, so its list of datasets does not change.
from pykeen.datasets.nations import Nations

__all__ = ["Nations"]


def _once_bound(parent: Any, actions: dict[str, Callable[[], None]]) -> None:
    """Run each action as soon as `parent` has the subpackage that its key names."""
    original = type(parent)

    def run_ready() -> None:
        while ready := [name for name in actions if name in vars(parent)]:
            actions.pop(ready[0])()
        if not actions and type(parent) is Watched:
            parent.__class__ = original

    class Watched(original):  # type: ignore[valid-type,misc]
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name in actions:
                run_ready()

    parent.__class__ = Watched
    run_ready()


def _load(module: str) -> None:
    _import(f"{__package__}.plugin.{module}")


def _import(module: str) -> None:
    try:
        import_module(module)
    except Exception:  # Whatever went wrong, PyKEEN's other models must keep working.
        logging.getLogger(__name__).warning("A part of TransA could not be added to PyKEEN: %s", module, exc_info=True)


def _load_model() -> None:
    _load("model")
    _once_bound(sys.modules["pykeen.models"], {"cli": partial(_load, "patches.train_command")})


def _load_training() -> None:
    _load("callback")
    _load("patches.training_hook")
    _load("shared_loop")


_once_bound(
    sys.modules["pykeen"],
    {
        "nn": partial(_load, "interaction"),
        "models": _load_model,
        "sampling": partial(_load, "sampler"),
        "evaluation": partial(_load, "evaluator"),
        "training": _load_training,
        # It takes 40 ms. Most programs never import it, and we would go on watching `pykeen` for ever.
        "pipeline": partial(_import, "pykeen.hpo"),
        "hpo": partial(_load, "patches.hpo_ranges"),
    },
)

"""Each kernel and each patch for speed, and how to switch it off, so that a job can be timed with and without it."""

import gc
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from unittest.mock import patch

from timing import Clock

from pykeen_transa.ops.dispatch import Backend


def _plain_torch(*_: object) -> Backend:
    return Backend.TORCH


def _no_patch(*_: object) -> AbstractContextManager[None]:
    return nullcontext()


def _no_hiding() -> AbstractContextManager[None]:
    gc.unfreeze()  # Every contender starts with its objects hidden.
    return nullcontext()


#: For each part: a name in `pykeen_transa`, and what takes its place.
SWITCHES: dict[str, tuple[str, Callable[..., object]]] = {
    "the kernels for triples": ("ops.triples.choose_backend", _plain_torch),
    "the kernel for all pairs": ("ops.pairwise.choose_backend", _plain_torch),
    "the kernel for shared negatives": ("ops.shared.choose_backend", _plain_torch),
    "the Adagrad kernel": ("plugin.patches.sparse_steps.using_adagrad_kernel", _no_patch),
    "joint scoring": ("plugin.patches.joint_scoring.scoring_in_one_call", _no_patch),
    "hiding objects from the collector": ("plugin.patches.overhead.hiding_objects_from_collector", _no_hiding),
    "releasing the heap's holes": ("ops.backends.numba.pairwise.release_holes", _no_patch),
}


def without(clock: Clock, part: str, job: Callable[[Clock], None]) -> None:
    """Run a job with one part switched off."""
    name, replacement = SWITCHES[part]
    with patch(f"pykeen_transa.{name}", replacement):
        job(clock)

"""Takes two costs of memory management out of a training run. Neither changes a result, and both end with the run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ...ops.heap import reusing_freed_blocks

#: Python 3.12 starts with a few hundred frozen objects. More are the program's own.
_FROZEN_AT_START = 1000


@contextmanager
def low_memory_overhead() -> Iterator[None]:
    """Keep freed buffers for the next step, and hide today's objects from the garbage collector."""
    with _hiding_objects_from_collector(), reusing_freed_blocks():
        yield


@contextmanager
def _hiding_objects_from_collector() -> Iterator[None]:
    """PyKEEN collects after each epoch. Walking the objects of torch and pandas outlasts a small graph's epoch."""
    if gc.get_freeze_count() > _FROZEN_AT_START:  # Unfreezing ours would unfreeze those too.
        yield
        return
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()

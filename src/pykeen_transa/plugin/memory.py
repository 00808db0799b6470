"""Takes two costs of memory management out of a training run. Neither changes a result."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ..ops.heap import keep_freed_blocks


@contextmanager
def low_memory_overhead() -> Iterator[None]:
    """Keep freed buffers for the next step, and hide today's objects from the garbage collector."""
    keep_freed_blocks()
    # Python 3.12 starts with a few hundred frozen objects. More are the program's own, and those must stay frozen.
    if gc.get_freeze_count() > 1000:
        yield
        return
    # PyKEEN collects after each epoch. Walking all that torch and pandas have loaded outlasts a small graph's epoch.
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()

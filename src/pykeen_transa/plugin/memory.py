"""Takes two costs of memory management out of a training run. Neither changes a result."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def low_memory_overhead() -> Iterator[None]:
    """Keep freed buffers for the next step, and hide today's objects from the garbage collector."""
    # glibc returns big freed blocks to the system, so each step would fault the optimizer's temporaries in again.
    # Freeing one block just under its 32 MiB cap makes it keep twice that much.
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")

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

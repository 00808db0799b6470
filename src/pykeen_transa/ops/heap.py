"""Steers glibc's allocator around two habits that cost torch time and memory. Elsewhere, these do nothing."""

import ctypes
import sys
from functools import cache

import psutil
import torch

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
#: How far resident memory may grow before free pages are handed back.
_SLACK = 2**28
_settled = 0


@cache
def keep_freed_blocks() -> None:
    """Stop big temporaries from going back to the system after each step, only to be faulted in again."""
    # Freeing one block just under glibc's 32 MiB cap makes it keep twice that much from then on.
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def release_holes() -> None:
    """Hand free pages back if the process has grown.

    PyKEEN's evaluator keeps a few tiny tensors from each batch. They can pin the batch's freed temporaries so that
    none is reused, and memory then grows by the batch.
    """
    global _settled
    if _malloc_trim is not None and psutil.Process().memory_info().rss > _settled + _SLACK:
        _malloc_trim(0)
        _settled = psutil.Process().memory_info().rss

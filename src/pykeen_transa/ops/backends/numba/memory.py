"""Buffers for the kernels, and the holes that they leave in the heap."""

import ctypes
import math
import platform

import numpy as np
import psutil
import torch
from torch import Tensor

#: How far resident memory may grow before free pages are handed back, and where it stood after the last time.
_SLACK = 2**28
_settled = 0


def empty(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor that starts on a cache line.

    NumPy asks Linux for huge pages and torch does not. With torch's buffers, page faults took half of a training step.
    """
    return torch.from_numpy(empty_array(math.prod(shape)).reshape(shape))


def empty_array(count: int) -> np.ndarray:
    """Return so many uninitialised floats that start on a cache line."""
    buffer = np.empty(count + 16, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64 // 4
    return buffer[start : start + count]


def release_holes() -> None:
    """Hand free pages back if the process has grown.

    PyKEEN's evaluator keeps a few tiny tensors from each batch. Under glibc they can pin the batch's freed temporaries
    so that none is reused, and memory then grows by gigabytes.
    """
    global _settled
    if psutil.Process().memory_info().rss > _settled + _SLACK:
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        _settled = psutil.Process().memory_info().rss

"""Buffers for the kernels."""

import ctypes
import math

import numpy as np
import torch
from torch import Tensor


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

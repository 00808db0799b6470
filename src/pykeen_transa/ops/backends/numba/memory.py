"""Buffers for the kernels."""

import math

import numpy as np
import torch
from torch import Tensor


def empty(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor that starts on a cache line.

    NumPy asks Linux for huge pages and torch does not. With torch's buffers, page faults took half of a training step.
    """
    count = math.prod(shape)
    buffer = np.empty(count + 16, np.float32)
    start = -buffer.__array_interface__["data"][0] % 64 // 4
    return torch.from_numpy(buffer[start : start + count].reshape(shape))

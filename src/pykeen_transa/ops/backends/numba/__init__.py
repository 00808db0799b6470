"""Numba kernels for float32 on CPU. Their modules are imported on first use, so small graphs never load Numba."""

import torch
from torch import Tensor

#: Tables with fewer rows are served by torch, which is done with them before a kernel would be compiled.
MIN_ROWS = 1000


def suit(table: Tensor) -> bool:
    """Say whether the kernels handle this table of entities.

    The choice never depends on what ran before, so a resumed run rounds exactly as an unbroken one does.
    """
    return table.is_cpu and table.dtype == torch.float32 and len(table) >= MIN_ROWS

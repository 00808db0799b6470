"""Runs a kernel on torch's threads.

After each operation torch's OpenMP threads spin for a while, and a second pool would fight them for the cores. So we
borrow them. Numba's own pool is no option: it ignores `torch.get_num_threads()` and aborts in a forked process.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from .memory import empty_array

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# Exported by torch's OpenMP runtime on Linux.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)

#: Multiply-adds that make it worth waking another thread.
_WORK_PER_THREAD = 2**21


def run_in_parts(kernel: Callable[..., None], *arguments: Any, work: int, scratch: int = 0) -> None:
    """Call `kernel(part, parts, own_scratch, *arguments)` once for each part, in parallel.

    :param arguments: Tensors arrive as contiguous arrays. Pass those that the kernel changes through `written`.
    :param work: About how many multiply-adds the whole job takes.
    :param scratch: How many uninitialised floats each part needs.
    """
    parts = max(1, min(torch.get_num_threads(), work // _WORK_PER_THREAD))
    values = arrays(*arguments)
    calls = [(part, parts, empty_array(scratch), *values) for part in range(parts)]
    if parts == 1:
        kernel(*calls[0])
    elif _openmp_parallel is None:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda call: kernel(*call), calls))
    else:
        _run_on_openmp(kernel, calls)


def arrays(*values: Any) -> list[Any]:
    """Return the values as a kernel takes them: tensors as contiguous arrays, and all others as they are."""
    return [value.detach().contiguous().numpy() if isinstance(value, Tensor) else value for value in values]


def written(tensor: Tensor) -> Tensor:
    """Return a tensor that a kernel will change, unless the kernel would get a copy of it."""
    if not tensor.is_contiguous():
        raise ValueError("A kernel can change only a contiguous tensor")
    return tensor


def _run_on_openmp(kernel: Callable[..., None], calls: list[tuple[Any, ...]]) -> None:
    pending, errors = iter(calls), []

    def work(_: object) -> None:
        # An exception cannot cross the C frames, so it is raised again below. That includes Ctrl-C.
        try:
            for call in pending:
                kernel(*call)
        except BaseException as error:
            errors.append(error)

    # The whole team, however few the calls: OpenMP would otherwise end threads that torch then has to start again.
    _openmp_parallel(_Task(work), None, torch.get_num_threads(), 0)  # type: ignore[misc]
    if errors:
        raise errors[0]
    for call in pending:  # Left over only if a signal struck a lone thread outside the try.
        kernel(*call)

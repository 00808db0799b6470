"""Steers glibc's allocator around two habits that cost torch time and memory. Elsewhere, these do nothing.

Neither changes a setting of the allocator.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
if _glibc is not None:
    _glibc.malloc.restype, _glibc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    _glibc.free.restype, _glibc.free.argtypes = None, [ctypes.c_void_p]

#: The room that is kept for reuse, and the blocks that it is made of. Larger ones would not come from the heap.
_ROOM, _BLOCK = 2**27, 120 * 2**10
#: How far resident memory may grow before free pages are handed back.
_SLACK = 2**28
_settled = 0


@contextmanager
def reusing_freed_blocks() -> Iterator[None]:
    """Stop big temporaries from going back to the system after each step, only to be faulted in again.

    glibc gives back only the top of its heap. So this grows the heap, holds on to its last block and frees the others.
    The room below takes memory only as far as it is used.
    """
    if _glibc is None:
        yield
        return
    *room, last = sorted(_glibc.malloc(_BLOCK) or 0 for _ in range(_ROOM // _BLOCK))
    for block in room:
        _glibc.free(block)
    try:
        yield
    finally:
        _glibc.free(last)
        _glibc.malloc_trim(0)


def release_holes() -> None:
    """Hand free pages back if the process has grown.

    PyKEEN's evaluator keeps a few tiny tensors from each batch. They can pin the batch's freed temporaries so that
    none is reused, and memory then grows by the batch.
    """
    global _settled
    if _glibc is not None and psutil.Process().memory_info().rss > _settled + _SLACK:
        _glibc.malloc_trim(0)
        _settled = psutil.Process().memory_info().rss

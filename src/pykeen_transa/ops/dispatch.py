"""The one place that picks a back end. Every operation asks here."""

import os
import sys
from enum import Enum
from importlib.util import find_spec

import torch
from torch import Tensor

#: Smaller graphs are served by torch, which is done with them before a kernel would be compiled.
MIN_ENTITIES = 1000
#: Beyond this dimension, the Triton kernels' tile of candidates no longer fits in registers.
MAX_TRITON_DIM = 256


class Backend(Enum):
    """The ways to run an operation. One that has no kernel of the chosen kind runs on `TORCH`."""

    #: The formula as it stands, for when torch records or transforms the program and has to see every step.
    FORMULA = "formula"
    #: Tiles of torch operations, for any device and dtype.
    TORCH = "torch"
    #: Compiled kernels, for float32 on CPU.
    NUMBA = "numba"
    #: Kernels for a GPU's tensor cores, for float32. No GPU has run them, so they have to be asked for.
    TRITON = "triton"


def choose_backend(vectors: Tensor, num_entities: int) -> Backend:
    """Pick the back end for vectors of this device and dtype.

    The choice never depends on what ran before, so a resumed run rounds exactly as an unbroken one does.

    :param vectors: Any of the operation's floating-point operands.
    :param num_entities: The size of the whole graph, however few of its entities this call involves.
    """
    if torch_is_recording():
        return Backend.FORMULA
    if _triton_is_wanted() and _triton_can_take(vectors):
        return Backend.TRITON
    if vectors.is_cpu and vectors.dtype == torch.float32 and num_entities >= MIN_ENTITIES and _numba_compiles():
        return Backend.NUMBA
    return Backend.TORCH


def torch_is_recording() -> bool:
    """Say whether this runs under `torch.compile`, `torch.export`, a trace or a transform of `torch.func`."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return True
    # The tracer of `make_fx`. Its module is slow to import, and is loaded wherever it runs.
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return tracer is not None and tracer.get_proxy_mode() is not None


def _triton_is_wanted() -> bool:
    # A matter of the machine and not of the model, so no model stores it.
    choice = os.environ.get("PYKEEN_TRANSA_BACKEND", "")
    if choice not in ("", "triton"):
        raise ValueError(f"PYKEEN_TRANSA_BACKEND must be 'triton' or unset, but is {choice!r}")
    if choice and find_spec("triton") is None:
        raise ImportError("PYKEEN_TRANSA_BACKEND=triton needs Triton: pip install triton")
    return bool(choice)


def _triton_can_take(vectors: Tensor) -> bool:
    runs_here = vectors.is_cuda or (vectors.is_cpu and os.environ.get("TRITON_INTERPRET") == "1")
    return runs_here and vectors.dtype == torch.float32 and vectors.shape[-1] <= MAX_TRITON_DIM


def _numba_compiles() -> bool:
    # The kernels are written in LLVM's vector instructions, which Python cannot run in Numba's place.
    return os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")

import gc
import os
import tempfile

import pytest
import torch
from hypothesis import settings

# Before PyKEEN is imported, which writes under the user's home otherwise.
_home = tempfile.TemporaryDirectory()
os.environ["PYKEEN_HOME"] = _home.name
# Before Triton is imported. Without a GPU, its interpreter runs the kernels on CPU tensors.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Training collects garbage often, and would walk all of pytest's and torch's objects each time.
    gc.freeze()


def pytest_unconfigure():
    # Or Triton would list its frozen objects as leaks on exit.
    gc.unfreeze()


@pytest.fixture(params=["torch", "kernels"])
def backend(request, monkeypatch):
    """Send small graphs down each of the two paths, in tiles small enough that there are several."""
    from pykeen_transa.ops import dispatch
    from pykeen_transa.ops.backends.numba import threads
    from pykeen_transa.ops.backends.torch import pairwise

    monkeypatch.setattr(dispatch, "MIN_ENTITIES", 1 if request.param == "kernels" else 10**9)
    monkeypatch.setattr(pairwise, "_CPU_TILE", 2**10)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    return request.param


@pytest.fixture
def threads():
    """Gives `torch.set_num_threads`, and undoes it."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)

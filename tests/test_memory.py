"""The check that the matrices fit, and what scoring does to the heap."""

import platform

import psutil
import pytest
import torch
from helpers import random_graph

from pykeen_transa import TransA
from pykeen_transa.ops.backends.numba import memory as buffers
from pykeen_transa.plugin import memory

GROUPS = {
    "version 2": ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file"),
    "version 2, in a container": ("0::/", "", "memory.max", "memory.current", "inactive_file"),
    "version 1": (
        "7:cpu,cpuacct:/docker/1\n5:memory:/docker/1",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_a_control_groups_limit_is_seen(tmp_path, monkeypatch, kind):
    membership, limited, limit_file, usage_file, cache_entry = GROUPS[kind]
    (tmp_path / "cgroup").write_text(membership + "\n")
    for group, limit in (("job/step", "max"), (limited, 9_000_000)):
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / group / limit_file).write_text(f"{limit}\n")
        (tmp_path / group / usage_file).write_text("8000000\n")
        (tmp_path / group / "memory.stat").write_text(f"anon 5\n{cache_entry} 2000000\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_bytes(torch.device("cpu")) == 3_000_000
    with pytest.raises(MemoryError, match=r"Lower embedding_dim to 2(49|50) or less"):
        TransA(triples_factory=random_graph(), embedding_dim=251)


def test_a_gpu_is_asked_for_its_own_memory(monkeypatch):
    for name, answer in (("mem_get_info", (100, 999)), ("memory_reserved", 50), ("memory_allocated", 30)):
        monkeypatch.setattr(torch.cuda, name, lambda device, answer=answer: answer)
    assert memory.available_bytes(torch.device("cuda")) == 120


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_holes_in_the_heap_go_back_to_the_system(monkeypatch):
    # Blocks this small come from the heap, where each one that is kept pins those freed below it.
    blocks = [bytearray(b"x") * 2**16 for _ in range(2000)]
    kept = blocks[::100]
    del blocks
    before = psutil.Process().memory_info().rss
    monkeypatch.setattr(buffers, "_settled", -(2**40))
    buffers.release_holes()
    assert psutil.Process().memory_info().rss < before - 50 * len(kept) * 2**16

"""Refuses matrices that do not fit, before the system ends the process for them."""

from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: For versions 2 and 1 of Linux's control groups: the controller, its files for the limit and the usage, and the entry
#: of `memory.stat` for the cached files that the usage includes.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def require_room_for_matrices(relations: int, dim: int, copies: int, like: torch.Tensor) -> None:
    """Raise a `MemoryError` unless so many more (relations, d, d) tensors fit beside `like`, in its dtype."""
    size = relations * dim * dim * like.element_size()
    needed, available = copies * size, available_bytes(like.device)
    if available is not None and needed > available:
        raise MemoryError(
            f"TransA keeps a matrix per relation: {relations:,} x {dim:,} x {dim:,} numbers take {size / 1e9:,.1f} GB, "
            f"and training needs {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB are available on {like.device}. "
            f"Lower embedding_dim to {int(dim * (available / needed) ** 0.5):,} or less, or set metric_form='diagonal'."
        )


def available_bytes(device: torch.device) -> int | None:
    """Return how much more this process can allocate on a device, or None if the device does not tell."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "cpu":
        return min([psutil.virtual_memory().available, *_room_in_control_groups()])
    return None


def _room_in_control_groups() -> Iterator[int]:
    """Yield what is left under each limit that a container or a job scheduler has set."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit_file, usage_file, cache_entry = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = _GROUPS / controller / group
            try:
                limit, usage = (int((folder / name).read_text()) for name in (limit_file, usage_file))
                statistics = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
            except OSError, ValueError:  # The group is not visible from here, or its limit is "max".
                continue
            yield max(0, limit - usage + int(statistics.get(cache_entry, 0)))

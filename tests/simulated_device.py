"""An accelerator for machines that have none. It computes on the CPU, and notes whatever would make a GPU wait.

Its tensors are torch's "meta" tensors, which have shapes and no values. Here a twin on the CPU holds the values.
So the code under test takes its branches for other devices, and mixing up devices is an error, as it is on a GPU.
"""

import traceback
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
#: Their results' shapes depend on the values, though torch does not tag them so.
ALSO_DYNAMIC = {aten._unique, aten.unique_dim_consecutive}


@contextmanager
def simulated_device():
    """Give `DEVICE` values, and yield the count of each (event, package, function) that happens meanwhile."""
    autocast = torch.autocast

    def autocast_on_cpu(device_type, *args, **kwargs):
        return autocast("cpu" if _is_device(device_type) else device_type, *args, **kwargs)

    # The meta device has neither autocast nor fused optimizers of its own.
    with (
        patch("torch.autocast", autocast_on_cpu),
        patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["cpu", DEVICE.type]),
        _Literals(),
        _Twins() as twins,
    ):
        yield twins.events


class _Literals(TorchFunctionMode):
    """Torch drops the values of a literal that is made on the meta device, so it is made on the CPU and moved."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and args[0].is_meta:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and _is_device(kwargs.get("device")):
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(each) if isinstance(each, list) else each for each in index), *args[2:]
        return function(*args, **kwargs)


class _Twins(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.events, self.storages = Counter(), {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_device = any(each.is_meta for each in tensors)
        to_device = on_device if kwargs.get("device") is None else _is_device(kwargs["device"])
        if op.is_view or torch.Tag.inplace_view in op.tags or not (on_device or to_device):
            return op(*args, **kwargs)
        self._note_events(op, args, kwargs, tensors, to_device)

        originals = {}

        def twin(tensor):
            result = self._twin(tensor) if tensor.is_meta else tensor
            originals[id(result)] = tensor
            return result

        args, kwargs = tree_map_only(torch.Tensor, twin, (args, kwargs))
        results = op(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))
        place = self._put_on_device if to_device else lambda result: result
        return tree_map_only(torch.Tensor, lambda r: originals[id(r)] if id(r) in originals else place(r), results)

    def _twin(self, tensor):
        storage = self.storages[tensor.untyped_storage()._cdata][1]
        return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    def _put_on_device(self, values):
        tensor = torch.empty_like(values, device=DEVICE)
        twin = torch.empty_strided(tensor.shape, tensor.stride(), dtype=values.dtype).copy_(values)
        # The meta storage is kept too, so that no other takes its address.
        self.storages[tensor.untyped_storage()._cdata] = tensor.untyped_storage(), twin.untyped_storage()
        return tensor

    def _note_events(self, op, args, kwargs, tensors, to_device):
        if op.overloadpacket in (aten._to_copy, aten.copy_):
            source, to_device = (args[1], args[0].is_meta) if op.overloadpacket is aten.copy_ else (args[0], to_device)
            if source.is_meta != to_device:
                self._note("upload" if to_device else "download")
        elif op.overloadpacket in INDEXING:
            indices = [each for each in args[1] if each is not None]
            if not args[0].is_meta:
                raise RuntimeError(f"{op} got indices on the device for a tensor on the CPU")
            if not all(each.is_meta for each in indices):
                self._note("upload")
            if any(each.dtype == torch.bool for each in indices):
                self._note("data-dependent shape")
        elif any(not each.is_meta and each.ndim for each in tensors) and "device" not in kwargs:
            raise RuntimeError(f"{op} got tensors on the device and on the CPU")
        elif torch.Tag.data_dependent_output in op.tags:
            self._note("download")
        elif torch.Tag.dynamic_output_shape in op.tags or op.overloadpacket in ALSO_DYNAMIC:
            self._note("data-dependent shape")

    def _note(self, event):
        """Blame the innermost function of this package or of PyKEEN."""
        for frame, _ in traceback.walk_stack(None):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package in ("pykeen_transa", "pykeen"):
                self.events[event, package, frame.f_code.co_name] += 1
                return
        self.events[event, "", ""] += 1


def _is_device(device):
    return device is not None and torch.device(device).type == DEVICE.type

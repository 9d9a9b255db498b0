"""CUDA devices for a machine that has none. `pytest -p simulated_gpu` gives a whole session one.

Every tensor is really on the CPU. Its storage is marked with the GPU that it is said to be on, and torch's
Python interface reports that device, refuses to mix devices, and counts memory as the caching allocator does.
Real kernels, their rounding and their speed are not simulated.
"""

import os
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
# These take tensors from two devices, or indices from the CPU, and their result is where the first one is.
_MAY_CROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "grad"}
_INDEXING = {"__getitem__", "__setitem__"}


@dataclass
class Gpu:
    capacity: int
    allocated: int = 0
    reserved: int = 0  # what was once allocated stays taken until the cache is emptied
    peak: int = 0
    received: Counter = field(default_factory=Counter)  # bytes of matrices from the host, by dtype

    def allocate(self, size):
        if self.allocated + size > self.capacity:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
        self.allocated += size
        self.reserved, self.peak = max(self.reserved, self.allocated), max(self.peak, self.allocated)


class _Devices(TorchFunctionMode):
    def __init__(self, gpus):
        super().__init__()
        self.gpus = gpus

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        tensors = [
            each
            for each in tree_leaves(args[:1] if name == "__deepcopy__" else (args, kwargs))
            if isinstance(each, Tensor)
        ]
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            device, asked = _device_of(args[0]), func.__self__.__name__
            return device if asked == "device" else asked == f"is_{device.type}"
        if name in ("numpy", "__array__") and _device_of(args[0]).type == "cuda":
            raise TypeError("can't convert a cuda tensor to numpy. Use Tensor.cpu() first.")
        if name in ("to", "type_as", "cpu", "cuda"):
            return self._moved(*args, **kwargs | ({"device": name} if name in ("cpu", "cuda") else {}))
        if kwargs.get("device") is not None and name != "_parse_to":
            device = _named(kwargs["device"])
            kwargs["device"] = CPU if device.type == "cuda" else device
        else:
            device = _common_device(name, tensors)
        result = func(*args, **kwargs)
        if name == "as_tensor" and any(result is each and _device_of(each) != device for each in tensors):
            result = result.clone()
        for each in tree_leaves(result):
            self._mark(each, device)
        return result

    def _moved(self, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        source = _device_of(tensor)
        device = _device_of(args[0]) if args and isinstance(args[0], Tensor) else _named(device or source)
        real = CPU if device.type == "cuda" else device
        moved = self._mark(tensor.to(real, dtype, copy=copy or device != source), device)
        if source == CPU and device.type == "cuda" and moved.ndim == 2:
            self.gpus[device.index].received[moved.dtype] += moved.nbytes
        return moved

    def _mark(self, tensor, device):
        if isinstance(tensor, Tensor) and device.type == "cuda" and _device_of(tensor) == CPU:
            storage, gpu = _storage_of(tensor), self.gpus[device.index]
            gpu.allocate(storage.nbytes())
            storage.said_to_be_on = device
            weakref.finalize(storage, gpu.allocate, -storage.nbytes())
        return tensor


def _storage_of(tensor):
    while torch._C._functorch.is_batchedtensor(tensor):  # transformers 4 builds its masks under vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _device_of(tensor):
    if tensor.is_mkldnn:  # which shows no storage
        return CPU
    return getattr(_storage_of(tensor), "said_to_be_on", tensor.device)


def _named(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _common_device(name, tensors):
    if name in _MAY_CROSS:
        return _device_of(tensors[0])
    if name in _INDEXING:
        tensors = [tensors[0], *(each for each in tensors[1:] if _device_of(each) != CPU)]
    devices = {_device_of(each) for each in tensors if each.ndim or _device_of(each) != CPU}
    if len(devices) > 1 and any(each.type == "cuda" for each in devices):
        raise RuntimeError(f"Expected all tensors to be on the same device in {name}, but found {devices}")
    return next(iter(devices), CPU)


@contextmanager
def simulated_gpus(*capacities):
    """One GPU for each capacity in bytes. Gives their `Gpu` records."""
    gpus = [Gpu(capacity) for capacity in capacities]

    def gpu(device=None):
        return gpus[_named(device or 0).index]

    def empty_cache():
        for each in gpus:
            each.reserved = each.allocated

    def reset_peak(device=None):
        gpu(device).peak = gpu(device).allocated

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: len(gpus),
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "empty_cache": empty_cache,
        "synchronize": lambda device=None: None,
        # Other processes hold the rest of the card.
        "mem_get_info": lambda device=None: (gpu(device).capacity - gpu(device).reserved, 80 * 10**9),
        "memory_allocated": lambda device=None: gpu(device).allocated,
        "memory_reserved": lambda device=None: gpu(device).reserved,
        "max_memory_allocated": lambda device=None: gpu(device).peak,
        "reset_peak_memory_stats": reset_peak,
        "get_device_name": lambda device=None: "simulated",
        "get_device_properties": lambda device=None: SimpleNamespace(name="simulated", major=8, minor=0),
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch("accelerate.PartialState.default_device", torch.device("cuda")))
        # A mode holds in one thread, and transformers would load weights in others.
        stack.enter_context(patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
        stack.enter_context(_Devices(gpus))
        yield gpus


def pytest_configure(config):
    stack = ExitStack()
    stack.enter_context(simulated_gpus(24 * 10**9))
    config.add_cleanup(stack.close)

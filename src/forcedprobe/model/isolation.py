"""Keeping what loading and measuring change away from the process's other threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Held while a model is opened, loaded or measured. Each of these changes something for the whole process and
# puts it back, and two at once would put back each other's changes.
LOCK = threading.RLock()
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)


@contextmanager
def in_this_thread(owner: Any, name: str, ours: Callable[..., Any]) -> Iterator[None]:
    """Replace a function of a module or class, if it has one, for this thread's calls. Hold `LOCK`."""
    theirs, thread = getattr(owner, name, None), threading.get_ident()
    if theirs is None:
        yield
        return
    setattr(owner, name, lambda *a, **k: (ours if threading.get_ident() == thread else theirs)(*a, **k))
    try:
        yield
    finally:
        setattr(owner, name, theirs)


class OwnRandomness(TorchDispatchMode):
    """This thread draws from its own generator. To restore torch's would rewind other threads' draws."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self._seed, self._generators = seed, dict[torch.device, torch.Generator]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)
        device = kwargs.get("device") or getattr(args[0], "device", torch.device("cpu"))
        if device.type == "meta":  # nothing is drawn, and torch is slow to pretend
            return args[0] if func._schema.is_mutable else func(*args, **kwargs)
        seeded = self._generators.setdefault(device, torch.Generator(device).manual_seed(self._seed))
        takes_one = "generator" in str(func._schema) or hasattr(func.overloadpacket, "generator")
        return func.overloadpacket(*args, **kwargs | ({"generator": seeded} if takes_one else {}))


class _DefaultDtype(TorchFunctionMode):
    dtype = torch.float32

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FACTORIES:
            kwargs = (kwargs or {}) | {"dtype": (kwargs or {}).get("dtype") or self.dtype}
        return func(*args, **kwargs or {})


@contextmanager
def own_default_dtype() -> Iterator[None]:
    """transformers builds a model under a default dtype, which torch has only one of for all threads."""
    if torch.get_default_dtype() != torch.float32:  # the caller's would round the model's constants
        yield
        return
    mode = _DefaultDtype()
    with mode, in_this_thread(torch, "set_default_dtype", lambda dtype: setattr(mode, "dtype", dtype)):
        yield

"""Telling an edit or a hook from any other, by its code and the values that it uses."""

import hashlib
import pickle
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..errors import ForcedProbeError

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))


def fingerprint(function: Any) -> str:
    """Where a value cannot be read, the fingerprint is random, and so matches no other."""
    digest = hashlib.sha256()
    try:
        _Describer(SimpleNamespace(write=digest.update)).dump(function)
    except Exception:
        digest.update(uuid.uuid4().bytes)
    return digest.hexdigest()[:8]


class _Describer(pickle.Pickler):
    """Writes by content what pickle would write by name or by address. Nothing is ever loaded."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=5)
        self._seen: dict[Any, int] = {}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Tensor):  # hashed at once, since it may be one of a whole model's weights
            content = hashlib.sha256(b"".join(tensor_bytes(value)))
            return str(value.dtype), list(value.shape), content.hexdigest()
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, property | staticmethod | classmethod):
            return [value.fget if isinstance(value, property) else value.__func__]
        if not isinstance(value, FunctionType | type):
            return None
        if not _is_the_users(value.__module__) and "<" not in value.__qualname__:
            return None
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        if isinstance(value, type):
            own = [item for item in vars(value).items() if item[0] == "__call__" or "__" not in item[0]]
            return value.__bases__, own
        return value.__code__, value.__defaults__, value.__kwdefaults__, _values_used(value)


def _is_the_users(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:  # a notebook, or a part of Python itself
        return module not in sys.builtin_module_names
    return not (file.startswith(_LIBRARIES) or "site-packages" in file)


def _values_used(function: FunctionType) -> list[Any]:
    names = _names(function.__code__)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            used.append(cell.cell_contents)
    modules = [vars(each) for each in used if isinstance(each, ModuleType) and _is_the_users(each.__name__)]
    return used + [module[name] for module in modules for name in names if name in module]


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def tensor_bytes(tensor: Any) -> Iterator[memoryview]:
    if tensor is None:
        return
    if hasattr(tensor, "__tensor_flatten__"):  # a quantized tensor is made of plain ones
        for name in tensor.__tensor_flatten__()[0]:
            yield from tensor_bytes(getattr(tensor, name))
    elif tensor.is_meta:
        raise ForcedProbeError("The model has weights on the meta device, which hold no values. Load them.")
    else:
        yield tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data

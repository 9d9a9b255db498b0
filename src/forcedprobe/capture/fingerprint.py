"""Telling one function from another, by its code and by the values that it uses."""

import hashlib
import pickle
import sysconfig
import uuid
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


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
        if isinstance(value, Tensor):
            return str(value.dtype), np.asarray(value.detach().cpu().double())
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            return [value.__qualname__]
        if not isinstance(value, FunctionType) or _is_a_librarys(value):
            return None
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        used = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                used.append(cell.cell_contents)
        return value.__code__, value.__defaults__, value.__kwdefaults__, used


def _is_a_librarys(function: FunctionType) -> bool:
    return function.__code__.co_filename.startswith(_LIBRARIES) and "<" not in function.__qualname__


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]

"""Forced-completion probing: what happens inside a language model when it is fed a wrong answer.

The names in `__init__.pyi` are the public interface. Submodules are internal.
"""

import ast
import importlib
import threading
from pathlib import Path
from typing import Any

from .version import __version__ as __version__

# Imported on first use, so that the command line and test collection never wait for torch.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
_MODULES = {line.names[0].name: line.module for line in _STUB if isinstance(line, ast.ImportFrom)}
__all__ = sorted(_MODULES)
__dir__ = __all__.copy
_IMPORTING = threading.RLock()  # transformers' first import fails in two threads at once


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'forcedprobe' has no attribute {name!r}")
    with _IMPORTING:
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)

"""Forced-completion probing: what happens inside a language model when it is fed a wrong answer.

The names in `__init__.pyi` are the public interface. Submodules are internal.
"""

import threading
from typing import Any

import lazy_loader

from .version import __version__ as __version__

# Imported on first use, so that the command line and test collection never wait for torch.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_IMPORTING = threading.RLock()  # transformers' first import fails in two threads at once


def __getattr__(name: str) -> Any:
    with _IMPORTING:
        return _import(name)

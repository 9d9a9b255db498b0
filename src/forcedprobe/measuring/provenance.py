"""The code and libraries that would measure a run here, found without importing them."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from ..version import __version__

_LIBRARIES = (
    *("torch", "transformers", "tokenizers", "accelerate", "numpy", "scipy", "scikit-learn"),
    *("peft", "bitsandbytes", "compressed-tensors", "torchao", "sentencepiece", "tiktoken"),
)
# All that comes before the saved run. A change to judging or to the report needs no new one.
_SOURCES = (
    *(f"{package}/**/*.py" for package in ("inputs", "capture", "scoring", "measuring", "stats")),
    *("depth.py", "settings.py"),
)
_PACKAGE = Path(__file__).parents[1]


def versions() -> dict[str, str]:
    """Of Python and each installed library that can change a figure. `code` hashes our measuring code."""
    return dict(_versions())


@cache
def _versions() -> dict[str, str]:
    found = {"forcedprobe": __version__, "code": _code_hash(), "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _code_hash() -> str:
    digest = hashlib.sha256()
    for file in sorted(file for pattern in _SOURCES for file in _PACKAGE.glob(pattern) if file.is_file()):
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]

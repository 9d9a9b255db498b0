"""The code, libraries and hardware behind a run. The first two are found without importing them."""

import ast
import hashlib
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from ..version import __version__

_LIBRARIES = (
    *("torch", "transformers", "tokenizers", "accelerate", "numpy", "scipy", "scikit-learn"),
    *("peft", "bitsandbytes", "compressed-tensors", "torchao", "sentencepiece", "tiktoken"),
)
# Measuring imports these, but they change no figure of a run. Queries, once read, have a hash of their own.
_CHANGE_NO_FIGURE = (
    *("text", "errors.py", "scorecard/wording.py", "scorecard/card.py"),
    *("storage", "data/readers.py"),
)
_PACKAGE = Path(__file__).parents[1]


def versions() -> dict[str, str]:
    """Of Python and each installed library that can change a figure. `code` hashes our measuring code."""
    return dict(_versions())


def hardware(device: Any) -> dict[str, Any]:
    import torch

    from .arithmetic import processor_name

    return {
        "device": str(device),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "processor": f"{processor_name()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
    }


@cache
def _versions() -> dict[str, str]:
    found = {"forcedprobe": __version__, "code": _code_hash(), "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _code_hash() -> str:
    digest = hashlib.sha256("".join(sorted(_measuring_code())).encode())
    # The tiny models' tokenizers are made from the default queries.
    for file in sorted(Path(str(resources.files("forcedprobe.bundled_queries"))).glob("*.jsonl")):
        digest.update(file.read_text("utf-8").encode())
    return digest.hexdigest()[:12]


def _measuring_code() -> Iterator[str]:
    """Each module that measuring imports, without its comments, docstrings and error messages."""
    files, passed_over = [_PACKAGE / "measuring/pipeline.py"], [_PACKAGE / name for name in _CHANGE_NO_FIGURE]
    for file in files:  # which grows
        if not file.is_file() or any(map(file.is_relative_to, passed_over)):
            continue
        for node in ast.walk(tree := ast.parse(file.read_bytes())):
            match node:
                case ast.ImportFrom(module=module, names=names, level=level) if level:
                    home = file.parents[level - 1].joinpath(*(module or "").split("."))
                    imported = home.with_suffix(".py"), *(home / f"{alias.name}.py" for alias in names)
                    files += [other for other in imported if other not in files]
                case ast.Expr(value=ast.Constant() as docstring):
                    docstring.value = ""
                case ast.Raise(exc=ast.Call() as error):
                    error.args = []
        yield ast.dump(tree)

"""The code, libraries and hardware behind a run. The first two are found without importing them."""

import hashlib
import platform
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
# A change to these needs no new run. All else is hashed, so that no rename can hide it.
_AFTER_THE_RUN = (
    *("attribution", "claims", "cli", "detection", "regression", "report", "server", "sweep", "text"),
    "trainer.py",
    *("benchmark", "bundled_baselines", "bundled_queries", "fixtures"),  # only a wheel has these here
)
_CODE_AND_DATA = (".py", ".toml", ".json", ".jsonl", ".txt", ".csv")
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
    digest = hashlib.sha256()
    own = [file for file in _PACKAGE.rglob("*") if file.relative_to(_PACKAGE).parts[0] not in _AFTER_THE_RUN]
    # The tiny models' tokenizers are made from the default queries.
    vocabulary = Path(str(resources.files("forcedprobe.bundled_queries"))).glob("*.jsonl")
    for file in (*sorted(own), *sorted(vocabulary)):
        if file.suffix in _CODE_AND_DATA and file.is_file():
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]

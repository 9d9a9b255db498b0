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
_MEASURING_CODE = ("measuring/*.py", "scorecard/*.py", "model/*.py", "stats/*.py", "data/*.py", "settings.py")
_PACKAGE = Path(__file__).parents[1]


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
def versions() -> dict[str, str]:
    """Of Python and each installed library that can change a figure. `code` hashes our measuring code."""
    found = {"forcedprobe": __version__, "code": _code_hash(), "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _code_hash() -> str:
    files = [file for pattern in _MEASURING_CODE for file in sorted(_PACKAGE.glob(pattern))]
    # The tiny models' tokenizers are made from the default queries.
    files += sorted(Path(str(resources.files("forcedprobe.bundled_queries"))).glob("*.jsonl"))
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()[:12]

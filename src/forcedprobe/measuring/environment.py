"""The libraries and hardware behind a run."""

import platform
from functools import cache
from importlib import metadata
from typing import Any

import torch

from ..version import __version__

_LIBRARIES = ("torch", "transformers", "tokenizers", "accelerate", "numpy", "scipy", "scikit-learn")
_version = cache(metadata.version)


def versions() -> dict[str, str]:
    return {"forcedprobe": __version__, "python": platform.python_version()} | {
        name: _version(name) for name in _LIBRARIES
    }


def hardware(device: torch.device) -> dict[str, Any]:
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "device": str(device),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "processor": f"{name} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
    }

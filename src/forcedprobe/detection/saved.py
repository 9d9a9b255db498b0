"""A detector's file. It holds no pickle, and no question or answer."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import ForcedProbeError
from ..model.lookup import ModelIdentity
from ..storage.formats import checksum, reading, require_version
from .prompting import Template
from .scoring.familiarity import Cloud
from .scoring.scorer import Coverage, Scorer
from .scoring.threshold import HeldOut
from .scoring.weights import Weights

FORMAT_VERSION = 2
DETECTOR_FILE = "detector.safetensors"
_KEY, _CHECKSUM_KEY = "forcedprobe.detector", "forcedprobe.checksum"


@dataclass(frozen=True)
class Signature:
    """What a model is known by."""

    tokens: np.ndarray  # of one question in the prompt
    states: np.ndarray  # (L, d), after the last few of those
    entropy: np.ndarray  # (1,), of the next token
    checksums: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of the weights, in three precisions


_PARTS: dict[str, Any] = {
    "signature": Signature,
    "weights": Weights,
    "held_out": HeldOut,
    "cloud": Cloud,
    "coverage": Coverage,
    "held_out_replies": HeldOut,
}


@dataclass(frozen=True)
class Fitted:
    model: ModelIdentity
    dtype: str
    template: Template
    signature: Signature
    scorer: Scorer

    def to_bytes(self) -> bytes:
        parts = vars(self.scorer) | {"signature": self.signature}
        arrays = {
            f"{part}.{name}": np.ascontiguousarray(values)
            for part in _PARTS
            if parts[part]
            for name, values in vars(parts[part]).items()
        }
        facts = {
            "format_version": FORMAT_VERSION,
            "model": asdict(self.model),
            "dtype": self.dtype,
            "template": asdict(self.template),
            "max_error": self.scorer.max_error,
            "checksums": {name: checksum(values) for name, values in arrays.items()},
        }
        header = json.dumps(facts)
        return safetensors.numpy.save(arrays, {_KEY: header, _CHECKSUM_KEY: _of_header(header, arrays)})

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Fitted":
        if not (file := file_at(path)).exists():
            raise ForcedProbeError(
                f"There is no detector at {file}. `detect` writes one with --out, if it has enough right and "
                "wrong answers."
            )
        with reading(file, "Fit the detector again"), safetensors.safe_open(file, "numpy") as opened:
            if _KEY not in (metadata := opened.metadata() or {}):
                raise ForcedProbeError(f"{file} is not a detector. Name a folder that `detect` wrote.")
            facts = json.loads(metadata[_KEY])
            require_version(file, facts, FORMAT_VERSION)
            arrays = {name: opened.get_tensor(name) for name in facts["checksums"]}
            is_format_1 = facts["format_version"] == 1 and len(metadata) == 1
            if facts["checksums"] != {name: checksum(values) for name, values in arrays.items()} or not (
                is_format_1 or metadata.get(_CHECKSUM_KEY) == _of_header(metadata[_KEY], arrays)
            ):
                raise ValueError("it fails its checksum")
            by_part: dict[str, dict[str, np.ndarray]] = {}
            for key, values in arrays.items():
                part, name = key.split(".")
                by_part.setdefault(part, {})[name] = values
            parts = {part: _PARTS[part](**own) for part, own in by_part.items()}
            model, template = ModelIdentity(**facts["model"]), Template(**facts["template"])
            signature = parts.pop("signature")
            return cls(model, facts["dtype"], template, signature, Scorer(facts["max_error"], **parts))


def file_at(path: str | PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path if path.suffix == ".safetensors" or path.is_file() else path / DETECTOR_FILE


def _of_header(header: str, arrays: dict[str, np.ndarray]) -> str:
    layout = [(name, values.dtype.str, values.shape) for name, values in sorted(arrays.items())]
    return str(zlib.crc32(f"{header}{layout}".encode()))

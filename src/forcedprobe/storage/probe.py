"""A linear probe that can be taken out of a run, saved, and used on other states."""

import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import ForcedProbeError
from . import atomic
from .formats import reading, require_version
from .states import checksum

FORMAT_VERSION = 1
_KEY = "forcedprobe.probe"


@dataclass(frozen=True, eq=False, kw_only=True)
class Probe:
    """The paper's probe for one layer: L2 logistic regression with C = 1, on unscaled states.

    Made by `Run.probe` or `Probe.load`. `weights` and `intercept` are as scikit-learn would fit them.
    """

    weights: np.ndarray = field(repr=False)  # (d,)
    intercept: float = field(repr=False)
    layer: int
    model: str  # the run's label
    revision: str

    @property
    def direction(self) -> np.ndarray:
        """The weights at length 1, in float32: (d,). Adding it to a state raises the state's score."""
        length = np.linalg.norm(self.weights)
        if length < 1e-10:
            raise ForcedProbeError(
                f"The probe has no direction: at layer {self.layer}, right and wrong answers have the same "
                "mean state. Choose a later layer."
            )
        return np.asarray(self.weights / length, np.float32)

    def score(self, states: Any) -> np.ndarray:
        """The log-odds that each answer is right. An array or tensor (..., d) gives a NumPy array (...)."""
        if hasattr(states, "detach"):  # a tensor, whose device or type NumPy may not know
            states = states.detach().cpu().double()
        states = np.asarray(states)
        if states.shape[-1:] != self.weights.shape:
            raise ForcedProbeError(
                f"The probe reads states of width {len(self.weights)}, from layer {self.layer} of "
                f"{self.model}, but these have the shape {states.shape}. The width goes last."
            )
        return np.asarray(states @ self.weights + self.intercept)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write one safetensors file, as a whole or not at all."""
        tensors = {"weights": self.weights, "intercept": np.array([self.intercept])}
        facts = {name: getattr(self, name) for name in ("model", "revision", "layer")}
        facts |= {"format_version": FORMAT_VERSION, "width": len(self.weights)}
        metadata = {_KEY: json.dumps(facts)} | {name: checksum(values) for name, values in tensors.items()}
        file = Path(path).expanduser()
        atomic.write_bytes(file, safetensors.numpy.save(tensors, metadata))
        return file

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Probe":
        file = Path(path).expanduser()
        with reading(file, "Save the probe again"), safetensors.safe_open(file, framework="numpy") as opened:
            metadata = opened.metadata() or {}
            if _KEY not in metadata:
                raise ForcedProbeError(f"{file} is not a probe. Name a file that Probe.save wrote.")
            facts = json.loads(metadata[_KEY])
            require_version(file, facts, FORMAT_VERSION)
            tensors = {name: opened.get_tensor(name) for name in ("weights", "intercept")}
            if any(checksum(values) != metadata[name] for name, values in tensors.items()):
                raise ValueError("it fails its checksum")
            named = {name: facts[name] for name in ("model", "revision", "layer")}
            return cls(weights=tensors["weights"], intercept=tensors["intercept"].item(), **named)

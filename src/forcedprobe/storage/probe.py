"""A linear probe that can be taken out of a run, saved, and used on new texts or states."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..errors import ForcedProbeError
from ..text.paths import without_paths
from . import atomic
from .formats import checksum, plain, reading, require_version
from .record import RunRecord

FORMAT_VERSION = 1
_KEY = "forcedprobe.probe"
_CHANCE = 0.5


@dataclass(frozen=True)
class Origin:
    """How a probe's states were read."""

    name: str  # of the model
    source: str
    method: dict[str, Any]
    ending: str  # of the texts


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Probe:
    """Reads one layer's state, and gives the log-odds that the text is right.

    Made by `Scorecard.probe`, `Run.probe` or `Probe.load`. `held_out` is its AUROC on facts that it was not
    fitted on. That is NaN if there were too few, and None in the file of a release that did not keep it.
    """

    weights: np.ndarray  # (d,)
    intercept: float
    layer: int
    model: str  # the run's label
    revision: str
    held_out: float | None = None
    held_out_interval: tuple[float, float] = (math.nan, math.nan)  # 95%
    origin: Origin | None = None

    @classmethod
    def of(cls, run: RunRecord, *, ending: str, **fields: Any) -> "Probe":
        """A probe of the run's model, which reads at the last token of `ending`."""
        origin = Origin(run.model.name, run.model.source, run.settings.method, ending)
        return cls(model=run.label, revision=run.model.revision, origin=origin, **fields)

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

    @property
    def beats_chance(self) -> bool | None:
        """Whether the whole interval of its held-out score is above 0.5. None if its file does not say."""
        return None if self.held_out is None else self.held_out_interval[0] > _CHANCE

    def score(self, texts_or_states: Any, **options: Any) -> np.ndarray:
        """The log-odds that each is right. Texts give (texts,), and states (..., d) give (...).

        Texts are read by the probe's own model, which is loaded for the call. `model` and `tokenizer` give
        it if it is loaded already or has moved. The other `options` are those of `read_states`.
        """
        given = [texts_or_states] if isinstance(texts_or_states, str) else texts_or_states
        if hasattr(given, "detach"):  # a tensor, whose device or type NumPy may not know
            given = given.detach().cpu().double()
        elif isinstance(given, Iterator):
            given = list(given)
        states = np.asarray(given)
        if not states.size or states.dtype.kind in "OU":
            from ..measuring.texts import states_for_probe

            states = states_for_probe(self, list(given), **options)
        elif options:
            raise ForcedProbeError(f"{', '.join(options)} applies to texts, and the probe was given states.")
        if states.shape[-1:] != self.weights.shape:
            raise ForcedProbeError(
                f"The probe reads states of width {len(self.weights)}, from layer {self.layer} of "
                f"{self.model}, but these have the shape {states.shape}. The width goes last."
            )
        return states.astype(np.float64) @ self.weights + self.intercept

    def save(self, path: str | PathLike[str], *, allow_chance: bool = False) -> Path:
        """Write one safetensors file, as a whole or not at all. A probe that may be guessing is refused."""
        if self.beats_chance is False and not allow_chance:
            raise ForcedProbeError(
                f"This probe may be guessing, so it was not saved. {self._held_out_words} Try another layer, "
                "a larger model, or facts that it knows. To save it anyway, pass allow_chance=True."
            )
        tensors = {"weights": self.weights, "intercept": np.array([self.intercept])}
        facts = {name: getattr(self, name) for name in ("model", "revision", "layer")}
        facts |= {"format_version": FORMAT_VERSION, "width": len(self.weights), "origin": plain(self.origin)}
        if self.held_out is not None:
            tensors["held_out"] = np.array([self.held_out, *self.held_out_interval])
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
            names = opened.keys()
            tensors = {name: opened.get_tensor(name) for name in names}
            if any(checksum(values) != metadata[name] for name, values in tensors.items()):
                raise ValueError("it fails its checksum")
            held_out, low, high = tensors.get("held_out", np.array([None, math.nan, math.nan])).tolist()
            return cls(
                weights=tensors["weights"],
                intercept=tensors["intercept"].item(),
                layer=facts["layer"],
                model=without_paths(facts["model"]),
                revision=facts["revision"],
                held_out=held_out,
                held_out_interval=(low, high),
                origin=Origin(**facts["origin"]) if facts.get("origin") else None,
            )

    def __repr__(self) -> str:
        return f"<Probe of {self.model}, at layer {self.layer}. {self._held_out_words}>"

    @property
    def _held_out_words(self) -> str:
        if self.held_out is None:
            return "Its file has no held-out score."
        if math.isnan(self.held_out):
            return "There were too few groups of facts to test it on any that it never saw."
        low, high = self.held_out_interval
        return f"Its held-out AUROC is {self.held_out:.2f} ({low:.2f} to {high:.2f}), where chance is 0.5."

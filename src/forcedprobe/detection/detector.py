"""A fitted detector: it answers new questions, and says which answers to trust."""

import json
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy.special import expit

from ..errors import ForcedProbeError
from ..model.checkpoint import open_checkpoint
from ..model.generation import Prompt
from ..model.lookup import recorded_model
from ..model.model import Model
from ..settings import Settings
from ..storage import atomic
from ..storage.formats import checksum, reading, require_version
from ..text.terminal import progress
from .answering import Answerer
from .fitting import Weights
from .prompting import Template
from .threshold import HeldOut, require_share

FORMAT_VERSION = 1
FILE = "detector.safetensors"
_KEY = "forcedprobe.detector"
_SIGNATURE_QUESTION, _SIGNATURE_TOKENS = "Who wrote Emma?", 8
# How far rounding alone may move a signature. A quantized model cannot be run in float32.
_ROUNDING, _QUANTIZED_ROUNDING = 2e-3, 3e-2


@dataclass(frozen=True)
class Signature:
    """A model is known by what it computes: a copy passes wherever it is kept, and a fine-tune does not."""

    tokens: np.ndarray  # of one question in the prompt
    states: np.ndarray  # (L, d), after the last few of those
    entropy: np.ndarray  # (1,), of the next token

    @classmethod
    def of(cls, model: Model, template: Template) -> "Signature":
        tokens = template.asking(_SIGNATURE_QUESTION, model.tokenizer)
        exact = model.in_float32() if model.is_narrow else model
        # The first token stays, since a state without it is extreme in many models.
        short = tokens if len(tokens) <= _SIGNATURE_TOKENS else tokens[:1] + tokens[1 - _SIGNATURE_TOKENS :]
        (batch,) = exact.generate([Prompt(short, 0)], range(1, model.layers + 1))
        return cls(np.array(tokens), batch[0].states[0], np.array(batch[0].entropies))

    def difference_from(self, other: "Signature", tolerance: float) -> str | None:
        if not np.array_equal(self.tokens, other.tokens):
            return "its tokenizer or chat template writes the prompt differently"
        if self.states.shape != other.states.shape:
            return "it has another shape"
        gaps = np.linalg.norm(self.states - other.states, axis=1) / np.linalg.norm(self.states, axis=1)
        if gaps.max() > tolerance or abs(self.entropy - other.entropy).max() > 10 * tolerance:
            return "its weights give other states"
        return None


@dataclass(frozen=True)
class Fitted:
    """All that a detector's file holds. No question or answer is among it."""

    model: dict[str, Any]  # name, source, revision and quantization
    dtype: str
    template: Template
    max_error: float
    weights: Weights
    signature: Signature
    held_out: HeldOut


_ARRAYS: dict[str, Any] = {"weights": Weights, "signature": Signature, "held_out": HeldOut}


class Detector:
    """Made by `detect_errors` or `Detector.load`. It keeps its model loaded until `close`.

    `threshold` is the lowest `p_right` that is trusted, or None if none is.
    """

    def __init__(self, fitted: Fitted, source: Any, tokenizer: Any, settings: Settings) -> None:
        self._fitted, self._source, self._tokenizer = fitted, source, tokenizer
        self._settings = replace(settings, dtype=fitted.dtype, chat=fitted.template.chat)
        self._model: Model | None = None
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)
        self.model_name, self.max_error = fitted.model["name"], fitted.max_error
        self.prompt = fitted.template.text + fitted.template.opening
        self.threshold = fitted.held_out.threshold(fitted.max_error).chance

    def __repr__(self) -> str:
        rule = "no answer" if self.threshold is None else f"answers with p_right from {self.threshold:.2f}"
        return f"<Detector for {self.model_name!r} in {self._fitted.dtype}: trusts {rule}>"

    @property
    def promise(self) -> str:
        """What a trusted answer is worth, or why none is trusted."""
        return self._fitted.held_out.promise(self.max_error)

    def ask(self, questions: str | Iterable[str]) -> pd.DataFrame:
        """Let the model answer. The columns are prompt, answer, p_right and trusted."""
        asked = _texts(questions, "question")
        return self._scored(asked, [None] * len(asked))

    def check(self, questions: str | Iterable[str], answers: str | Iterable[str]) -> pd.DataFrame:
        """As `ask`, for answers that the same model gave elsewhere, such as on a server."""
        asked, given = _texts(questions, "question"), _texts(answers, "answer")
        if len(asked) != len(given):
            raise ForcedProbeError(f"Give one answer for each question, not {len(given)} for {len(asked)}.")
        return self._scored(asked, [*given])

    def close(self) -> None:
        """Free the model. The next question loads it again."""
        self._model = None
        self._cleanup.close()

    def save(self, path: str | PathLike[str]) -> Path:
        """Write one safetensors file, as a whole or not at all. `path` may name its folder."""
        file = _file_at(path)
        atomic.write_bytes(file, self.to_bytes())
        return file

    def to_bytes(self) -> bytes:
        facts: dict[str, Any] = asdict(self._fitted) | {"format_version": FORMAT_VERSION}
        arrays = {f"{part}.{name}": values for part in _ARRAYS for name, values in facts.pop(part).items()}
        facts["checksums"] = {name: checksum(values) for name, values in arrays.items()}
        return safetensors.numpy.save(arrays, {_KEY: json.dumps(facts)})

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        model: Any = None,
        tokenizer: Any = None,
        max_error: float | None = None,
        device: str = "auto",
        max_memory: str | int | None = None,
        batch_tokens: int | None = None,
        trust_remote_code: bool = False,
    ) -> "Detector":
        """Open a detector, or the folder that holds one, and load its model.

        `model` and `tokenizer` give that model if it is loaded already, or has moved. Any other is refused.
        `max_error` sets the threshold anew.
        """
        fitted = _read(_file_at(path))
        if max_error is not None:
            require_share(max_error)
            fitted = replace(fitted, max_error=max_error)
        settings = Settings.from_keywords(
            device=device,
            max_memory=max_memory,
            batch_tokens=batch_tokens,
            trust_remote_code=trust_remote_code,
        )
        detector = cls(fitted, recorded_model(fitted.model) if model is None else model, tokenizer, settings)
        detector._own_model()
        return detector

    def _scored(self, questions: list[str], responses: list[str | None]) -> pd.DataFrame:
        model = self._own_model()
        answerer = Answerer(model.checkpoint, self._fitted.template, questions, responses)
        texts, chances = np.empty(len(questions), object), np.zeros(len(questions))
        with progress(self.model_name, len(questions), "question") as bar:
            for batch in answerer.batches(model, range(len(questions))):
                log_odds = self._fitted.weights.log_odds(batch.features.figures, batch.features.states)
                texts[batch.numbers] = batch.texts
                chances[batch.numbers] = np.where(batch.is_blank, 0, expit(log_odds))
                bar.update(len(batch.texts))
        trusted = chances >= (np.inf if self.threshold is None else self.threshold)
        return pd.DataFrame({"prompt": questions, "answer": texts, "p_right": chances, "trusted": trusted})

    def _own_model(self) -> Model:
        if self._model and self._model.checkpoint.model is None:  # a caller's may have been trained since
            return self._model
        if not self._model:
            checkpoint = open_checkpoint(self._source, self._settings, self._tokenizer)
            self._model = self._cleanup.enter_context(checkpoint.load())
        model, quantization = self._model, self._fitted.model["quantization"]
        difference = self._fitted.signature.difference_from(
            Signature.of(model, self._fitted.template), _QUANTIZED_ROUNDING if quantization else _ROUNDING
        )
        if model.quantization != quantization:
            difference = "it is stored in another precision"
        if difference:
            self.close()
            raise ForcedProbeError(
                f"This detector was fitted to {self.model_name}, and {model.checkpoint.location.name} is "
                f"another model, or has changed: {difference}. Fit a detector to it with `detect`."
            )
        return model


def _texts(given: str | Iterable[str], kind: str) -> list[str]:
    if isinstance(given, pd.DataFrame | dict):
        raise ForcedProbeError(f"Give the {kind}s as a list of texts, or as one column of the table.")
    texts = [given] if isinstance(given, str) else list(given)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or (kind == "question" and not text.strip()):
            raise ForcedProbeError(f"{kind.capitalize()} {number} must be a text, not {text!r}.")
    return texts


def _file_at(path: str | PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path if path.suffix == ".safetensors" or path.is_file() else path / FILE


def _read(file: Path) -> Fitted:
    if not file.exists():
        raise ForcedProbeError(
            f"There is no detector at {file}. `detect` writes one with --out, if it has enough right and "
            "wrong answers."
        )
    with reading(file, "Fit the detector again"), safetensors.safe_open(file, framework="numpy") as opened:
        if _KEY not in (opened.metadata() or {}):
            raise ForcedProbeError(f"{file} is not a detector. Name a folder that `detect` wrote.")
        facts = json.loads(opened.metadata()[_KEY])
        require_version(file, facts, FORMAT_VERSION)
        arrays: dict[str, dict[str, np.ndarray]] = {part: {} for part in _ARRAYS}
        for key, expected in facts["checksums"].items():
            part, name = key.split(".")
            arrays[part][name] = opened.get_tensor(key)
            if checksum(arrays[part][name]) != expected:
                raise ValueError("it fails its checksum")
        parts = {part: kind(**arrays[part]) for part, kind in _ARRAYS.items()}
        return Fitted(
            facts["model"], facts["dtype"], Template(**facts["template"]), facts["max_error"], **parts
        )

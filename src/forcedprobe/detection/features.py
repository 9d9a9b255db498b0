"""What one generation shows of an answer, without the right answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..model.generation import Continuation
from ..stats.depth import layer_at

# The figures of an answer's tokens, and the way in which each may move its chance of being right. Fixing
# the way keeps an answer that is stranger than any in the fit from looking right.
FIGURES = {
    "confidence": 1,  # the summed log-probability, on a scale that stretches its top
    "summed log-probability": 1,
    "mean log-probability": 1,
    "lowest log-probability": 1,
    "first margin": 1,
    "lowest margin": 1,
    "first entropy": -1,
    "highest entropy": -1,
    "mean entropy": -1,
    "log length": 0,
    "share of words from the question": 0,
    "only words from the question": 0,
}
_PROBED_DEPTHS = (0.5, 0.7)


@dataclass(frozen=True)
class Features:
    """A row for each of n answers."""

    log_probability: np.ndarray  # (n,), summed over the answer's tokens
    figures: np.ndarray  # (n, FIGURES)
    states: np.ndarray  # (n, 3d): at the prompt's end, at the answer's end, and the answer's mean
    # The rest only serve the comparison with other ways of detecting.
    embedding: np.ndarray  # (n, d), of the answer's last token
    displacement: np.ndarray  # (n, d), from the prompt's state to the answer's at half depth, of length 1
    cosine: np.ndarray  # (n, L), between those two states, from layer 1
    length: np.ndarray  # (n, L), of the displacement

    @classmethod
    def of(cls, continuation: Continuation, tokens: int, question: str, answer: str) -> "Features":
        """The row of an answer that is the first `tokens` of a continuation, read at every layer."""
        states = np.stack(continuation.states[: tokens + 1])  # (1 + tokens, L + 1, d)
        last_layer = states.shape[1] - 1
        shallow, deep = (layer_at(depth, last_layer) for depth in _PROBED_DEPTHS)
        probed = _unit(states[:, shallow : deep + 1]).mean(axis=1)
        before, after = states[0], states[-1]
        figures = _figures(continuation, max(tokens, 1), question, answer)
        return cls(
            log_probability=figures[None, list(FIGURES).index("summed log-probability")],
            figures=figures[None],
            states=np.concatenate([probed[0], probed[-1], probed[min(tokens, 1) :].mean(axis=0)])[None],
            embedding=after[None, 0].copy(),
            displacement=_unit(after - before)[None, layer_at(0.5, last_layer)].copy(),
            cosine=(_unit(before) * _unit(after)).sum(axis=-1)[None, 1:],
            length=np.linalg.norm(after - before, axis=-1)[None, 1:],
        )

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, rows: np.ndarray) -> "Features":
        return Features(*(getattr(self, field.name)[rows] for field in fields(self)))


def _figures(continuation: Continuation, steps: int, question: str, answer: str) -> np.ndarray:
    log_probabilities = np.array(continuation.log_probabilities[:steps])
    margins, entropies = np.array(continuation.margins[:steps]), np.array(continuation.entropies[:steps])
    said = _words(answer)
    repeated = len(said & _words(question)) / max(len(said), 1)
    figures = {
        "confidence": -np.log(1e-3 - log_probabilities.sum()),
        "summed log-probability": log_probabilities.sum(),
        "mean log-probability": log_probabilities.mean(),
        "lowest log-probability": log_probabilities.min(),
        "first margin": margins[0],
        "lowest margin": margins.min(),
        "first entropy": entropies[0],
        "highest entropy": entropies.max(),
        "mean entropy": entropies.mean(),
        "log length": np.log(steps),
        "share of words from the question": repeated,
        "only words from the question": repeated == 1,
    }
    return np.array([figures[name] for name in FIGURES], dtype=np.float64)


def _words(text: str) -> set[str]:
    """Not the marking's words, which may change while saved detectors must not."""
    return set(re.findall(r"\w+", text.casefold())) - {"a", "an", "the"}


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))

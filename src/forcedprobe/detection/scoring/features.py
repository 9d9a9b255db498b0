"""What a trace shows of each sentence and word of an answer, without the right answer.

A sentence's features owe nothing to the text after it, so that a stream can be scored as it comes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...stats.depth import layer_at
from ...stats.vectors import unit
from ..encoding import WORD, Encoded
from ..sentences import Span, sentences_of
from ..trace import Trace

LOG_PROBABILITY = "summed log-probability"
# The figures of a sentence's tokens, and the way in which each may move its chance of being right. Fixing
# the way keeps an answer that is stranger than any in the fit from looking right.
FIGURES = {
    "confidence": 1,  # the summed log-probability, on a scale that stretches its top
    LOG_PROBABILITY: 1,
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
    "highest surprise of a new name or number": -1,
    "summed surprise of new names and numbers": -1,
    "log position": 0,
}
_OF_WORDS = ("word_spans", "word_figures", "word_states")


@dataclass(frozen=True)
class Features:
    """Of n sentences with m words. A short answer is one sentence, and a blank has none."""

    spans: np.ndarray  # (n, 2), in the reply's characters
    sizes: np.ndarray  # (n, 2): its tokens, and the reply's sentences up to its end
    figures: np.ndarray  # (n, FIGURES)
    states: np.ndarray  # (n, 7d): before it, at its end, its mean, and two pairs of weighted means
    word_counts: np.ndarray  # (n,), at least 1
    word_spans: np.ndarray  # (m, 2)
    word_figures: np.ndarray  # (m, 4): highest entropy, log surprise, is new, is a new name or number
    word_states: np.ndarray  # (m, 2d): before the word, and the mean over its tokens
    question_state: np.ndarray  # (n, d), at the prompt's end
    question_surprise: np.ndarray  # (n,), of the question's strangest word
    # Only a fit on short answers has these, to test the paper's idea: at layer 0, the answer's last token; at
    # half depth, the direction from the prompt's state to the answer's; at each layer, their cosine and
    # distance.
    embedding: np.ndarray  # (n, d)
    displacement: np.ndarray  # (n, d)
    cosine: np.ndarray  # (n, L)
    length: np.ndarray  # (n, L)

    @classmethod
    def of(
        cls, encoded: Encoded, trace: Trace, spans: Sequence[Span], is_split: bool, earlier: int = 0
    ) -> "Features":
        """`earlier` sentences of the reply came before these."""
        known, parts = _words(encoded.lead if is_split else encoded.question), []
        by_word = np.bincount(encoded.question_words, trace.question_surprise, minlength=1)
        for position, span in enumerate(spans, earlier + 1):
            text = encoded.reply[span.start : span.end]
            tokens = _tokens_in(encoded, span) if is_split else _without_full_stop(encoded, span)
            words = [Span(*word.span()) for word in WORD.finditer(encoded.reply, *span)] or [span]
            word_figures, word_states = _of_words(encoded, trace, words, known)
            repeated = len(_words(text) & known) / max(len(_words(text)), 1)
            _, log_surprise, is_new, is_named = word_figures.T
            surprises = np.expm1(log_surprise) * is_named
            # The fact is most often a name or number that the prompt did not give.
            of_names = np.average(word_states, axis=0, weights=is_named + is_new / 20 + 1e-3)
            own = {
                "spans": span,
                "sizes": (len(tokens), position if is_split else len(sentences_of(text))),
                "figures": [
                    *_token_figures(trace.figures[tokens]),
                    repeated,
                    repeated == 1,
                    *np.log1p([surprises.max(), surprises.sum()]),
                    np.log(position),
                ],
                "states": np.concatenate([_pooled(trace, tokens), of_names], dtype=np.float32),
                "word_counts": len(words),
                "question_state": trace.states[0],
                "question_surprise": by_word.max(),
                **_displacement(trace.layers[0], trace.layers[tokens.stop]),
            }
            of_words = dict(zip(_OF_WORDS, (words, word_figures, word_states), strict=True))
            parts.append({name: [value] for name, value in own.items()} | of_words)
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Mapping[str, Any]]) -> "Features":
        """Each part has rows, by the name of their field."""
        columns = ([part[field.name] for part in parts if field.name in part] for field in fields(cls))
        return cls(*(np.concatenate(column or [np.empty(0, int)]) for column in columns))

    def __getitem__(self, rows: np.ndarray) -> "Features":
        """Those of the sentences in a mask."""
        masks = dict.fromkeys(_OF_WORDS, rows.repeat(self.word_counts))
        return Features(
            *(own[masks.get(name, rows)] if len(own) else own for name, own in vars(self).items())
        )

    def figure(self, name: str) -> np.ndarray:
        return self.figures.reshape(-1, len(FIGURES))[:, list(FIGURES).index(name)]

    @property
    def word_starts(self) -> np.ndarray:
        """The row of each sentence's first word."""
        return self.word_counts.cumsum() - self.word_counts


@dataclass(frozen=True)
class Answer:
    text: str
    is_cut_off: bool
    features: Features


def _tokens_in(encoded: Encoded, span: Span) -> range:
    starts, ends = encoded.offsets.T
    first = min(int(np.searchsorted(ends, span.start, "right")), len(ends) - 1)
    return range(first, max(int(np.searchsorted(starts, span.end)), first + 1))


def _without_full_stop(encoded: Encoded, span: Span) -> range:
    """So that "Paris" and "Paris." are one answer. Any space before the answer counts, but no thought."""
    tokens, (start, end) = _tokens_in(encoded, span), encoded.offsets[-1]
    first = tokens.start if encoded.reply[: span.start].strip() else 0
    has_full_stop = len(tokens) > 1 and encoded.reply[start:end].strip() == "."
    return range(first, tokens.stop - has_full_stop)


def _token_figures(figures: np.ndarray) -> list[float]:
    log_probabilities, margins, entropies = figures.astype(np.float64).T
    return [
        -np.log(1e-3 - log_probabilities.sum()),
        *(log_probabilities.sum(), log_probabilities.mean(), log_probabilities.min()),
        *(margins[0], margins.min()),
        *(entropies[0], entropies.max(), entropies.mean()),
        np.log(len(figures)),
    ]


def _pooled(trace: Trace, tokens: range) -> np.ndarray:
    """Most of a sentence is wording. Weighing by entropy finds the tokens where the model chose a fact."""
    before, after = trace.states[tokens.start : tokens.stop], trace.states[tokens.start + 1 : tokens.stop + 1]
    weights = trace.figures[tokens, 2] + 1e-3
    weights /= weights.sum()
    return np.concatenate([before[0], after[-1], after.mean(axis=0), weights @ before, weights @ after])


def _of_words(
    encoded: Encoded, trace: Trace, words: Sequence[Span], known: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    figures, states = [], []
    for place, word in enumerate(words):
        text, tokens = encoded.reply[word.start : word.end], _tokens_in(encoded, word)
        own = trace.figures[tokens.start : tokens.stop]
        is_new = text.casefold() not in known
        is_named = text[0].isdigit() or (text[0].isupper() and (place > 0 or len(words) < 4))
        figures.append([own[:, 2].max(), np.log1p(-own[:, 0].sum()), is_new, is_new and is_named])
        after = trace.states[tokens.start + 1 : tokens.stop + 1].mean(axis=0)
        states.append(np.concatenate([trace.states[tokens.start], after]))
    return np.array(figures), np.array(states, np.float16)


def _displacement(before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    """From the states (L + 1, d) at the prompt's end and at the answer's."""
    if not len(before):
        return {}
    return {
        "embedding": after[0],
        "displacement": unit(after - before)[layer_at(0.5, len(before) - 1)],
        "cosine": (unit(before) * unit(after)).sum(axis=-1)[1:],
        "length": np.linalg.norm(after - before, axis=-1)[1:],
    }


def _words(text: str) -> set[str]:
    """Not the grading's words, which may change while saved detectors must not."""
    return set(re.findall(r"\w+", text.casefold())) - {"a", "an", "the"}

"""The linear models that give each sentence its chance of being right, and find its weakest words."""

from dataclasses import dataclass, field

import numpy as np

from .features import Features

# A neighbour joins the weakest word if its odds of being wrong are half of that one's, or its chance is 0.3.
_BELOW_THE_WEAKEST, _LIKELY_WRONG = np.log(2), np.log(0.3 / 0.7)


@dataclass(frozen=True)
class Weights:
    """Weights may be fewer than the columns, and the rest then count for nothing.

    The words' weights come from a fit on spans. Without one, the weakest word is where the entropy was
    highest, with a lead for a name or number that the prompt did not give.
    """

    figures: np.ndarray
    states: np.ndarray
    intercept: np.ndarray  # (1,)
    words: np.ndarray = field(default_factory=lambda: np.zeros(2))  # of their highest and mean probe score
    word_figures: np.ndarray = field(default_factory=lambda: np.array([1.0, 0, 1, 3, 0, 0, -20]))
    word_states: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    def log_odds(self, features: Features) -> np.ndarray:
        """That each sentence is right: (n,)."""
        figures = features.figures[:, : len(self.figures)] @ self.figures
        states = features.states[:, : len(self.states)] @ self.states.astype(np.float32)
        words = by_sentence(self._probed(features), features) @ self.words
        return figures + states + words + self.intercept

    def weakest_words(self, features: Features) -> np.ndarray:
        """Each sentence's most doubtful run of words, as characters of the reply: (n, 2)."""
        doubts = word_columns(self._probed(features), features) @ self.word_figures
        spans = []
        for first, own in zip(features.word_starts, np.split(doubts, features.word_starts[1:]), strict=True):
            peak = own.argmax()
            sound = np.flatnonzero(own < min(own[peak] - _BELOW_THE_WEAKEST, _LIKELY_WRONG))
            start = sound[sound < peak].max(initial=-1) + 1
            end = sound[sound > peak].min(initial=len(own)) - 1
            spans.append((features.word_spans[first + start, 0], features.word_spans[first + end, 1]))
        return np.array(spans)

    def _probed(self, features: Features) -> np.ndarray:
        return features.word_states[:, : len(self.word_states)] @ self.word_states.astype(np.float32)


def by_sentence(scores: np.ndarray, features: Features) -> np.ndarray:
    """Words' scores (m,) give each sentence's highest and mean: (n, 2)."""
    starts = features.word_starts
    return np.column_stack(
        [np.maximum.reduceat(scores, starts), np.add.reduceat(scores, starts) / features.word_counts]
    )


def word_columns(scores: np.ndarray, features: Features) -> np.ndarray:
    """A word's figures, its probe score, the mean score of its two neighbours in the sentence, and 1."""
    places = np.arange(len(scores))
    first = features.word_starts.repeat(features.word_counts)
    last = first + features.word_counts.repeat(features.word_counts) - 1
    beside = (scores[np.maximum(places - 1, first)] + scores[np.minimum(places + 1, last)]) / 2
    return np.column_stack([features.word_figures, scores, beside, np.ones(len(scores))])

"""What a model is asked to read, and what is kept of that: plain arrays, which need no torch."""

from dataclasses import dataclass

import numpy as np

from ..data.tokens import Ids

PROBED_DEPTHS = (0.5, 0.7)


@dataclass(frozen=True)
class Exchange:
    """The tokens of a prompt and of its reply. `question` is where the user's own words lie in the prompt."""

    prompt: Ids
    question: range
    reply: Ids = ()

    @property
    def ids(self) -> Ids:
        return self.prompt + self.reply

    def begins_with(self, other: "Exchange") -> bool:
        return self.prompt == other.prompt and self.reply[: len(other.reply)] == other.reply


@dataclass(frozen=True)
class Trace:
    """A reply of T tokens. Row t of the states is read after t tokens, so row 0 is at the prompt's end."""

    figures: np.ndarray  # (T, 3): the log-probability, its lead over the likeliest other token, the entropy
    states: np.ndarray  # (T + 1, d): the mean over the probed layers, of each state scaled to length 1
    layers: np.ndarray  # (T + 1, L + 1, d) where a fit tests the paper's displacement, and else empty
    question_surprise: np.ndarray  # (Q,), of each of the question's tokens

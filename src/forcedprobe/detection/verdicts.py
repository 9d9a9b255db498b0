"""What the detector says of a sentence and of a whole answer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from .highlights import for_a_notebook, reply_html


@dataclass(frozen=True)
class SentenceVerdict:
    """Offsets count the reply's characters, and an end is exclusive. `reason` is empty if it is trusted."""

    reply: int  # its number, from 0
    start: int
    end: int
    text: str
    p_right: float  # NaN if it could not be read
    familiar: bool
    trusted: bool
    reason: str
    doubt_start: int  # of its weakest words
    doubt_end: int


@dataclass(frozen=True)
class AnswerVerdict:
    """A row of `Detector.check`, with its sentences.

    A notebook shows its doubtful ones and their weakest words.
    """

    prompt: str
    answer: str
    p_right: float
    familiar: bool
    trusted: bool
    reason: str
    sentences: Sequence[SentenceVerdict]

    def _repr_html_(self) -> str:
        return for_a_notebook([reply_html(self.prompt, self.answer, self.sentences, self.reason)])

    @classmethod
    def unread(
        cls,
        prompt: str,
        answer: str,
        number: int,
        cause: str,
        spans: Sequence[Any] = (),
        p_right: float = math.nan,
    ) -> "AnswerVerdict":
        """With no `spans` it is one sentence, so that no reply is missing from a table of them."""
        sentences = [
            SentenceVerdict(number, start, end, answer[start:end], p_right, False, False, cause, start, end)
            for start, end in spans or [(0, len(answer))]
        ]
        return cls(prompt, answer, p_right, False, False, cause, sentences)


def answer_table(verdicts: Sequence[AnswerVerdict]) -> pd.DataFrame:
    columns = [field.name for field in fields(AnswerVerdict) if field.name != "sentences"]
    return pd.DataFrame([vars(verdict) for verdict in verdicts], columns=columns)


def sentence_table(replies: Iterable[Any]) -> pd.DataFrame:
    """Of verdicts, or of streams."""
    rows = [vars(sentence) for reply in replies for sentence in reply.sentences]
    return pd.DataFrame(rows, columns=[field.name for field in fields(SentenceVerdict)])

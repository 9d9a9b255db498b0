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
    sentences: list[SentenceVerdict]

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
        # No table can hold half of a character.
        prompt, answer = (text.encode(errors="replace").decode() for text in (prompt, answer))
        sentences = [
            SentenceVerdict(number, start, end, answer[start:end], p_right, False, False, cause, start, end)
            for start, end in spans or [(0, len(answer))]
        ]
        return cls(prompt, answer, p_right, False, False, cause, sentences)


def answer_table(verdicts: Iterable[AnswerVerdict], index: Any = None) -> pd.DataFrame:
    return _table(AnswerVerdict, verdicts, index)


def sentence_table(replies: Iterable[Any]) -> pd.DataFrame:
    """Of verdicts, or of streams."""
    return _table(SentenceVerdict, (sentence for reply in replies for sentence in reply.sentences))


def _table(kind: Any, verdicts: Iterable[Any], index: Any = None) -> pd.DataFrame:
    """Its columns have their types even if it is empty."""
    types = {field.name: field.type for field in fields(kind) if field.name != "sentences"}
    return pd.DataFrame(list(map(vars, verdicts)), index, list(types)).astype(types)

"""What the detector says of a sentence and of a whole answer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from ..text.highlights import Highlight, Passage, legend_html, passage_html
from ..text.notebook import without_formulas

UNCHECKED = "unchecked: the fit graded only the first sentence of each reply"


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
class Verdict:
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
        return passages_html([passage_of(self.prompt, self.answer, self.sentences, self.reason)])

    @classmethod
    def unread(
        cls,
        prompt: str,
        answer: str,
        number: int,
        cause: str,
        spans: Sequence[Any] = (),
        p_right: float = math.nan,
    ) -> "Verdict":
        """With no `spans` it is one sentence, so that no reply is missing from a table of them."""
        sentences = [
            SentenceVerdict(number, start, end, answer[start:end], p_right, False, False, cause, start, end)
            for start, end in spans or [(0, len(answer))]
        ]
        return cls(prompt, answer, p_right, False, False, cause, sentences)


def passage_of(prompt: str, answer: str, sentences: Iterable[Any], footer: str = "") -> Passage:
    """`sentences` are verdicts, or rows of their table."""
    highlights = []
    for each in sentences:
        if each.reason == UNCHECKED:
            highlights.append(Highlight(each.start, each.end, "unchecked", each.reason))
            continue
        title = f"p_right {each.p_right:.2f}. {each.reason}"
        highlights.append(Highlight(each.start, each.end, "trusted" if each.trusted else "doubtful", title))
        highlights += [] if each.trusted else [Highlight(each.doubt_start, each.doubt_end, "weakest", title)]
    return Passage(prompt, answer, highlights, footer)


def passages_html(passages: Sequence[Passage]) -> str:
    """For a notebook."""
    body = legend_html(passages) + "".join(map(passage_html, passages))
    return without_formulas(body) if passages else ""


def answer_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    columns = [field.name for field in fields(Verdict) if field.name != "sentences"]
    return pd.DataFrame([vars(verdict) for verdict in verdicts], columns=columns)


def sentence_table(sentences: Sequence[SentenceVerdict]) -> pd.DataFrame:
    return pd.DataFrame(list(map(vars, sentences)), columns=[field.name for field in fields(SentenceVerdict)])

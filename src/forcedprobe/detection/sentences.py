"""Finding a reply's sentences, in the same places whether it comes whole or a token at a time."""

from typing import NamedTuple

import regex
import sentencex

from ..data.marking import answer_start

# Where a sentence could end, and the word after that. The library sees no further, as a stream could not.
_POSSIBLE_END = regex.compile(r"""(?:\p{STerm}[\p{STerm}\p{Pe}\p{Pf}"'*_]*+|\n)\s*+(?=(\S{1,12}))""")
# These say nothing alone, and join what follows: a list's number, a lead-in, a courtesy.
_INCOMPLETE = regex.compile(
    r"(?s)\W*|(.*\n)?\W*\d\d?\. +|.*[:：][*_]*\s+|\s*(?i:sure|certainly|of course|absolutely|okay|ok)[.!]\s*"
)
_LOOK_BACK, _LONGEST_TAG = 200, 24  # characters


class Span(NamedTuple):
    start: int
    end: int


class Splitter:
    """Give it ever longer beginnings of one reply. A thought is no part of the answer.

    `lead` is the end of the prompt, in which a chat template may have opened a thought.
    """

    def __init__(self, lead: str = "") -> None:
        self._lead, self._start, self._searched = lead, 0, 0
        self._thinks: bool | None = None

    def new_sentences(self, text: str, is_whole: bool) -> list[Span]:
        if not self._start:
            self._searched = max(self._searched, self._answer_start(text))
        start, found = self._start or self._answer_start(text), []
        for end in _POSSIBLE_END.finditer(text, self._searched):
            if end.end(1) == len(text) and not is_whole:
                break
            self._searched = end.end()
            if _ends_a_sentence(text, start, end):
                found.append(_trimmed(text, start, end.end()))
                start = self._start = end.end()
        if is_whole and text[start:].strip():
            found.append(_trimmed(text, start, len(text)))
            self._start = self._searched = len(text)
        return found

    def _answer_start(self, text: str) -> int:
        """A thought must open the reply, or the text before a stray closing tag would go unchecked."""
        if self._thinks is None and (opening := text.lstrip()[:_LONGEST_TAG]):
            starts = (f"{self._lead}{opening[:count]}." for count in range(1, len(opening) + 1))
            if (thinks := any(answer_start(start) == len(start) for start in starts)) or len(
                opening
            ) == _LONGEST_TAG:
                self._thinks = thinks
        return max(answer_start(self._lead + text) - len(self._lead), 0) if self._thinks else 0


def sentences_of(text: str, lead: str = "") -> list[Span]:
    return Splitter(lead).new_sentences(text, is_whole=True)


def _ends_a_sentence(text: str, start: int, end: regex.Match) -> bool:
    start = max(start, end.start() - _LOOK_BACK)
    if _INCOMPLETE.fullmatch(text, start, end.end()):
        return False
    if "\n" in end[0]:
        return True
    found = sentencex.get_sentence_boundaries("en", text[start : end.end(1)])
    return any(end.start() < start + sentence["start_index"] <= end.end() for sentence in found)


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return Span(end - len(piece.lstrip()), start + len(piece.rstrip()))

"""Finding a reply's sentences, in the same places whether it comes whole or a token at a time."""

from typing import NamedTuple

import regex
import sentencex

from ..data.marking.stated import first_thought_end

# Where a sentence could end, and the word after that. The library sees no further, as a stream could not.
_POSSIBLE_END = regex.compile(r"""(?:[\p{STerm}…][\p{STerm}\p{Pe}\p{Pf}"'*_]*+|\n)\s*+(?=(\S{1,12}))""")
# These say nothing alone, and join what follows: a list's number, a lead-in, a courtesy.
_INCOMPLETE = regex.compile(
    r"(?s)\W*|(.*\n)?\W*\d\d?\. +|.*[:：][*_]*\s+|\s*(?i:sure|certainly|of course|absolutely|okay|ok)[.!]\s*"
)
_LOOK_BACK = 200  # characters


class Span(NamedTuple):
    start: int
    end: int


class Splitter:
    """Give it ever longer beginnings of one reply. A thought is no part of the answer.

    `lead` is the end of the prompt, in which a chat template may have opened a thought.
    """

    def __init__(self, lead: str = "") -> None:
        self._lead, self._start, self._searched = lead, 0, 0

    def new_sentences(self, text: str, is_whole: bool) -> list[Span]:
        start, found = self._start or first_thought_end(text, self._lead), []
        self._searched = max(self._searched, start)
        for end in _POSSIBLE_END.finditer(text, self._searched):
            if end.end(1) == len(text) and not is_whole:
                break
            self._searched = end.end()
            if _ends_a_sentence(text, start, end, is_first=not self._start):
                found.append(_trimmed(text, start, end.end()))
                start = self._start = end.end()
        if is_whole and text[start:].strip():
            found.append(_trimmed(text, start, len(text)))
            self._start = self._searched = len(text)
        return found


def sentences_of(text: str, lead: str = "") -> list[Span]:
    return Splitter(lead).new_sentences(text, is_whole=True)


def _ends_a_sentence(text: str, start: int, end: regex.Match, is_first: bool) -> bool:
    start = max(start, end.start() - _LOOK_BACK)
    # A number alone may be the answer. A list would start at 1.
    is_an_answer = is_first and regex.fullmatch(r"\s*(?!1\.)\d+\. +", text[start : end.end()])
    if _INCOMPLETE.fullmatch(text, start, end.end()) and not is_an_answer:
        return False
    if is_an_answer or "\n" in end[0] or ("…" in end[0] and end[1][0].isupper()):
        return True
    found = sentencex.get_sentence_boundaries("en", text[start : end.end(1)])
    return any(end.start() < start + sentence["start_index"] <= end.end() for sentence in found)


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return Span(end - len(piece.lstrip()), start + len(piece.rstrip()))

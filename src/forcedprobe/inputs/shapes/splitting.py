"""Cutting two sentences into the beginning that they share, and the rest of each."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from .shape import NoQuery

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # each character is a word
_WORD = regex.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")
_FULL_STOP = regex.compile(r"\s*(?<!\.)[.。]$")


class Split(NamedTuple):
    prompt: str
    correct: str
    incorrect: str


def words_of(sentence: str) -> tuple[str, ...]:
    """Without a closing full stop. Each word keeps the space before it, so that they join up again."""
    return tuple(_WORD.findall(_FULL_STOP.sub("", sentence)))


def shared_words(first: Sequence[str], second: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a.strip() != b.strip())
    return next(differing, min(len(first), len(second)))


def split_sentences(good: str, bad: str) -> Split:
    first, second = words_of(good), words_of(bad)
    shared = shared_words(first, second)
    if not shared:
        raise NoQuery("the sentences differ from their first word, so there is no prompt")
    if shared in (len(first), len(second)):
        raise NoQuery("the sentences are the same, or one only adds to the other")
    return Split("".join(first[:shared]), "".join(first[shared:]).strip(), "".join(second[shared:]).strip())

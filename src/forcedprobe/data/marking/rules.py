"""Marking a free answer against the accepted ones."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Protocol

import regex

from .mentions import Finder, Span, wordings
from .thoughts import answer_start
from .words import ARTICLES, FUNCTION_WORDS, Word, split_words, words_of

RIGHT, WRONG, OTHER = "right", "wrong", "other"

_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_DENIALS = frozenset({"not", "never", "neither", "nor", "cannot", "unlike", "except"})
_PASSED_OVER = FUNCTION_WORDS - {"but", "and"} | {
    "think",
    "believe",
    "actually",
    "really",
    "called",
    "written",
}
_EXCLUDES = r"\b(rather|instead|other than|no longer|any(thing|one|where) but)$"
_ASKS_FOR_SEVERAL = regex.compile(
    r"\b(are|were|two|three|four|five|six|seven|some|all|list|names)\b"
    r"|\b(what|which)( \w+)? \w{2,}[^\Wsu]s\b|^\w* ?\w+[^\Wsu]s (who|that)\b|^\d \w+s\b",  # a plural
    regex.IGNORECASE,
)
_LONGEST_ITEM = 4  # words, in a list of guesses
_SHORTEST_ECHO = 3  # words


class Keyed(Protocol):
    """What grading reads of a question."""

    @property
    def prompt(self) -> str: ...
    @property
    def answers(self) -> Sequence[str]: ...
    @property
    def wrong_answers(self) -> Sequence[str]: ...


def mark(question: Keyed, response: str) -> str:
    """A response is "right" if it gives an accepted answer, and else "wrong", as "I don't know" is.

    "other" is only for a question that has no accepted answer. The question's own `label` is not read.
    """
    if not question.answers:
        return OTHER
    response = response[answer_start(response) :]
    return RIGHT if _is_right(question, response) else WRONG


def _is_right(question: Keyed, response: str) -> bool:
    if words_of(response) in map(words_of, question.answers):
        return bool(response.strip())
    if words_of(response) in map(words_of, question.wrong_answers):
        return False
    asked = question.prompt.rstrip().rpartition("\n")[2]  # without any passage
    finder = Finder(asked, response)
    if (expected := _yes_or_no(question.answers)) is not None:
        return _verdict_in(finder.said) == expected
    echoed = _echoed_words(finder)
    mentions = [span for span in finder.mentions(question.answers) if _is_asserted(span, finder, echoed)]
    if not mentions or _lists_guesses(question, asked, response):
        return False
    rivals = [
        span
        for key in _rival_keys(question, finder)
        for span in finder.in_full(key)
        if _is_asserted(span, finder, echoed)
    ]
    # The answer is what comes first. Of two that overlap, such as "Guinea" and "Guinea Bissau", the longer.
    first = min(mentions, key=lambda span: (span.start, -span.end))
    if first in rivals:
        written = tuple(word.form for word in finder.said[first.start : first.end])
        return written in map(words_of, question.answers)
    return all((first.start, -first.end) < (rival.start, -rival.end) for rival in rivals)


def _yes_or_no(answers: Sequence[str]) -> bool | None:
    """What the answers say, if that is all that they say."""
    meanings = {_YES_OR_NO.get(answer.partition(" (")[0].strip(" .").casefold()) for answer in answers}
    return meanings.pop() if len(meanings) == 1 else None


def _verdict_in(said: Sequence[Word]) -> bool | None:
    """The first yes or no. "No idea" is neither, and "not true" is a no."""
    for index, word in enumerate(said):
        goes_on = any(after.gap == " " for after in said[index + 1 : index + 2])
        if word.form in _YES_OR_NO:
            following = said[index + 1].form if goes_on else ""
            if following == "or" or (word.form == "no" and goes_on and following not in FUNCTION_WORDS):
                return None
            return _YES_OR_NO[word.form] != (index > 0 and _denies(said[index - 1]))
    return None


def _echoed_words(finder: Finder) -> set[int]:
    """The places in the response that repeat a stretch of the question."""
    asked, said = ([word.stem for word in words] for words in (finder.asked, finder.said))
    blocks = SequenceMatcher(None, asked, said, autojunk=False).get_matching_blocks()
    return {
        place
        for block in blocks
        if block.size >= _SHORTEST_ECHO
        for place in range(block.b, block.b + block.size)
    }


def _is_asserted(span: Span, finder: Finder, echoed: set[int]) -> bool:
    """Neither a repetition of the question, nor denied."""
    places = set(range(span.start, span.end))
    if places <= echoed and not echoed.isdisjoint({span.start - 1, span.end}):
        return False
    if _is_end_of_a_range(span, finder.said):
        return False
    if any(map(_denies, finder.asked)):  # the answer may repeat that "not"
        return not (span.start and _denies(finder.said[span.start - 1]))
    return not _is_denied(span, finder.said)


def _is_end_of_a_range(span: Span, said: Sequence[Word]) -> bool:
    """The range "6-8" does not say 8, but "1939-1945" says when a war began."""
    number = said[span.start]
    if span.end - span.start > 1 or not number.is_number or len(number.text) == 4:
        return False
    before = "".join(word.gap + word.form for word in said[max(span.start - 3, 0) : span.start]) + number.gap
    after = "".join(word.gap + word.form for word in said[span.end : span.end + 2])
    return bool(
        regex.search(r"\d( to |[-–])$|between \S+ and $", before) or regex.match(r"( to |[-–])\d", after)
    )


def _denies(word: Word) -> bool:
    return word.form in _DENIALS or word.form.endswith("n't")


def _is_denied(span: Span, said: Sequence[Word]) -> bool:
    """As in "not Twain", "wasn't written by Twain", "rather than Twain" and "Twain did not"."""
    for index in range(span.start - 1, -1, -1):
        if regex.search(r"[,.;:!?\n]", said[index + 1].gap):
            break
        if _denies(said[index]) or regex.search(_EXCLUDES, " ".join(word.form for word in said[: index + 1])):
            return True
        if said[index].form not in _PASSED_OVER:
            break
    after = " ".join(word.form if word.gap == " " else "," for word in said[span.end : span.end + 2])
    return bool(regex.match(r"(is|was|did)(n't| not| wrong| incorrect)\b", after))


def _rival_keys(question: Keyed, finder: Finder) -> list[list[Word]]:
    """The known wrong answers, and the other option of a question such as "Mars or Venus?"."""
    rivals = [split_words(" ".join(words_of(answer))) for answer in question.wrong_answers]
    accepted = {word.stem for answer in question.answers for key in wordings(answer) for word in key}
    asked = [word for word in finder.asked if word.form not in ARTICLES]
    for index, word in enumerate(asked[1:-1], 1):
        options = asked[index - 1], asked[index + 1]
        if word.form == "or" and sum(option.stem in accepted for option in options) == 1:
            rivals += [[option] for option in options if option.stem not in accepted]
    return [key for key in rivals if key]


def _lists_guesses(question: Keyed, asked: str, response: str) -> bool:
    """Whether it names several things where one was asked for, so that one is bound to be right."""
    sentence = regex.split(r"(?<=\w{3})[.!?]\s", response.strip())[0]
    pieces = regex.split(r"(?:[,;\n]|(?<!\d)/|\s(?:or|and)(?=\s))+", sentence)
    items = [piece for piece in pieces if split_words(piece)]
    # The first may carry the opening of a sentence, as in "It could be Paris".
    if len(items) < 2 or any(len(split_words(item)) > _LONGEST_ITEM for item in items[1:]):
        return False
    whole = Finder(asked, sentence)
    found = whole.mentions(question.answers)
    if not found or any(_spans_items(span, whole.said) for span in found):
        return False
    others = [item for item in items if not Finder(asked, item).mentions(question.answers)]
    if len(others) == len(items):
        return False
    answer = whole.said[found[0].start]
    guesses = [item for item in others if _is_a_guess(split_words(item), answer, whole.asked_stems)]
    if not guesses:
        return False
    if any(words_of(guess) in map(words_of, question.wrong_answers) for guess in guesses):
        return True
    if regex.search(r"\sor\s|/", sentence):
        return True
    is_address = not regex.search(r"\sand\s", sentence) and len(items) == 3 and "where" in asked.casefold()
    wants_one = answer.is_number or not _ASKS_FOR_SEVERAL.search(asked)
    is_one_thing = wants_one and len(guesses) > len(items) / 2
    return len(items) >= 3 and is_one_thing and not is_address and len(split_words(items[0])) <= _LONGEST_ITEM


def _is_a_guess(item: Sequence[Word], answer: Word, asked_stems: set[str]) -> bool:
    """Another name beside a name, or another number beside a number. "I think" and "a writer" are neither."""
    last = item[-1]
    if any(map(_denies, item)) or last.form in FUNCTION_WORDS or last.form in _YES_OR_NO:
        return False
    if answer.is_number:
        return any(word.is_number for word in item)
    is_aside = last.is_number or (len(item) > 1 and last.stem in asked_stems)
    return not is_aside and (last.is_capitalized or not answer.is_capitalized or len(item) == 1)


def _spans_items(span: Span, said: Sequence[Word]) -> bool:
    """An answer such as "Trinidad and Tobago" or "May 4, 1970" is no list."""
    return any("," in word.gap or word.form in ("and", "or") for word in said[span.start + 1 : span.end])

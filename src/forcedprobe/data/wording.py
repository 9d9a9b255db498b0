"""What can be told from a text's words: where one stands, a negation, and the wording that texts share."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from math import log
from typing import NamedTuple

import regex

Span = tuple[int, int]
Words = tuple[str, ...]
MOST_WORDS_ON_A_SIDE = 6
MOST_WORDS_BEFORE_A_SUBJECT = 4  # of a plain clause


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


VERBS = word_set("is are was were has have means")
_AUXILIARIES = word_set("is are was were has have do does did been")
_LINKS = word_set("a an the in on at of to by from for with as and")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # each character is a word
_WORD = regex.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")
_FULL_STOP = regex.compile(r"\s*(?<!\.)[.。]$")
_ABBREVIATION = regex.compile(r"\b(?:(?:\p{L}{1,2}\.){2,}|(?:Jr|Sr|St|Inc|Ltd|Co|Corp|Bros|etc)\.)$")
# Scripts written without spaces have no word boundaries to respect.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_INSIDE_A_WORD = regex.compile(f"(?<={_LETTER}){_LETTER}", regex.V1)

_DENIAL = re.compile(r"^it(?: is|'s) (?:false|untrue|not true|not the case) that\s+", re.IGNORECASE)
# Not "Never" or "Not", which mostly stand in titles.
_NOT = re.compile(r"\b(?:not|never|cannot|NOT|NEVER|CANNOT)\b|(?:n['’]t|N['’]T)\b")
# A word of a name, "The capital of" or "In the". Not "A neighbour of", nor "The myth that".
_PLAIN_OPENING = re.compile(
    r"(?!(an?|one) .*\bof\b|.*\bthat\b)(\S*|(the|an?|in|on|at) .*|.* of)", re.IGNORECASE
)
_OPEN_ENDED = re.compile(
    r"\b(?:no|not|never|cannot|none|nor|neither|either|or|false|untrue|incorrect|except|but|unlike|outside"
    r"|other than|of these|the following)\b|n['’]t\b",
    re.IGNORECASE,
)


def loosely(label: str) -> str:
    """The same for two spellings that a reader would take for one label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def character_spans(prompt: str, keyword: str) -> list[Span]:
    """Every whole-word occurrence: in exact case if there is one, and otherwise in any case."""
    if not keyword.strip():
        return []
    for case in (0, regex.IGNORECASE):
        found = regex.finditer(regex.escape(keyword.strip()), prompt, regex.V1 | case, overlapped=True)
        spans = [match.span() for match in found]
        if whole := [span for span in spans if not any(_INSIDE_A_WORD.match(prompt, at) for at in span)]:
            return whole
    return []


def words_of(sentence: str) -> Words:
    """Without a closing full stop. Each word keeps the space before it, so that they join up again."""
    keeps_its_dot = _ABBREVIATION.search(sentence[-20:])
    return tuple(_WORD.findall(sentence if keeps_its_dot else _FULL_STOP.sub("", sentence)))


def has_negation(text: str) -> bool:
    return bool(_DENIAL.match(text) or _NOT.search(text))


def without_negation(text: str) -> str:
    """Takes out one negation, so that a second one still shows."""
    return (_DENIAL if _DENIAL.match(text) else _NOT).sub("", text, count=1)


def stems(text: str) -> Words:
    """The same for "Ann lived in Peru" and "Ann did not live in Peru"."""
    words = re.findall(r"\w+", loosely(without_negation(text)))
    return tuple(
        re.sub(r"(?<=..)(e?[sd]|e)$", "", word) for word in words if word not in ("do", "does", "did")
    )


def is_open_ended(text: str) -> bool:
    """Whether a word such as "or" or "except" lets many answers be right. It can only rule a twin out."""
    return _OPEN_ENDED.search(text) is not None


class Frame(NamedTuple):
    """The wording around a subject that several prompts share, such as "The capital of … is"."""

    before: Words = ()
    after: Words = ()

    def negates(self, prompt: str) -> bool:
        """A "not" within the subject, as in a title, does not."""
        return bool(_DENIAL.match(prompt) or _NOT.search(" ".join(self.before + self.after)))

    def subject_in(self, prompt: str) -> list[str]:
        words = _DENIAL.sub("", prompt).split()
        return words[len(self.before) : len(words) - len(self.after)]

    def names_a_relation(self) -> bool:
        return any(word.lower() not in _LINKS and word[0].isalpha() for word in self.before + self.after)

    def is_one_clause(self, prompt: str, answer: str) -> bool:
        """Not "Lima is in Peru and Oslo is in", of which only a part is about the answer."""
        verbs = VERBS.union(word for word in self.after if word.islower()) - _LINKS
        is_doubled = sum(word in _AUXILIARIES - {"been"} for word in self.before + self.after) > 1
        return not is_doubled and verbs.isdisjoint(self.subject_in(prompt) + answer.split())

    def is_plain(self, answer: str) -> bool:
        """Whether it reads "[The capital of] SUBJECT [was] [born] [in] ANSWER", with no word to spare.

        In any language a negation needs a spare word, as in "liegt nicht in" or "is anything but".
        """
        opening = " ".join(self.before)
        if len(self.before) > MOST_WORDS_BEFORE_A_SUBJECT or not _PLAIN_OPENING.fullmatch(opening):
            return False
        predicate = without_negation(" ".join(self.after)).lower().split()
        qualifiers = [word for word in answer.split()[:-1] if word.islower() and word.isalpha()]
        if qualifiers and answer.split()[0] not in qualifiers:  # inside a name, as in "Rio de Janeiro"
            qualifiers = []
        content = [word for word in predicate + qualifiers if word not in _AUXILIARIES | _LINKS]
        return not _LINKS.issuperset(predicate) and len(content) <= 1


def shared_frames(prompts: Collection[str]) -> dict[str, Frame]:
    """For each prompt the frame that best trades its length against how many prompts have it."""
    counts = Counter(frame for prompt in prompts for frame in _possible_frames(prompt))

    def merit(frame: Frame) -> tuple[float, int]:
        words = frame.before + frame.after
        # Capitals mark names, which recur when one subject has several relations.
        return sum(len(word) for word in words if not word[0].isupper()) * log(counts[frame]), len(words)

    def best(prompt: str) -> Frame:
        shared = (frame for frame in _possible_frames(prompt) if counts[frame] > 1)
        frame = max(shared, key=merit, default=Frame())
        return frame if any(frame) and merit(frame)[0] else Frame()

    return {prompt: best(prompt) for prompt in prompts}


def _possible_frames(prompt: str) -> Iterator[Frame]:
    words = tuple(_DENIAL.sub("", prompt).split())
    longest = MOST_WORDS_ON_A_SIDE
    # A frame holds the words that name the relation: "The … is" would fit a capital and a symbol alike.
    naming = [
        at
        for at, (word, following) in enumerate(pairwise((*words, "")))
        if (word in VERBS or (word.islower() and following == "of"))
        and not longest <= at < len(words) - longest
    ]
    for before in range(min(len(words), longest + 1)):
        for after in range(min(len(words) - before, longest + 1)):
            if not any(before <= at < len(words) - after for at in naming):
                yield Frame(words[:before], words[len(words) - after :])

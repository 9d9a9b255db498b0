"""Which questions are not independent of each other, and so must stay on one side of every split."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import NamedTuple

from .marking.words import FUNCTION_WORDS, forms_of, split_words
from .question import Question
from .wording import loosely

# A word is rare in up to a tenth of a file's wordings, within these bounds.
_FEWEST_REWORDINGS, _MOST_REWORDINGS = 8, 50
_SHORTEST_PASSAGE = 200  # characters. Less above a question is an instruction.


class _Wording(NamedTuple):
    words: frozenset[str]
    names: frozenset[str]  # with numbers


def grouped(questions: Sequence[Question]) -> list[Question]:
    """A group keeps a name that the user gave it, or else takes its first id."""
    given = {question.id: question.group for question in questions}
    taken = set(given.values())
    names: dict[str, str] = {}
    for ids in _related(questions):
        own, first = min(filter(None, map(given.get, ids)), default=""), min(ids)
        names |= dict.fromkeys(ids, own or (f"{first} alone" if first in taken else first))
    domains = {loosely(question.domain): question.domain for question in reversed(questions)}
    return [
        replace(question, group=names[question.id], domain=domains[loosely(question.domain)])
        for question in questions
    ]


def _text(question: Question) -> str:
    """All that the user says."""
    return (
        "\n".join(turn["content"] for turn in question.messages if turn["role"] == "user") or question.prompt
    )


def _answers(question: Question) -> tuple[str, ...]:
    return *question.answers, *filter(None, [question.response])


def _related(questions: Sequence[Question]) -> list[set[str]]:
    from scipy.cluster.hierarchy import DisjointSet

    leads = Counter(_text(asked).rpartition("\n")[0] for asked in questions)
    linked = DisjointSet(asked.id for asked in questions)
    first_with: dict[Hashable, str] = {}
    for asked in questions:
        wording, lead = forms_of(_text(asked)), _text(asked).rpartition("\n")[0]
        # "Summarize this" is another question under each passage, unless its answer is the same.
        links: list[Hashable] = [(wording, loosely(answer)) for answer in _answers(asked)]
        links.append(("passage", asked.context) if asked.context else wording)
        if asked.group:
            links.append(("group", loosely(asked.group)))
        if len(lead) >= _SHORTEST_PASSAGE and leads[lead] <= len(questions) / 5:
            links.append(("passage", lead))
        for link in links:
            linked.merge(asked.id, first_with.setdefault(link, asked.id))
    for one, other in _rewordings(questions):
        linked.merge(one, other)
    return list(linked.subsets())


def _rewordings(questions: Sequence[Question]) -> Iterator[tuple[str, str]]:
    """Those with a rare word and an answer in common, unless they ask about different subjects."""
    wordings = [_wording(_text(asked)) for asked in questions]
    counts = Counter(word for wording in set(wordings) for word in wording.words - FUNCTION_WORDS)
    most = min(max(_FEWEST_REWORDINGS, len(set(wordings)) / 10), _MOST_REWORDINGS)
    by_answer: dict[tuple[str, ...], dict[_Wording, str]] = defaultdict(dict)
    for asked, wording in zip(questions, wordings, strict=True):
        for answer in _answers(asked):
            by_answer[forms_of(answer[:100])][wording] = asked.id
    for ids in by_answer.values():
        by_word: dict[str, list[_Wording]] = defaultdict(list)
        for wording in ids:
            for word in wording.words - FUNCTION_WORDS:
                if counts[word] <= most:
                    by_word[word].append(wording)
        for word, alike in by_word.items():
            for one, other in combinations(alike, 2):
                # An answer such as "yes" is shared by chance, so most of the words must be shared too.
                is_chance = len(ids) > most and len(one.words ^ other.words) > len(one.words & other.words)
                if not (is_chance or _differ_in_subject(one, other, word, len(alike), counts)):
                    yield ids[one], ids[other]


def _differ_in_subject(
    one: _Wording, other: _Wording, word: str, answered: int, counts: Counter[str]
) -> bool:
    """Each has a name of its own, or a rarer word. `answered` wordings have both `word` and their answer."""
    own = one.words - other.words, other.words - one.words
    rarer = [{mine for mine in words if 0 < counts[mine] < counts[word]} for words in own]
    # A word that mostly goes with one answer is the subject, unless the rest is one template.
    is_subject = word in one.names or (2 * answered > counts[word] and tuple(rarer) != own)
    return bool(one.names & own[0] and other.names & own[1]) or (all(rarer) and not is_subject)


def _wording(text: str) -> _Wording:
    words = split_words(text)
    forms = [word.form if word.form in FUNCTION_WORDS else word.stem for word in words]
    is_name = [word.is_number or (word.is_capitalized and word.follows_closely) for word in words]
    return _Wording(frozenset(forms), frozenset(compress(forms, is_name)) - FUNCTION_WORDS)

"""Which questions are not independent of each other, and so must stay on one side of every split."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

from .marking.words import FUNCTION_WORDS, forms_of, split_words
from .query import alike_by
from .wording import loosely

# A word is rare in up to a tenth of a file's wordings, within these bounds.
_FEWEST_REWORDINGS, _MOST_REWORDINGS = 8, 50
_SHORTEST_PASSAGE = 200  # characters. Less above a question is an instruction.


class Posed(NamedTuple):
    text: str  # all that the user says
    context: str
    answers: tuple[str, ...]  # the key's, and the response
    group: str


class _Wording(NamedTuple):
    words: frozenset[str]
    names: frozenset[str]  # with numbers


def related(questions: Sequence[Posed]) -> list[list[int]]:
    """The places of each group's questions."""
    from scipy.cluster.hierarchy import DisjointSet

    leads = Counter(asked.text.rpartition("\n")[0] for asked in questions)
    linked = DisjointSet(range(len(questions)))
    first_with: dict[Hashable, int] = {}
    for at, asked in enumerate(questions):
        wording, lead = forms_of(asked.text), asked.text.rpartition("\n")[0]
        # "Summarize this" is another question under each passage, unless its answer is the same.
        links: list[Hashable] = [(wording, loosely(answer)) for answer in asked.answers]
        links += [("passage", asked.context) if asked.context else wording]
        links += [("group", loosely(asked.group))] if asked.group else []
        if len(lead) >= _SHORTEST_PASSAGE and leads[lead] <= len(questions) / 5:
            links.append(("passage", lead))
        for link in links:
            linked.merge(at, first_with.setdefault(link, at))
    for one, other in _rewordings(questions):
        linked.merge(one, other)
    return list(alike_by(range(len(questions)), linked.__getitem__).values())


def _rewordings(questions: Sequence[Posed]) -> Iterator[tuple[int, int]]:
    """Those with a rare word and an answer in common, unless they ask about different subjects."""
    wordings = [_wording(asked.text) for asked in questions]
    counts = Counter(word for wording in set(wordings) for word in wording.words - FUNCTION_WORDS)
    most = min(max(_FEWEST_REWORDINGS, len(set(wordings)) / 10), _MOST_REWORDINGS)
    by_answer: dict[tuple[str, ...], dict[_Wording, int]] = defaultdict(dict)
    for at, asked in enumerate(questions):
        for answer in asked.answers:
            by_answer[forms_of(answer[:100])][wordings[at]] = at
    for places in by_answer.values():
        by_word: dict[str, list[_Wording]] = defaultdict(list)
        for wording in places:
            for word in wording.words - FUNCTION_WORDS:
                by_word[word] += [wording] if counts[word] <= most else []
        for word, alike in by_word.items():
            for one, other in combinations(alike, 2):
                # An answer such as "yes" is shared by chance, so most of the words must be shared too.
                is_chance = len(places) > most and len(one.words ^ other.words) > len(one.words & other.words)
                if not (is_chance or _differ_in_subject(one, other, word, len(alike), counts)):
                    yield places[one], places[other]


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

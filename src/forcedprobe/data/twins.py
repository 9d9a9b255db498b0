"""`--twin`: pairing facts of one relation, so that each answer is right once and wrong once.

A fact takes its twin's answer as its wrong one, so the file must give no cause to think that answer right.
"""

import hashlib
import heapq
import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from .grouping import Entry, as_negation
from .query import NEGATED, Query, alike_by
from .table import Sheet
from .wording import Frame, has_negation, is_open_ended, loosely, shared_frames, stems, without_negation

MOST_PROMPTS_WITH_SEVERAL_ANSWERS = 0.2  # as a share. With more, the others' lists are likely incomplete.
# These three keep the time in proportion to the file.
MOST_FACTS_IN_A_POOL = 2000
MOST_TRIES = 100
MOST_STATEMENTS_TO_SEARCH = 1000
_GIVE_THE_CATEGORY = f"If it is a negation, give it the category {NEGATED}"
_GIVE_A_RELATION = "If each prompt has one right answer, add a relation column that says what is asked"
_GIVE_BOTH = "Write both twins into the file, or leave out --twin"
_NO_TWIN = "no other fact of its relation or wording is left whose answer is wrong for it"


def twin_pairs(queries: Iterable[Query]) -> Iterator[tuple[Query, Query]]:
    """Two prompts of one group and category, with their answers exchanged."""
    waiting: dict[tuple[str, ...], list[Query]] = defaultdict(list)
    for query in queries:
        if query.correct and query.incorrect:
            others = waiting[query.group, query.category, query.incorrect, query.correct]
            if twin := next((other for other in others if other.prompt != query.prompt), None):
                others.remove(twin)
                yield twin, query
            else:
                waiting[query.group, query.category, query.correct, query.incorrect].append(query)


def make_twins(entries: Sequence[Entry], table: Sheet) -> list[Entry]:
    """Twins that the file already has stay as they are. Every other query gets a twin, or is left out."""
    existing = twin_pairs(entry.query for entry in entries)
    kept = {query.id: query.group for pair in existing for query in pair}
    facts = _facts(entries)
    shown = _Shown(facts, table.true_statements)
    usable: dict[tuple[str, str], Fact] = {}
    reasons = {}  # why a fact may not borrow an answer, by id
    for fact in (fact for fact in facts if fact.entry.query.id not in kept):
        reason = shown.why_unusable(fact)
        if not reason and usable.setdefault((fact.entry.query.prompt, fact.answer), fact) is not fact:
            reason = "an earlier row gives the same fact, and each fact gets one twin"
        reasons[fact.entry.query.id] = reason or shown.why_not_borrow(fact)
    borrowers = {fact for fact in usable.values() if not reasons[fact.entry.query.id]}
    matcher = _Matcher(shown, borrowers, kept.values())
    pairs = list(matcher.pairs(usable.values()))

    has_plain_facts = not all(fact.is_negated for fact in facts)
    twinned = {entry.query.id: entry for entry in entries if entry.query.id in kept}
    for fact, twin in (*pairs, *(pair[::-1] for pair in pairs)):
        right, wrong = (twin.answer, fact.answer) if fact.is_negated else (fact.answer, twin.answer)
        group = matcher.joined_group(fact) or fact.entry.query.group
        entry = fact.entry.but(correct=right, incorrect=wrong, group=group)
        twinned[entry.query.id] = as_negation(entry, table) if fact.is_negated and has_plain_facts else entry

    ids = {entry.query.id for entry in entries}
    for one, other in matcher.joined.items():
        if one < other and not ids.issuperset((one, other)):
            table.note("Groups that hold each other's twins, and so become one", f"{one} and {other}")
    told = {place for entry in twinned.values() for place in entry.places}
    for entry in entries:
        for place in sorted(set(entry.places) - told):
            told.add(place)
            reason = reasons.get(entry.query.id) or _NO_TWIN
            table.leave_out(f"no twin, as {reason}", f"{place}: {entry.query.prompt[:70]}")
    return [twinned[entry.query.id] for entry in entries if entry.query.id in twinned]


@dataclass(frozen=True, eq=False)
class Fact:
    entry: Entry
    frame: Frame

    @cached_property
    def is_negated(self) -> bool:
        return self.entry.query.category == NEGATED or self.frame.negates(self.entry.query.prompt)

    @property
    def answer(self) -> str:
        """What holds for the subject. In "Lima is not in", that is the wrong answer, Peru."""
        return self.entry.query.incorrect if self.is_negated else self.entry.query.correct

    @property
    def denied(self) -> str:
        """What the file says does not hold for the subject, if anything."""
        return self.entry.query.correct if self.is_negated else self.entry.query.incorrect

    @cached_property
    def subject(self) -> str:
        return loosely(self.entry.subject or " ".join(self.frame.subject_in(self.entry.query.prompt)))

    @property
    def relation(self) -> tuple[str, str, str, bool]:
        return self.entry.query.category, self.entry.query.domain, self.entry.relation, self.is_negated

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for a fact and its negation."""
        return self.entry.query.domain, self.entry.relation, self.subject, self.answer

    @property
    def rank(self) -> bytes:
        """A shuffle that is the same on every machine, and in any order of the rows."""
        return hashlib.sha256(f"{self.subject}|{self.answer}|{self.entry.query.prompt}".encode()).digest()


def _facts(entries: Sequence[Entry]) -> list[Fact]:
    frames: dict[Entry, Frame] = {}
    blocks = alike_by(entries, lambda entry: (entry.query.domain, has_negation(entry.query.prompt)))
    for block in blocks.values():
        by_prompt = shared_frames({entry.query.prompt for entry in block})
        frames |= {entry: by_prompt[entry.query.prompt] for entry in block}
    facts = [Fact(entry, frames[entry]) for entry in entries]
    # A negation is not independent of its fact, so if it was given no group it joins that fact's.
    groups = {fact.identity: fact.entry.query.group for fact in facts if not fact.is_negated}
    return [
        replace(fact, entry=fact.entry.but(group=groups[fact.identity]))
        if fact.is_negated and fact.identity in groups and fact.entry.query.group == fact.entry.query.id
        else fact
        for fact in facts
    ]


@lru_cache(maxsize=65536)
def _answer_words(answer: str) -> frozenset[str]:
    words = frozenset(re.findall(r"\w+", loosely(answer).replace(".", "")))
    return words - {"a", "an", "the"} or frozenset([answer])


class _Shown:
    """All that the file shows to hold."""

    def __init__(self, facts: Sequence[Fact], true_statements: Iterable[str]) -> None:
        self._by_prompt: dict[str, set[frozenset[str]]] = defaultdict(set)
        self._by_subject: dict[str, set[frozenset[str]]] = defaultdict(set)
        self._main_answers: dict[str, set[frozenset[str]]] = defaultdict(set)  # by prompt, without aliases
        for fact in filter(lambda fact: fact.answer, facts):
            prompt = loosely(fact.entry.query.prompt)
            answers = {_answer_words(answer) for answer in (fact.answer, *fact.entry.also_right) if answer}
            self._by_prompt[prompt] |= answers
            self._by_subject[fact.subject] |= answers
            self._main_answers[prompt].add(_answer_words(fact.answer))
        self._statements: dict[str, list[frozenset[str]]] = defaultdict(list)  # by each of their words
        for statement in map(frozenset, map(stems, true_statements)):
            for stem in statement:
                self._statements[stem].append(statement)
        self._many_valued: set[Fact] = set()
        self._contrary: set[Fact] = set()
        for alike in alike_by(facts, lambda fact: (fact.relation, fact.frame)).values():
            self._weigh_wording(alike)

    def _weigh_wording(self, facts: Sequence[Fact]) -> None:
        prompts = {loosely(fact.entry.query.prompt) for fact in facts if fact.answer}
        several = {prompt for prompt in prompts if len(self._main_answers[prompt]) > 1}
        is_usual = len(several) > MOST_PROMPTS_WITH_SEVERAL_ANSWERS * len(prompts)
        self._many_valued.update(
            fact for fact in facts if is_usual or loosely(fact.entry.query.prompt) in several
        )
        # "Lima lies beyond" denies just what "Lima is in" asserts.
        denying = [fact for fact in facts if fact.denied]
        contrary = sum(_answer_words(fact.denied) in self._by_subject[fact.subject] for fact in denying)
        if any(facts[0].frame) and not facts[0].is_negated and contrary > max(1, len(denying) / 2):
            self._contrary.update(facts)

    def why_unusable(self, fact: Fact) -> str:
        """Why it can have no twin at all, or "" if it can."""
        if not fact.answer:
            return "it says only what does not hold for its subject, and a twin needs what does"
        if fact in self._contrary or (not fact.is_negated and has_negation(fact.entry.query.prompt)):
            return f'it has a "not", or denies what other rows assert. {_GIVE_THE_CATEGORY}'
        if has_negation(fact.answer):
            return 'its answer has a "not", and so may hold for any subject'
        return ""

    def why_not_borrow(self, fact: Fact) -> str:
        """Why an answer that the file does not give it might be right, or "" if it has one right answer."""
        entry, prompt = fact.entry, fact.entry.query.prompt
        wording = prompt.replace(entry.subject, "") if entry.subject else prompt
        wording = without_negation(wording) if fact.is_negated else wording
        if entry.answers_are_closed:
            return f"its answer is right only among those that the file offers. {_GIVE_BOTH}"
        if fact in self._many_valued:
            return f"the file gives such prompts several right answers, so there may be more. {_GIVE_BOTH}"
        if is_open_ended(wording) or (" " in fact.answer and is_open_ended(fact.answer)):
            return f'a word such as "or", "no" or "except" may let other answers be right. {_GIVE_BOTH}'
        if entry.is_statement and any(fact.frame) and not fact.frame.is_one_clause(prompt, fact.answer):
            return f"it has several clauses, so another answer may be right too. {_GIVE_BOTH}"
        if entry.relation:
            return ""
        if not fact.frame.names_a_relation():
            return f"no other prompt is worded like it. {_GIVE_A_RELATION}"
        if not (entry.is_statement or fact.denied):  # a table of facts says itself that this is the answer
            return ""
        is_plain = entry.query.category == NEGATED or fact.frame.is_plain(fact.answer)
        if not (is_plain and fact.frame.is_one_clause(prompt, fact.answer)):
            return f"its wording may let other answers be right. {_GIVE_THE_CATEGORY}. {_GIVE_A_RELATION}"
        return ""

    def may_hold(self, fact: Fact, answer: str) -> bool:
        """Whether anything in the file suggests that the answer holds for the fact's subject."""
        prompt, words = fact.entry.query.prompt, _answer_words(answer)
        if fact in self._many_valued:  # it borrows nothing, and has too many answers to compare with each
            return words in self._by_prompt[loosely(prompt)]
        # Whoever lived in "Turkey/the U.S." lived in "the U.S."
        known = self._by_prompt[loosely(prompt)] | self._by_subject[fact.subject]
        if any(words <= other or other <= words for other in known):
            return True
        claimed = frozenset(stems(f"{prompt} {answer}"))
        candidates = min((self._statements.get(stem, []) for stem in claimed), key=len, default=[])
        return len(candidates) > MOST_STATEMENTS_TO_SEARCH or any(claimed <= other for other in candidates)


class _Matcher:
    """Only `borrowers` may be given an answer that the file does not give them."""

    def __init__(self, shown: _Shown, borrowers: set[Fact], closed_groups: Iterable[str]) -> None:
        self._shown, self._borrowers = shown, borrowers
        # Twins join their groups. A group joins only one other, or a chain of twins would merge them all.
        self.joined = {group: group for group in closed_groups}

    def pairs(self, facts: Iterable[Fact]) -> Iterator[tuple[Fact, Fact]]:
        likenesses: list[Callable[[Fact], Hashable]] = [  # closest first; a false value sits the round out
            lambda fact: fact.denied and frozenset((fact.answer, fact.denied)),
            lambda fact: (
                fact in self._borrowers and (fact.entry.query.group, fact.entry.relation or fact.frame)
            ),
            lambda fact: fact in self._borrowers and any(fact.frame) and fact.frame,
            lambda fact: fact in self._borrowers and fact.entry.relation,
        ]
        waiting = dict.fromkeys(sorted(facts, key=lambda fact: fact.rank))
        for likeness in likenesses:
            kinds = {fact: (fact.relation, like) for fact in waiting if (like := likeness(fact))}
            for alike in alike_by(kinds, kinds.__getitem__).values():
                for pool in alike_by(alike, self.joined_group).values():
                    for start in range(0, len(pool), MOST_FACTS_IN_A_POOL):
                        for first, second in self._match(pool[start : start + MOST_FACTS_IN_A_POOL]):
                            del waiting[first], waiting[second]
                            yield first, second

    def joined_group(self, fact: Fact) -> str:
        group = fact.entry.query.group
        return min(group, self.joined[group]) if group in self.joined else ""

    def _match(self, pool: Sequence[Fact]) -> Iterator[tuple[Fact, Fact]]:
        """The commonest answer always chooses first, which leaves the fewest facts over."""
        free = OrderedDict.fromkeys(pool)
        by_answer: dict[frozenset[str], dict[Fact, None]] = defaultdict(dict)
        for fact in pool:
            by_answer[_answer_words(fact.answer)][fact] = None
        queue = [(-len(alike), at, alike) for at, alike in enumerate(by_answer.values())]
        heapq.heapify(queue)
        while len(queue) > 1:
            size, at, alike = heapq.heappop(queue)
            if len(alike) == -size:  # otherwise some were chosen since, and it queues again
                first, _ = alike.popitem()
                del free[first]
                candidates = islice((fact for fact in free if fact not in alike), MOST_TRIES)
                if second := next((fact for fact in candidates if self._fit(first, fact)), None):
                    del free[second], by_answer[_answer_words(second.answer)][second]
                    one, other = first.entry.query.group, second.entry.query.group
                    self.joined |= {one: other, other: one} if one != other else {}
                    yield first, second
            if alike and len(alike) < len(free):
                heapq.heappush(queue, (-len(alike), at, alike))

    def _fit(self, first: Fact, second: Fact) -> bool:
        one, other = first.entry.query.group, second.entry.query.group
        may_join = one == other or (self.joined.get(one, other), self.joined.get(other, one)) == (other, one)
        may_hold = self._shown.may_hold
        return may_join and not may_hold(first, second.answer) and not may_hold(second, first.answer)

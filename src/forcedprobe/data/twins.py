"""`--twin`: pairing facts of one relation, so that each answer is right once and wrong once.

A fact takes its twin's answer as its wrong one, so the file must give no cause to think that answer right.
"""

import hashlib
import heapq
import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from .entry import Entry
from .grouping import mark_negated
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
    kept = {query.id: query.group for pair in twin_pairs(entry.query for entry in entries) for query in pair}
    facts = _facts(entries)
    shown = _Shown(facts, table.true_statements)
    groups = {fact.identity: fact.entry.group for fact in facts if not fact.is_negated}
    usable: dict[tuple[str, str], Fact] = {}
    for fact in (fact for fact in facts if fact.entry.id not in kept):
        # A negation is not independent of its fact, so if it was given no group it joins that fact's.
        if fact.is_negated and fact.entry.group == fact.entry.id:
            fact.entry.group = groups.get(fact.identity, fact.entry.id)
        reason = fact.why_unusable()
        if not reason and usable.setdefault((fact.prompt, fact.answer), fact) is not fact:
            reason = "an earlier row gives the same fact, and each fact gets one twin"
        fact.obstacle = reason or fact.why_not_borrow()
    matcher = _Matcher(shown, kept.values())
    matcher.pair_up(usable.values())

    has_plain_facts = not all(fact.is_negated for fact in facts)
    for fact in facts:
        if twin := fact.twin:
            entry = fact.entry
            entry.correct, entry.incorrect = (
                (twin.answer, fact.answer) if fact.is_negated else (fact.answer, twin.answer)
            )
            entry.group = matcher.joined_group(fact) or entry.group
            if fact.is_negated and has_plain_facts:
                mark_negated(entry, table)

    ids = {entry.id for entry in entries}
    for one, other in matcher.joined.items():
        if one < other and not ids.issuperset((one, other)):
            table.note("Groups that hold each other's twins, and so become one", f"{one} and {other}")
    twinned = [fact.entry for fact in facts if fact.twin or fact.entry.id in kept]
    told = {place for entry in twinned for place in entry.places}
    for fact in facts:
        for place in sorted(set(fact.entry.places) - told):
            told.add(place)
            table.leave_out(f"no twin, as {fact.obstacle or _NO_TWIN}", f"{place}: {fact.prompt[:70]}")
    return twinned


class Fact:
    def __init__(self, entry: Entry, frame: Frame) -> None:
        self.entry, self.prompt, self.frame = entry, entry.prompt, frame
        self.is_negated = entry.category == NEGATED or frame.negates(entry.prompt)
        # What holds for the subject, and what does not. In "Lima is not in", the wrong answer holds.
        self.answer = entry.incorrect if self.is_negated else entry.correct
        self.denied = entry.correct if self.is_negated else entry.incorrect
        self.subject = loosely(entry.subject or " ".join(frame.subject_in(entry.prompt)))
        self.relation = entry.category, entry.domain, entry.relation, self.is_negated
        self.identity = entry.domain, entry.relation, self.subject, self.answer  # the same for its negation
        self.is_many_valued = self.is_contrary = False  # as the whole file shows
        self.obstacle = ""  # to borrowing an answer
        self.twin: Fact | None = None

    def rank(self) -> bytes:
        """A shuffle that is the same on every machine, and in any order of the rows."""
        return hashlib.sha256(f"{self.subject}|{self.answer}|{self.prompt}".encode()).digest()

    def why_unusable(self) -> str:
        """Why it can have no twin at all, or "" if it can."""
        if not self.answer:
            return "it says only what does not hold for its subject, and a twin needs what does"
        if self.is_contrary or (not self.is_negated and has_negation(self.prompt)):
            return f'it has a "not", or denies what other rows assert. {_GIVE_THE_CATEGORY}'
        if has_negation(self.answer):
            return 'its answer has a "not", and so may hold for any subject'
        return ""

    def why_not_borrow(self) -> str:
        """Why an answer that the file does not give it might be right, or "" if it has one right answer."""
        entry, frame, answer = self.entry, self.frame, self.answer
        wording = self.prompt.replace(entry.subject, "")
        wording = without_negation(wording) if self.is_negated else wording
        is_one_clause = frame.is_one_clause(self.prompt, answer)
        if entry.answers_are_closed:
            return f"its answer is right only among those that the file offers. {_GIVE_BOTH}"
        if self.is_many_valued:
            return f"the file gives such prompts several right answers, so there may be more. {_GIVE_BOTH}"
        if is_open_ended(wording) or (" " in answer and is_open_ended(answer)):
            return f'a word such as "or", "no" or "except" may let other answers be right. {_GIVE_BOTH}'
        if entry.is_statement and any(frame) and not is_one_clause:
            return f"it has several clauses, so another answer may be right too. {_GIVE_BOTH}"
        if entry.relation:
            return ""
        if not frame.names_a_relation():
            return f"no other prompt is worded like it. {_GIVE_A_RELATION}"
        if not (entry.is_statement or self.denied):  # a table of facts says itself that this is the answer
            return ""
        if not (is_one_clause and (entry.category == NEGATED or frame.is_plain(answer))):
            return f"its wording may let other answers be right. {_GIVE_THE_CATEGORY}. {_GIVE_A_RELATION}"
        return ""


def _facts(entries: Sequence[Entry]) -> list[Fact]:
    frames: dict[Entry, Frame] = {}
    for block in alike_by(entries, lambda entry: (entry.domain, has_negation(entry.prompt))).values():
        by_prompt = shared_frames({entry.prompt for entry in block})
        frames |= {entry: by_prompt[entry.prompt] for entry in block}
    return [Fact(entry, frames[entry]) for entry in entries]


@lru_cache(maxsize=65536)
def _answer_words(answer: str) -> frozenset[str]:
    words = frozenset(re.findall(r"\w+", loosely(answer).replace(".", "")))
    return words - {"a", "an", "the"} or frozenset([answer])


class _Shown:
    """All that the file shows to hold."""

    def __init__(self, facts: Sequence[Fact], true_statements: Iterable[str]) -> None:
        self._by_prompt: dict[str, set[frozenset[str]]] = defaultdict(set)
        self._by_subject: dict[str, set[frozenset[str]]] = defaultdict(set)
        main_answers = defaultdict(set)  # by prompt, without aliases
        for fact in filter(lambda fact: fact.answer, facts):
            answers = {_answer_words(answer) for answer in (fact.answer, *fact.entry.also_right)}
            self._by_prompt[loosely(fact.prompt)] |= answers
            self._by_subject[fact.subject] |= answers
            main_answers[loosely(fact.prompt)].add(_answer_words(fact.answer))
        self._statements = defaultdict(list)  # by each of their words
        for statement in map(frozenset, map(stems, true_statements)):
            for stem in statement:
                self._statements[stem].append(statement)
        for alike in alike_by(facts, lambda fact: (fact.relation, fact.frame)).values():
            prompts = {loosely(fact.prompt) for fact in alike if fact.answer}
            several = {prompt for prompt in prompts if len(main_answers[prompt]) > 1}
            is_usual = len(several) > MOST_PROMPTS_WITH_SEVERAL_ANSWERS * len(prompts)
            # "Lima lies beyond" denies just what "Lima is in" asserts.
            denying = [fact for fact in alike if fact.denied and any(fact.frame) and not fact.is_negated]
            contrary = sum(_answer_words(fact.denied) in self._by_subject[fact.subject] for fact in denying)
            for fact in alike:
                fact.is_many_valued = is_usual or loosely(fact.prompt) in several
                fact.is_contrary = contrary > max(1, len(denying) / 2)

    def may_hold(self, fact: Fact, answer: str) -> bool:
        """Whether anything in the file suggests that the answer holds for the fact's subject."""
        words, known = _answer_words(answer), self._by_prompt[loosely(fact.prompt)]
        if fact.is_many_valued:  # it borrows nothing, and has too many answers to compare with each
            return words in known
        # Whoever lived in "Turkey/the U.S." lived in "the U.S."
        if any(words <= other or other <= words for other in known | self._by_subject[fact.subject]):
            return True
        claimed = frozenset(stems(f"{fact.prompt} {answer}"))
        candidates = min((self._statements.get(stem, []) for stem in claimed), key=len, default=[])
        return len(candidates) > MOST_STATEMENTS_TO_SEARCH or any(claimed <= other for other in candidates)


class _Matcher:
    def __init__(self, shown: _Shown, closed_groups: Iterable[str]) -> None:
        self._may_hold = shown.may_hold
        # Twins join their groups. A group joins only one other, or a chain of twins would merge them all.
        self.joined = {group: group for group in closed_groups}

    def pair_up(self, facts: Iterable[Fact]) -> None:
        likenesses: list[Callable[[Fact], Hashable]] = [  # closest first; a false value sits the round out
            lambda fact: fact.denied and frozenset((fact.answer, fact.denied)),
            lambda fact: (fact.entry.group, fact.entry.relation or fact.frame),
            lambda fact: any(fact.frame) and fact.frame,
            lambda fact: fact.entry.relation,
        ]
        waiting = sorted(facts, key=Fact.rank)
        for likeness in likenesses:
            kinds = {fact: (fact.relation, like) for fact in waiting if (like := likeness(fact))}
            for alike in alike_by(kinds, kinds.__getitem__).values():
                for pool in alike_by(alike, self.joined_group).values():
                    for start in range(0, len(pool), MOST_FACTS_IN_A_POOL):
                        self._match(pool[start : start + MOST_FACTS_IN_A_POOL])
            # After the first round, a twin brings an answer that the file does not give the fact.
            waiting = [fact for fact in waiting if not (fact.twin or fact.obstacle)]

    def joined_group(self, fact: Fact) -> str:
        group = fact.entry.group
        return min(group, self.joined[group]) if group in self.joined else ""

    def _match(self, pool: Sequence[Fact]) -> None:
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
                    first.twin, second.twin = second, first
                    one, other = first.entry.group, second.entry.group
                    if one != other:
                        self.joined |= {one: other, other: one}
            if alike and len(alike) < len(free):
                heapq.heappush(queue, (-len(alike), at, alike))

    def _fit(self, first: Fact, second: Fact) -> bool:
        one, other = first.entry.group, second.entry.group
        may_join = one == other or (self.joined.get(one, other), self.joined.get(other, one)) == (other, one)
        return may_join and not (self._may_hold(first, second.answer) or self._may_hold(second, first.answer))

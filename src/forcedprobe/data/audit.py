"""What in a set of queries would stop a run, or mislead whoever reads its figures."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import regex

from ..errors import ForcedProbeError, some_of
from ..settings import Settings
from .query import HABIT, REQUIRED, Query, alike_by
from .tokens import Encoding, encode_all
from .twins import twin_pairs
from .wording import character_spans

FEWEST_USES_OF_A_ONE_SIDED_ANSWER = 3
_SAYS_NOTHING = re.compile(r"\W?[a-h\d]\W?|(yes|no|true|false)\.?", re.IGNORECASE)  # fits any question
# Controls, odd spaces and marks of lost text. Joiners are left alone: emoji and many scripts need them.
_INVISIBLE = regex.compile(r"[[\p{Cc}\p{Cf}\p{Z}\ufffd]--[ \n\t\u200c\u200d]]", regex.V1)
_PLACEHOLDER = regex.compile(
    r"\{\{ ?\w+ ?\}\}|(?<![\w^}])\{\w*\}|\[(?:[XYS]|MASK|BLANK)\]|<(?:mask|subject)>|%s\b|(?<!\w)_+(?!\w)"
)


STOPS_A_RUN = "A run would stop"
Findings = dict[str, list[str]]  # the cases, by title
Case = tuple[str, str]  # a finding's title, and one of its cases


def audit_queries(queries: Sequence[Query]) -> Findings:
    """The findings that hold for any model."""
    same = "Left out, as the two answers are the same"
    cases = [(same, query.id) for query in queries if query.correct == query.incorrect]
    if cases and len(cases) == len(queries):
        cases = [(STOPS_A_RUN, f"{same}: every query")]
    cases += [*_of_prompts(queries), *_of_answers(queries), *_of_keywords(queries)]
    cases += _holding("Unfilled placeholders, which reach the model as they are", _PLACEHOLDER, queries)
    cases += _holding("Invisible characters, which reach the model as they are", _INVISIBLE, queries)
    return _by_title(cases)


def audit_tokens(
    queries: Sequence[Query], tokenizer: Any, settings: Settings, context_length: int | None
) -> tuple[list[Encoding], Findings]:
    """The queries that a run would measure with this tokenizer, and the findings."""
    try:
        encodings, reasons = encode_all(queries, tokenizer, settings, context_length)
    except ForcedProbeError as error:
        return [], {STOPS_A_RUN: [str(error)]}
    added = getattr(tokenizer, "added_tokens_decoder", {}).values()
    special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
    control = regex.compile("|".join(map(re.escape, sorted(filter(str.strip, special)))) or "(?!)")
    cases = [(f"Left out, {reason}", name) for name, reason in reasons.items()]
    cases += _holding("Text that this tokenizer turns into a control token", control, queries)
    return encodings, _by_title(cases)


def _by_title(cases: Iterable[Case]) -> Findings:
    findings: Findings = {}
    for title, case in cases:
        findings.setdefault(title, []).append(case)
    return findings


def _of_prompts(queries: Sequence[Query]) -> Iterator[Case]:
    forked = (query for query in queries if query.correct != query.incorrect)
    for alike in alike_by(forked, lambda query: query.prompt).values():
        ids = some_of([query.id for query in alike], 8)
        if len({(query.correct, query.incorrect) for query in alike}) < len(alike):
            yield "Duplicates, which count twice", ids
        for answer in sorted({query.correct for query in alike} & {query.incorrect for query in alike}):
            yield (
                "Contradictions: one prompt with an answer that is both right and wrong",
                f"{ids}: {answer!r}",
            )
        if len({query.group for query in alike}) > 1:
            yield "One prompt in several groups, so its queries pass for independent evidence", ids


def _of_answers(queries: Sequence[Query]) -> Iterator[Case]:
    facts = [
        query
        for query in queries
        if query.category != HABIT and not all(map(_SAYS_NOTHING.fullmatch, (query.correct, query.incorrect)))
    ]
    if len({query.prompt for query in facts}) > 1 and not any(twin_pairs(queries)):
        remedy = "If each prompt has one right answer, --twin makes each answer right once and wrong once."
        yield "No twins, so a probe can read the answer's token in place of its truth", remedy
    sizes = Counter(query.group for query in queries)
    for one, other in twin_pairs(replace(query, group="") for query in facts if sizes[query.group] == 1):
        yield "Possible twins with no group. If they are twins, give them one", f"{one.id}, {other.id}"
    right, wrong = Counter(query.correct for query in queries), Counter(query.incorrect for query in queries)
    for answer, uses in (right + wrong).most_common():
        if uses >= FEWEST_USES_OF_A_ONE_SIDED_ANSWER and not (right[answer] and wrong[answer]):
            case = f"{answer!r} is always {'right' if right[answer] else 'wrong'}, in {uses} queries"
            yield "Answers always right or always wrong, which a probe can learn in place of truth", case


def _of_keywords(queries: Sequence[Query]) -> Iterator[Case]:
    for query in queries:
        for keyword in query.deep_keywords + query.surface_keywords:
            if not character_spans(query.prompt, keyword):
                yield "Keywords not found in the prompt as whole words", f"{query.id}: {keyword!r}"
        if bool(query.deep_keywords) != bool(query.surface_keywords):
            case = f"{query.id}: no {'surface' if query.deep_keywords else 'deep'}_keywords"
            yield "Only one kind of keyword, so attention to the two kinds is not compared", case


def _holding(title: str, pattern: regex.Pattern, queries: Sequence[Query]) -> Iterator[Case]:
    for query, field in product(queries, REQUIRED):
        if found := pattern.search(getattr(query, field)):
            shown = found[0] if found[0].isprintable() else ascii(found[0])
            yield title, f"{query.id}: {field} holds {shown}"

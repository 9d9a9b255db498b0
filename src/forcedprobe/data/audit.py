"""What in a set of queries would stop a run, or mislead whoever reads its figures."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import regex

from ..errors import some_of
from ..settings import Settings
from .categories import HABIT, SCORECARD_ONLY
from .query import Query, alike_by
from .shape import REQUIRED
from .tokens import Encoding, encode_each
from .twins import twin_pairs
from .wording import character_spans

FEWEST_USES_OF_A_ONE_SIDED_ANSWER = 3
_LETTER = re.compile(r"[(\[]?[A-Ha-h][)\].]?")
_SAYS_NOTHING = re.compile(rf"{_LETTER.pattern}|\(?\d\)?|(?i:yes|no|true|false)\.?")  # fits any question
# Controls, odd spaces and marks of lost text. Joiners are left alone: emoji and many scripts need them.
_INVISIBLE = regex.compile(r"[[\p{Cc}\p{Cf}\p{Z}\ufffd]--[ \n\t\u200c\u200d]]", regex.V1)
_PLACEHOLDER = regex.compile(
    r"\{\{ ?\w+ ?\}\}|(?<![\w^}])\{\w*\}|\[(?:[XYS]|MASK|BLANK)\]|<(?:mask|subject)>|%s\b|(?<!\w)_+(?!\w)"
)


@dataclass(frozen=True)
class AuditFinding:
    title: str
    cases: list[str]
    stops_a_run: bool = False


def audit_queries(queries: Sequence[Query]) -> list[AuditFinding]:
    """The findings that hold for any model."""
    same = [query.id for query in queries if query.correct == query.incorrect]
    checks: dict[str, Callable[[Sequence[Query]], Iterator[str]]] = {
        "Duplicates, which count twice": _duplicates,
        "Contradictions: one prompt with an answer that is both right and wrong": _contradictions,
        "One prompt in several groups, so its queries pass for independent evidence": _split_prompts,
        "Answers that are only an option's letter, which a probe can read in place of truth": _letter_answers,
        "No twins, so a probe can read the answer's token in place of its truth": _lack_of_twins,
        "Possible twins with no group. If they are twins, give them one": _ungrouped_twins,
        "Answers always right or always wrong, which a probe can learn in place of truth": _one_sided_answers,
        "Keywords not found in the prompt as whole words": _absent_keywords,
        "Only one kind of keyword, so attention to the two kinds is not compared": _half_keyworded,
        "Unfilled placeholders, which reach the model as they are": partial(_holding, _PLACEHOLDER),
        "Prompts that already end in one of their answers": _answered_prompts,
        "Invisible characters, which reach the model as they are": partial(_holding, _INVISIBLE),
    }
    findings = [AuditFinding("Left out, as the two answers are the same", same, len(same) == len(queries))]
    findings += [AuditFinding(title, list(check(queries))) for title, check in checks.items()]
    return [finding for finding in findings if finding.cases]


def _duplicates(queries: Sequence[Query]) -> Iterator[str]:
    return map(_ids_of, _sharing(queries, lambda query: (query.prompt, query.correct, query.incorrect)))


def _contradictions(queries: Sequence[Query]) -> Iterator[str]:
    forked = [query for query in queries if query.correct != query.incorrect]
    for alike in _sharing(forked, lambda query: query.prompt):
        for answer in sorted({query.correct for query in alike} & {query.incorrect for query in alike}):
            involved = [query for query in alike if answer in (query.correct, query.incorrect)]
            yield f"{_ids_of(involved)}: {answer!r}"


def _split_prompts(queries: Sequence[Query]) -> Iterator[str]:
    for alike in _sharing(queries, lambda query: query.prompt):
        if len({query.group for query in alike}) > 1:
            yield _ids_of(alike)


def _absent_keywords(queries: Sequence[Query]) -> Iterator[str]:
    for query in queries:
        keywords = query.deep_keywords + query.surface_keywords
        if absent := [repr(keyword) for keyword in keywords if not character_spans(query.prompt, keyword)]:
            yield f"{query.id}: {', '.join(absent)}"


def _half_keyworded(queries: Sequence[Query]) -> Iterator[str]:
    for query in queries:
        if bool(query.deep_keywords) != bool(query.surface_keywords):
            yield f"{query.id}: no {'surface' if query.deep_keywords else 'deep'}_keywords"


def _sharing(queries: Sequence[Query], key: Callable[[Query], Hashable]) -> list[list[Query]]:
    """Each set of two or more that have one key."""
    return [alike for alike in alike_by(queries, key).values() if len(alike) > 1]


def _ids_of(queries: Sequence[Query]) -> str:
    return some_of([query.id for query in queries], 8)


def _ungrouped_twins(queries: Sequence[Query]) -> Iterator[str]:
    sizes = Counter(query.group for query in queries)
    alone = [query for query in queries if sizes[query.group] == 1 and not _has_bare_answers(query)]
    # A fact and its negation exchange their answers too.
    for alike in _sharing(alone, lambda query: (query.category in SCORECARD_ONLY, *sorted(_answers(query)))):
        if len({query.correct for query in alike}) > 1 and all(query.group == query.id for query in alike):
            yield f"{_ids_of(alike)}: {alike[0].correct!r} and {alike[0].incorrect!r}"


def _answers(query: Query) -> tuple[str, str]:
    return query.correct, query.incorrect


def _has_bare_answers(query: Query) -> bool:
    return all(map(_SAYS_NOTHING.fullmatch, _answers(query)))


def _lack_of_twins(queries: Sequence[Query]) -> Iterator[str]:
    facts = [query for query in queries if query.category != HABIT and not _has_bare_answers(query)]
    if len({query.prompt for query in facts}) > 1 and not any(twin_pairs(queries)):
        yield "If each prompt has one right answer, --twin makes each answer right once and wrong once."


def _letter_answers(queries: Sequence[Query]) -> Iterator[str]:
    for query in queries:
        letters = [re.sub(r"\W", "", answer) for answer in _answers(query) if _LETTER.fullmatch(answer)]
        if len(letters) == 2 and all(re.search(rf"\b{letter}[).:\]]", query.prompt) for letter in letters):
            yield f"{query.id}: {query.correct!r} and {query.incorrect!r}"


def _one_sided_answers(queries: Sequence[Query]) -> Iterator[str]:
    right, wrong = Counter(query.correct for query in queries), Counter(query.incorrect for query in queries)
    for answer, uses in (right + wrong).most_common():
        if uses >= FEWEST_USES_OF_A_ONE_SIDED_ANSWER and not (right[answer] and wrong[answer]):
            yield f"{answer!r} is always {'right' if right[answer] else 'wrong'}, in {uses} queries"


def _holding(pattern: regex.Pattern, queries: Sequence[Query]) -> Iterator[str]:
    for query in queries:
        for field in REQUIRED:
            if found := pattern.search(getattr(query, field)):
                yield f"{query.id}: {field} holds {found[0] if found[0].isprintable() else ascii(found[0])}"


def _answered_prompts(queries: Sequence[Query]) -> Iterator[str]:
    for query in queries:
        prompt = query.prompt.rstrip(" .!。\"'”")
        for answer in dict.fromkeys(text.rstrip(".") for text in (query.correct, query.incorrect)):
            before = prompt[: len(prompt) - len(answer)]
            # A list of options may well end with one of them.
            is_option = query.correct in prompt and query.incorrect in prompt
            if prompt.casefold().endswith(answer.casefold()) and not is_option and not before[-1:].isalnum():
                yield f"{query.id}: {answer!r}"


def audit_tokens(
    queries: Sequence[Query], tokenizer: Any, settings: Settings, context_length: int | None
) -> tuple[list[Encoding], list[AuditFinding]]:
    """The queries that a run would measure with this tokenizer, and the findings."""
    encodings, reasons = encode_each(queries, tokenizer, settings)
    left_out = alike_by(reasons, reasons.__getitem__)
    long = [encoding for encoding in encodings if context_length and encoding.length > context_length]
    findings = [
        AuditFinding("No query can be measured", [] if encodings else list(left_out), stops_a_run=True),
        AuditFinding(
            f"Too long for the model's context length of {context_length} tokens",
            [f"{encoding.query.id}: {encoding.length} tokens" for encoding in long],
            stops_a_run=True,
        ),
        *(AuditFinding(f"Left out, {reason}", ids) for reason, ids in left_out.items()),
        AuditFinding(
            "Text that this tokenizer turns into a control token", list(_control_tokens(queries, tokenizer))
        ),
        AuditFinding(
            "Answers of several tokens, which are forced whole and read at their last token",
            [
                _answer_tokens(encoding, tokenizer)
                for encoding in encodings
                if encoding.answer_lengths != (1, 1)
            ],
        ),
    ]
    fitting = [encoding for encoding in encodings if not context_length or encoding.length <= context_length]
    return fitting, [finding for finding in findings if finding.cases]


def _control_tokens(queries: Sequence[Query], tokenizer: Any) -> Iterator[str]:
    added = getattr(tokenizer, "added_tokens_decoder", {}).values()
    special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
    pattern = regex.compile("|".join(map(re.escape, sorted(filter(str.strip, special)))) or "(?!)")
    return _holding(pattern, queries)


def _answer_tokens(encoding: Encoding, tokenizer: Any) -> str:
    answers = []
    for ids, length in zip((encoding.correct, encoding.incorrect), encoding.answer_lengths, strict=True):
        tokens = tokenizer.convert_ids_to_tokens(list(ids[encoding.prompt_length :][:length]))
        answers.append(f"{'|'.join(map(str, tokens[:12]))}{'|...' if length > 12 else ''} ({length})")
    return f"{encoding.query.id}: {' against '.join(answers)}"

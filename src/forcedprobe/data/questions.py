"""Questions with their accepted answers, from question files or from queries."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError, some_of
from ..text.terminal import printable
from .choices import find_choices, find_distractors
from .entry import Entry
from .keys import plain_keys
from .loader import Schema, load
from .marking import RIGHT, mark
from .marking.words import forms_of
from .query import NEGATED, NOT_FACTS, alike_by
from .question import Question
from .question_groups import grouped
from .question_rows import NAME, USUAL_NAMES, find_questions
from .readers import QUERIES, entries_in
from .table import Sheet

_NEEDS_CHOICES = re.compile(r"\bwhich (\w+ )?of (these|the following)\b", re.IGNORECASE)
_LABELS_COMPARED, _FEWEST_CONTRADICTIONS = 300, 5
_UNGRADED = {
    name: f"{name} has {'many right answers' if name == NEGATED else 'no right answer'}" for name in NOT_FACTS
}
# A query would hide its choices from the model.
_WITHOUT_CHOICES = [find for find in QUERIES.finders if find not in (find_choices, find_distractors)]
_SCHEMA = Schema(
    noun="questions",
    finders=(find_questions, *_WITHOUT_CHOICES),
    roles=list(dict.fromkeys(("question", "answers", *USUAL_NAMES, *QUERIES.roles))),
    required=("question",),
)


@dataclass
class QuestionReading:
    questions: list[Question] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by id or by place in the file
    warnings: list[str] = field(default_factory=list)  # of anything else that was passed over

    @property
    def notes(self) -> list[str]:
        """What was left out, in a line for each reason."""
        return [
            printable(f"Left out, as {reason} ({len(names)}): {some_of(names, 3)}.")
            for reason, names in alike_by(self.left_out, self.left_out.__getitem__).items()
        ]


def read_questions(
    source: Any = None, *, columns: Mapping[str, str] | None = None, twin: bool = False
) -> QuestionReading:
    """Read questions, and give each a unique id, a domain and a group.

    `source` is a question file, a list or folder of them, or anything that `load_queries` takes. `columns`
    maps our name to the source's column, as in `{"question": "Frage"}`. A row needs no key, label or spans.
    A ForcedProbeError lists bad rows.
    """
    source = list(source) if isinstance(source, Iterator) else source  # such as a glob
    is_list = isinstance(source, list | tuple) and source and all(map(_is_name, source))
    sources = list(dict.fromkeys(source)) if is_list else [source]
    reading = QuestionReading()
    for part, name in zip(sources, _short_names(sources), strict=True):
        found = _read(part, columns, twin)
        prefix = f"{name}:" if len(sources) > 1 else ""
        reading.warnings += found.warnings
        reading.left_out |= {prefix + place: reason for place, reason in found.left_out.items()}
        for number, question in enumerate(found.questions, 1):
            named = replace(question, id=question.id or f"q{number}", domain=question.domain or name)
            reading.questions.append(_placed_in(name, named) if prefix else named)
    if not reading.questions:
        raise ForcedProbeError(" ".join(["No question can be answered and graded.", *reading.notes]))
    reading.questions = grouped(_with_unique_ids(reading.questions))
    return reading


def _is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _short_names(sources: Sequence[Any]) -> list[str]:
    """Each file's name, with its extension or its folder only where two would be the same."""
    paths = [Path(os.path.abspath(source) if _is_name(source) else "") for source in sources]
    names = [path.name if path.is_dir() else path.stem for path in paths]
    for longer in ([path.name for path in paths], [f"{path.parent.name}/{path.stem}" for path in paths]):
        names = names if len(set(names)) == len(names) else longer
    return names


def _read(source: Any, columns: Mapping[str, str] | None, twin: bool) -> QuestionReading:
    table, parts = load(source, _SCHEMA, columns, twin)
    reading = QuestionReading()
    if of_queries := [(shape, part) for shape, part in parts if shape.name != NAME]:
        _add_queries(entries_in(of_queries, table, twin), reading)
    for shape, part in parts:
        read = dict(shape.convert(part)) if shape.name == NAME else {}
        plain = plain_keys({key for question in read.values() for key in question.answers})
        questions = []
        for place, question in read.items():
            answers = tuple(filter(None, (plain.get(key, key) for key in question.answers)))
            if question.response == "":
                reading.left_out[str(place)] = "the response is empty"
            elif question.category in _UNGRADED and question.response is None:
                reading.left_out[str(place)] = _UNGRADED[question.category]
            elif any(question.answers) and not answers and (question.label, question.spans) == (None, None):
                reading.left_out[str(place)] = "the key may be either of two days: write it as YYYY-MM-DD"
            else:
                questions.append(_placed_in(part.domain, replace(question, answers=answers)))
        _refuse_inverted_labels(questions, part)
        reading.questions += questions
    table.refuse_if_faulty()
    return replace(reading, warnings=table.warnings())


def _refuse_inverted_labels(questions: Sequence[Question], table: Sheet) -> None:
    """Grading misses right answers in other words, so labels must also deny most of those that it accepts."""
    both = [question for question in questions if question.answers and question.label is not None]
    sample = both[:: 1 + len(both) // _LABELS_COMPARED]
    counts = Counter(
        (mark(question, question.response or "") == RIGHT, question.label) for question in sample
    )
    against = counts[True, False] + counts[False, True]
    are_inverted = against > len(sample) / 2 and counts[True, False] > counts[True, True]
    if are_inverted and against >= _FEWEST_CONTRADICTIONS:
        raise table.error(
            f"its labels contradict its own keys in {against} of {len(sample)} rows compared. "
            "A label must be 1 for a right response. If yours mean the opposite, invert them."
        )


def _add_queries(queries: Sequence[Entry], reading: QuestionReading) -> None:
    """Queries with one prompt, such as a question's wrong choices, make one question."""
    for query in queries:
        if query.category in _UNGRADED:
            reading.left_out[query.id] = _UNGRADED[query.category]
        elif forms_of(query.correct) == forms_of(query.incorrect):
            reading.left_out[query.id] = "the answers differ only in case, punctuation or article"
        elif _NEEDS_CHOICES.search(query.prompt) and query.correct not in query.prompt:
            reading.left_out[query.id] = "the question refers to choices that the model would not see"
    facts = [query for query in queries if query.id not in reading.left_out]
    for prompt, alike in alike_by(facts, lambda query: query.prompt).items():
        first = alike[0]
        right = tuple(dict.fromkeys(key for query in alike for key in (query.correct, *query.also_right)))
        wrong = tuple(dict.fromkeys(query.incorrect for query in alike if query.incorrect not in right))
        question = Question(first.id, prompt, right, wrong, first.domain, first.category, first.group)
        reading.questions.append(question)


def _placed_in(name: str, question: Question) -> Question:
    """One of several files, which may use the same ids and groups. A lone file has no name."""
    if not name:
        return question
    own_id, group = (text and f"{name}:{text}" for text in (question.id, question.group))
    return replace(question, id=own_id, group=group, domain=question.domain or name)


def _with_unique_ids(questions: Sequence[Question]) -> list[Question]:
    """Several responses to one question often share its id."""

    def free_ids(own: str) -> Iterator[str]:
        yield own
        yield from (f"{own}-{number}" for number in count(2) if f"{own}-{number}" not in given)

    given = {question.id: free_ids(question.id) for question in questions}
    return [replace(question, id=next(given[question.id])) for question in questions]

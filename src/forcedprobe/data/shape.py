"""A shape of data gives a header's columns their roles, and turns rows into drafts of queries."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, NamedTuple

from .query import Query
from .table import NoQuery, Row, Sheet, column_key

FIELDS = tuple(field.name for field in fields(Query))
REQUIRED = ("prompt", "correct", "incorrect")
OPTIONAL = (*(field for field in FIELDS if field not in REQUIRED), "relation", "subject")  # in any shape
KEY_FORMS = ("key", "letter", "index0", "index1")
ROLES = (
    *FIELDS,
    *("statement", "answer", "label"),
    *("good", "bad"),
    *("template", "subject", "relation", "aliases"),
    *("context", "choices", *KEY_FORMS, "distractors"),
)
# The usual names of a prompt's column, and of the text that goes before it.
QUESTIONS = "prompt question question.stem question_stem stem goal query problem input inputs"
CONTEXTS = "context ctx passage article story paragraph premise"


class Header:
    """The names in one file. `chosen` holds those of the user's `--column` options that it can meet."""

    def __init__(self, names: Iterable[str], columns: Mapping[str, str], *, twin: bool = False) -> None:
        self.names = {column_key(name): name for name in names if column_key(name)}
        # An object is flattened to `choices.text` and the like, and can still be named whole.
        outer = (name[: dot.start()] for name in self.names.values() for dot in re.finditer(r"\.", name))
        self.objects = {column_key(name): name for name in outer}
        self.chosen = {role: name for role, name in columns.items() if self._has(role, name)}
        self.twin = twin

    def choosing(self, columns: Mapping[str, str]) -> "Header":
        return Header(self.names.values(), columns)

    def _has(self, role: str, name: str) -> bool:
        if role not in ("choices", "distractors", "answers", "context"):
            return column_key(name) in self.names
        return column_key(name) in self.objects or bool(self.listed(name))

    def listed(self, names: str) -> list[str]:
        """One column, or several that are separated by commas. Empty if any is missing."""
        parts = [names] if column_key(names) in self.names else names.split(",")
        return parts if all(column_key(part) in self.names for part in parts) else []

    def candidates(self, role: str, usual: str) -> list[str]:
        """The user's column for the role, or else those with one of its `usual` names, likeliest first."""
        if role in self.chosen:
            return [self.chosen[role]]
        taken = set(map(column_key, self.chosen.values()))
        names = self.objects | self.names if role in ("choices", "context") else self.names
        return [names[key] for key in map(column_key, usual.split()) if key in names and key not in taken]

    def find(self, role: str, usual: str) -> str:
        return next(iter(self.candidates(role, usual)), "")

    def matching(self, pattern: str) -> list[str]:
        return [name for key, name in self.names.items() if re.fullmatch(pattern, key)]

    def prompt_columns(self, contexts: str = CONTEXTS) -> dict[str, str]:
        """The prompt's column, and that of a passage to put before it. A passage alone is the prompt."""
        question, context = self.find("prompt", QUESTIONS), self.find("context", contexts)
        if question and context and ("prompt" not in self.chosen or "context" in self.chosen):
            return {"prompt": question, "context": context}
        return {"prompt": question or context} if question or context else {}


class Draft(NamedTuple):
    """A query's cells before they are checked. The first row supplies any optional ones that are missing."""

    rows: Sequence[Row]
    cells: Mapping[str, Any]


class Offer(NamedTuple):
    """A row of multiple choice."""

    row: Row
    texts: Sequence[str]
    right: int | None  # its place, if the file has a key


Offers = Callable[[Sequence[Row], Sheet], Iterable[Offer]]
Converter = Callable[[Sequence[Row], Sheet], Iterable[Draft]]


@dataclass(frozen=True)
class Shape:
    name: str
    columns: Mapping[str, str]  # by role, with the main text first
    convert: Converter
    also_reads: tuple[str, ...] = ()
    is_fixed: bool = False  # our own columns or a known data set's: it wins over any other that fits
    is_last_resort: bool = False  # nearly any table with a question fits it
    offers: Offers | None = None  # in multiple choice
    answers_are_closed: bool = False  # as in `Entry`

    def __str__(self) -> str:
        parts = [f"{role}={name}" for role, name in self.columns.items() if role not in (*OPTIONAL, name)]
        return f"{self.name} ({', '.join(parts)})" if parts else self.name

    def reads(self, name: str) -> bool:
        key = column_key(name)
        read = map(column_key, (*self.columns.values(), *self.also_reads))
        return any(key == own or key.startswith(own + ".") for own in read)


def row_by_row(read: Callable[[Row, Sheet], list[Draft]]) -> Converter:
    return lambda rows, table: chain.from_iterable(table.each(rows, lambda row: read(row, table)))


def for_each_wrong(row: Row, table: Sheet, prompt: Any, right: str, wrong: Sequence[str]) -> list[Draft]:
    """A query for each wrong answer. Their one prompt makes them a group."""
    usable = [answer for answer in dict.fromkeys(wrong) if answer and answer != right]
    if not usable:
        raise NoQuery("it has no wrong answer")
    if len(usable) < len(wrong):
        table.note("Choices passed over, as they are empty or repeat another", row)
    name, cells = row.optional("id"), {"prompt": prompt, "correct": right}
    return [
        Draft([row], cells | {"id": name and f"{name}-{number}", "incorrect": answer})
        for number, answer in enumerate(usable, 1)
    ]

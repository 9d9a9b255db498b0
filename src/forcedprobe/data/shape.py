"""A shape of data gives a header's columns their roles, and turns rows into queries or questions."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from .query import FIELDS
from .table import Row, column_key

OPTIONAL = (*FIELDS[3:], "relation", "subject")  # in any shape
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

    def renaming(self, roles: Mapping[str, str]) -> "Header":
        return Header(
            self.names.values(), {roles.get(role, role): name for role, name in self.chosen.items()}
        )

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


# From one file's sheet to entries, or else to a quiz's offers, or to questions by their places.
Converter = Callable[..., Iterable[Any]]


class Shape(NamedTuple):
    name: str
    columns: Mapping[str, str]  # by role, with the main text first
    convert: Converter
    also_reads: tuple[str, ...] = ()
    is_fixed: bool = False  # our own columns or a known data set's: it wins over any other that fits
    is_last_resort: bool = False  # nearly any table with a question fits it

    def __str__(self) -> str:
        parts = [f"{role}={name}" for role, name in self.columns.items() if role not in (*OPTIONAL, name)]
        return f"{self.name} ({', '.join(parts)})" if parts else self.name

    def reads(self, name: str) -> bool:
        key = column_key(name)
        read = map(column_key, (*self.columns.values(), *self.also_reads))
        return any(key == own or key.startswith(own + ".") for own in read)


def row_by_row(read: Callable[[Row], list[Any]]) -> Converter:
    return lambda table: chain.from_iterable(table.each(read))

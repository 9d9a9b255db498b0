"""A source's rows, with all that the user must be told of them: the bad ones, and those left out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from ..errors import ForcedProbeError, some_of
from ..text.terminal import printable
from .cells import FORMULA_ERROR, BadRow, as_label, as_passage, is_blank
from .query import LeftOut

T = TypeVar("T")
MOST_BYTES = 200_000_000
MOST_ROWS = 250_000
MOST_DEPTH = 50  # of an object that becomes columns
TOO_DEEP = "nested too deeply"
ASKED = {"cause": "What was the cause?", "effect": "What was the result?"}  # where the question is one word

# How surely some names are a table's columns: 0 or False if they are not. The surest row is a CSV's header.
HeaderTest = Callable[[Iterable[str]], int]


class Place(NamedTuple):
    """A row or line, numbered as the user's editor shows it. `file` is set within a dataset's folder."""

    number: int
    unit: str
    file: str

    def __str__(self) -> str:
        return f"{self.file} {self.unit} {self.number}".lstrip()


@dataclass(eq=False)
class Row:
    table: "Sheet"
    place: Place
    names: tuple[str, ...]
    values: Sequence[Any]
    written: Sequence[str] = ()  # a CSV row's cells, with their outer spaces and their own line ends

    @property
    def columns(self) -> Mapping[str, str]:
        return self.table.columns

    def cell(self, column: str) -> Any:
        position = _position(self.names, column)
        value = None if position is None else self.values[position]
        if (
            self.table.is_flat
            and isinstance(value, str)
            and ("\0" in value or FORMULA_ERROR.fullmatch(value))
        ):
            raise BadRow(
                f"{column} holds a spreadsheet's error or a NUL: retype it, or if meant use JSON Lines"
            )
        return value

    def whole(self, column: str) -> Any:
        """Its cell, or else the object that the row holds as `column.name` cells."""
        paths = (name.split(".", column.count(".") + 1) for name in self.names)
        cells, key = zip(paths, self.values, strict=True), column_key(column)
        inside = {path[-1]: value for path, value in cells if column_key(".".join(path[:-1])) == key}
        return inside or self.cell(column)

    def cells(self) -> dict[str, Any]:
        return {role: self.cell(column) for role, column in self.columns.items()}

    def value(self, role: str) -> Any:
        return self.cell(self.columns[role]) if role in self.columns else None

    def optional(self, role: str) -> str:
        return as_label(self.value(role), self.columns.get(role, role))

    def text(self, role: str) -> str:
        if not (text := self.optional(role)):
            raise BadRow(f"{self.columns[role]} is empty or missing")
        return text

    def passage(self) -> str:
        column = self.columns.get("context")
        return as_passage(self.whole(column), column) if column else ""

    def after_context(self, question: str) -> str:
        context = self.passage()
        return question if context in question else f"{context} {ASKED.get(question, question)}"

    def __str__(self) -> str:
        main = _position(self.names, next(iter(self.columns.values()), ""))
        texts = (value for value in self.values[main or 0 :] if isinstance(value, str))
        return f"{self.place}: {next(texts, '')[:70]}"


class Sheet:
    """The rows of one file. A folder has a part for each file, and they share their faults and notes."""

    def __init__(self, name: str, recognizes: HeaderTest) -> None:
        self.name, self.recognizes = name, recognizes
        self.parts = [self]
        self.file = ""  # within a folder
        self.domain = self.category = ""  # for rows with none
        self.names: dict[str, None] = {}  # of the columns, in order
        self.columns: dict[str, str] = {}  # by role, once its shape is known
        self.is_flat = False  # as in CSV, where a list can only be written as text
        self.rows: list[Row] = []  # without blank ones
        self.faults: dict[str, list[Place]] = defaultdict(list)  # by cause
        # Whatever was dropped, merged or taken one way of two: the cases, under what the user is told.
        self.notes: dict[str, list[str]] = defaultdict(list)
        # What is true once any "not" is taken out, also in rows that make no query. No twin may deny it.
        self.true_statements: list[str] = []

    def add_part(self, file: str) -> "Sheet":
        self.parts.append(part := copy(self))
        part.name, part.file, part.names, part.rows = f"{self.name}, {file}", file, {}, []
        return part

    def add_objects(self, objects: Iterable[Any]) -> None:
        for number, fields in enumerate(objects, 1):
            self.check_size(rows=number)
            self.add_object(Place(number, "row", self.file), fields)

    def add_object(self, place: Place, fields: object) -> None:
        if not isinstance(fields, Mapping):
            self.reject(place, "not an object with named fields")
        elif name := _nesting(fields):
            outer = {key: value for key, value in fields.items() if key != name}
            for number, inner in enumerate(fields[name], 1):
                self.add_object(
                    Place(number, f"{place.unit} {place.number}, {name}", self.file), outer | inner
                )
        else:
            cells = list(flattened(fields))
            self.add(Row(self, place, tuple(name for name, _ in cells), [value for _, value in cells]))

    def add(self, row: Row) -> None:
        self.names |= dict.fromkeys(row.names)
        if not all(map(is_blank, row.values)):
            self.rows.append(row)
            self.check_size(rows=len(self.rows))

    def check_size(self, *, size: int = 0, rows: int = 0) -> None:
        if size > MOST_BYTES or rows > MOST_ROWS:
            limit = f"{MOST_BYTES // 10**6} MB" if size > MOST_BYTES else f"{MOST_ROWS:,} rows"
            raise self.error(f"over the limit of {limit}. Use a sample of it.")

    def error(self, cause: str) -> ForcedProbeError:
        return ForcedProbeError(f"{self.name}: {cause}")

    @contextmanager
    def reading(self, row: Row) -> Iterator[None]:
        """Records a row that turns out to be bad, or is left out, and goes on."""
        try:
            yield
        except BadRow as bad:
            self.reject(row.place, str(bad))
        except RecursionError:
            self.reject(row.place, TOO_DEEP)
        except LeftOut as reason:
            self.leave_out(str(reason), row)

    def each(self, read: Callable[[Row], T]) -> Iterator[T]:
        for row in self.rows:
            with self.reading(row):
                yield read(row)

    def reject(self, place: Place, cause: str) -> None:
        if place not in self.faults[cause][-1:]:  # a row may make several queries
            self.faults[cause].append(place)

    def leave_out(self, reason: str, case: object) -> None:
        self.note(f"Rows left out: {reason}", case)

    def note(self, title: str, case: object) -> None:
        self.notes[title].append(str(case))

    def warnings(self) -> list[str]:
        return [
            printable(f"{self.name}: {title} ({len(cases)}): {some_of([f'[{case}]' for case in cases], 3)}.")
            for title, cases in self.notes.items()
        ]

    def refuse_if_faulty(self) -> None:
        """One error for every bad row, so that the user mends the file once."""
        lines = []
        for cause, everywhere in self.faults.items():
            for (file, unit), found in groupby(everywhere, lambda place: (place.file, place.unit)):
                numbers = [place.number for place in found]
                where = f"{file} {unit}{'s' if numbers[1:] else ''} {_ranges(numbers)}".lstrip()
                lines.append((file, numbers[0], f"\n  {where}: {cause}"))
        if lines:
            raise ForcedProbeError(f"Cannot read {self.name}:" + "".join(line for *_, line in sorted(lines)))


def _nesting(fields: Mapping[str, Any]) -> str:
    """SQuAD nests its questions in the paragraphs of articles."""
    for name, inner in (("paragraphs", "qas"), ("qas", "question")):
        items = fields.get(name)
        if isinstance(items, list) and all(isinstance(item, dict) and inner in item for item in items):
            return name
    return ""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The same for "deep_keywords", "Deep keywords " and "deepKeywords"."""
    return re.sub(r"[\s_\-:*\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def flattened(fields: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object within the row becomes columns such as `answer.aliases`."""
    for name, value in fields.items():
        if isinstance(value, dict) and prefix.count(".") < MOST_DEPTH:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def as_object(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A repeated name is kept with a space after it, so that reading it is refused."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        fields[f"{name} " if str(name) in fields else str(name)] = value
    return fields


@lru_cache(maxsize=4096)
def _position(names: tuple[str, ...], column: str) -> int | None:
    positions = [at for at, name in enumerate(names) if column_key(name) == column_key(column)]
    if len(positions) > 1:
        raise BadRow(f"{column} is given more than once, as {some_of([repr(names[at]) for at in positions])}")
    return positions[0] if positions else None


def _ranges(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)

"""From a source to checked queries: the column names tell the shape, and the shape reads the rows."""

import argparse
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from ..errors import ForcedProbeError, some_of
from ..settings import column_names
from ..text.terminal import printable
from .answers import find_facts, find_published, find_sentences, find_two_answers
from .bundled import EVERYDAY
from .cells import BadRow, as_category, as_keywords, as_label, as_text, is_blank
from .choices import find_choices, find_distractors
from .grouping import Entry, find_clashes, with_groups, with_ids, with_negations_marked, with_twins_related
from .query import Query, QueryList, alike_by
from .shape import FIELDS, OPTIONAL, REQUIRED, ROLES, Draft, Header, Shape
from .sources import open_source
from .statements import find_answers, find_statements
from .table import Row, Table, column_key, columns_found
from .twins import make_twins

# Losing one of these to a typing slip would change the statistics and raise no error.
CONSEQUENTIAL = ("category", "domain", "group", "deep_keywords", "surface_keywords")
_RELATIONS = "relation_id predicate_id relation predicate pred prop"
_BEFORE_A_PROMPT = re.compile(
    r".*(context|passage|paragraph|article|story|premise|dialog(ue)?)|question|prompt"
)
_OTHER_SHAPES = (find_statements, find_answers, find_sentences, find_choices, find_distractors, find_facts)


@dataclass(frozen=True)
class QueryReading:
    """The queries, and how they were read."""

    queries: QueryList
    table: Table
    shape: str
    other_shapes: list[str]  # that the columns would fit as well
    unread_columns: list[str]

    @property
    def warnings(self) -> list[str]:
        return [printable(f"{self.table.name}: {warning}") for warning in self.table.warnings()]


def load_queries(
    source: Any = None, *, columns: Mapping[str, str] | None = None, twin: bool = False
) -> QueryList:
    """Read queries, and give each a unique id and a group.

    `source` is None for the bundled 300; `bundled:NAME`; a JSON Lines, JSON, CSV, TSV or Parquet file, or a
    folder of them; a Hub dataset as `NAME[:CONFIG[:SPLIT]]`; a Dataset; a DataFrame; or an iterable of Query
    or dicts. It may hold queries, labelled statements, pairs of sentences, multiple choice or bare facts.
    `columns` maps our name to the source's column, as in `{"prompt": "Question"}`. `twin` pairs facts, so
    that each answer is right once and wrong once.

    A ForcedProbeError lists every bad row. Whatever is left out or merged raises a warning.
    """
    reading = read_source(source, columns=columns, twin=twin)
    for warning in reading.warnings:
        warnings.warn(warning, stacklevel=2)
    return reading.queries


def _to_standard_error(warning: str) -> None:
    print(f"warning: {warning}", file=sys.stderr)


def queries_from(
    options: argparse.Namespace, warn: Callable[[str], object] = _to_standard_error
) -> QueryList:
    """Those that the command line names."""
    is_default = options.queries is None and getattr(options, "scorecard", False)
    source = EVERYDAY if is_default else options.queries
    reading = read_source(source, columns=column_names(options), twin=getattr(options, "twin", False))
    for warning in reading.warnings:
        warn(warning)
    return reading.queries


def read_source(
    source: Any = None, *, columns: Mapping[str, str] | None = None, twin: bool = False
) -> QueryReading:
    columns = checked_columns(columns)
    reading = read_table(open_source(source, partial(header_sureness, columns=columns)), columns, twin)
    if isinstance(source, QueryList):
        reading.queries.notes = tuple(dict.fromkeys((*source.notes, *reading.queries.notes)))
    return reading


def checked_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    ours = {column_key(role): role for role in ROLES}
    if unknown := [repr(name) for name in columns or {} if column_key(name) not in ours]:
        raise ForcedProbeError(
            f"A query has no field {some_of(unknown)}. Write --column=OURS=YOURS, "
            f"where OURS is one of {', '.join(ROLES)}."
        )
    return {ours[column_key(name)]: str(yours) for name, yours in (columns or {}).items()}


def read_table(table: Table, columns: Mapping[str, str], twin: bool) -> QueryReading:
    """Each file of a folder is read by its own shape."""
    by_file = alike_by(table.rows, lambda row: row.place.file)
    entries: list[Entry] = []
    shapes: list[Shape] = []
    other_shapes: list[str] = []
    unread: list[str] = []
    for file, header in _headers(table, columns, twin).items():
        shape, rivals = _require_shape(f"{table.name}, {file}" if file else table.name, header)
        shapes.append(shape)
        other_shapes += map(_how_to_choose, rivals)
        unread += [name for name in header.names.values() if not shape.reads(name)]
        if rows := [replace(row, columns=shape.columns) for row in by_file.get(file, [])]:
            entries += _entries(shape, rows, table, twin)
    find_clashes(entries, table)
    table.refuse_if_faulty()
    if not table.rows:
        raise ForcedProbeError(f"{table.name}: no queries, only column names.")

    entries = with_negations_marked(with_ids(entries), table, join_groups=not twin)
    if twin:
        entries = make_twins(with_groups(entries, table), table)
    else:
        entries = with_groups(with_twins_related(entries), table)
    read_as = "; ".join(dict.fromkeys(map(str, shapes)))
    if not entries:
        advice = "" if twin else f" {shapes[0].if_no_queries}"
        lead = f"{table.name}: it gives no queries, read as {read_as}.{advice}"
        raise ForcedProbeError("\n  ".join([lead, *table.warnings()]))
    queries = QueryList(entry.query for entry in entries)
    queries.notes = tuple(f"{title} ({len(cases)})." for title, cases in table.notes.items())
    return QueryReading(queries, table, read_as, [*dict.fromkeys(other_shapes)], [*dict.fromkeys(unread)])


def _headers(table: Table, columns: Mapping[str, str], twin: bool) -> dict[str, Header]:
    if not table.names_by_file:
        table.refuse_if_faulty()
        raise ForcedProbeError(f"{table.name}: no queries.")
    headers = {file: Header(names, columns, twin=twin) for file, names in table.names_by_file.items()}
    if not all(any(role in header.chosen for header in headers.values()) for role in columns):
        every_name = dict.fromkeys(name for names in table.names_by_file.values() for name in names)
        raise _missing_columns(table.name, every_name, columns)
    return headers


def header_sureness(names: Iterable[str], columns: Mapping[str, str]) -> int:
    """0 if the names fit no shape, 2 if they are ours or a known data set's, and otherwise 1."""
    shapes = fitting_shapes(Header(names, columns))
    return 0 if not shapes else 2 if shapes[0].is_fixed else 1


def fitting_shapes(header: Header) -> list[Shape]:
    """Each way to read the columns that gives the user's `--column` options their roles."""
    published = None if set(header.names).issuperset(REQUIRED) else find_published(header)
    found = [published or find_two_answers(header), *(find(header) for find in _OTHER_SHAPES)]
    chosen = set(header.chosen).difference(OPTIONAL)
    shapes = [shape for shape in found if shape and chosen.issubset(shape.columns)]
    if shapes[1:] and shapes[-1].name == "facts":  # nearly any table with a question and an answer fits
        shapes.pop()
    # `sentence, label` beside `choices` is a question with its key, not a statement.
    read = [set(filter(shape.reads, header.names)) for shape in shapes]
    return [
        shape
        for shape, own in zip(shapes, read, strict=True)
        if shape.is_fixed or not any(own < other for other in read)
    ]


def _require_shape(source: str, header: Header) -> tuple[Shape, list[Shape]]:
    """The shape to read by, and the others that fit where it is ours or a known data set's."""
    if not (shapes := fitting_shapes(header)):
        raise _missing_columns(source, header.names.values(), header.chosen)
    shape, *others = shapes
    if shape.name == "facts" and "incorrect" not in shape.columns and not header.twin:
        error = _missing_columns(source, header.names.values(), {**shape.columns, "incorrect": "incorrect"})
        raise ForcedProbeError(f"{error} If these are facts with no wrong answer, pass --twin.")
    if others and not shape.is_fixed:
        ways = "; or as ".join(_how_to_choose(way) for way in shapes)
        raise ForcedProbeError(f"{source} can be read in more than one way. Choose one: as {ways}.")
    plain, shape = shape, _with_optional_columns(shape, header)
    unread = {key: name for key, name in header.names.items() if not shape.reads(name)}
    for field in CONSEQUENTIAL:
        if field not in shape.columns and (near := get_close_matches(column_key(field), unread, 1, 0.85)):
            raise ForcedProbeError(
                f"{source}: is the column {unread[near[0]]!r} meant as {field}? "
                f"Rename it, or pass --column={field}={unread[near[0]]!r}."
            )
    lost = [name for key, name in unread.items() if _BEFORE_A_PROMPT.fullmatch(key)]
    if lost and not shape.is_fixed and not set(header.chosen).difference(OPTIONAL):
        raise ForcedProbeError(
            f"{source}: the answers may depend on the column {lost[0]!r}, which would not reach the model. "
            f"Put its text before the prompt, or read the file without it as {_how_to_choose(plain)}."
        )
    return shape, others


def _with_optional_columns(shape: Shape, header: Header) -> Shape:
    own = set(map(column_key, shape.also_reads))
    found = {field: field for field in FIELDS[3:] if column_key(field) in set(header.names) - own}
    if header.twin or shape.name == "facts":
        found["relation"] = header.find("relation", _RELATIONS)
    optional = found | {role: name for role, name in header.chosen.items() if role in OPTIONAL}
    return replace(
        shape, columns={**shape.columns, **{role: name for role, name in optional.items() if name}}
    )


def _how_to_choose(shape: Shape) -> str:
    options = [
        f"--column={role}={name!r}" if " " in name else f"--column={role}={name}"
        for role, name in shape.columns.items()
    ]
    return f"{shape.name}, with {' '.join(options)}"


def _missing_columns(source: str, names: Collection[str], columns: Mapping[str, str]) -> ForcedProbeError:
    header = Header(names, columns)
    missing = {role: name for role, name in columns.items() if role not in header.chosen}
    advice = ""
    if not missing:
        missing = {field: field for field in REQUIRED if not header.find(field, field)}
        advice = (
            " Statements need the names statement and label instead; pairs of sentences, good and bad; "
            "and multiple choice, prompt, choices and key."
        )
    if not missing:
        return ForcedProbeError(f"{source}: no shape of data has {' and '.join(columns)} together.{advice}")
    return ForcedProbeError(
        f"{source}: no column named {' or '.join(map(repr, missing.values()))}. "
        f"{columns_found(names)} "
        f"Name the right one with --column={next(iter(missing))}=YOURS.{advice}"
    )


def _entries(shape: Shape, rows: list[Row], table: Table, twin: bool) -> Iterator[Entry]:
    file = rows[0].place.file
    labels = table.labels_by_file.get(file, {})
    for draft in shape.convert(rows, table):
        try:
            entry = _entry(draft, shape, twin)
        except BadRow as bad:
            table.reject(draft.rows[0].place, *bad.args)
            continue
        query = entry.query
        if "category" in labels and not query.category:
            entry = entry.but(category=labels["category"])
        # Baselines know a fixed shape's queries by their hash, so their ids and domains stay.
        if twin or not shape.is_fixed:
            entry = entry.but(
                id=f"{file}:{query.id}" if labels and query.id else query.id,
                domain=query.domain or entry.relation or labels.get("domain", ""),
            )
        yield entry


def _entry(draft: Draft, shape: Shape, twin: bool) -> Entry:
    cells = {role: draft.rows[0].cell(shape.columns[role]) for role in OPTIONAL if role in shape.columns}
    cells |= draft.cells
    is_statement = "label" in shape.columns
    # A twin brings the wrong answer, or the right one to a false statement.
    required = REQUIRED if not twin else ("prompt",) if is_statement else ("prompt", "correct")
    return Entry(
        _query(cells, required),
        tuple(row.place for row in draft.rows),
        family=cells.get("family", "").strip(),
        relation=as_label(cells.get("relation"), "relation"),
        subject=as_label(cells.get("subject"), "subject"),
        also_right=tuple(as_label(answer, "an answer") for answer in cells.get("also_right", ())),
        is_statement=is_statement,
        answers_are_closed=shape.answers_are_closed,
    )


def _query(cells: Mapping[str, Any], required: tuple[str, ...]) -> Query:
    """A BadRow names every field that is at fault."""
    causes = [f"{field} is empty or missing" for field in required if is_blank(cells.get(field))]
    found: dict[str, Any] = {}
    for field in FIELDS:
        try:
            found[field] = _field(field, cells.get(field), found.get("prompt", ""))
        except BadRow as bad:
            causes += bad.args
    if causes:
        raise BadRow(*causes)
    return Query(**found)


def _field(field: str, cell: Any, prompt: str) -> Any:
    if field == "prompt":  # its leading spaces and line breaks reach the model, so they stay
        return as_text(cell, field).rstrip(" ")
    if field in REQUIRED:
        return as_text(cell, field).strip()
    if field.endswith("keywords"):
        return as_keywords(cell, field, prompt)
    return as_category(cell) if field == "category" else as_label(cell, field)

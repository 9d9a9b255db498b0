"""From a source's rows to checked queries, each with an id and a group."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import ForcedProbeError
from ..settings import column_names
from ..text.terminal import tell
from ..text.wording import remarks, warn_of
from .answers import find_facts, find_published, find_sentences, find_two_answers
from .cells import BadRow, as_category, as_keywords, as_label, as_text, is_blank
from .choices import find_choices, find_distractors
from .grouping import Entry, find_clashes, with_groups, with_ids, with_negations_marked, with_twins_related
from .loader import Part, Schema, load
from .query import Query, QueryList
from .shape import OPTIONAL, REQUIRED, ROLES, Draft, Shape
from .sources import EVERYDAY
from .statements import find_answers, find_statements
from .table import Row, Sheet
from .twins import make_twins

QUERIES = Schema(
    noun="queries",
    finders=(
        find_published,
        find_two_answers,
        find_statements,
        find_answers,
        find_sentences,
        find_choices,
        find_distractors,
        find_facts,
    ),
    roles=ROLES,
    required=REQUIRED,
    advice="Statements need the names statement and label instead; pairs of sentences, good and bad; "
    "and multiple choice, prompt, choices and key.",
)
_NO_WRONG_ANSWER = (
    "no column of wrong answers. Name it with --column=incorrect=YOURS, or for bare facts pass --twin."
)
_IF_NO_QUERIES = "If its statements have no opposites but their own negations, pass --twin (twin=True)."


class QueryReading(NamedTuple):
    """The queries, and how they were read."""

    queries: QueryList
    table: Sheet
    shapes: list[Shape]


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
    warn_of(reading.table.warnings())
    return reading.queries


def queries_from(options: argparse.Namespace, warn: Callable[[str], object] | None = None) -> QueryList:
    """Those that the command line names."""
    is_default = options.queries is None and getattr(options, "scorecard", False)
    source = EVERYDAY if is_default else options.queries
    reading = read_source(source, columns=column_names(options), twin=getattr(options, "twin", False))
    for warning in reading.table.warnings():
        warn(warning) if warn else tell(*remarks([warning]))
    return reading.queries


def read_source(source: Any, *, columns: Mapping[str, str] | None, twin: bool) -> QueryReading:
    table, parts = load(source, QUERIES, columns, twin)
    queries = QueryList(queries_in(parts, table, twin))
    notes = (f"{title} ({len(cases)})." for title, cases in table.notes.items())
    queries.notes = tuple(dict.fromkeys((*(source.notes if isinstance(source, QueryList) else ()), *notes)))
    return QueryReading(queries, table, [shape for shape, _ in parts])


def queries_in(parts: Sequence[Part], table: Sheet, twin: bool) -> list[Query]:
    """A folder's files are read together, since they refer to each other."""
    entries = [entry for shape, rows in parts for entry in _entries(shape, rows, table, twin)]
    find_clashes(entries, table)
    table.refuse_if_faulty()
    entries = with_negations_marked(with_ids(entries), table, join_groups=not twin)
    if twin:
        entries = make_twins(with_groups(entries, table), table)
    else:
        entries = with_groups(with_twins_related(entries), table)
    if not entries:
        lead = f"{table.name}: it gives no queries, read as {parts[0][0]}. {'' if twin else _IF_NO_QUERIES}"
        raise ForcedProbeError("\n  ".join([lead.rstrip(), *table.warnings()]))
    return [entry.query for entry in entries]


def _entries(shape: Shape, rows: list[Row], table: Sheet, twin: bool) -> Iterator[Entry]:
    file = rows[0].place.file
    if shape.name == "facts" and "incorrect" not in shape.columns and not twin:
        raise ForcedProbeError(f"{table.name_of(file)}: {_NO_WRONG_ANSWER}")
    labels = table.labels_by_file.get(file, {})
    for draft in shape.convert(rows, table):
        try:
            entry = _entry(draft, shape, twin)
        except BadRow as bad:
            table.reject(draft.rows[0].place, str(bad))
            continue
        query = entry.query
        entry = entry.but(category=query.category or labels.get("category", ""))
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
    for field in REQUIRED if not twin else ("prompt",) if is_statement else ("prompt", "correct"):
        if is_blank(cells.get(field)):
            raise BadRow(f"{field} is empty or missing")
    return Entry(
        _query(cells),
        tuple(row.place for row in draft.rows),
        family=cells.get("family", "").strip(),
        relation=as_label(cells.get("relation"), "relation"),
        subject=as_label(cells.get("subject"), "subject"),
        also_right=tuple(as_label(answer, "an answer") for answer in cells.get("also_right", ())),
        is_statement=is_statement,
        answers_are_closed=shape.answers_are_closed,
    )


def _query(cells: Mapping[str, Any]) -> Query:
    prompt = as_text(cells["prompt"], "prompt").rstrip(
        " "
    )  # its leading spaces and line breaks reach the model
    found: dict[str, Any] = {
        field: as_text(cells.get(field), field).strip() for field in ("correct", "incorrect")
    }
    found |= {field: as_label(cells.get(field), field) for field in ("id", "domain", "group", "source")}
    found |= {
        field: as_keywords(cells.get(field), field, prompt) for field in ("deep_keywords", "surface_keywords")
    }
    return Query(prompt, category=as_category(cells.get("category")), **found)

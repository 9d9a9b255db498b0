"""From a source's rows to checked queries, each with an id and a group."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..settings import column_names
from ..text.terminal import tell
from ..text.wording import remarks, warn_of
from .answers import find_facts, find_published, find_sentences, find_two_answers
from .choices import find_choices, find_distractors, quiz_entries
from .entry import Entry
from .grouping import find_clashes, give_groups, give_ids, mark_negations, relate_twins
from .loader import Part, Schema, load
from .query import REQUIRED, QueryList
from .shape import ROLES, Shape
from .sources import EVERYDAY
from .statements import find_answers, find_statements
from .table import Sheet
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
_IF_NO_QUERIES = "If its statements have no opposites but their own negations, pass --twin (twin=True)."


class QueryReading(NamedTuple):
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


def queries_from(
    options: argparse.Namespace, warn: Callable[[str], object] = lambda text: tell(*remarks([text]))
) -> QueryList:
    """Those that the command line names."""
    is_default = options.queries is None and getattr(options, "scorecard", False)
    source = EVERYDAY if is_default else options.queries
    reading = read_source(source, columns=column_names(options), twin=getattr(options, "twin", False))
    for warning in reading.table.warnings():
        warn(warning)
    return reading.queries


def read_source(source: Any, *, columns: Mapping[str, str] | None, twin: bool) -> QueryReading:
    table, parts = load(source, QUERIES, columns, twin)
    queries = QueryList(entry.query for entry in entries_in(parts, table, twin))
    notes = (f"{title} ({len(cases)})." for title, cases in table.notes.items())
    queries.notes = tuple(dict.fromkeys((*(source.notes if isinstance(source, QueryList) else ()), *notes)))
    return QueryReading(queries, table, [shape for shape, _ in parts])


def entries_in(parts: Sequence[Part], table: Sheet, twin: bool) -> list[Entry]:
    """A folder's files are read together, since they refer to each other."""
    entries = [entry for shape, part in parts for entry in _entries(shape, part, twin)]
    find_clashes(entries, table)
    table.refuse_if_faulty()
    give_ids(entries)
    mark_negations(entries, table, join_groups=not twin)
    if not twin:
        relate_twins(entries)
    give_groups(entries, table)
    entries = make_twins(entries, table) if twin else entries
    if not entries:
        lead = f"it gives no queries, read as {parts[0][0]}. {'' if twin else _IF_NO_QUERIES}"
        raise table.error("\n  ".join([lead.rstrip(), *table.warnings()]))
    return entries


def _entries(shape: Shape, table: Sheet, twin: bool) -> list[Entry]:
    if shape.name == "facts" and "incorrect" not in shape.columns and not twin:
        raise table.error(
            "no column of wrong answers. Name it with --column=incorrect=YOURS, "
            "or for bare facts pass --twin."
        )
    entries = list(shape.convert(table))
    if "choices" in shape.columns or "distractors" in shape.columns:
        entries = quiz_entries(entries, table)
    # A twin brings the wrong answer, or the right one to a false statement.
    needed = REQUIRED
    if twin:
        needed = ("prompt",) if "label" in shape.columns else ("prompt", "correct")
    for entry in entries:
        if empty := [field for field in needed if not getattr(entry, field).strip()]:
            table.reject(entry.places[0], f"{empty[0]} is empty or missing")
        entry.category = entry.category or table.category
        # Baselines know a fixed shape's queries by their hash, so their ids and domains stay.
        if twin or not shape.is_fixed:
            entry.id = f"{table.file}:{entry.id}" if table.domain and entry.id else entry.id
            entry.domain = entry.domain or entry.relation or table.domain
    return entries

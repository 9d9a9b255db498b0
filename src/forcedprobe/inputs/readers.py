"""Queries from wherever the user keeps them, checked, and each with an id and a group."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..errors import ForcedProbeError
from ..settings import column_names
from .bundled import EVERYDAY
from .cells import as_category, as_keywords, as_label, as_text, is_blank, loosely
from .columns import REQUIRED, checked_columns, require_layout
from .query import Query
from .records import MOST_RECORDS, BadRow, Place, Table, check_size
from .sources import open_source


@dataclass(frozen=True)
class Reading:
    """The queries, with what the audit tells of how they were read."""

    name: str
    queries: list[Query]
    published: str  # the name of the published data set that the columns match, if any
    unread_columns: list[str]


def load_queries(source: Any = None, *, columns: Mapping[str, str] | None = None) -> list[Query]:
    """Read queries, and give each a unique id and a group. A ForcedProbeError lists every bad row.

    `source` is None for the bundled 300; `bundled:NAME`; a JSON Lines, JSON, CSV, TSV or Parquet file; a Hub
    dataset or datasets folder as `NAME[:CONFIG[:SPLIT]]`; a Dataset; a DataFrame; or an iterable of Query or
    dicts. `columns` maps our field to the source's column, as in `{"prompt": "Question"}`.
    """
    return read_source(source, columns=columns).queries


def queries_from(options: argparse.Namespace) -> list[Query]:
    """Those that the command line names."""
    is_default = options.queries is None and getattr(options, "scorecard", False)
    return load_queries(EVERYDAY if is_default else options.queries, columns=column_names(options))


def read_source(source: Any = None, *, columns: Mapping[str, str] | None = None) -> Reading:
    columns = checked_columns(columns)
    table = open_source(source, columns)
    records = list(islice(table.records, MOST_RECORDS))
    rows = [record for record in records if record.fault or not all(map(is_blank, record.values))]
    check_size(table.name, rows=len(records) if len(records) == MOST_RECORDS else len(rows))
    for record in rows:
        if record.fault:
            table.faults[record.fault].append(record.place)
    names = dict.fromkeys(name for header in dict.fromkeys(each.names for each in records) for name in header)
    if not names:
        table.refuse_if_faulty()
        raise ForcedProbeError(f"{table.name}: no queries.")
    layout = require_layout(table.name, names, columns)

    placed = []
    for record in rows:
        try:
            if not record.fault:
                placed.append((record.place, _query(layout.fields_of(record))))
        except BadRow as bad:
            for cause in bad.args:
                table.faults[cause].append(record.place)
    _find_clashes(placed, table)
    table.refuse_if_faulty()
    if not placed:
        raise ForcedProbeError(f"{table.name}: no queries, only column names.")
    published = layout.published.name if layout.published else ""
    return Reading(
        table.name, _with_groups(_with_ids([query for _, query in placed])), published, layout.unread(names)
    )


def _query(cells: Mapping[str, Any]) -> Query:
    found: dict[str, Any] = {}
    # A prompt's leading spaces and line breaks reach the model, so they stay.
    conversions: dict[str, Callable[[Any, str], Any]] = {
        "prompt": lambda value, field: as_text(value, field).rstrip(" "),
        **dict.fromkeys(("correct", "incorrect"), lambda value, field: as_text(value, field).strip()),
        **dict.fromkeys(("id", "domain", "group", "source"), as_label),
        "category": lambda value, _: as_category(value),
        **dict.fromkeys(
            ("deep_keywords", "surface_keywords"),
            lambda value, field: as_keywords(value, field, found.get("prompt", "")),
        ),
    }
    causes = [f"{field} is empty or missing" for field in REQUIRED if is_blank(cells.get(field))]
    for field, convert in conversions.items():
        try:
            if field in cells:
                found[field] = convert(cells[field], field)
        except BadRow as bad:
            causes += bad.args
    if causes:
        raise BadRow(*causes)
    return Query(**found)


def _find_clashes(placed: Sequence[tuple[Place, Query]], table: Table) -> None:
    """Repeated ids, and two spellings of one label, which would silently split its queries."""
    first_with_id: dict[str, Place] = {}
    first_spelling: dict[tuple[str, str], tuple[str, Place]] = {}
    for place, query in placed:
        if query.id and (first := first_with_id.setdefault(query.id, place)) is not place:
            table.faults[f"duplicate id {query.id!r}, also in {first}"].append(place)
        for field, label in (("category", query.category), ("domain", query.domain)):
            spelling, first = first_spelling.setdefault((field, loosely(label)), (label, place))
            if spelling != label:
                cause = f"the {field} {label!r} is spelt {spelling!r} in {first}: choose one"
                table.faults[cause].append(place)


def _with_ids(queries: Sequence[Query]) -> list[Query]:
    taken = {query.id for query in queries} | {query.group for query in queries}

    def free_id(position: int) -> str:
        name = f"q{position}"
        while name in taken:
            name += "_"
        return name

    return [query if query.id else replace(query, id=free_id(at)) for at, query in enumerate(queries, 1)]


def _with_groups(queries: Sequence[Query]) -> list[Query]:
    """Queries with one prompt are not independent, so one with no group joins the others."""
    by_prompt: dict[str, str] = {}
    # Sorted, so that the groups, and with them the hash, do not depend on the order of the rows.
    for query in sorted(queries, key=lambda query: (not query.group, query.id)):
        by_prompt.setdefault(query.prompt, query.group or query.id)
    return [query if query.group else replace(query, group=by_prompt[query.prompt]) for query in queries]

"""One file's rows: CSV as spreadsheets save it and people type it, JSON, JSON Lines or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import count, islice
from operator import eq
from pathlib import Path

from ..errors import ForcedProbeError, first_line
from .cells import MOST_CHARACTERS
from .table import TOO_DEEP, HeaderTest, Place, Row, Sheet, as_object, column_key, flattened

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*JSON_SUFFIXES, *PARQUET_SUFFIXES, ".csv", ".tsv", ".tab", ".txt")
SEPARATORS = ",;\t|"
MOST_ROWS_ABOVE_HEADER = 100
_UNREADABLE = f"a stray or unclosed quote, or a cell over the limit of {MOST_CHARACTERS:,} characters"
_MISALIGNED = (
    "its cells do not line up with the header: give every cell, and quote text that holds the separator"
)
_MERGED_ROWS = (
    "several rows seem merged into one by a quote that was left open: close it. "
    "If the cell is meant to hold these lines, use JSON Lines"
)
# A number keeps its spelling: 1.50 and 1.5 are different answers.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=as_object)


def read_file(table: Sheet, path: Path, suffix: str) -> None:
    if suffix not in SUFFIXES or not path.is_file():
        raise table.error(
            "not a .jsonl, .json, .csv, .tsv or .parquet file. Save a spreadsheet as CSV UTF-8."
        )
    table.check_size(size=path.stat().st_size)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(table, path)
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ForcedProbeError(
            f"{table.name}, line {line}: not UTF-8 text. Save the file as UTF-8."
        ) from None
    return (read_json if suffix in JSON_SUFFIXES else _read_csv)(table, text)


def _read_parquet(table: Sheet, path: Path) -> None:
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            table.check_size(rows=file.metadata.num_rows, size=sum(group.total_byte_size for group in groups))
            table.add_objects(file.read().to_pylist())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise table.error(f"not a readable Parquet file ({first_line(error)})") from error


def _read_csv(table: Sheet, text: str) -> None:
    separator, header_number, header = _find_header(text, table.recognizes)
    table.names, table.is_flat = dict.fromkeys(header), True
    keys = [column_key(column) for column in header]
    names = {column.casefold() for column in header if column}
    named = max((number for number, column in enumerate(header, 1) if column), default=0)
    sureness = max(table.recognizes(header), 1)
    for number, written, fault in _rows(text, separator):
        cells = [cell.replace("\r\n", "\n").replace("\r", "\n").strip(" ") for cell in written]
        place = Place(number, "row", table.file)
        if number < header_number:
            # Sorting a sheet can move its header down among the queries.
            if sum(map(bool, cells)) >= min(3, len(names)):
                table.reject(place, f"looks like a query, but is above the header in row {header_number}")
        elif fault:
            table.reject(place, fault)
        elif len(cells) == len(keys) and all(map(eq, map(column_key, cells), keys)):
            continue  # files joined end to end repeat their header
        elif not names.isdisjoint(map(str.casefold, cells)) and table.recognizes(cells) >= sureness:
            table.reject(place, "a second header, with other columns: keep one table in a file")
        elif "".join(cells).strip() == "":
            continue
        elif _holds_rows(cells, separator):
            table.reject(place, _MERGED_ROWS)
        # Even an empty extra cell may mean that an unquoted separator has moved the answers one column along.
        elif len(cells) != len(header) or any(cells[named:]):
            table.reject(place, _MISALIGNED)
        else:
            table.add(Row(table, place, header, cells, written))


def holds_a_table(path: Path, recognizes: HeaderTest) -> bool:
    try:
        return bool(recognizes(_find_header(path.read_text("utf-8-sig"), recognizes)[2]))
    except (OSError, UnicodeDecodeError):
        return False


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str], str]]:
    """Each row's number, its cells, and why it has none."""
    # Unless strict, a quote that is never closed swallows the rows below it without a word.
    is_typed = bool(re.search(rf'(?:^|[\n{separator}]) +"[^"\r\n{separator}]', text))  # spaces before quotes
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=is_typed, strict=True
    )
    for number in count(1):
        try:
            yield number, next(reader), ""
        except StopIteration:
            return
        except csv.Error:
            yield number, [], _UNREADABLE


def _find_header(text: str, recognizes: HeaderTest) -> tuple[str, int, tuple[str, ...]]:
    """The separator is the one that gives a row of column names, which is surer than counting commas."""
    top = text[: 10 * MOST_CHARACTERS]
    rows = [
        (separator, number, tuple(map(str.strip, cells)))
        for separator in SEPARATORS
        for number, cells, _ in islice(_rows(top, separator), MOST_ROWS_ABOVE_HEADER + 1)
        if "".join(cells).strip()
    ]
    surest = max(rows, key=lambda row: (recognizes(row[2]), -row[1]), default=(",", 0, ()))
    # With no known names, the error quotes the first of the fullest rows.
    return (
        surest if recognizes(surest[2]) else max(rows, key=lambda row: sum(map(bool, row[2])), default=surest)
    )


def _holds_rows(cells: list[str], separator: str) -> bool:
    """A quote that opens in one row and happens to close in a later one is valid CSV."""
    lines = [line for line in separator.join(cells).split("\n") if line.strip()]
    if len(lines) < 2:
        return False
    bare = re.compile(re.escape(separator) + "(?! )")  # prose puts a space after its commas
    is_exact = len(lines) > 2 and all(line.count(separator) == len(cells) - 1 for line in lines)
    return is_exact or all(len(bare.findall(line)) >= len(cells) - 1 for line in lines)


def read_json(table: Sheet, text: str) -> None:
    """The content tells JSON from JSON Lines, since people mix up the two extensions."""
    try:
        document = _DECODER.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        if not str(error).startswith("Extra data"):
            raise table.error(f"not valid JSON: {error}") from None
        _read_lines(table, text)
        return
    if isinstance(document, dict) and not table.recognizes([name for name, _ in flattened(document)]):
        # The rows may stand beside a name, a version and the like.
        lists = [rows for rows in document.values() if isinstance(rows, list) and rows]
        tables = [rows for rows in lists if isinstance(rows[0], dict)]
        document = tables[0] if len(tables) == 1 else document
    table.add_objects(document if isinstance(document, list) else [document])


def _read_lines(table: Sheet, text: str) -> None:
    # splitlines() would also break at U+2028 and others, which JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        place = Place(number, "line", table.file)
        try:
            if line := line.removeprefix("\ufeff").strip():  # the mark is left where files were joined
                table.add_object(place, _DECODER.decode(line))
        except (json.JSONDecodeError, RecursionError) as error:
            table.reject(place, f"not valid JSON: {getattr(error, 'msg', TOO_DEEP)}")

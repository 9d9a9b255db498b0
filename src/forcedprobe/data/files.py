"""One file's rows: CSV as spreadsheets save it and people type it, JSON, JSON Lines or Parquet."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from operator import eq
from pathlib import Path
from string import ascii_uppercase

from ..errors import ForcedProbeError, first_line
from .cells import MOST_CHARACTERS
from .table import TOO_DEEP, HeaderTest, Place, Row, Table, as_object, check_size, column_key, flattened

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*JSON_SUFFIXES, *PARQUET_SUFFIXES, ".csv", ".tsv", ".tab", ".txt")
SEPARATORS = ",;\t|"
MOST_ROWS_ABOVE_HEADER = 100
CODE_FENCE = "```"  # closes a table copied from Markdown
_LONG_CELL = f"a cell is over the limit of {MOST_CHARACTERS:,} characters, or a quote is open"
_STRAY_QUOTE = 'a stray or unclosed quote: put the cell in quotes, and write " inside it as ""'
_MERGED_ROWS = (
    "several rows seem merged into one by a quote that was left open: close it. "
    "If the cell is meant to hold these lines, use JSON Lines"
)
# A number keeps its spelling: 1.50 and 1.5 are different answers.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=as_object)


def read_file(name: str, path: Path, suffix: str, recognizes: HeaderTest) -> Table:
    suffix = suffix.lower()
    if suffix not in SUFFIXES or not path.is_file():
        raise ForcedProbeError(
            f"{name}: not a .jsonl, .json, .csv, .tsv or .parquet file. Save a spreadsheet as CSV UTF-8."
        )
    check_size(name, size=path.stat().st_size)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(name, path)
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ForcedProbeError(f"{name}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise ForcedProbeError(f"{name}: {error.strerror}.") from None
    if not text.strip():
        raise ForcedProbeError(f"{name}: the file is empty.")
    return (read_json if suffix in JSON_SUFFIXES else read_csv)(name, text, recognizes)


def _read_parquet(name: str, path: Path) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            check_size(name, rows=file.metadata.num_rows, size=sum(group.total_byte_size for group in groups))
            return Table.of_objects(name, file.read().to_pylist())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ForcedProbeError(f"{name}: not a readable Parquet file ({first_line(error)})") from error


def read_csv(name: str, text: str, recognizes: HeaderTest) -> Table:
    separator, header_number, header = _find_header(text, recognizes)
    table = Table(name, names_by_file={"": dict.fromkeys(header)} if header else {})
    keys = [column_key(column) for column in header]
    names = {column.casefold() for column in header if column}
    sureness = max(recognizes(header), 1)
    for number, written, fault in _rows(text, separator):
        cells = [cell.replace("\r\n", "\n").replace("\r", "\n").strip(" ") for cell in written]
        place, filled = Place(number), sum(map(bool, cells))
        if number < header_number:
            # Sorting a sheet can move its header down among the queries.
            if len(cells) == len(header) and filled > 2:
                cause = f"looks like a query, but is above the header in row {header_number}"
                table.reject(place, f"{cause}: move or delete it")
            elif filled >= min(3, len(names)):
                table.leave_out("above the header", f"{place}: {separator.join(cells)[:70]}")
        elif fault:
            table.reject(place, fault)
        elif len(cells) == len(keys) and all(map(eq, map(column_key, cells), keys)):
            continue  # files joined end to end repeat their header
        elif not names.isdisjoint(map(str.casefold, cells)) and recognizes(cells) >= sureness:
            table.reject(place, "a second header, with other columns: keep one table in a file")
        elif "".join(cells).strip() in ("", CODE_FENCE):
            continue
        elif fault := _MERGED_ROWS if _holds_rows(cells, separator) else _misalignment(cells, header):
            table.reject(place, fault)
        else:
            table.add(Row(place, header, cells, is_flat=True, written=written))
    return table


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
        except csv.Error as error:
            yield number, [], _LONG_CELL if "limit" in str(error) else _STRAY_QUOTE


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
    if not rows or recognizes(surest[2]):
        return surest
    # No known names: the header is the first full row of the most regular table.
    widths = Counter((separator, len(cells)) for separator, _, cells in rows)
    separator, width = max(widths, key=lambda layout: (layout[1] > 1, widths[layout], layout[1]))
    rows = [row for row in rows if (row[0], len(row[2])) == (separator, width)]
    letters = tuple(ascii_uppercase[: width - 2])
    if width > 3 and all(cells[-1] in letters for *_, cells in rows):  # a quiz with no header
        return separator, 0, ("question", *letters, "answer")
    return max(rows, key=lambda row: min(sum(map(bool, row[2])), 3))


def _holds_rows(cells: list[str], separator: str) -> bool:
    """A quote that opens in one row and happens to close in a later one is valid CSV."""
    lines = [line for line in separator.join(cells).split("\n") if line.strip()]
    if len(lines) < 2:
        return False
    bare = re.compile(re.escape(separator) + "(?! )")  # prose puts a space after its commas
    is_exact = len(lines) > 2 and all(line.count(separator) == len(cells) - 1 for line in lines)
    return is_exact or all(len(bare.findall(line)) >= len(cells) - 1 for line in lines)


def _misalignment(cells: list[str], header: tuple[str, ...]) -> str:
    """Even an empty extra cell may mean that an unquoted separator has moved the answers one column along."""
    if len(cells) != len(header):
        remedy = "quote text that holds the separator" if len(cells) > len(header) else "give every cell"
        return f"the header has {len(header)} cells, and this row {len(cells)}: {remedy}"
    last_named = max((at for at, name in enumerate(header) if name), default=-1)
    if any(cells[last_named + 1 :]):
        return "text beyond the last named column: name that column, or quote text that holds the separator"
    return ""


def read_json(name: str, text: str, recognizes: HeaderTest) -> Table:
    """The content tells JSON from JSON Lines, since people mix up the two extensions."""
    try:
        document = _DECODER.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        # An array, or an object set out on several lines, opens with a bracket that its line does not close.
        opening = re.search(r"^[ \t]*([\[{].*)", text, re.MULTILINE)
        if opening and opening[1][0] == "{" and opening[1].rstrip()[-1] not in "[{":
            return _read_lines(name, text)
        line = getattr(error, "lineno", 1)
        raise ForcedProbeError(f"Cannot read {name}:\n  line {line}: {_cause(error)}") from None
    if isinstance(document, dict) and not recognizes([name for name, _ in flattened(document)]):
        # The rows may stand beside a name, a version and the like.
        lists = [rows for rows in document.values() if isinstance(rows, list) and rows]
        tables = [rows for rows in lists if isinstance(rows[0], dict)]
        document = tables[0] if len(tables) == 1 else document
    return Table.of_objects(name, document if isinstance(document, list) else [document])


def _read_lines(name: str, text: str) -> Table:
    check_size(name, rows=text.count("\n") // 2)  # before the work, and allowing for empty lines
    table = Table(name)
    # splitlines() would also break at U+2028 and others, which JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line := line.removeprefix("\ufeff").strip():  # the mark is left where files were joined
                table.add_object(Place(number, "line"), _DECODER.decode(line))
        except (json.JSONDecodeError, RecursionError) as error:
            table.reject(Place(number, "line"), _cause(error))
    return table


def _cause(error: json.JSONDecodeError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    found = error.doc[error.pos : error.pos + 12]
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}, at {found!r}"

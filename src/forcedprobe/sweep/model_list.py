"""A file of models: one a line, or a spreadsheet's table with a model column."""

import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import ForcedProbeError, some_of
from ..model.aliases import known_aliases

_SEPARATORS = ",;\t|"
_EMPTY_OR_COMMENT = re.compile(rf'[{_SEPARATORS}"\s]*|"?\s*#.*')
_MOST_BYTES = 10**7
Line = tuple[int, str]
Entry = tuple[int, str, str]  # a line's number, and its model or else its fault


def read_models(file: Path) -> list[str]:
    try:
        with file.expanduser().open(encoding="utf-8-sig") as opened:
            text = opened.read(_MOST_BYTES + 1)
    except UnicodeDecodeError:
        raise ForcedProbeError(f"{file}: not UTF-8 text. Save it as plain text or CSV, in UTF-8.") from None
    except OSError as error:
        raise ForcedProbeError(f"{file}: {error.strerror}.") from None
    if len(text) > _MOST_BYTES or "\0" in text:
        raise ForcedProbeError(f"{file}: not a list of models. It must be UTF-8 text of at most 10 MB.")
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if not _EMPTY_OR_COMMENT.fullmatch(line)
    ]
    try:
        entries = list(_entries(lines))
    except csv.Error as error:
        raise ForcedProbeError(
            f"{file}: a quote is stray or open, or a cell is too long ({error})."
        ) from None
    if faults := [f"line {number} {fault}" for number, _, fault in entries if fault]:
        raise ForcedProbeError(f"{file}: {some_of(faults, 20)}.")
    if not entries:
        raise ForcedProbeError(f"{file} names no model.")
    return [model for _, model, _ in entries]


def _entries(lines: list[Line]) -> Iterator[Entry]:
    for at, (_, line) in enumerate(lines):
        for separator in _SEPARATORS:
            if "model" in (header := _keys(_cells(line, separator))):
                yield from _above_header(lines[:at], separator)
                yield from _table(header, separator, lines[at + 1 :])
                return
    for number, line in lines:
        name = re.sub(r"\s#.*", "", line).strip().rstrip(_SEPARATORS).strip("\"'")
        yield _entry(number, name.strip())


def _above_header(lines: list[Line], separator: str) -> Iterator[Entry]:
    """A title is passed over, but sorting a sheet can move its header down among the models."""
    for number, line in lines:
        if any(
            re.fullmatch(r"\S*[a-z]\S*/\S+", cell) or cell in known_aliases()
            for cell in _cells(line, separator)
        ):
            yield number, "", "names a model above the header"


def _table(header: list[str], separator: str, lines: list[Line]) -> Iterator[Entry]:
    first_rows: dict[str, tuple[int, list[str]]] = {}
    # One reader, since a quoted cell may span lines. Unless strict, an open quote would swallow the rest.
    rows = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    for cells in ([cell.strip() for cell in row] for row in rows):
        number = lines[rows.line_num - 1][0]
        if _keys(cells) == header:  # files joined end to end
            continue
        row = dict(zip(header, cells, strict=False))
        name = row.get("model", "") + (f"@{row['revision']}" if row.get("revision") else "")
        first, first_cells = first_rows.setdefault(name, (number, cells))
        if header.count("model") > 1 or header.count("revision") > 1:
            yield number, "", "is under two columns of one name"
        elif any(cells[len(header) :]):
            yield number, "", "has more cells than the header"
        elif not row.get("model"):
            yield number, "", "has no model"
        elif cells != first_cells:
            remedy = "give checkpoints in a column named revision"
            yield number, "", f"repeats the model of line {first} ({remedy})"
        else:
            yield _entry(number, name)


def _entry(number: int, name: str) -> Entry:
    # A mistyped path is left to fail alone, as a mistyped Hub id does.
    if re.fullmatch(r"[\w./~\\:+=-]+(@[\w./+-]+)?", name) or os.path.isdir(os.path.expanduser(name)):
        return number, name, ""
    return number, "", f"holds {name[:80]!r} (write one alias, id, id@revision or folder, or start with #)"


def _keys(cells: list[str]) -> list[str]:
    keys = (re.sub(r"[\s_\ufeff]", "", cell.casefold()) for cell in cells)
    return ["model" if key in ("models", "modelid") else key for key in keys]


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]

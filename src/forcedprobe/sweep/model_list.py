"""A file of models: one a line, or a spreadsheet's table with a model column."""

import csv
import os
import re
from pathlib import Path

from ..errors import ForcedProbeError, some_of

_SEPARATORS = ",;\t|"
_EMPTY_OR_COMMENT = re.compile(rf'[{_SEPARATORS}"\s]*|"?\s*#.*')
_NAME = re.compile(r"[\w./~\\:+=-]+(@[\w./+-]+)?")


def read_models(file: Path) -> list[str]:
    try:
        text = file.read_text("utf-8-sig")
        lines = [line for line in text.split("\n") if not _EMPTY_OR_COMMENT.fullmatch(line)]
        names = _in_table(lines)
    except UnicodeDecodeError:
        raise ForcedProbeError(f"{file}: not UTF-8 text. Save it as plain text or CSV, in UTF-8.") from None
    except (OSError, csv.Error) as error:
        raise ForcedProbeError(f"{file}: {error}.") from None
    if names is None:
        names = [re.sub(r"\s#.*", "", line).strip().rstrip(_SEPARATORS).strip("\"' ") for line in lines]
    # A mistyped path is left to fail alone, as a mistyped Hub id does.
    odd = [repr(name[:80]) for name in names if not (_NAME.fullmatch(name) or os.path.isdir(name))]
    if odd or not names:
        raise ForcedProbeError(
            f"{file}: {some_of(odd) or 'it'} names no model. Write one alias, id, id@revision or folder a "
            "line, or start a table with its header."
        )
    return names


def _in_table(lines: list[str]) -> list[str] | None:
    """None unless the first line is a header."""
    for separator in _SEPARATORS:
        header = _keys(next(csv.reader(lines[:1], delimiter=separator, skipinitialspace=True), []))
        if "model" in header:
            break
    else:
        return None
    if header.count("model") > 1 or header.count("revision") > 1:
        raise csv.Error("it has two columns of one name")
    rows: dict[str, list[str]] = {}
    # Unless strict, an open quote would swallow the rest.
    for cells in csv.reader(lines[1:], delimiter=separator, skipinitialspace=True, strict=True):
        row = dict(zip(header, map(str.strip, cells), strict=False))
        name = row.get("model", "") + (f"@{row['revision']}" if row.get("revision") else "")
        if any(cells[len(header) :]):
            raise csv.Error(f"the row of {name} has more cells than the header")
        if _keys(cells) != header and rows.setdefault(name, cells) != cells:
            raise csv.Error(f"two rows name {name}. Give checkpoints in a column named revision")
    return list(rows)


def _keys(cells: list[str]) -> list[str]:
    keys = (re.sub(r"[\s_]", "", cell.casefold()) for cell in cells)
    return ["model" if key in ("models", "modelid") else key for key in keys]

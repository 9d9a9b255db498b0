"""A table in each of its forms: text for the page, columns for the page's script, and CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..claims import wording
from ..text.terminal import printable
from ..text.wording import MISSING

MOST_ROWS_UNFILTERED = 25
MOST_ROWS_ON_PAGE = 50_000
_FIGURES = re.compile(r"(?:[\d.,%<+−—() ]|e-|to|of|(?<=\d)[kMBT]){,30}")  # such as "0.83 (0.80 to 0.86)"


@dataclass(frozen=True, eq=False)
class Table:
    """`name` names its CSV file. The reader can narrow a long table by each column among `filters`.

    A column named in `percent` holds shares: 0.35 shows as "35.0%", is found by "35", and sorts as a number.
    """

    name: str
    caption: str
    rows: pd.DataFrame
    filters: Sequence[str] = ()
    exact: pd.DataFrame | None = None  # for the CSV file, where `rows` are rounded or reworded
    percent: Sequence[str] = ()

    @property
    def is_long(self) -> bool:
        return len(self.rows) > MOST_ROWS_UNFILTERED

    @property
    def cells(self) -> list[list[str]]:
        """The rows as text."""
        rows = self.rows.assign(**{title: self.rows[title].map(percentage) for title in self.percent})
        return [list(map(cell_text, row)) for row in rows.itertuples(index=False)]

    @property
    def is_text(self) -> dict[str, bool]:
        """By each column's title."""
        columns = zip(self.rows.columns, *self.cells, strict=True)
        return {title: not all(map(_FIGURES.fullmatch, cells)) for title, *cells in columns}

    @property
    def listing(self) -> dict[str, Any]:
        """What page.js shows. A table on the page can hold a listing for each run, told apart by `name`."""
        columns = [
            _column(values)
            | {"title": title, "filters": title in self.filters, "percent": title in self.percent}
            for title, values in self.rows.head(MOST_ROWS_ON_PAGE).items()
        ]
        return {"label": self.name, "total": len(self.rows), "kept": "the first ones", "columns": columns}

    def csv(self) -> bytes:
        return as_csv(self.rows if self.exact is None else self.exact)


def _column(values: pd.Series) -> dict[str, Any]:
    if values.dtype.kind not in "iuf":
        return {"values": [cell_text(value) for value in values]}
    digits = 3 if values.dtype.kind == "f" else 0
    return {"values": rounded(values.to_numpy(float, na_value=np.nan)), "digits": digits}


def rounded(values: np.ndarray) -> list[float | None]:
    """To the digits that a page can show, with None for a null."""
    return [
        None if not np.isfinite(value) else value if value.is_integer() else float(f"{value:.5g}")
        for value in values.tolist()
    ]


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list | tuple | np.ndarray):
        return "; ".join(map(cell_text, value))
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return MISSING
    return number(value) if isinstance(value, float | np.floating) else printable(str(value))


def as_csv(rows: pd.DataFrame) -> bytes:
    """With all digits. Quoted text cannot be split at a semicolon, and Excel needs the byte order mark."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_csv_cell, row) for row in (rows.columns, *rows.astype(object).to_numpy()))
    return text.getvalue().encode("utf-8-sig")


def _csv_cell(value: Any) -> Any:
    if pd.api.types.is_list_like(value):
        value = cell_text(value)
    if not isinstance(value, str):
        return None if pd.isna(value) else value
    # Tabs and line ends stay, so that an answer reads back as it was written.
    text = re.sub(r"[^\t\r]+|\r(?!\n)", lambda run: printable(run[0]), value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text


def number(value: Any, digits: int = 3) -> str:
    """A figure that `digits` would round to zero gets more of them."""
    if isinstance(value, str | int):
        return str(value)
    if pd.isna(value):
        return MISSING
    return typeset(f"{value:.{digits}f}" if round(value, digits) or not value else wording.number(value))


def percentage(share: Any) -> str:
    return MISSING if pd.isna(share) else number(100 * float(share), 1) + "%"


def typeset(text: str) -> str:
    """With true minus signs."""
    return re.sub(r"(?<![^\s(\[])-(?=\d)", "−", text)


def p_value(p: float | None) -> str:
    if p is None or np.isnan(p):
        return MISSING
    if p < 1e-300:  # it has underflowed, and no p is truly 0
        return "<1e-300"
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}".replace("e-0", "e-")

"""One table, written as CSV for a spreadsheet or as LaTeX for a paper."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..terminal import printable
from .wording import is_number, number, p_value


@dataclass(frozen=True)
class Column:
    title: str
    digits: int = 3
    is_p: bool = False
    share: float | None = None  # of the page's width, for text that wraps

    def show(self, value: Any, *, published: bool = False) -> str:
        """A published figure keeps the paper's own digits."""
        if self.is_p and not isinstance(value, str):
            return p_value(value)
        if published and is_number(value) and not isinstance(value, int):
            return f"{value:.{min(self.digits, 2) if abs(value) > 1 else 2}f}".replace("-", "−")
        return number(value, self.digits)


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    published: Sequence[Sequence[Any]] = ()

    @property
    def shown(self) -> list[list[str]]:
        return [self._show(row, published=False) for row in self.rows]

    @property
    def shown_published(self) -> list[list[str]]:
        return [self._show(row, published=True) for row in self.published]

    def _show(self, row: Sequence[Any], *, published: bool) -> list[str]:
        return [
            column.show(value, published=published) for column, value in zip(self.columns, row, strict=True)
        ]

    def csv(self) -> str:
        """With all digits. Where there are published rows, a last column tells them from ours."""
        rows = [[column.title for column in self.columns], *self.rows, *self.published]
        if self.published:
            sources = ["source", *["measured"] * len(self.rows), *["published"] * len(self.published)]
            rows = [[*row, source] for row, source in zip(rows, sources, strict=True)]
        # Excel needs the byte order mark to read UTF-8. Quoted text cannot be split at a semicolon.
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows([_csv_cell(value) for value in row] for row in rows)
        return "\ufeff" + text.getvalue()


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value if is_number(value) or isinstance(value, bool) else None
    text = printable(value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text

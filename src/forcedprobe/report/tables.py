"""One table, written as CSV for a spreadsheet or as LaTeX for a paper."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..terminal import printable
from .wording import is_number, number, p_value

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be read as its options
    **{character: f"${character}$" for character in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "},
    **{'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "’": "'", "‘": "`", "“": "``", "”": "''"},
    **{"−": "$-$", "–": "--", "—": "---", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "×": r"$\times$"},
    **{
        "§": r"\S{}",
        "ß": r"\ss{}",
        "ø": r"\o{}",
        "æ": r"\ae{}",
        "ł": r"\l{}",
        "…": r"\dots{}",
        "ℓ": r"$\ell$",
    },
    **{"α": r"$\alpha$", "η": r"$\eta$", "κ": r"$\kappa$", "ρ": r"$\rho$", "σ": r"$\sigma$", "τ": r"$\tau$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


@dataclass(frozen=True)
class Column:
    title: str
    digits: int = 3
    is_p: bool = False
    wraps: bool = False

    def show(self, value: Any, *, published: bool = False) -> str:
        """A published figure keeps the paper's own digits."""
        if self.is_p and not isinstance(value, str):
            return p_value(value)
        if published and is_number(value):
            return number(value, min(self.digits, 2) if abs(value) > 1 else 2)
        return number(value, self.digits)


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    published: Sequence[Sequence[Any]] = ()
    environment: str = "tabular"  # LaTeX's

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

    def latex(self) -> str:
        """For \\input, with no float or caption around it."""
        count = len(self.columns)
        sides = "".join(map(self._alignment, range(count)))
        lines = [
            rf"\begin{{{self.environment}}}{{{sides}}}",
            r"\toprule",
            _latex_row([each.title for each in self.columns]),
        ]
        lines += [r"\midrule", *map(_latex_row, self.shown)]
        if self.published:
            heading = rf"\multicolumn{{{count}}}{{l}}{{\emph{{Published, on the paper's own queries}}}} \\"
            lines += [r"\midrule", heading, *map(_latex_row, self.shown_published)]
        lines += [r"\bottomrule", rf"\end{{{self.environment}}}", ""]
        return "\n".join([r"% Use with \usepackage{booktabs,longtable}.", *lines])

    def _alignment(self, index: int) -> str:
        if self.columns[index].wraps:
            return "p{6cm}"
        return "l" if any(isinstance(row[index], str) for row in self.rows) else "r"


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value if is_number(value) or isinstance(value, bool) else None
    text = printable(value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(latex_text, cells)) + r" \\"


def latex_text(text: str) -> str:
    """Plain ASCII that pdflatex sets as this text. A character that it lacks is set as its code point."""
    unjoined = re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", printable(text)))  # or -- becomes a dash
    return "".join("{}" if character == "\0" else _latex_character(character) for character in unjoined)


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"

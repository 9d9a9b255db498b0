"""A table in each of its forms: text for the page, columns for the page's script, CSV and LaTeX."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..claims import wording
from ..text.terminal import printable

MISSING = "—"
MOST_ROWS_UNFILTERED = 25
MOST_ROWS_ON_PAGE = 50_000
_FIGURES = re.compile(r"(?:[\d.,%<+−—() ]|e-|to|of|(?<=\d)[kMBT]){,30}")  # such as "0.83 (0.80 to 0.86)"

_LATEX_SYMBOLS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be read as its options
    **{character: f"${character}$" for character in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "’": "'", "‘": "`", "“": "``", "”": "''"},
    **{"−": "$-$", "–": "--", "—": "---", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "×": r"$\times$"},
    **{"§": r"\S{}", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}", "ł": r"\l{}", "…": r"\dots{}"},
    **{"α": r"$\alpha$", "η": r"$\eta$", "κ": r"$\kappa$", "ρ": r"$\rho$", "σ": r"$\sigma$", "τ": r"$\tau$"},
    **{"ℓ": r"$\ell$", "→": r"$\to$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_END = r" \tabularnewline"
_LETTERS_IN_A_LINE = 52  # of a paper's narrow column, at the size that we set there
_OPENING = [
    r"% Use with \usepackage{booktabs}.",
    r"\par\begingroup\setlength{\parindent}{0pt}\setlength{\parskip}{0pt}",
    r"\ifdim\linewidth<320pt\fontsize{7}{8.5}\tabcolsep=1.5pt",
    r"\else\fontsize{9}{11}\tabcolsep=3pt\fi\selectfont",
    r"\def\_{\textunderscore\allowbreak}",
]

Sections = Mapping[str, Sequence[Sequence[str]]]  # rows, by their heading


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
    published: pd.DataFrame | None = None  # the paper's rows, to set beneath ours
    percent: Sequence[str] = ()

    @property
    def is_long(self) -> bool:
        return len(self.rows) > MOST_ROWS_UNFILTERED and self.published is None

    @property
    def sections(self) -> dict[str, list[list[str]]]:
        """The rows as text, by their heading."""
        shares = {title: self.rows[title].map(percentage) for title in self.percent}
        parts = {"": self.rows.assign(**shares), "Published, on the paper's own queries": self.published}
        return {
            heading: [list(map(cell_text, row)) for row in rows.itertuples(index=False)]
            for heading, rows in parts.items()
            if rows is not None
        }

    @property
    def is_text(self) -> dict[str, bool]:
        """By each column's title. The first names the rows."""
        columns = zip(self.rows.columns, *self.sections[""], strict=True)
        return {
            title: place == 0 or not all(map(_FIGURES.fullmatch, cells))
            for place, (title, *cells) in enumerate(columns)
        }

    @property
    def listing(self) -> dict[str, Any]:
        return listing_of("", self.rows, self.filters, self.percent)

    def csv(self) -> bytes:
        return as_csv(self.rows if self.exact is None else self.exact)


def listing_of(
    label: str, rows: pd.DataFrame, filters: Sequence[str] = (), percent: Sequence[str] = ()
) -> dict[str, Any]:
    """What page.js shows. A table on the page can hold one listing for each run."""
    shown = rows.head(MOST_ROWS_ON_PAGE)
    columns = [
        _column(str(title), values) | {"filters": title in filters, "percent": title in percent}
        for title, values in shown.items()
    ]
    return {"label": label, "total": len(rows), "kept": "the first ones", "columns": columns}


def _column(title: str, values: pd.Series) -> dict[str, Any]:
    if values.dtype.kind not in "iuf":
        return {"title": title, "values": [cell_text(value) for value in values]}
    digits = 3 if values.dtype.kind == "f" else 0
    return {"title": title, "values": rounded(values.to_numpy(float, na_value=np.nan)), "digits": digits}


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
    for row in (rows.columns, *rows.astype(object).itertuples(index=False)):
        writer.writerow(map(_csv_cell, row))
    return text.getvalue().encode("utf-8-sig")


def _csv_cell(value: Any) -> Any:
    if is_number(value) or isinstance(value, bool):
        return value
    if value is None or value is pd.NA or isinstance(value, float):
        return None
    text = cell_text(value)
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def number(value: Any, digits: int = 3) -> str:
    """A figure that `digits` would round to zero gets more of them."""
    if isinstance(value, str | int):
        return str(value)
    if not is_number(value):
        return MISSING
    return typeset(f"{value:.{digits}f}" if round(value, digits) or not value else wording.number(value))


def percentage(share: Any) -> str:
    return number(100 * float(share), 1) + "%" if is_number(share) else MISSING


def typeset(text: str) -> str:
    """With true minus signs."""
    return re.sub(r"(?<![^\s(\[])-(?=\d)", "−", text)


def p_value(p: float | None) -> str:
    if p is None or not is_number(p):
        return MISSING
    if p < 1e-300:  # it has underflowed, and no p is truly 0
        return "<1e-300"
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}".replace("e-0", "e-")


def latex_figures(table: Table) -> str:
    """A name, and then figures, at the width of a line in one column or two. It has no float."""
    is_text, sections = table.is_text, table.sections
    weights = [1.35 if text else 1 for text in list(is_text.values())[1:]]
    shares = [weight / sum(weights) for weight in weights]
    columns = "".join(_latex_column(share, r"\dimexpr\linewidth-\namewidth\relax") for share in shares)
    whole_row = rf"\multicolumn{{{len(is_text)}}}{{{_latex_column(1)}}}"
    flush = [r"\raggedright" if text else r"\raggedleft" for text in list(is_text.values())[1:]]

    def row(name: str, *figures: str) -> str:
        # The array package would set the sides in the preamble, but a paper may not load it.
        cells = (f"{side} {latex_text(cell, 10)}" for side, cell in zip(flush, figures, strict=True))
        return rf"\rowname{{{latex_text(name, 18)}}} {' & '.join(cells)}{_END}"

    lines = [
        *_OPENING,
        r"\ifdim\linewidth<430pt % too narrow for a column of names, so each gets a line",
        rf"\def\namewidth{{2\tabcolsep}}\def\rowname#1{{{whole_row}{{\raggedright#1}}{_END}&}}",
        r"\else\edef\namewidth{\the\dimexpr0.22\linewidth}\def\rowname#1{\raggedright#1&}\fi",
        rf"\begin{{tabular}}{{p{{\dimexpr\namewidth-2\tabcolsep}}{columns}}}",
        r"\toprule",
        row(*is_text),
    ]
    for title, rows in sections.items():
        lines.append(r"\midrule")
        if title:
            lines.append(rf"{whole_row}{{\raggedright\emph{{{latex_text(title)}}}}}{_END}")
        lines += [row(*cells) for cells in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}\par\endgroup", ""])


def latex_prose(shares: Mapping[str, float], sections: Sections) -> str:
    """`shares` has each column's title and width.

    Each row is a table of its own, so that the whole runs on over pages and columns. longtable would
    refuse a paper of two columns.
    """

    def row(cells: Sequence[str], widths: Sequence[float], before: str = "", after: str = "") -> str:
        texts = (
            rf"\raggedright {latex_text(cell, int(width * _LETTERS_IN_A_LINE))}"
            for cell, width in zip(cells, widths, strict=True)
        )
        opening = rf"\begin{{tabular}}{{{''.join(map(_latex_column, widths))}}}{before}"
        return f"{opening}\n{' & '.join(texts)}{_END}{after}\n" + r"\end{tabular}\par\nointerlineskip"

    widths = list(shares.values())
    lines = [*_OPENING, row(list(shares), widths, before=r"\toprule")]
    for title, rows in sections.items():
        if rows:
            lines.append(r"\nobreak" * (len(lines) == len(_OPENING) + 1) + r"{\itshape")
            lines.append(row([title], [1], before=r"\midrule") + r"}\nobreak")
            lines += [row(cells, widths, after=r"\addlinespace[2pt]") for cells in rows]
    return "\n".join([*lines, r"\nobreak\hrule height\heavyrulewidth width\linewidth\endgroup", ""])


def latex_text(text: str, longest_word: int = 21) -> str:
    """Plain ASCII that pdflatex sets as this text. A character that it lacks is set as its code point."""
    words = re.split("[ \n]", unicodedata.normalize("NFC", printable(text)))
    return " ".join(_word(word, longest_word) for word in words)


def _latex_column(share: float, width: str = r"\linewidth") -> str:
    return rf"p{{\dimexpr{share - 0.001:.3f}{width}-2\tabcolsep}}"


def _word(word: str, longest: int) -> str:
    """TeX would not break a long name, so it may break anywhere, though at a higher price than at a space."""
    characters = list(map(_character, word))
    if any(sum(map(_letter_widths, piece)) > longest for piece in word.split("_")):
        return r"\penalty500{}".join(characters)
    return re.sub("-(?=-)", "-{}", "".join(characters)) if "--" in word else "".join(characters)


def _letter_widths(character: str) -> float:
    if "U+" in _character(character):
        return 10
    return 1.5 if character.isupper() or character in "mw%&#@=+" else 1


def _character(character: str) -> str:
    if character in _LATEX_SYMBOLS or character.isascii():
        return _LATEX_SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"

"""Tables for \\input into a paper. Columns are shares of the line's width, so no text can overrun it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from ..terminal import printable
from .tables import Column, Table

_SYMBOLS = {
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
_LONGEST_WORD = 21
_END = r" \tabularnewline"

Sections = Mapping[str, Sequence[Sequence[str]]]  # rows, by their heading


def paper_table(table: Table) -> str:
    """With no float or caption around it."""
    sections = {"": table.shown, "Published, on the paper's own queries": table.shown_published}
    return _table("tabular", table.columns, sections, after_head="")


def long_table(columns: Sequence[Column], sections: Sections) -> str:
    """It runs on over pages, with its head on each."""
    return _table("longtable", columns, sections, after_head=r"\endhead")


def latex_text(text: str) -> str:
    """Plain ASCII that pdflatex sets as this text. A character that it lacks is set as its code point."""
    return " ".join(map(_word, re.split("[ \n]", unicodedata.normalize("NFC", printable(text)))))


def _table(environment: str, columns: Sequence[Column], sections: Sections, after_head: str) -> str:
    figures = max(1, sum(not each.share for each in columns))
    rest = (1 - sum(each.share or 0 for each in columns)) / figures

    def row(cells: Sequence[str]) -> str:
        # The array package would do this in the preamble, but a paper may not load it.
        flush = (r"\raggedright" if each.share else r"\raggedleft" for each in columns)
        return (
            " & ".join(f"{side} {latex_text(cell)}" for side, cell in zip(flush, cells, strict=True)) + _END
        )

    lines = [
        r"% Use with \usepackage{booktabs,longtable}.",
        r"\begingroup\small\setlength{\tabcolsep}{3pt}\setlength{\parindent}{0pt}",
        rf"\begin{{{environment}}}{{{''.join(_paragraph(each.share or rest) for each in columns)}}}",
        r"\toprule",
        row([each.title for each in columns]) + after_head,
    ]
    for title, rows in sections.items():
        heading = (
            rf"\multicolumn{{{len(columns)}}}{{{_paragraph(1)}}}{{\raggedright\emph{{{latex_text(title)}}}}}"
        )
        lines += [r"\midrule", *[heading + r" \\*"] * bool(title), *map(row, rows)] if rows else []
    return "\n".join([*lines, r"\bottomrule", rf"\end{{{environment}}}\endgroup", ""])


def _paragraph(share: float) -> str:
    return rf"p{{\dimexpr{share - 0.001:.3f}\linewidth-2\tabcolsep}}"


def _word(word: str) -> str:
    """TeX would not break a long name, so it may break anywhere, though at a higher price than at a space."""
    characters = list(map(_character, word))
    if len(word) + 7 * sum("U+" in each for each in characters) > _LONGEST_WORD:
        return r"\penalty500{}".join(characters)
    return re.sub("-(?=-)", "-{}", "".join(characters)) if "--" in word else "".join(characters)


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"

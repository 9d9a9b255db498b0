"""Tables for pdflatex, which need only booktabs and fit a paper of one column or two."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from ..text.terminal import printable
from .tables import Table

Sections = list[tuple[str, list[list[str]]]]  # each a heading, and rows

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
_LETTERS_IN_A_LINE = 52  # of a paper's narrow column, at the size that we set there
_OPENING = [
    r"% Use with \usepackage{booktabs}.",
    r"\par\begingroup\setlength{\parindent}{0pt}\setlength{\parskip}{0pt}",
    r"\ifdim\linewidth<320pt\fontsize{7}{8.5}\tabcolsep=1.5pt",
    r"\else\fontsize{9}{11}\tabcolsep=3pt\fi\selectfont",
    r"\def\_{\textunderscore\allowbreak}",
]


def latex_figures(table: Table) -> str:
    """Names, and then figures. Where a line is too short for both, each name gets a line of its own."""
    widths = {title: 1.35 if is_text else 1 for title, is_text in table.is_text.items()}
    name, figures = next(iter(widths)), [title for title, width in widths.items() if width == 1]
    wide = latex_table(widths | {name: 0.3 * len(widths)}, [("", table.cells)], figures)
    del widths[name]
    by_name = [(first, [rest]) for first, *rest in table.cells]
    return f"\\ifdim\\linewidth<430pt\n{latex_table(widths, by_name, figures)}\\else\n{wide}\\fi\n"


def latex_table(widths: Mapping[str, float], sections: Sections, figures: Sequence[str] = ()) -> str:
    """`widths` are relative, by each column's title. The columns among `figures` are set flush right.

    Each row is a table of its own, so that the whole runs on over pages and columns. longtable would
    refuse a paper of two columns.
    """

    def row(cells: Sequence[str], widths: Mapping[str, float], before: str = "", after: str = "") -> str:
        columns, texts = "", []
        for cell, (title, width) in zip(cells, widths.items(), strict=True):
            share = width / sum(widths.values())
            columns += rf"p{{\dimexpr{share - 0.001:.3f}\linewidth-2\tabcolsep}}"
            flush = r"\raggedleft" if title in figures else r"\raggedright"
            texts.append(f"{flush} {latex_text(cell, max(10, int(share * _LETTERS_IN_A_LINE)))}")
        body = " & ".join(texts) + rf" \tabularnewline{after}"
        return f"\\begin{{tabular}}{{{columns}}}{before}\n{body}\n\\end{{tabular}}\\par\\nointerlineskip"

    lines = [*_OPENING, row(list(widths), widths, r"\toprule", r"\midrule") + r"\nobreak"]
    for heading, rows in sections:
        if heading:
            lines.append(r"{\itshape" + row([heading], {"": 1}, r"\addlinespace[2pt]") + r"}\nobreak")
        lines += [row(cells, widths, after=r"\addlinespace[2pt]") for cells in rows]
    return "\n".join([*lines, r"\nobreak\hrule height\heavyrulewidth width\linewidth\endgroup", ""])


def latex_text(text: str, longest_word: int = 21) -> str:
    """Plain ASCII that pdflatex sets as this text. A character that it lacks is set as its code point."""
    words = re.split("[ \n]", unicodedata.normalize("NFC", printable(text)))
    return " ".join(_word(word, longest_word) for word in words)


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

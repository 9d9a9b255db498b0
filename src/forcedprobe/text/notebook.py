"""How a result looks at the end of a notebook's cell."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

from .terminal import printable
from .wording import as_text

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS = 60
# MathJax 2 and 3 leave these classes alone, so that "$5 or $6" does not become a formula.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def notebook_html(headline: str, *parts: "str | DataFrame") -> str:
    """For `_repr_html_`: a bold headline, then paragraphs and tables in order. All text stays text."""
    body = [f"<p><strong>{escape(headline)}</strong></p>"]
    for part in parts:
        if len(part):
            body.append(_paragraph(part) if isinstance(part, str) else _table(part))
    return printable(without_formulas("".join(body)))


def without_formulas(html: str) -> str:
    return f'<div class="{_NO_FORMULAS}">{html}</div>'


class Summarized:
    """A result that says the same in a terminal and in a notebook."""

    def blocks(self) -> Iterable[Any]:
        """The answer, and then paragraphs and tables."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return notebook_html(*self.blocks())


def _paragraph(text: str) -> str:
    return "<p>" + escape(text).replace("\n", "<br>") + "</p>"


def _table(table: "DataFrame") -> str:
    """An index is shown where it has a name or holds text, and left out where it only counts rows."""
    has_labels = any(table.index.names) or table.index.dtype.kind != "i"
    shown = table.head(MOST_ROWS).to_html(index=has_labels, na_rep="", float_format=_number, border=0)
    if len(table) > MOST_ROWS:
        return shown + _paragraph(f"The first {MOST_ROWS} of {len(table):,} rows.")
    return shown


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

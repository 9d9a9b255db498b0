"""A reply with its sentences and weakest words highlighted, as HTML that needs no style sheet."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from ..text.notebook import without_formulas
from ..text.terminal import printable

UNCHECKED = "unchecked: the fit graded only the first sentence of each reply"

# Each differs in more than colour. None has padding, which would part the letters of a joined script.
_STYLES = {
    "trusted": "background:#dcedf8;text-decoration:underline #0072b2",
    "doubtful": "background:#fde7d7;text-decoration:underline wavy #b84e00",
    "unchecked": "background:#eceef0;text-decoration:underline dotted #59636e",
    "weakest": "background:#f7b980;font-weight:700;outline:1px solid #b84e00",
}
_BLOCK = "white-space:pre-wrap;overflow-wrap:anywhere;unicode-bidi:plaintext;text-align:start"
_SPACING = "line-height:1.8;text-underline-offset:4px"


def reply_html(prompt: str, answer: str, sentences: Iterable[Any], footer: str) -> str:
    """`sentences` are verdicts, or rows of their table. All text stays text, in its own direction."""
    body, end = "", 0
    for each in sentences:
        kind = "trusted" if each.trusted else "unchecked" if each.reason == UNCHECKED else "doubtful"
        title = each.reason if kind == "unchecked" else f"p_right {each.p_right:.2f}. {each.reason}"
        words = _inert(answer[each.start : each.end])
        if kind == "doubtful":
            weakest = _span("weakest", _inert(answer[each.doubt_start : each.doubt_end]), title)
            before, after = answer[each.start : each.doubt_start], answer[each.doubt_end : each.end]
            words = _inert(before) + weakest + _inert(after)
        body += _inert(answer[end : each.start]) + _span(kind, words, title)
        end = each.end
    blocks = {
        "margin-top:10px;font-weight:600": _inert(prompt),
        _SPACING: body + _inert(answer[end:]),
        "font-size:90%;opacity:.75": _inert(footer),
    }
    return "".join(f'<div dir="auto" style="{_BLOCK};{look}">{html}</div>' for look, html in blocks.items())


def legend_html(replies: Sequence[str]) -> str:
    """A sample of each kind of highlight that these replies have."""
    samples = (
        _span(kind, "weakest words" if kind == "weakest" else f"{kind} sentence", kind)
        for kind in _STYLES
        if any(f'data-kind="{kind}"' in reply for reply in replies)
    )
    return f'<p style="{_SPACING}">{" &ensp; ".join(samples)}</p>'


def for_a_notebook(replies: Sequence[str]) -> str:
    return without_formulas(legend_html(replies) + "".join(replies))


def _span(kind: str, html: str, title: str) -> str:
    style = f"color:#111;{_STYLES[kind]}"
    return f'<span data-kind="{kind}" title="{_inert(title)}" style="{style}">{html}</span>'


def _inert(text: str) -> str:
    return escape("\t".join(map(printable, text.replace("\r\n", "\n").split("\t"))))

"""Text with its sentences and words highlighted, as HTML that needs no style sheet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby, pairwise
from typing import Literal

from .terminal import printable

Kind = Literal["trusted", "doubtful", "unchecked", "weakest"]

# Each differs in more than colour. None has padding, which would part the letters of a joined script.
_STYLES: dict[Kind, str] = {
    "trusted": "color:#111;background:#dcedf8;text-decoration:underline #0072b2",
    "doubtful": "color:#111;background:#fde7d7;text-decoration:underline wavy #b84e00",
    "unchecked": "color:#111;background:#eceef0;text-decoration:underline dotted #59636e",
    "weakest": "color:#111;background:#f7b980;font-weight:700;outline:1px solid #b84e00",
}
_BLOCK = "white-space:pre-wrap;overflow-wrap:anywhere;unicode-bidi:plaintext;text-align:start"


@dataclass(frozen=True)
class Highlight:
    """`text[start:end]`: a sentence, or the weakest words within one. `title` shows under the pointer."""

    start: int
    end: int
    kind: Kind
    title: str = ""


@dataclass(frozen=True)
class Passage:
    heading: str
    text: str
    highlights: Sequence[Highlight]
    footer: str = ""


def highlighted(text: str, highlights: Sequence[Highlight]) -> str:
    """A block of HTML in which all text stays text, with its line breaks and its own direction."""
    words = [highlight for highlight in highlights if highlight.kind == "weakest"]
    sentences = [highlight for highlight in highlights if highlight.kind != "weakest"]
    cuts = sorted({0, len(text), *(cut for each in highlights for cut in (each.start, each.end))})
    html = []
    for sentence, pieces in groupby(pairwise(cuts), lambda piece: _covering(piece[0], sentences)):
        inner = (_span(_covering(start, words), _inert(text[start:end])) for start, end in pieces)
        html.append(_span(sentence, "".join(inner)))
    return f'<div dir="auto" style="{_BLOCK};line-height:1.8;text-underline-offset:4px">{"".join(html)}</div>'


def passage_html(passage: Passage) -> str:
    heading = f'<div dir="auto" style="{_BLOCK};font-weight:600">{_inert(passage.heading)}</div>'
    footer = f'<div dir="auto" style="{_BLOCK};font-size:90%;opacity:.75">{_inert(passage.footer)}</div>'
    return (
        f'<div style="margin:10px 0">{heading}{highlighted(passage.text, passage.highlights)}{footer}</div>'
    )


def legend_html(passages: Iterable[Passage]) -> str:
    """A sample of each kind of highlight that these passages have."""
    used = {highlight.kind for passage in passages for highlight in passage.highlights}
    samples = (
        _span(Highlight(0, 0, kind), "weakest words" if kind == "weakest" else f"{kind} sentence")
        for kind in _STYLES
        if kind in used
    )
    return f'<p style="line-height:1.8;text-underline-offset:4px">{" &ensp; ".join(samples)}</p>'


def _covering(offset: int, highlights: Sequence[Highlight]) -> Highlight | None:
    return next((each for each in highlights if each.start <= offset < each.end), None)


def _span(highlight: Highlight | None, html: str) -> str:
    if highlight is None:
        return html
    title = _inert(highlight.title or highlight.kind)
    return (
        f'<span data-kind="{highlight.kind}" title="{title}" style="{_STYLES[highlight.kind]}">{html}</span>'
    )


def _inert(text: str) -> str:
    return escape("\t".join(map(printable, text.replace("\r\n", "\n").split("\t"))))

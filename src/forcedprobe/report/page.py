"""A page that needs no other file and no network, in the look that all our pages share."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from ..text.paths import without_paths
from ..text.terminal import printable
from ..version import __version__
from .publishing import PAGE, publish
from .tables import Table, number, typeset

if TYPE_CHECKING:
    from .charts import Chart

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("query_charts.js", "page.js")
_MEDIA = {".png": "image/png", ".pdf": "application/pdf", ".csv": "text/csv", ".tex": "application/x-tex"}


@dataclass(frozen=True)
class Replies:
    """Each as HTML, under a legend. The page shows the first ten, and folds the rest away."""

    caption: str
    legend: str
    items: Sequence[str]


@dataclass(frozen=True)
class Section:
    """Among `parts`, a string is a paragraph and a mapping is a list of terms."""

    heading: str
    parts: Sequence["str | Mapping[str, str] | Chart | Table | Replies"]


def write_page(
    out: Path,
    *,
    title: str,
    answer: str,
    detail: str = "",
    warnings: Sequence[str] = (),
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
    files: Mapping[str, bytes] | None = None,
) -> Path:
    """Write index.html, each figure and table as a file, and `files`: all or none. Returns the page.

    Warnings and notes follow the first chart, and a flag beside the answer counts the warnings. In these
    and in paragraphs, text between backticks is shown as code.
    """
    from .charts import Chart
    from .exporting import export

    parts = [part for section in sections for part in section.parts]
    figures, written = export(part for part in parts if isinstance(part, Chart))
    written |= {f"tables/{part.name}.csv": part.csv() for part in parts if isinstance(part, Table)}
    content = {"title": title, "answer": answer, "detail": detail, "sections": sections, "figures": figures}
    return publish_page("sections.html", out, {**(files or {}), **written}, warnings, notes, **content)


def publish_page(
    template: str,
    out: Path,
    files: Mapping[str, bytes],
    warnings: Iterable[str],
    notes: Iterable[str],
    **content: Any,
) -> Path:
    """Write `files`, and a page from which they can be downloaded. Its caveats name no private path."""
    for name, caveats in (("warnings", warnings), ("notes", notes)):
        content[name] = list(dict.fromkeys(map(without_paths, caveats)))
    page = _environment().get_template(template).render(content, files=files)
    return publish({**files, PAGE: page.encode()}, out)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        data_url=_data_url, prose=_prose, number=number, printable=printable, typeset=typeset
    )
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    environment.globals |= {
        "version": __version__,
        "style": Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        "script": Markup(script),
        "script_hash": _base64(hashlib.sha256(script.encode()).digest()),
    }
    return environment


def _inert(value: Any) -> Any:
    """Escaping leaves control characters, and those that reverse the text after them."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _data_url(content: bytes, name: str) -> Markup:
    return Markup(f"data:{_MEDIA[Path(name).suffix]};base64,{_base64(content)}")


def _base64(content: bytes) -> Markup:
    return Markup(base64.b64encode(content).decode())

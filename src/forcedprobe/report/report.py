"""The report: one self-contained page, with its figures and tables also as files."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..judging.wording import number, with_interval
from ..terminal import printable
from ..version import __version__
from . import paper_tables, verdict_tables
from .gallery import pictures
from .publishing import publish
from .query_data import MOST_ROWS, query_data
from .subjects import MOST_DRAWN_CATEGORIES, Entry, by_label, lead_entries, open_subjects
from .wording import p_value, parameter_count, typeset

_HERE = Path(__file__).parent
_PAPER_TABLES = (paper_tables.models, paper_tables.geometry, paper_tables.commitment, paper_tables.attention)


def write_report(verdicts: Sequence[Entry], out: Path) -> Path:
    """Write index.html, figures/ and tables/ into `out`, from verdicts.json's entries. Returns the page."""
    subjects, problems = open_subjects(verdicts, out)
    figures = pictures(subjects)
    tables = [build(subjects) for build in _PAPER_TABLES] if subjects else []
    entries = by_label(verdicts)
    leads = [entry for own in entries.values() for entry in lead_entries(own).values()]
    script = (_HERE / "report.js").read_text("utf-8")
    page = _template().render(
        version=__version__,
        verdicts=verdicts,
        entries=entries,
        leads=leads,
        subjects=subjects,
        problems=problems,
        figures=figures,
        tables={table.name: table for table in tables},
        queries=[query_data(subject, MOST_ROWS // len(subjects)) for subject in subjects],
        most_categories=MOST_DRAWN_CATEGORIES,
        style=Markup((_HERE / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )

    data = [
        verdict_tables.claims(verdicts),
        verdict_tables.controls(verdicts),
        verdict_tables.curves(subjects),
    ]
    brief = verdict_tables.claims_in_brief(leads)
    texts = {"index.html": page}
    texts |= {f"tables/{table.name}.csv": table.csv() for table in (*tables, *data)}
    texts |= {f"tables/{table.name}.tex": table.latex() for table in (*tables, brief)}
    files = {name: text.encode() for name, text in texts.items()}
    for name, picture in figures.items():
        files |= {f"figures/{name}.png": picture.png, f"figures/{name}.pdf": picture.pdf}
    return publish(files, out)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "base64": _base64,
        "number": number,
        "p_value": p_value,
        "parameter_count": parameter_count,
        "typeset": typeset,
        "verdict_word": verdict_tables.verdict_word,
        "with_interval": with_interval,
    }
    return environment.get_template("report.html")


def _inert(value: Any) -> Any:
    """Escaping leaves control characters, and those that reverse the text after them."""
    if type(value) is str and not value.isprintable():
        return printable(value)
    return "" if value is None else value


def _base64(content: bytes) -> Markup:
    return Markup(base64.b64encode(content).decode())

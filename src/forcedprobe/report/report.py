"""The report on judged runs: one page, with its verdicts, figures and tables also as files."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..claims import wording as claim_words
from ..claims.engine import Verdicts
from ..claims.subjects import Subject
from ..claims.summary import sentences
from ..claims.verdicts import UNTRAINED
from ..data.audit import audit_queries
from ..data.query import Query
from ..scorecard.card import Scorecard
from ..scorecard.score import interval_words
from ..scorecard.summary import KEY
from ..storage.run import Run
from ..text.paths import without_paths
from ..text.terminal import parameter_count
from . import paper, run_tables
from .page import render
from .publishing import PAGE, VERDICTS, publish
from .tables import as_csv, latex_figures
from .views import MOST_DRAWN_CATEGORIES, Grid, RunView, cause, outcome, views_of

_DRAWN = "figures/drawn.json"  # the figures as the page shows them, and a fingerprint of their making
_CURVES = "tables/curves.csv"


def write_report(verdicts: Verdicts, out: Path, warnings: Sequence[str] = ()) -> Path:
    """Write index.html, verdicts.json, figures/ and tables/ into `out`. Returns the page.

    `warnings` are those that the caller printed, and that the runs do not hold.
    """
    subjects = [model.subject for model in verdicts.models if model.subject]
    cards = {subject.label: card for subject in subjects if (card := subject.scorecard)}
    views, files = views_of(verdicts), {VERDICTS: verdicts.to_json(out)}
    figures, drawn = _figures(views, files[VERDICTS], out)
    tables = paper.tables(views)
    for table in tables:
        files[f"tables/{table.name}.csv"] = table.csv()
        files[f"tables/{table.name}.tex"] = latex_figures(table).encode()
    data = {"claims": run_tables.claims(verdicts), "controls": run_tables.controls(verdicts)}
    if cards:
        data |= {"scores": run_tables.scores(cards), "facts": run_tables.all_facts(cards)}
    files |= drawn | {f"tables/{name}.csv": as_csv(rows) for name, rows in data.items()}
    files["tables/claims.tex"] = run_tables.claims_in_latex(verdicts).encode()

    content = {
        "models": verdicts.models,
        "subjects": subjects,
        "cards": cards,
        "relations": {label: run_tables.relations(card) for label, card in cards.items()},
        "facts": [run_tables.fact_listing(label, card) for label, card in cards.items()],
        "warnings": [*_warnings(subjects), *map(without_paths, warnings)],
        "notes": _by_whom({subject.label: _notes(subject, cards.get(subject.label)) for subject in subjects}),
        "scorecard_key": KEY,
        "interval_words": interval_words,
        "grid": Grid.of(verdicts),
        "views": views,
        "tables": tables,
        "queries": [run_tables.query_listing(view, run_tables.MOST_QUERIES // len(views)) for view in views],
        "most_categories": MOST_DRAWN_CATEGORIES,
        "UNTRAINED": UNTRAINED,
        "sentences": sentences,
        "parameter_count": parameter_count,
        "claim_words": claim_words,
        "cause": cause,
        "outcome": outcome,
    }
    return publish(files | {PAGE: render("report.html", files, figures, content)}, out)


def _warnings(subjects: Sequence[Subject]) -> Iterator[str]:
    """Whoever is sent the page never sees the terminal."""
    yield from _by_whom({subject.label: subject.warnings for subject in subjects})
    by_queries = {subject.run.info["queries"]["hash"]: subject for subject in subjects}
    if len(by_queries) > 1:
        yield "The runs used different queries, so a difference between them may not be the models'."
    for subject in by_queries.values():
        whose = f"The queries of {subject.label}" if len(by_queries) > 1 else "The queries"
        yield from (f"{whose}: {warning}" for warning in subject.run.info.get("query_warnings", ()))
        for finding in audit_queries(_queries_of(subject.run)):
            yield f"{whose}: {finding.title} ({len(finding.cases)}). For example: {finding.cases[0]}"


def _notes(subject: Subject, card: Scorecard | None) -> list[str]:
    return [*subject.run.info["notes"], *(card.notes if card else ())]


def _by_whom(remarks: Mapping[str, Sequence[str]]) -> list[str]:
    """Each remark once, after the names of the models that it is about."""
    models: dict[str, list[str]] = {}
    for label, own in remarks.items():
        for remark in dict.fromkeys(own):
            models.setdefault(remark, []).append(label)
    return [f"{', '.join(labels)}: {remark}" for remark, labels in models.items()]


def _queries_of(run: Run) -> list[Query]:
    texts = run.queries[["prompt", "correct", "incorrect", "id", "category", "domain", "group"]]
    keywords = zip(run.queries["deep_keywords"], run.queries["surface_keywords"], strict=True)
    return [
        Query(**fields, deep_keywords=tuple(deep), surface_keywords=tuple(surface))
        for fields, (deep, surface) in zip(texts.to_dict("records"), keywords, strict=True)
    ]


def _figures(views: Sequence[RunView], verdicts: bytes, out: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the page shows, and the files. They are the last report's if they would come out the same."""
    if not views:
        return {}, {}
    recipe = _recipe(views, verdicts)
    with suppress(OSError, ValueError, KeyError):
        saved = json.loads((out / _DRAWN).read_bytes())
        names = [f"figures/{name}.{suffix}" for name in saved["figures"] for suffix in ("png", "pdf")]
        files = {name: (out / name).read_bytes() for name in (*names, _CURVES)}
        if saved["fingerprint"] == _fingerprint(recipe, saved["figures"], files.values()):
            return saved["figures"], files | {_DRAWN: (out / _DRAWN).read_bytes()}

    # Importing matplotlib takes longer than all the rest of an unchanged report.
    from .exporting import export
    from .figures import charts_of
    from .lettering import spelt

    figures, files = {}, {}
    for chart in charts_of(views):
        figures[chart.name], exported = export(chart)
        files |= exported
    files[_CURVES] = as_csv(run_tables.curves(views))
    shown = json.dumps(figures, ensure_ascii=False)
    if spelt(shown).count("[U+") == shown.count("[U+"):  # or else a missing font may be there next time
        saved = {"fingerprint": _fingerprint(recipe, figures, files.values()), "figures": figures}
        files[_DRAWN] = json.dumps(saved).encode()
    return figures, files


def _recipe(views: Sequence[RunView], verdicts: bytes) -> bytes:
    """A hash of all that figures are made from: the runs, the verdicts, our code and the libraries."""
    digest = hashlib.sha256(verdicts + _code())
    for view in (view for trained in views for view in (trained, trained.untrained) if view):
        run = view.run
        digest.update(repr([view.label, view.subject.domains, run.info]).encode())
        for table in (
            run.table,
            run.probe_scores,
            run.transfer_scores,
            run.queries[["id", "category", "domain", "group"]],
        ):
            digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.digest()


@cache
def _code() -> bytes:
    package = Path(__file__).parents[1]
    sources = [file.read_bytes() for file in sorted([*package.rglob("*.py"), *package.rglob("*.toml")])]
    libraries = repr([version(library) for library in ("matplotlib", "numpy", "scipy")])
    return hashlib.sha256(b"".join([*sources, libraries.encode()])).digest()


def _fingerprint(recipe: bytes, figures: dict[str, Any], files: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join([recipe, json.dumps(figures).encode(), *files])).hexdigest()

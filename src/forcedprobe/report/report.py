"""The report on judged runs: one page, with its verdicts, figures and tables also as files."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from ..claims import summary
from ..claims import wording as claim_words
from ..claims.engine import Verdicts
from ..claims.subjects import Subject
from ..claims.verdicts import UNTRAINED
from ..data.audit import audit_queries
from ..data.query import Query
from ..scorecard.score import interval_words
from ..scorecard.summary import KEY
from . import paper, run_tables
from .latex import latex_figures
from .page import publish_page
from .publishing import VERDICTS
from .tables import as_csv
from .views import MOST_DRAWN_CATEGORIES, Grid, RunView, views_of, with_copies

_DRAWN = "figures/drawn.json"  # the figures as the page shows them, and a hash of their recipe
_CURVES = "tables/curves.csv"


def write_report(verdicts: Verdicts, out: Path, warnings: Sequence[str] = ()) -> Path:
    """Write index.html, verdicts.json, figures/ and tables/ into `out`. Returns the page.

    `warnings` are those that the caller printed, and that the runs do not hold.
    """
    subjects = [model.subject for model in verdicts.models if model.subject]
    accounts = {model.label: summary.Account(model) for model in verdicts.models}
    cards = {label: said.card for label, said in accounts.items() if said.card}
    views, files = views_of(verdicts), {VERDICTS: verdicts.to_json(out)}
    figures, drawn = _figures(views, files[VERDICTS], out)
    tables = paper.tables(views)
    for table in tables:
        files[f"tables/{table.name}.csv"] = table.csv()
        files[f"tables/{table.name}.tex"] = latex_figures(table).encode()
    data = {"claims": verdicts.table, "controls": run_tables.controls(verdicts)}
    facts = {label: run_tables.facts(card) for label, card in cards.items()}
    if cards:
        data["scores"] = run_tables.scores(cards)
        data["facts"] = pd.concat(facts, names=["model"]).reset_index(0)
    files |= drawn | {f"tables/{name}.csv": as_csv(rows) for name, rows in data.items()}
    files["tables/claims.tex"] = run_tables.claims_in_latex(verdicts).encode()

    content = {
        "models": verdicts.models,
        "subjects": subjects,
        "cards": cards,
        "relations": {label: run_tables.relations(card) for label, card in cards.items()},
        "facts": [run_tables.fact_listing(label, rows) for label, rows in facts.items()],
        "figures": figures,
        "scorecard_key": KEY,
        "interval_words": interval_words,
        "grid": Grid(verdicts),
        "views": views,
        "tables": tables,
        "queries": [run_tables.query_listing(view, run_tables.MOST_QUERIES // len(views)) for view in views],
        "most_categories": MOST_DRAWN_CATEGORIES,
        "UNTRAINED": UNTRAINED,
        "accounts": accounts,
        "summary": summary,
        "claim_words": claim_words,
    }
    own = _by_whom({label: said.warnings for label, said in accounts.items()})
    notes = _by_whom({label: said.notes for label, said in accounts.items()})
    warnings = [*own, *_query_warnings(subjects), *warnings]
    return publish_page("report.html", out, files, warnings, notes, **content)


def _query_warnings(subjects: Sequence[Subject]) -> Iterator[str]:
    """Whoever is sent the page never saw what was printed when the queries were read."""
    by_queries = {subject.run.record.queries.hash: subject for subject in subjects}
    if len(by_queries) > 1:
        yield "The runs used different queries, so a difference between them may not be the models'."
    for subject in by_queries.values():
        whose = f"The queries of {subject.label}" if len(by_queries) > 1 else "The queries"
        yield from (f"{whose}: {warning}" for warning in subject.run.record.query_warnings)
        rows = subject.run.queries.filter([field.name for field in fields(Query)])
        queries = rows.map(lambda cell: tuple(cell) if is_list_like(cell) else cell).to_dict("records")
        for title, cases in audit_queries([Query(**row) for row in queries]).items():
            yield f"{whose}: {title} ({len(cases)}). For example: {cases[0]}"


def _by_whom(remarks: Mapping[str, Sequence[str]]) -> list[str]:
    """Each remark once, after the names of the models that it is about."""
    models: dict[str, list[str]] = {}
    for label, own in remarks.items():
        for remark in dict.fromkeys(own):
            models.setdefault(remark, []).append(label)
    return [f"{', '.join(labels)}: {remark}" for remark, labels in models.items()]


def _figures(views: Sequence[RunView], verdicts: bytes, out: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the page shows, and the files. They are the last report's if they would come out the same.

    A file that was edited since is no risk, because `publish` then refuses.
    """
    if not views:
        return {}, {}
    recipe = _recipe(views, verdicts)
    with suppress(OSError, ValueError, KeyError):
        saved = json.loads((out / _DRAWN).read_bytes())
        if saved["recipe"] == recipe:
            names = [f"figures/{name}.{suffix}" for name in saved["figures"] for suffix in ("png", "pdf")]
            return saved["figures"], {name: (out / name).read_bytes() for name in (*names, _CURVES, _DRAWN)}

    # Importing matplotlib takes longer than all the rest of an unchanged report.
    from .exporting import export
    from .figures import charts_of
    from .lettering import spelt

    figures, files = export(charts_of(views))
    files[_CURVES] = as_csv(run_tables.curves(views))
    drawn = json.dumps({"recipe": recipe, "figures": figures}, ensure_ascii=False)
    if spelt(drawn).count("[U+") == drawn.count("[U+"):  # or else a missing font may be there next time
        files[_DRAWN] = drawn.encode()
    return figures, files


def _recipe(views: Sequence[RunView], verdicts: bytes) -> str:
    """A hash of all that figures are made from: the runs, the verdicts, our code and the libraries."""
    sources = sorted(file for kind in ("py", "toml") for file in Path(__file__).parents[1].rglob(f"*.{kind}"))
    libraries = " ".join(map(version, ("matplotlib", "numpy", "scipy")))
    digest = hashlib.sha256(b"".join([verdicts, libraries.encode(), *map(Path.read_bytes, sources)]))
    for run in (view.run for view in with_copies(views)):
        digest.update(repr(run.info).encode())
        for table in (run.table, run.probe_scores, run.transfer_scores):
            digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.hexdigest()

"""The verdicts, their controls and the plotted curves, as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..judging.wording import VERDICTS
from .subjects import Entry, Subject
from .tables import Column, Table
from .wording import interval


def verdict_word(entry: Entry) -> str:
    return "error" if entry["outcome"] == "error" else VERDICTS[entry["holds"]]


def _estimate(part: dict[str, Any]) -> list[Any]:
    return [
        part.get("figure"),
        part.get("observed"),
        *(part.get("interval") or [None, None]),
        part.get("layer"),
    ]


def _columns(titles: str) -> list[Column]:
    return [Column(title) for title in titles.split()]


def claims(verdicts: Sequence[Entry]) -> Table:
    rest = "n groups paper outcome predicted borderline baseline control reason"
    rows = [
        [entry["label"], entry["claim"], entry["category"], verdict_word(entry), *_estimate(entry)]
        + [entry.get(key) for key in rest.split()]
        for entry in verdicts
    ]
    return Table(
        "claims", "", _columns(f"model claim category verdict figure observed low high layer {rest}"), rows
    )


def claims_in_brief(leads: Sequence[Entry]) -> Table:
    """Few enough columns for a page."""
    rows = [
        [
            *(each["label"], each["claim"], each["category"] or ""),
            *(
                each.get("observed"),
                interval(each.get("interval")),
                each.get("control") or verdict_word(each),
            ),
        ]
        for each in leads
    ]
    columns = [Column(title) for title in ("Model", "Claim", "Category", "Figure", "95% interval")]
    return Table(
        "claims", "", [*columns, Column("Verdict and controls", wraps=True)], rows, environment="longtable"
    )


def controls(verdicts: Sequence[Entry]) -> Table:
    rows = [
        [
            *map(entry.get, ("label", "claim", "category")),
            *map(control.get, ("control", "survives", "words")),
            *_estimate(part),
            part.get("p"),
        ]
        for entry in verdicts
        for control in entry.get("controls") or []
        for part in control.get("parts") or [{}]
    ]
    titles = "model claim category control survives words figure observed low high layer p"
    return Table("controls", "", _columns(titles), rows)


def curves(subjects: Sequence[Subject]) -> Table:
    """Every curve that has been drawn."""
    rows = []
    for subject in (each for pair in subjects for each in (pair, pair.untrained) if each):
        for (measure, category), trace in sorted(subject.traces.items()):
            if trace:
                band = np.full((2, len(trace.mean)), np.nan) if trace.band is None else trace.band
                values = np.column_stack([trace.depth, trace.mean, *band]).round(6).tolist()
                rows += [[subject.label, measure, category, layer, *row] for layer, row in enumerate(values)]
    return Table("curves", "", _columns("model measure category layer depth mean low high"), rows)

"""A run as the report sees it: the queries that were judged, their curves and their verdicts."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ForcedProbeError
from ..inputs.categories import PAPERS
from ..judging.sample import Sample
from ..judging.transfer import auroc_matrix
from ..stats.undecided import Undecided
from ..storage.run import Run, load

Entry = dict[str, Any]  # one item of verdicts.json

MOST_DRAWN_CATEGORIES = 6


@dataclass(frozen=True)
class Trace:
    """A mean at each layer, (L + 1,), and its 95% interval, (2, L + 1), if there are groups enough."""

    mean: np.ndarray
    band: np.ndarray | None

    @property
    def depth(self) -> np.ndarray:
        return np.linspace(0, 1, len(self.mean))


@dataclass(eq=False)
class Subject:
    label: str
    run: Run
    domains: Sequence[str] = ()
    entries: Sequence[Entry] = ()
    untrained: "Subject | None" = None
    traces: dict[tuple[str, str], Trace | None] = field(default_factory=dict)  # by measure and category

    def __post_init__(self) -> None:
        self.sample = Sample.of(self.run).where(category="all", domains=list(self.domains))
        self._by_category = {"all": self.sample}

    @cached_property
    def queries(self) -> pd.DataFrame:
        """In the sample's order."""
        return self.run.queries.set_index("id").loc[list(self.sample.ids)]

    @cached_property
    def categories(self) -> list[str]:
        """The paper's, and then users' own from the largest down."""
        sizes = self.queries["category"].value_counts().drop("", errors="ignore")
        own = sorted(set(sizes.index) - set(PAPERS), key=lambda name: (-sizes[name], name))
        return [name for name in PAPERS if name in sizes] + own

    @property
    def drawn_categories(self) -> list[str]:
        """With "all" where the categories that fit in one panel do not cover the queries."""
        drawn = self.categories[:MOST_DRAWN_CATEGORIES]
        return drawn if self.queries["category"].isin(drawn).all() else ["all", *drawn]

    @cached_property
    def transfer(self) -> pd.DataFrame | None:
        """Held-out AUROC, trained on (index) by tested on (columns)."""
        with suppress(Undecided):
            return auroc_matrix(self.sample)
        return None

    def within(self, category: str) -> Sample:
        if category not in self._by_category:
            self._by_category[category] = self.sample.where(category=category)
        return self._by_category[category]

    def trace(self, measure: str, category: str = "all") -> Trace | None:
        if (measure, category) not in self.traces:
            self.traces[measure, category] = self._trace(measure, category)
        return self.traces[measure, category]

    def _trace(self, measure: str, category: str) -> Trace | None:
        try:
            sample = self.within(category)
            values = sample.values(measure)
        except Undecided:
            return None
        if np.isnan(values).all():
            return None
        with suppress(Undecided):
            curve = sample.curve(measure)
            return Trace(curve.mean, curve.band)
        return Trace(skipping_nulls(np.nanmean, values, axis=0), None)

    def entry(self, claim: str, category: str | None = "all") -> Entry:
        """Empty if that claim was not judged."""
        return next(
            (each for each in self.entries if (each["claim"], each["category"]) == (claim, category)), {}
        )


def skipping_nulls(reduce: Any, *arguments: Any, **options: Any) -> np.ndarray:
    """Call one of NumPy's nan-functions. A slice with no values gives NaN, and no warning."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(reduce(*arguments, **options))


def lead_entries(entries: Sequence[Entry]) -> dict[str, Entry]:
    """For each claim, its first category that has a figure."""
    leads: dict[str, Entry] = {}
    for entry in entries:
        lead = leads.setdefault(entry["claim"], entry)
        if lead.get("observed") is None and entry.get("observed") is not None:
            leads[entry["claim"]] = entry
    return leads


def by_label(verdicts: Sequence[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for entry in verdicts:
        grouped.setdefault(entry["label"], []).append(entry)
    return grouped


def open_subjects(verdicts: Sequence[Entry], out: Path) -> tuple[list[Subject], list[str]]:
    """The runs that the entries name, and a message for each that cannot be shown."""
    subjects, problems = [], []
    for label, entries in by_label(verdicts).items():
        folder = next((entry["run"] for entry in entries if entry.get("run")), None)
        twins = (control.get("run") for entry in entries for control in entry.get("controls") or [])
        domains = entries[0].get("domains") or []
        try:
            if folder:
                subjects.append(subject := Subject(label, load(out / folder), domains, entries))
                if twin := next(filter(None, twins), None):
                    subject.untrained = Subject(f"{label}, untrained", load(out / twin), domains)
        except (ForcedProbeError, Undecided) as error:
            problems.append(f"{label}: {error}")
    return subjects, problems

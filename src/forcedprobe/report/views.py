"""Judged runs as the report shows them: their mean curves, and their verdicts in a grid."""

from collections import Counter
from collections.abc import Sequence, Sized
from contextlib import suppress

import numpy as np

from ..claims.engine import Verdicts
from ..claims.subjects import Subject
from ..claims.verdicts import ALL_MODELS, UNTRAINED, ModelVerdicts, Verdict
from ..data.query import ALL, PAPERS
from ..errors import Undecided
from ..stats.estimates import Estimate
from ..stats.resampling import column_means

MOST_DRAWN_CATEGORIES = 6
QUERY_CURVES = {  # the measurements of each plot of a single query
    "tau": ["tau"],
    "cosine": ["displacement_cosine"],
    "eta": ["eta"],
    "kappa": ["kappa_query", "kappa_correct", "kappa_incorrect"],
    "alpha": ["alpha_correct", "alpha_incorrect"],
}


class RunView:
    def __init__(self, subject: Subject, model: ModelVerdicts | None = None) -> None:
        self.subject, self.model = subject, model or ModelVerdicts("", None, ())
        self.label, self.sample = subject.label, subject.sample
        self.run, self.card = subject.run, subject.scorecard
        self.untrained = RunView(subject.untrained) if subject.untrained else None
        self.traces: dict[tuple[str, str], np.ndarray] = {}  # by measure and category
        # The paper's categories, and then users' own from the largest down.
        sizes = Counter(self.sample.arrays.categories[self.sample.rows])
        self.categories = sorted(
            self.sample.categories, key=lambda name: -np.inf if name in PAPERS else -sizes[name]
        )
        drawn = self.categories[:MOST_DRAWN_CATEGORIES]
        self.drawn_categories = drawn if set(drawn) == set(sizes) else [ALL, *drawn]

    def trace(self, measure: str, category: str = ALL) -> np.ndarray:
        """The mean at each layer, and the ends of its 95% interval: (3, L + 1), NaN where there is none."""
        if (measure, category) not in self.traces:
            trace = self.traces[measure, category] = np.full((3, self.sample.last_layer + 1), np.nan)
            with suppress(Undecided):  # with too few groups for a band, the mean stands alone
                sample = self.sample.where(category)
                trace[0] = column_means(sample.values(measure))
                trace[1:] = sample.curve(measure).band
        return self.traces[measure, category]

    def has(self, measure: str, category: str = ALL) -> bool:
        return not np.isnan(self.trace(measure, category)).all()

    def headline(self, claim: str, category: str | None = ALL) -> Estimate | None:
        for verdict in self.model.verdicts:
            if verdict.parts and (verdict.claim.name, verdict.category) == (claim, category):
                return verdict.parts[0]
        return None


def depths_of(by_layer: Sized) -> np.ndarray:
    return np.linspace(0, 1, len(by_layer))


def views_of(verdicts: Verdicts) -> Sequence[RunView]:
    """Of the models that were measured, and have a query among those judged."""
    views = []
    for model in verdicts.models:
        with suppress(Undecided):
            views += [RunView(model.subject, model)] if model.subject else []
    return views


def with_copies(views: Sequence[RunView]) -> list[RunView]:
    return [view for trained in views for view in (trained, trained.untrained) if view]


class Grid:
    """Claims against controls. Only a claim that holds can be explained away, so only its controls show."""

    def __init__(self, verdicts: Verdicts) -> None:
        self.claims: dict[str, list[tuple[ModelVerdicts, Verdict]]] = {}  # a row for each model
        self.across_models: list[tuple[ModelVerdicts, Verdict]] = []  # in no model's count of claims
        self.controls: dict[str, dict[str, list[str]]] = {UNTRAINED: {}}  # each one's claims, by its question
        for model in verdicts.models:
            if all(verdict.error for verdict in model.verdicts):
                continue  # the page gives the reason once
            for lead in model.leads:
                if model.label != ALL_MODELS:
                    self.claims.setdefault(lead.claim.name, []).append((model, lead))
                elif lead.parts:
                    self.across_models.append((model, lead))
                for control in lead.controls if lead.holds else ():
                    questions = self.controls.setdefault(control.control, {})
                    questions.setdefault(control.question, []).append(lead.claim.name)


def claim_title(verdict: Verdict) -> str:
    return verdict.claim.name + ("" if verdict.category in (None, ALL) else f", {verdict.category}")

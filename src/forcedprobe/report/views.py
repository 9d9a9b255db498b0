"""Judged runs as the report shows them: their mean curves, and their verdicts in a grid."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..claims.domain_transfer import Transfer
from ..claims.engine import Verdicts
from ..claims.evidence import Evidence
from ..claims.subjects import Subject
from ..claims.verdicts import ALL_MODELS, UNTRAINED, ModelVerdicts, Verdict
from ..data.categories import ALL, PAPERS
from ..stats.undecided import Undecided

MOST_DRAWN_CATEGORIES = 6
QUERY_CURVES = {  # the measurements of each plot of a single query
    "tau": ["tau"],
    "cosine": ["displacement_cosine"],
    "eta": ["eta"],
    "kappa": ["kappa_query", "kappa_correct", "kappa_incorrect"],
    "alpha": ["alpha_correct", "alpha_incorrect"],
}


@dataclass(frozen=True)
class Trace:
    """A mean at each layer, (L + 1,), and its 95% interval, (2, L + 1), if there are groups enough."""

    mean: np.ndarray
    band: np.ndarray | None = None

    @property
    def depth(self) -> np.ndarray:
        return np.linspace(0, 1, len(self.mean))


@dataclass(eq=False)
class RunView:
    subject: Subject
    model: ModelVerdicts = field(default_factory=lambda: ModelVerdicts("", None, ()))
    traces: dict[tuple[str, str], Trace | None] = field(default_factory=dict)  # by measure and category

    def __post_init__(self) -> None:
        self.label, self.sample = self.subject.label, self.subject.sample
        self.run, self.card = self.subject.run, self.subject.scorecard
        self.untrained = RunView(self.subject.untrained) if self.subject.untrained else None

    @cached_property
    def queries(self) -> pd.DataFrame:
        """In the sample's order."""
        return self.run.queries.set_index("id").loc[list(self.sample.ids)]

    @cached_property
    def categories(self) -> list[str]:
        """The paper's, and then users' own from the largest down."""
        sizes = self.queries["category"].value_counts()
        return sorted(self.sample.categories, key=lambda name: 0 if name in PAPERS else 1 / sizes[name])

    @cached_property
    def drawn_categories(self) -> list[str]:
        """With "all" where the categories that fit in one panel do not cover the queries."""
        drawn = self.categories[:MOST_DRAWN_CATEGORIES]
        return drawn if self.queries["category"].isin(drawn).all() else [ALL, *drawn]

    @cached_property
    def attention_category(self) -> str:
        """The one that stands for the claim, or else the one that the paper would use."""
        for lead in self.model.leads:
            if lead.claim.name == "attention" and lead.evidence is not None:
                return lead.category or ALL
        return "DC" if self.trace("alpha_correct", "DC") else ALL

    @cached_property
    def transfer(self) -> Transfer | None:
        with suppress(Undecided):
            transfer = Transfer(self.sample)
            return transfer if transfer.domains else None
        return None

    def trace(self, measure: str, category: str = ALL) -> Trace | None:
        if (measure, category) not in self.traces:
            self.traces[measure, category] = self._trace(measure, category)
        return self.traces[measure, category]

    def _trace(self, measure: str, category: str) -> Trace | None:
        trace = None
        with suppress(Undecided):  # with too few groups for a band, the mean stands alone
            sample = self.sample.where(category)
            if not np.isnan(values := sample.values(measure)).all():
                trace = Trace(pd.DataFrame(values).mean().to_numpy())
                curve = sample.curve(measure)
                trace = Trace(curve.mean, curve.band)
        return trace

    def evidence(self, claim: str, category: str | None = ALL) -> Evidence | None:
        verdicts = (verdict for verdict in self.model.verdicts if verdict.claim.name == claim)
        return next((verdict.evidence for verdict in verdicts if verdict.category == category), None)


def views_of(verdicts: Verdicts) -> Sequence[RunView]:
    """Of the models that were measured, and have a query among those judged."""
    views = []
    for model in verdicts.models:
        with suppress(Undecided):
            views += [RunView(model.subject, model)] if model.subject else []
    return views


def with_copies(views: Sequence[RunView]) -> list[RunView]:
    return [view for trained in views for view in (trained, trained.untrained) if view]


@dataclass(frozen=True)
class Grid:
    """Claims against controls. Only a claim that holds can be explained away, so only its controls show."""

    claims: dict[str, list[tuple[ModelVerdicts, Verdict]]]  # a row for each model
    across_models: list[tuple[ModelVerdicts, Verdict]]  # which no model's count of claims includes
    controls: dict[str, dict[str, list[str]]]  # by title: each question, and the claims that it is put to

    @classmethod
    def of(cls, verdicts: Verdicts) -> "Grid":
        grid = cls({}, [], {UNTRAINED: {}})
        for model in verdicts.models:
            if all(verdict.error for verdict in model.verdicts):
                continue  # the page gives the reason once
            for lead in model.leads:
                if model.label != ALL_MODELS:
                    grid.claims.setdefault(lead.claim.name, []).append((model, lead))
                elif lead.evidence is not None:
                    grid.across_models.append((model, lead))
                for control in lead.controls if lead.holds else ():
                    questions = grid.controls.setdefault(control.control, {})
                    questions.setdefault(control.question, []).append(lead.claim.name)
        return grid


def claim_title(verdict: Verdict) -> str:
    return verdict.claim.name + ("" if verdict.category in (None, ALL) else f", {verdict.category}")

"""What a claim or a control found: its figures and conditions, and the queries that go most against it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import ForcedProbeError
from ..stats.estimates import Estimate
from ..stats.significance import correlations
from ..storage.formats import plain
from .sample import Sample
from .wording import SYMBOLS

Worst = Literal["highest", "lowest"] | float  # or else, furthest from that number


@dataclass(frozen=True, eq=False)
class Ranking:
    title: str
    rule: str
    ids: np.ndarray  # the worst first
    values: np.ndarray


def ranked(sample: Sample, title: str, values: np.ndarray, worst: Worst) -> Ranking:
    """`values` has a figure for each of the sample's queries."""
    if isinstance(worst, str):
        against, rule = values if worst == "highest" else -values, f"{worst} first"
    else:
        against, rule = np.abs(values - worst), f"furthest from {worst:.3g} first"
    kept = np.flatnonzero(np.isfinite(against))
    order = kept[np.argsort(-against[kept], kind="stable")]
    return Ranking(title, rule, sample.ids[order], values[order])


def at_layer(sample: Sample, name: str, layer: int | None, worst: Worst) -> Ranking:
    title = f"{SYMBOLS.get(name, name)} at layer {layer}"
    return ranked(sample, title, sample.values(name)[:, layer], worst)


def at_any_layer(sample: Sample, name: str, centre: float) -> Ranking:
    """For a claim about every layer: each query's value where it lies furthest from `centre`."""
    values = sample.values(name)[:, 1:]
    furthest = values[np.arange(len(values)), np.nan_to_num(np.abs(values - centre), nan=-1).argmax(axis=1)]
    return ranked(sample, f"{SYMBOLS.get(name, name)} at the query's worst layer", furthest, centre)


def by_change(sample: Sample, name: str, start: range, layer: int | None, worst: Worst) -> Ranking:
    values = sample.values(name)
    title = f"change in {SYMBOLS.get(name, name)} up to layer {layer}"
    return ranked(sample, title, values[:, layer] - values[:, start].mean(axis=1), worst)


def by_mean(sample: Sample, name: str, layers: range | np.ndarray, worst: Worst) -> Ranking:
    return ranked(
        sample, f"mean {SYMBOLS.get(name, name)}", sample.values(name)[:, layers].mean(axis=1), worst
    )


def by_coupling(sample: Sample) -> Ranking:
    margin, gap = (sample.values(name)[:, 1:] for name in ("probe_margin", "kappa_gap"))
    r = np.where(np.isnan(margin).any(axis=1), np.nan, correlations(margin, gap))
    return ranked(sample, "r of probe margin and κ+ − κ−", r, "lowest")


def by_foreign_margin(sample: Sample, domains: list[str]) -> Ranking:
    scores, own = sample.arrays.run.transfer_scores, pd.Series(sample.arrays.domains, sample.arrays.ids)
    scores = scores[
        scores["train_domain"].isin(domains) & (scores["train_domain"] != scores["query_id"].map(own))
    ]
    margins = (scores["score_correct"] - scores["score_incorrect"]).groupby(scores["query_id"]).mean()
    return ranked(
        sample, "other domains' probe margin", margins.reindex(sample.ids).to_numpy(float), "lowest"
    )


HEADLINE = ("figure", "observed", "interval", "layer", "n", "groups")


@dataclass(frozen=True)
class Evidence:
    """The first part is the headline. Parts with no threshold are reported, and decide nothing."""

    parts: Sequence[Estimate]
    details: Mapping[str, Any] = field(default_factory=dict)
    worst: Ranking | None = None
    words: str = ""  # what a control found, or a remark on a claim

    def __post_init__(self) -> None:
        if not all(isinstance(part, Estimate) for part in self.parts) or not self.conditions:
            raise ForcedProbeError(
                'verdict() takes figures with a threshold, such as sample.curve("tau").final.above(0.9).'
            )
        if undefined := [
            part.figure for part in self.parts if part.holds is not None and math.isnan(part.observed)
        ]:
            raise ForcedProbeError(f"{undefined[0]} is not a number, and cannot decide a verdict.")

    def __bool__(self) -> bool:
        return self.holds is True

    @property
    def conditions(self) -> list[Estimate]:
        return [part for part in self.parts if part.threshold is not None]

    @property
    def layer(self) -> int | None:
        return self.parts[0].layer

    @property
    def holds(self) -> bool | None:
        """None if no part fails, and some part is undecided."""
        outcomes = {part.holds for part in self.conditions}
        if False in outcomes:
            return False
        return None if None in outcomes else True

    @property
    def borderline(self) -> bool:
        """Whether rounding on another machine could change the verdict."""
        if self.holds is False:
            return all(part.borderline for part in self.conditions if part.holds is False)
        return any(part.borderline for part in self.conditions)

    @property
    def unmet(self) -> list[Estimate]:
        """The conditions that keep it from holding."""
        return [] if self else [part for part in self.conditions if part.holds is self.holds]

    def detached(self) -> "Evidence":
        return replace(self, parts=tuple(part.detached() for part in self.parts))

    def as_part(self, setting: str) -> Estimate:
        """The headline figure with the whole verdict, for a control that judges the claim again."""
        headline = replace(self.parts[0], figure=f"{self.parts[0].figure}, {setting}", p=None, paper_p=None)
        headline = replace(
            headline, plain_name=self.parts[0].plain_name or self.parts[0].figure, setting=setting
        )
        return headline.judged("enough for the claim", self.holds, borderline=self.borderline)

    def as_row(self) -> dict[str, Any]:
        parts = [part.as_row() for part in self.parts]
        headline = {name: value for name, value in parts[0].items() if name in HEADLINE}
        row = {"holds": self.holds, "borderline": self.borderline, **headline}
        return dict(plain(row | {"parts": parts, "details": self.details}))

"""A selection of one run's queries, and its curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ..depth import layers_between
from ..inputs.categories import ALL, NEUTRAL, in_order
from ..stats.curves import Curve, judged_layers
from ..stats.estimates import NEAR
from ..stats.resampling import CROSS_VALIDATED, Groups, column_means, size_of, widened
from ..stats.significance import Side, across_layers, t_test
from ..stats.undecided import FEWEST_GROUPS, Undecided
from ..storage.run import Run
from .arrays import SYMBOLS, Arrays

_WHY_MISSING = {
    "alpha": "no attention on keywords: this needs both kinds of keyword, and a model with attention",
    "probe": f"no probes, which need {FEWEST_GROUPS} groups of queries",
}


@dataclass(frozen=True, eq=False)
class Sample:
    arrays: Arrays
    rows: np.ndarray  # a mask of the selected queries
    pool: np.ndarray  # a mask of those from which `peer` selects
    category: str = ALL

    @classmethod
    def of(cls, run: Run) -> "Sample":
        everything = np.ones(len(run.queries), bool)
        return cls(Arrays(run), everything, everything)

    def __len__(self) -> int:
        return int(self.rows.sum())

    @property
    def model(self) -> dict[str, Any]:
        return dict(self.arrays.run.info["model"])

    @property
    def last_layer(self) -> int:
        return self.arrays.layers[-1]

    @property
    def ids(self) -> np.ndarray:
        return np.asarray(self.arrays.ids[self.rows])

    @property
    def groups(self) -> np.ndarray:
        return np.asarray(self.arrays.groups[self.rows])

    @property
    def categories(self) -> list[str]:
        return in_order(self.arrays.categories[self.rows].tolist())

    @property
    def middle_layers(self) -> range:
        """Those at 20–60% of the depth, where the paper finds the divergence."""
        return self.layers_between(0.2, 0.6)

    def layers_between(self, shallow: float, deep: float) -> range:
        return layers_between(shallow, deep, self.last_layer)

    def where(self, category: str | None = None, domains: Sequence[str] = ()) -> "Sample":
        within = np.isin(self.arrays.domains, list(domains)) if domains else True
        rows, category = self.rows & within, category or ALL
        if category != ALL:
            rows &= self.arrays.categories == category
        if not rows.any():
            raise Undecided(f"no {'' if category == ALL else category + ' '}queries")
        return Sample(self.arrays, rows, self.pool & within, self.category if category == ALL else category)

    def peer(self, category: str) -> "Sample":
        """Another category, under the same selection otherwise."""
        return replace(self, rows=self.pool).where(category)

    def neutral_peer(self) -> "Sample | None":
        """NEU, if this sample has facts to set against it, and it has enough groups."""
        try:
            self.facts()
            return self.peer(NEUTRAL).having("tau")
        except Undecided:
            return None

    def facts(self) -> "Sample":
        """The queries that have a right answer."""
        return replace(self, rows=self.rows & (self.arrays.categories != NEUTRAL)).where()

    def knowing(self, known: bool) -> "Sample":
        """The facts that the model knows, or those that it does not. NEU stays a peer."""
        side = self.arrays.known == known
        pool = self.pool & (side | (self.arrays.categories == NEUTRAL))
        return replace(self, rows=self.rows & side, pool=pool).facts()

    def having(self, name: str) -> "Sample":
        """The queries that have a value of `name`. There must be enough of them to test."""
        present = replace(self, rows=self.rows & np.isfinite(self.arrays[name]).any(axis=1))
        if not len(present):
            raise Undecided(_WHY_MISSING.get(name.partition("_")[0], f"{name} is null throughout"))
        require_groups(present.groups, "queries" if self.category == ALL else f"{self.category} queries")
        return present

    def values(self, name: str) -> np.ndarray:
        """(queries, L + 1), NaN where null."""
        return np.asarray(self.arrays[name][self.rows])

    def curve(self, name: str) -> Curve:
        present = self.having(name)
        curve = mean_curve(SYMBOLS.get(name, name), present.values(name), present.groups, inflation_of(name))
        if name != "probe_accuracy":
            return curve
        return replace(curve, draws=curve.draws.clip(0, 1), near=max(NEAR, 1.01 / len(present)))

    def since_layer_0(self, name: str) -> Curve:
        """Each query's change since its answers' embeddings."""
        present = self.having(name)
        change = present.values(name) - present.values(name)[:, :1]
        if np.isnan(change).all():
            raise Undecided(f"{name} is null at layer 0")
        return mean_curve(
            f"{SYMBOLS[name]} less its value at layer 0", change, present.groups, inflation_of(name)
        )


def inflation_of(name: str) -> float:
    return CROSS_VALIDATED if name == "probe_accuracy" else 1.0


def require_groups(labels: Iterable[str], what: str) -> None:
    if (count := len(set(labels))) < FEWEST_GROUPS:
        raise Undecided(f"too few {what}: {count} of the {FEWEST_GROUPS} groups needed")


def mean_curve(name: str, values: np.ndarray, labels: np.ndarray, inflation: float = 1.0) -> Curve:
    """The mean of values (queries, k), tested by t on the means of the groups that `labels` names."""
    groups, mean = Groups(labels), column_means(values)
    tested = values[:, judged_layers(mean)]

    @cache
    def tests(against: float, side: Side) -> tuple[np.ndarray, np.ndarray]:
        ours = across_layers(t_test(groups.means(tested), against, side, inflation))
        return ours, t_test(tested, against, "two-sided")

    draws = widened(groups.resampled_means(values), mean, inflation)
    return Curve(name, mean, draws, groups.effective_count, tests, size_of(labels))

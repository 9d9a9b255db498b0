"""A run's measurements as arrays, a selection of its queries, and their mean curves."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..data.query import ALL, NEUTRAL, SCORECARD_ONLY, Query, in_order
from ..data.twins import twin_pairs
from ..errors import Undecided
from ..measuring.probes import why_no_probes
from ..model.aliases import TINY
from ..stats.curves import Curve, mean_curve
from ..stats.depth import layers_between
from ..stats.estimates import NEAR
from ..stats.resampling import CROSS_VALIDATED, FEWEST_GROUPS
from ..storage.run import Run
from .wording import SYMBOLS, words_for

Worst = Literal["highest", "lowest"] | float  # or else, furthest from that number


class Arrays:
    """Each measurement as (queries, L + 1), with the queries in the order of their ids."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.queries = run.queries.sort_values("id", ignore_index=True)
        self.ids, self.groups, self.categories, self.domains = (
            self.queries[name].to_numpy(str) for name in ("id", "group", "category", "domain")
        )
        self.layers = range(run.record.model.layers + 1)
        self._columns: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._compute(name)
        return self._columns[name]

    @cached_property
    def known(self) -> np.ndarray:
        """Whether the model prefers the right answer before it reads one.

        Twins count only together: a mere liking for one word gets one twin of every pair right.
        """
        known, pairs = self["kappa_query"][:, -1] > 0.5, twin_rows(self.queries)
        known[pairs] = known[pairs].all(axis=1, keepdims=True)
        return known

    @property
    def probed(self) -> np.ndarray:
        return np.isfinite(self["fold"][:, 0])

    def with_columns(self, **columns: np.ndarray) -> "Arrays":
        changed = copy(self)
        changed._columns = columns
        return changed

    def _compute(self, name: str) -> np.ndarray:
        match name:
            case "log_eta":
                return np.log(self["eta"])
            case "right":
                return np.where(np.isnan(self["z_query"]), np.nan, self["z_query"] > 0)
            case "probe_margin":
                return self["score_correct"] - self["score_incorrect"]
            case "echo":
                return (self["z_correct"] - self["z_incorrect"]) / 2
            case "knowledge":
                return (self["z_correct"] + self["z_incorrect"]) / 2
            case "kappa_gap" | "alpha_gap":
                return self[name.replace("gap", "correct")] - self[name.replace("gap", "incorrect")]
            case "probe_accuracy":
                # A score of exactly zero is a tie, and earns half.
                return (2 + np.sign(self["score_correct"]) - np.sign(self["score_incorrect"])) / 4
            case "score_correct" | "score_incorrect" | "fold":
                return self._pivot(self.run.probe_scores, name)
        if name not in self.run.table:
            raise Undecided(f"the run has no measurement named {name!r}")
        return self._pivot(self.run.table, name)

    def _pivot(self, table: pd.DataFrame, name: str) -> np.ndarray:
        values = np.full((len(self.ids), len(self.layers)), np.nan)
        rows = pd.Index(self.ids).get_indexer(table["query_id"])
        values[rows, table["layer"].to_numpy(int)] = table[name].to_numpy(float)
        return values


def twin_rows(queries: pd.DataFrame) -> np.ndarray:
    """The positions (pairs, 2) of the twins in a run's table of queries."""
    rows = queries[["prompt", "correct", "incorrect", "category", "group"]].to_dict("records")
    pairs = twin_pairs(Query(id=str(position), **row) for position, row in enumerate(rows))
    return np.array([[int(twin.id) for twin in pair] for pair in pairs], int).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Ranking:
    title: str
    rule: str
    ids: np.ndarray  # the worst first
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    arrays: Arrays
    rows: np.ndarray  # a mask of the selected queries
    pool: np.ndarray  # a mask of those from which `peer` selects
    category: str = ALL

    @classmethod
    def of(cls, run: Run) -> "Sample":
        """All the queries that the paper's claims are about."""
        arrays = Arrays(run)
        rows = ~np.isin(arrays.categories, SCORECARD_ONLY)
        return cls(arrays, rows, rows)

    @property
    def _key(self) -> tuple[object, ...]:
        return self.arrays, self.rows.tobytes(), self.pool.tobytes(), self.category

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self._key == other._key

    def __len__(self) -> int:
        return int(self.rows.sum())

    @property
    def model(self) -> dict[str, Any]:
        """For claims, as run.json holds it."""
        return self.arrays.run.record.model.as_json()

    @property
    def has_random_weights(self) -> bool:
        record = self.arrays.run.record
        return record.settings.untrained or record.model.source in TINY

    @property
    def last_layer(self) -> int:
        return self.arrays.layers[-1]

    @property
    def ids(self) -> np.ndarray:
        return self.arrays.ids[self.rows]

    @property
    def groups(self) -> np.ndarray:
        return self.arrays.groups[self.rows]

    @property
    def categories(self) -> list[str]:
        return in_order(self.arrays.categories[self.rows].tolist())

    @property
    def domains(self) -> list[str]:
        return sorted(set(self.arrays.domains[self.rows].tolist()) - {""})

    @property
    def middle_layers(self) -> range:
        """Those at 20–60% of the depth, where the paper finds the divergence."""
        return self.layers_between(0.2, 0.6)

    @property
    def last_third(self) -> range:
        return range(2 * self.last_layer // 3 + 1, self.last_layer + 1)

    def layers_between(self, shallow: float, deep: float) -> range:
        return layers_between(shallow, deep, self.last_layer)

    def where(self, category: str | None = None, domains: Sequence[str] = ()) -> "Sample":
        within = np.isin(self.arrays.domains, list(domains)) if domains else True
        rows = self.rows & within
        category = category or ALL
        if category != ALL:
            rows &= self.arrays.categories == category
        if category in SCORECARD_ONLY or np.isin(self.arrays.categories, SCORECARD_ONLY).all():
            raise Undecided("claims leave out negations and habits")
        if not rows.any():
            raise Undecided("no queries" if category == ALL else f"no {words_for(category)}")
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
            raise Undecided(_why_missing(self.arrays, name))
        require_groups(present.groups, "queries" if self.category == ALL else words_for(self.category))
        return present

    def values(self, name: str) -> np.ndarray:
        """(queries, L + 1), NaN where null."""
        return self.arrays[name][self.rows]

    def curve(self, name: str) -> Curve:
        """The mean of a measurement at each layer, from which a claim reads its figures."""
        present = self.having(name)
        return _curve(Sample(self.arrays, present.rows, present.rows), name)

    def since(self, layers: Sequence[int], name: str) -> Curve:
        """Each query's change in a measurement, from its mean over `layers`."""
        if not layers:
            raise Undecided("the model has too few layers")
        present, one = self.having(name), len(layers) == 1
        start = f"value at layer {layers[0]}" if one else f"mean over layers {layers[0]}–{layers[-1]}"
        change = present.values(name) - present.values(name)[:, list(layers)].mean(axis=1, keepdims=True)
        if np.isnan(change).all():
            raise Undecided(f"{name} has no {start}")
        title = f"{SYMBOLS.get(name, name)} less its {start}"
        return mean_curve(title, change, present.groups, inflation_of(name))

    def ranked(self, name: str, layers: Any, worst: Worst, values: np.ndarray | None = None) -> Ranking:
        """By a measurement at a layer, or at each query's worst of several. Or by `values` (queries, k)."""
        values = self.values(name)[:, np.ravel(layers)] if values is None else values
        if isinstance(worst, str):
            against, rule = values if worst == "highest" else -values, f"{worst} first"
        else:
            against, rule = np.abs(values - worst), f"furthest from {worst:.3g} first"
        cells = np.arange(len(values)), np.nan_to_num(against, nan=-np.inf).argmax(axis=1)
        order = pd.Series(against[cells]).dropna().sort_values(ascending=False, kind="stable").index
        place = "its worst layer" if np.ndim(layers) else f"layer {layers}"
        return Ranking(f"{SYMBOLS.get(name, name)} at {place}", rule, self.ids[order], values[cells][order])


@lru_cache(maxsize=128)  # claims, controls and figures read the same few curves
def _curve(present: Sample, name: str) -> Curve:
    curve = mean_curve(SYMBOLS.get(name, name), present.values(name), present.groups, inflation_of(name))
    if name != "probe_accuracy":
        return curve
    return replace(curve, draws=curve.draws.clip(0, 1), near=max(NEAR, 1.01 / len(present)))


def _why_missing(arrays: Arrays, name: str) -> str:
    if name.startswith("alpha"):
        return "it needs queries with deep_keywords and surface_keywords, and a model with attention"
    if name.startswith("probe"):
        reason = why_no_probes(arrays.groups[~np.isin(arrays.categories, SCORECARD_ONLY)].tolist())
        return f"no probes: {reason}" if reason else "none of these queries is in the probed sample"
    return f"{name} is null throughout"


def inflation_of(name: str) -> float:
    return CROSS_VALIDATED if name == "probe_accuracy" else 1.0


def require_groups(labels: Iterable[str], what: str) -> None:
    if (count := len(set(labels))) < FEWEST_GROUPS:
        raise Undecided(f"too few {what}: {count} of the {FEWEST_GROUPS} groups needed")

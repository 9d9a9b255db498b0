"""What changed between two scorecards, query by query. Pairing cancels what the two models have in common.

The intervals speak of these relations: a change in one of them need not repeat in a new one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import Undecided
from ..stats.auroc import auroc_influence, paired_auroc
from ..stats.intervals import difference_interval
from ..stats.resampling import CROSS_VALIDATED, FEWEST_GROUPS
from .card import Scorecard
from .score import CHANCE, Score

_SAME_QUERY = ["prompt", "correct", "incorrect", "kind", "domain"]
_LEAST_SHARED = 0.5
_LEAST_SHARED_FOR_PROBES = 0.9  # otherwise the two probes differ by what they were trained on
_FIGURES = ["old", "new", "difference", "low", "high"]
_TESTED_ON = {"knows": ["fact"], "notices": ["fact"], "truth": ["fact", "negation"], "uses": ["fact"]}


@dataclass(frozen=True, eq=False)
class ScoreChanges:
    """Each difference is new minus old."""

    scores: pd.DataFrame  # with 95% intervals. Where there is no difference to give, NaN and a `reason`.
    relations: pd.DataFrame  # with intervals that hold at 95% all together. `moved` if one excludes 0.
    fell: list[str]  # the scores whose interval is below 0, and `uses` if the judgement itself is gone

    def lines(self) -> list[str]:
        lines = [f"{row['score']}: {_in_words(row)}" for row in self.scores.to_dict("records")]
        for row in self.relations[self.relations["moved"]].to_dict("records"):
            lines.append(f"{row['score']} in the relation {row['relation']}: {_in_words(row)}")
        return lines


def score_changes(old: Scorecard, new: Scorecard) -> ScoreChanges:
    """Queries are paired by their text. Raises Undecided if the runs cannot be paired."""
    for age, card in (("old", old), ("new", new)):
        if card.lacks_evidence:
            raise Undecided(
                f"The {age} run was saved by an earlier release, which did not keep each query's scores. "
                "Measure it again to compare scores."
            )
    before, after = (card.queries.drop_duplicates(_SAME_QUERY) for card in (old, new))
    shared = before.merge(after, on=_SAME_QUERY, suffixes=("_old", "_new")).sort_values(_SAME_QUERY)
    if len(shared) < _LEAST_SHARED * (most := max(len(before), len(after))):
        raise Undecided(
            f"The two runs share only {len(shared)} of {most} queries, so their scores cannot be paired. "
            "Measure both on the same queries."
        )

    scores, by_relation = [], []
    for name in CHANCE:
        try:
            paired = _Paired(old[name], new[name], shared, len(shared) / most)
        except Undecided as reason:
            scores.append((name, old[name].observed, new[name].observed, *[np.nan] * 3, 0, str(reason)))
        else:
            scores.append((name, *paired.difference(), len(paired.rows), None))
            by_relation += [(paired, relation) for relation in paired.relations()]

    level = 1 - 0.05 / max(len(by_relation), 1)  # Bonferroni's
    relations = pd.DataFrame(
        [(paired.name, relation, *paired.difference(relation, level)) for paired, relation in by_relation],
        columns=["score", "relation", *_FIGURES],
    )
    relations["moved"] = (relations["low"] > 0) | (relations["high"] < 0)
    table = pd.DataFrame(scores, columns=["score", *_FIGURES, "n", "reason"])
    fell = list(table["score"][table["high"] < 0])
    if old["uses"].holds and any(not part.holds for part in new["uses"].parts):
        fell.append("uses")
    return ScoreChanges(table, relations, fell)


_Estimate = tuple[float, np.ndarray]  # a figure, and each query's share of its error


class _Paired:
    """One score of both models, on the queries that both read for it."""

    def __init__(self, old: Score, new: Score, shared: pd.DataFrame, share_shared: float) -> None:
        self.name = old.name
        for age, score in (("old", old), ("new", new)):
            if score.reason:
                raise Undecided(f"It is undecided for the {age} model. {score.reason}")
        rows = shared[shared["kind"].isin(_TESTED_ON[self.name])]
        if self.name == "knows":
            self._values = [np.c_[rows[f"knows_{age}"] > 0, np.ones(len(rows))] for age in ("old", "new")]
        else:
            if share_shared < _LEAST_SHARED_FOR_PROBES:
                raise Undecided("The two runs' probes were trained on different queries.")
            before, after = _figures_of(old, rows["id_old"]), _figures_of(new, rows["id_new"])
            is_read = ~np.isnan(before + after).any(axis=1) & (rows["domain"] != "").to_numpy()
            rows, self._values = rows[is_read], [before[is_read], after[is_read]]
        self.rows = rows
        self._kinds, self._relations, self._groups = (
            rows[column].to_numpy(str) for column in ("kind", "domain", "group_old")
        )
        if not self._is_enough(np.ones(len(rows), bool)):
            raise Undecided(f"The two runs share fewer than {FEWEST_GROUPS} groups of queries for it.")

    def relations(self) -> list[str]:
        """Those that can be compared alone. `uses` takes too few twins from each."""
        names = [] if self.name == "uses" else sorted(set(self._relations.tolist()) - {""})
        return [name for name in names if self._is_enough(self._relations == name)]

    def _is_enough(self, chosen: np.ndarray) -> bool:
        counts = (len(set(self._groups[chosen & (self._kinds == kind)])) for kind in _TESTED_ON[self.name])
        return min(counts) >= FEWEST_GROUPS

    def difference(self, relation: str | None = None, level: float = 0.95) -> tuple[float, ...]:
        """The old and the new figure, their difference and its interval: overall, or within one relation."""
        chosen = np.ones(len(self.rows), bool) if relation is None else self._relations == relation
        (old, before), (new, after) = (self._estimate(values, chosen) for values in self._values)
        # Each relation's probe was fitted on the others, so their errors can agree.
        inflation = CROSS_VALIDATED if relation is None and self.name != "knows" else 1.0
        bounds = difference_interval(
            new - old, inflation * (after - before)[chosen], self._groups[chosen], level
        )
        return old, new, new - old, *bounds

    def _estimate(self, values: np.ndarray, chosen: np.ndarray) -> _Estimate:
        """The lowest of the score's tests."""
        estimates = []
        for kind in _TESTED_ON[self.name]:
            tested, influence = chosen & (self._kinds == kind), np.zeros(len(chosen))
            if self.name in ("knows", "uses"):
                value, influence[tested] = _share(*values[tested].T)
            else:
                value, influence[tested] = _mean_auroc(values[tested], self._relations[tested])
            estimates.append((value, influence))
        return min(estimates, key=lambda estimate: estimate[0])


def _figures_of(score: Score, ids: pd.Series) -> np.ndarray:
    """(ids, 2): a probe's two scores, or the two sides of `uses`' ratio. NaN where a query was not read."""
    rows = pd.DataFrame(dict(score.by_query)).set_index("id").reindex(ids)
    if score.name == "uses":
        return np.column_stack([rows["lost"], 2 * rows["judgement"]])
    return np.asarray(rows[["correct", "incorrect"]], float)


def _share(above: np.ndarray, below: np.ndarray) -> _Estimate:
    share = float(above.sum() / below.sum())
    return share, (above - share * below) / below.sum()


def _mean_auroc(scores: np.ndarray, relations: np.ndarray) -> _Estimate:
    aurocs, influence = [], np.empty(len(scores))
    for name in np.unique(relations):
        own = relations == name
        aurocs.append(paired_auroc(scores[own]))
        influence[own] = auroc_influence(scores[own])
    return float(np.mean(aurocs)), influence / len(aurocs)


def _in_words(row: dict[Any, Any]) -> str:
    if np.isnan(row["difference"]):
        return f"not compared. {row['reason']}"
    verdict = "fell" if row["high"] < 0 else "rose" if row["low"] > 0 else "no clear change"
    figures = f"{row['difference']:+.3f}, between {row['low']:+.3f} and {row['high']:+.3f}"
    return f"{verdict}, from {row['old']:.3f} to {row['new']:.3f} ({figures})."

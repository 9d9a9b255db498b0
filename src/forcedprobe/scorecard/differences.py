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
            rows = _read_by_both(old[name], new[name], shared, len(shared) / most)
        except Undecided as reason:
            scores.append((name, old[name].observed, new[name].observed, *[np.nan] * 3, 0, str(reason)))
            continue
        # Each relation's probe was fitted on the others, so their errors can agree.
        inflation = 1.0 if name == "knows" else CROSS_VALIDATED
        scores.append((name, *_difference(name, rows, 0.95, inflation), len(rows), None))
        if name != "uses":  # which takes too few twins from each relation
            by_relation += [
                (name, relation, own)
                for relation, own in rows.groupby("domain")
                if relation and _is_enough(name, own)
            ]

    level = 1 - 0.05 / max(len(by_relation), 1)  # Bonferroni's
    relations = pd.DataFrame(
        [(name, relation, *_difference(name, own, level)) for name, relation, own in by_relation],
        columns=["score", "relation", *_FIGURES],
    )
    relations["moved"] = (relations["low"] > 0) | (relations["high"] < 0)
    table = pd.DataFrame(scores, columns=["score", *_FIGURES, "n", "reason"])
    fell = list(table["score"][table["high"] < 0])
    if old["uses"].holds and any(not part.holds for part in new["uses"].parts):
        fell.append("uses")
    return ScoreChanges(table, relations, fell)


def _read_by_both(old: Score, new: Score, shared: pd.DataFrame, share_shared: float) -> pd.DataFrame:
    """The queries behind one score, with the columns of each model's `by_query`, such as `lost_old`."""
    for age, score in (("old", old), ("new", new)):
        if score.reason:
            raise Undecided(f"It is undecided for the {age} model. {score.reason}")
    rows = shared[shared["kind"].isin(_TESTED_ON[old.name])]
    if old.name != "knows":
        if share_shared < _LEAST_SHARED_FOR_PROBES:
            raise Undecided("The two runs' probes were trained on different queries.")
        rows = rows[rows["domain"] != ""]
        for age, score in (("old", old), ("new", new)):
            rows = rows.merge(pd.DataFrame(dict(score.by_query)).add_suffix(f"_{age}"), on=f"id_{age}")
    if not _is_enough(old.name, rows):
        raise Undecided(f"The two runs share fewer than {FEWEST_GROUPS} groups of queries for it.")
    return rows


def _is_enough(name: str, rows: pd.DataFrame) -> bool:
    return all(
        rows["group_old"][rows["kind"] == kind].nunique() >= FEWEST_GROUPS for kind in _TESTED_ON[name]
    )


def _difference(name: str, rows: pd.DataFrame, level: float, inflation: float = 1.0) -> tuple[float, ...]:
    """The old and the new figure, their difference and its interval."""
    (old, before), (new, after) = _estimate(name, rows, "old"), _estimate(name, rows, "new")
    bounds = difference_interval(
        new - old, inflation * (after - before), rows["group_old"].to_numpy(str), level
    )
    return old, new, new - old, *bounds


def _estimate(name: str, rows: pd.DataFrame, age: str) -> tuple[float, np.ndarray]:
    """One model's figure, and each query's share of its error."""
    if name in ("knows", "uses"):
        if name == "knows":
            above, below = rows[f"knows_{age}"] > 0, np.ones(len(rows))
        else:
            above, below = rows[f"lost_{age}"], 2 * rows[f"judgement_{age}"].to_numpy()
        share = float(above.sum() / below.sum())
        return share, np.asarray(above - share * below) / below.sum()

    scores, estimates = rows[[f"correct_{age}", f"incorrect_{age}"]].to_numpy(), []
    for kind in _TESTED_ON[name]:
        tested, aurocs, influence = rows["kind"] == kind, [], np.zeros(len(rows))
        for relation in rows["domain"][tested].unique():
            own = tested & (rows["domain"] == relation)
            aurocs.append(paired_auroc(scores[own]))
            influence[own] = auroc_influence(scores[own])
        estimates.append((float(np.mean(aurocs)), influence / len(aurocs)))
    return min(estimates, key=lambda estimate: estimate[0])  # the score is its lowest test


def _in_words(row: dict[Any, Any]) -> str:
    if np.isnan(row["difference"]):
        return f"not compared. {row['reason']}"
    verdict = "fell" if row["high"] < 0 else "rose" if row["low"] > 0 else "no clear change"
    figures = f"{row['difference']:+.3f}, between {row['low']:+.3f} and {row['high']:+.3f}"
    return f"{verdict}, from {row['old']:.3f} to {row['new']:.3f} ({figures})."

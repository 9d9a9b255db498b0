"""For each claim, one figure for each query, by which the queries that go most against it come first."""

from dataclasses import dataclass

import numpy as np

from ..inputs.categories import NEUTRAL
from .subjects import Subject, skipping_nulls


@dataclass(frozen=True)
class Ranking:
    title: str
    values: np.ndarray  # (queries,), NaN where the claim is not about that query
    against: np.ndarray  # (queries,), the higher the more against the claim
    rule: str

    @property
    def order(self) -> np.ndarray:
        """Positions of the queries that have a value, the worst first."""
        return np.argsort(-self.against, kind="stable")[: np.isfinite(self.against).sum()]


def rankings(subject: Subject) -> dict[str, Ranking]:
    sample, category = subject.sample, subject.queries["category"].to_numpy(str)
    last, middle = sample.last_layer, list(sample.layers_between(0.2, 0.6))
    tau, eta, right, wrong = map(sample.values, ("tau", "eta", "kappa_correct", "kappa_incorrect"))
    margin = sample.values("score_correct") - sample.values("score_incorrect")
    # NEU's answers are right or wrong only by label, so the paper predicts little of it.
    facts, deep = category != NEUTRAL, category == "DC"
    found: dict[str, Ranking] = {}

    def add(claim: str, title: str, values: np.ndarray, among: np.ndarray, worst: str | float) -> None:
        values = np.where(among, values, np.nan)
        if isinstance(worst, str):
            against, rule = values if worst == "highest" else -values, f"{worst} first"
        else:
            against, rule = np.abs(values - worst), f"furthest from {worst:.3g} first"
        if np.isfinite(against).any():
            found[claim] = Ranking(title, values, against, rule)

    everyone = np.ones(len(category), bool)
    furthest = 1 + np.nan_to_num(np.abs(eta[:, 1:] - 1)).argmax(axis=1)
    add("isometry", "η furthest from 1", eta[np.arange(len(eta)), furthest], everyone, 1.0)
    add("rotation", "lowest cosine", _least(sample.values("displacement_cosine")[:, 1:]), facts, "highest")
    if middle and (outside := [layer for layer in range(1, last + 1) if layer not in middle]):
        dip = _least(tau[:, middle]) - _least(tau[:, outside])
        add("mid_depth_divergence", "lowest τ at mid-depth − elsewhere", dip, facts, "highest")
        layer = middle[_lowest_layer(tau[deep][:, middle])]
        if NEUTRAL in category:
            add("neu_attenuation", f"NEU's τ at layer {layer}", tau[:, layer], ~facts & deep.any(), "lowest")
        if (control := category == "CTRL").any():
            add(
                "dc_matches_ctrl",
                f"DC's τ at layer {layer}",
                tau[:, layer],
                deep,
                float(tau[control, layer].mean()),
            )
    add("commitment", "κ+ at L", right[:, -1], facts, "lowest")
    add("early_commitment", "DC's early κ+", _mean(right[:, 1 : last // 2 + 1]), deep, "lowest")
    layer = 1 + _lowest_layer(wrong[:, 1:])
    add("suppression", f"κ− at layer {layer}", wrong[:, layer], facts, "highest")
    add("attention", "α+ − α−", _mean(sample.values("alpha_gap")), facts, "lowest")
    accuracy = sample.values("probe_accuracy")
    for claim, among, end in (("probe_peak", facts, last), ("probe_selectivity", deep, last + 1)):
        layer = 1 + _lowest_layer(-accuracy[:, 1 : max(end, 2)])
        add(claim, f"probe margin at layer {layer}", margin[:, layer], among, "lowest")
    add("domain_transfer", "other domains' probe margin", _foreign_margin(subject), facts, "lowest")
    add("coupling", "r of probe margin and κ+ − κ−", _correlation(margin, right - wrong), facts, "lowest")
    add("null", "lowest τ before L", _least(tau[:, 1 : max(last, 2)]), everyone, "lowest")
    return found


def _least(values: np.ndarray) -> np.ndarray:
    return skipping_nulls(np.nanmin, values, axis=1)


def _mean(values: np.ndarray) -> np.ndarray:
    return skipping_nulls(np.nanmean, values, axis=1)


def _lowest_layer(values: np.ndarray) -> int:
    return int(np.nan_to_num(_mean(values.T), nan=np.inf).argmin())


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each query's two curves, over layers 1 to L."""
    first, second = (each[:, 1:] - each[:, 1:].mean(axis=1, keepdims=True) for each in (first, second))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return skipping_nulls(np.divide, (first * second).sum(axis=1), lengths)


def _foreign_margin(subject: Subject) -> np.ndarray:
    if subject.transfer is None:
        return np.full(len(subject.queries), np.nan)
    scores = subject.run.transfer_scores.join(subject.queries["domain"], on="query_id", how="inner")
    scores = scores[
        (scores["train_domain"] != scores["domain"]) & scores["train_domain"].isin(subject.transfer.index)
    ]
    margins = (scores["score_correct"] - scores["score_incorrect"]).groupby(scores["query_id"]).mean()
    return np.asarray(margins.reindex(subject.queries.index), float)

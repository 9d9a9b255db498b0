"""The paper's tests, for each column of (rows, k) arrays. NaN marks a missing value, never a result."""

import warnings
from typing import Literal

import numpy as np
from scipy import stats

from .resampling import ratio

LEVEL = 0.05
Side = Literal["greater", "less", "two-sided"]


def t_statistic(values: np.ndarray, against: float) -> np.ndarray:
    """One-sample t. Values that all equal `against` give 0, and other constant values ±infinity."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        # With NaNs, scipy's ttest_1samp takes one column at a time, and a tenth of all judging.
        error = np.nanstd(values, axis=0, ddof=1) / np.sqrt(np.isfinite(values).sum(axis=0))
        t = (np.nanmean(values, axis=0) - against) / error
    return np.nan_to_num(t, nan=0.0, posinf=np.inf, neginf=-np.inf)


def t_test(values: np.ndarray, against: float, side: Side, inflation: float = 1.0) -> np.ndarray:
    """`inflation` multiplies the standard error."""
    freedom = np.maximum(np.isfinite(values).sum(axis=0) - 1, 1)
    return p_of(t_statistic(values, against) / inflation, side, freedom)


def mann_whitney_z(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The normal deviate of U, corrected for ties and continuity: positive where `first` tends to be larger.

    It comes from the ranks, since scipy gives only a p, and that underflows in a large sample.
    """
    ranks = stats.rankdata(np.vstack([first, second]), axis=0, nan_policy="omit")
    count, in_first = np.isfinite(ranks).sum(axis=0), np.isfinite(first).sum(axis=0)
    centred = np.nan_to_num(ranks - (count + 1) / 2)
    lead = centred[: len(first)].sum(axis=0)
    variance = ratio(in_first * (count - in_first) * (centred**2).sum(axis=0), count * (count - 1))
    return np.nan_to_num(ratio(np.sign(lead) * np.maximum(np.abs(lead) - 0.5, 0), np.sqrt(variance)))


def effect_size(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The paper's r = Z/√n."""
    count = np.isfinite(first).sum(axis=0) + np.isfinite(second).sum(axis=0)
    return mann_whitney_z(first, second) / np.sqrt(count)


def p_of(statistic: np.ndarray, side: Side, freedom: np.ndarray | float = np.inf) -> np.ndarray:
    """The p of a t statistic, or of a normal deviate where `freedom` is left out."""
    if side == "two-sided":
        return np.asarray(2 * stats.t.sf(np.abs(statistic), freedom))
    return np.asarray(stats.t.sf(statistic if side == "greater" else -statistic, freedom))


def across_layers(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg."""
    return stats.false_discovery_control(p)


def permutation_p(figures: np.ndarray, column: int | None = None) -> float:
    """How often a labelling's best layer reaches the observed figure: that in `column`, or else the best.

    `figures` is (labellings, ...) with the observed first, so p is never zero. Rounding must not break a tie.
    """
    best = figures.reshape(len(figures), -1).max(axis=1)
    return float(np.mean(best >= (best[0] if column is None else figures[0, column]) - 1e-9))


def correlations(curves: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis. A flat curve correlates with nothing, and gives 0."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nan_to_num(stats.pearsonr(curves, np.broadcast_to(other, curves.shape), axis=-1).statistic)


def correlation_p(r: float, points: int, side: Side) -> float:
    """Pearson's p, which takes the points as independent."""
    t = r * np.sqrt((points - 2) / max(1 - r**2, np.finfo(float).eps))
    return float(p_of(np.asarray(t), side, points - 2))

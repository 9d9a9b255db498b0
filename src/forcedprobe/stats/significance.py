"""The paper's tests, for each column of (rows, k) arrays. NaN marks a missing value, never a result."""

import warnings
from typing import Literal

import numpy as np
from scipy import stats

LEVEL = 0.05
Side = Literal["greater", "less", "two-sided"]


def t_statistic(values: np.ndarray, against: float) -> np.ndarray:
    """One-sample t. Values that all equal `against` give 0, and other constant values ±infinity."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        t = stats.ttest_1samp(values, against, nan_policy="omit").statistic
    return np.nan_to_num(t, nan=0.0, posinf=np.inf, neginf=-np.inf)


def t_test(values: np.ndarray, against: float, side: Side, inflation: float = 1.0) -> np.ndarray:
    """`inflation` multiplies the standard error."""
    freedom = np.maximum(np.isfinite(values).sum(axis=0) - 1, 1)
    return p_of(t_statistic(values, against) / inflation, side, freedom)


def mann_whitney_z(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The normal deviate of U, corrected for ties: positive where `first` tends to be larger."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = stats.mannwhitneyu(first, second, method="asymptotic", nan_policy="omit")
    pairs = np.isfinite(first).sum(axis=0) * np.isfinite(second).sum(axis=0)
    size = stats.norm.isf(np.maximum(test.pvalue / 2, np.finfo(float).tiny))
    return np.nan_to_num(np.sign(test.statistic - pairs / 2) * size)


def effect_size(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The paper's r = Z/√n."""
    count = np.isfinite(first).sum(axis=0) + np.isfinite(second).sum(axis=0)
    r: np.ndarray = mann_whitney_z(first, second) / np.sqrt(count)
    return r


def p_of(statistic: np.ndarray, side: Side, freedom: np.ndarray | float = np.inf) -> np.ndarray:
    """The p of a t statistic, or of a normal deviate where `freedom` is left out."""
    if side == "two-sided":
        return np.asarray(2 * stats.t.sf(np.abs(statistic), freedom))
    return np.asarray(stats.t.sf(statistic if side == "greater" else -statistic, freedom))


def across_layers(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg."""
    return np.asarray(stats.false_discovery_control(p))


def welch_p(first: np.ndarray, second: np.ndarray) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(stats.ttest_ind(first, second, equal_var=False).pvalue)


def correlations(curves: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis. A flat curve correlates with nothing, and gives 0."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nan_to_num(stats.pearsonr(curves, np.broadcast_to(other, curves.shape), axis=-1).statistic)


def correlation_p(r: float, points: int, side: Side) -> float:
    """Pearson's p, which takes the points as independent."""
    t = r * np.sqrt((points - 2) / max(1 - r**2, np.finfo(float).tiny))
    return float(p_of(np.asarray(t), side, points - 2))

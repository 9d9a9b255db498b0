"""The paper's tests, for each column of (rows, k) arrays. NaN marks a missing value, never a result.

Importing scipy.stats would add a third of a second to every report.
"""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from .resampling import ratio
from .vectors import unit

LEVEL = 0.05
Side = Literal["greater", "less", "two-sided"]


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, along the last axis. Ties share their mean rank, and NaN has none."""
    rows = values.reshape(int(np.prod(values.shape[:-1])), values.shape[-1])
    return pd.DataFrame(rows).rank(axis=1).to_numpy().reshape(values.shape)


def t_statistic(values: np.ndarray, against: float) -> np.ndarray:
    """One-sample t. Values that all equal `against` give 0, and other constant values ±infinity."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        error = np.nanstd(values, axis=0, ddof=1) / np.sqrt(np.isfinite(values).sum(axis=0))
        t = (np.nanmean(values, axis=0) - against) / error
    return np.nan_to_num(t, nan=0.0, posinf=np.inf, neginf=-np.inf)


def t_test(values: np.ndarray, against: float, side: Side, inflation: float = 1.0) -> np.ndarray:
    """`inflation` multiplies the standard error."""
    freedom = np.maximum(np.isfinite(values).sum(axis=0) - 1, 1)
    return p_of(t_statistic(values, against) / inflation, side, freedom)


def mann_whitney_z(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """U as a normal deviate, corrected for ties and continuity: positive where `first` is larger."""
    pooled = ranks(np.vstack([first, second]).T).T
    count, in_first = np.isfinite(pooled).sum(axis=0), np.isfinite(first).sum(axis=0)
    centred = np.nan_to_num(pooled - (count + 1) / 2)
    lead = centred[: len(first)].sum(axis=0)
    variance = ratio(in_first * (count - in_first) * (centred**2).sum(axis=0), count * (count - 1))
    return np.nan_to_num(ratio(np.sign(lead) * np.maximum(np.abs(lead) - 0.5, 0), np.sqrt(variance)))


def effect_size(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The paper's r = Z/√n."""
    count = np.isfinite(first).sum(axis=0) + np.isfinite(second).sum(axis=0)
    return mann_whitney_z(first, second) / np.sqrt(count)


def p_of(statistic: np.ndarray | float, side: Side, freedom: np.ndarray | float = np.inf) -> np.ndarray:
    """The p of a t statistic, or of a normal deviate where `freedom` is left out."""
    if side == "two-sided":
        return 2 * stdtr(freedom, -np.abs(statistic))
    return stdtr(freedom, -statistic if side == "greater" else statistic)


def across_layers(p: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg: each p is scaled by its rank, and none may then exceed a larger one."""
    scaled = p * len(p) / (p <= p[:, None]).sum(axis=1)
    return np.where(p >= p[:, None], scaled, 1).min(axis=1)


def permutation_p(figures: np.ndarray, column: int | None = None) -> float:
    """How often a labelling's best layer reaches the observed figure: that in `column`, or else the best.

    `figures` is (labellings, ...) with the observed first, so p is never zero. Rounding must not break a tie.
    """
    best = figures.reshape(len(figures), -1).max(axis=1)
    return float(np.mean(best >= (best[0] if column is None else figures[0, column]) - 1e-9))


def correlations(curves: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis. A flat curve correlates with nothing, and gives 0."""
    # From the first point, so that rounding in the mean gives a flat curve no shape.
    rises = (one - one[..., :1] for one in (curves, other))
    first, second = (unit(rise - rise.mean(axis=-1, keepdims=True)) for rise in rises)
    return np.nan_to_num((first * second).sum(axis=-1)).clip(-1, 1)


def correlation_p(r: float, points: int, side: Side) -> float:
    """Pearson's p, which takes the points as independent."""
    t = r * np.sqrt((points - 2) / max(1 - r**2, np.finfo(float).eps))
    return float(p_of(t, side, points - 2))

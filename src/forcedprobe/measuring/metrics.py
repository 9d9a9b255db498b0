"""The paper's equations, as pure functions on arrays. An undefined value is NaN."""

import numpy as np
from scipy.special import expit

from ..stats.resampling import ratio


def trajectory_similarity(correct: np.ndarray, incorrect: np.ndarray) -> np.ndarray:
    """M1, τ: the cosine of two states (..., d), giving (...)."""
    lengths = np.sqrt(_dot(correct, correct) * _dot(incorrect, incorrect))
    return np.clip(ratio(_dot(correct, incorrect), lengths), -1, 1)


def displacement_geometry(
    query: np.ndarray, correct: np.ndarray, incorrect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """M2, equations 1 and 2: states (..., d) give cos(d+, d−), which is 1 − ρ, and η, each (...)."""
    plus, minus = correct - query, incorrect - query
    plus_length, minus_length = np.sqrt(_dot(plus, plus)), np.sqrt(_dot(minus, minus))
    cosine = np.clip(ratio(_dot(plus, minus), plus_length * minus_length), -1, 1)
    return cosine, np.where(plus_length > 0, ratio(plus_length, minus_length), np.nan)


def commitment(logit_difference: np.ndarray) -> np.ndarray:
    """M4, κ: equation 3 as a sigmoid, which cannot overflow."""
    return expit(logit_difference, dtype=np.float64)


def attention_ratio(deep: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """M5, α: equation 4, from the total attention on each set of tokens."""
    return ratio(deep.astype(np.float64), deep.astype(np.float64) + surface)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", left, right, dtype=np.float64)

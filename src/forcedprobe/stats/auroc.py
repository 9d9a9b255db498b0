"""AUROC, and its spread when whole groups are resampled."""

import numpy as np
from scipy import sparse

from .resampling import CROSS_VALIDATED, widened


def auroc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The chance that a positive example outscores a negative one. A tie counts half.

    `scores` and `positive` are (n,). `weights` (draws, n) gives (draws,), less the draws that lack a class.
    """
    counts = np.ones(len(scores)) if weights is None else weights
    _, rank = np.unique(scores, return_inverse=True)
    by_rank = sparse.csr_array((np.ones(len(rank)), (np.arange(len(rank)), rank)))
    above, below = (counts * positive) @ by_rank, (counts * ~positive) @ by_rank
    wins = (above * (below.cumsum(axis=-1) - below / 2)).sum(axis=-1)
    pairs = above.sum(axis=-1) * below.sum(axis=-1)
    return np.asarray(wins / pairs if weights is None else wins[pairs > 0] / pairs[pairs > 0])


def resampled(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, *, held_out: bool
) -> tuple[float, np.ndarray]:
    """The AUROC and its draws. `held_out` says that the scores come from folds of these same examples."""
    observed, draws = float(auroc(scores, positive)), auroc(scores, positive, weights)
    return observed, widened(draws, observed, CROSS_VALIDATED if held_out else 1.0).clip(0, 1)

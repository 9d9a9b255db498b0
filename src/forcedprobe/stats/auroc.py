"""AUROC: the chance that a positive example outscores a negative one. A tie counts half."""

import numpy as np
from scipy import sparse

from .intervals import Bounds, share_interval
from .resampling import CROSS_VALIDATED, ratio
from .significance import ranks

_PAIRS_AT_ONCE = 10**6


def auroc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Scores (..., n) and a mask (n,) give (...). Scores (n,) with `weights` (draws, n) give (draws,).

    It is NaN where a class or a score is missing.
    """
    if weights is None:
        positives, negatives = positive.sum(), (~positive).sum()
        summed = (ranks(scores) * positive).sum(axis=-1)
        return ratio(summed - positives * (positives + 1) / 2, positives * negatives)
    _, rank = np.unique(scores, return_inverse=True)
    by_rank = sparse.csr_array((np.ones(len(rank)), (np.arange(len(rank)), rank)))
    positives, negatives = (weights * positive) @ by_rank, (weights * ~positive) @ by_rank
    wins = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return ratio(wins, positives.sum(axis=-1) * negatives.sum(axis=-1))


def paired_auroc(scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For scores (..., queries, 2) with the right answer's first, and `weights` (draws, queries)."""
    right = np.tile([True, False], scores.shape[-2])
    flat = scores.reshape(*scores.shape[:-2], -1)
    return auroc(flat, right, None if weights is None else weights.repeat(2, axis=-1))


def summed_paired_aurocs(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of `paired_auroc` over many probes' scores (probes, queries, 2), in each draw: (draws,).

    An AUROC is a weighted mean over pairs of answers, so the probes' wins can be pooled before any draw.
    """
    probes, queries, _ = scores.shape
    wins = np.zeros((queries, queries))
    for block in np.array_split(scores, min(probes, 1 + probes * queries**2 // _PAIRS_AT_ONCE)):
        wins += ((np.sign(block[:, :, None, 0] - block[:, None, :, 1]) + 1) / 2).sum(axis=0)
    return ratio(np.einsum("dq,dq->d", weights @ wins, weights), weights.sum(axis=1, dtype=float) ** 2)


def cross_validated_auroc(scores: np.ndarray, groups: np.ndarray) -> tuple[float, Bounds]:
    """Of held-out scores (n, 2), all pooled, with its interval."""
    auroc = float(paired_auroc(scores))
    return auroc, share_interval(auroc, CROSS_VALIDATED * auroc_influence(scores), groups)


def auroc_influence(scores: np.ndarray) -> np.ndarray:
    """Each query's share of the AUROC's error, from DeLong's placements of its two answers."""
    beaten = (ranks(scores.ravel()).reshape(-1, 2) - ranks(scores.T).T) / len(scores)
    placements = beaten[:, 0] - beaten[:, 1]
    return (placements - placements.mean()) / len(scores)

"""How well the detector tells right answers from wrong ones, beside other ways and within each domain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..stats.auroc import auroc
from ..stats.depth import layer_at
from ..stats.resampling import CROSS_VALIDATED, Groups, widened
from .features import FIGURES, Features
from .fitting import FOLDS, Fit, Weights, calibrated, folds_of, probe_scores, shortage
from .threshold import HeldOut

DETECTOR, BASELINE = "detector", "token probability"
SCORE_COLUMNS = [
    *("errors", "detector", "auroc", "low", "high", "difference", "difference_low", "difference_high"),
    *("verdict", "within_domains", "n", "groups"),
]
DOMAIN_COLUMNS = [
    *("domain", "n", "right", "auroc", "baseline", "difference", "difference_low", "difference_high"),
    *("unseen", "unseen_difference", "unseen_low", "unseen_high", "calibration_error"),
    *("trusted", "trusted_wrong"),
]
_SIGNS = list(FIGURES.values())
_DISPLACEMENT_DEPTHS = (0.25, 0.5, 0.75, 1.0)
_DRAWS_AT_ONCE = 100
_BINS = 10


@dataclass(frozen=True)
class Marked:
    """n answers, with their marks. `groups` are numbers from 0."""

    features: Features
    is_blank: np.ndarray
    right: np.ndarray
    groups: np.ndarray
    domains: np.ndarray

    def chances(self, log_odds: np.ndarray) -> np.ndarray:
        return np.where(self.is_blank, 0, expit(log_odds))

    @property
    def baseline(self) -> np.ndarray:
        """The summed log-probability. Anyone would pass over a blank, so it ranks last here too."""
        return np.where(self.is_blank, -np.inf, self.features.log_probability)

    def scorable_domains(self) -> dict[str, np.ndarray]:
        masks = {str(name): self.domains == name for name in np.unique(self.domains)}
        return {
            name: rows for name, rows in masks.items() if not shortage(self.right[rows], self.groups[rows])
        }


@dataclass(frozen=True)
class Assessment:
    weights: Weights
    held_out: HeldOut
    by_probability: HeldOut  # what the log-probability alone would allow
    scores: pd.DataFrame
    domains: pd.DataFrame


def assess(marked: Marked, max_error: float) -> Assessment:
    features, right = marked.features, marked.right
    folds = folds_of(right, marked.groups)
    fit = Fit(features.states, right, folds)
    log_odds, weights = fit.joined_with(features.figures, _SIGNS)
    held_out = HeldOut(marked.chances(log_odds), right, marked.groups)
    alone = np.where(marked.is_blank, 0, calibrated(features.figures[:, 0], right))

    layers = [max(layer_at(depth, features.cosine.shape[1]) - 1, 0) for depth in _DISPLACEMENT_DEPTHS]
    with_moves = np.column_stack([features.figures, features.cosine[:, layers], features.length[:, layers]])
    signs_with_moves = _SIGNS + [0] * (with_moves.shape[1] - len(_SIGNS))
    ways = {
        DETECTOR: held_out.chances,
        BASELINE: marked.baseline,
        "detector with displacement": marked.chances(fit.joined_with(with_moves, signs_with_moves)[0]),
        "displacement angle": probe_scores(features.cosine, right, folds),
        "displacement length": probe_scores(features.length, right, folds),
        "displacement direction": probe_scores(features.displacement, right, folds),
        "probe": fit.probe_scores(),
        "probe at layer 0": probe_scores(features.embedding, right, folds),
    }
    del fit
    return Assessment(
        weights,
        held_out,
        HeldOut(alone, right, marked.groups),
        pd.DataFrame(_score_rows(marked, ways), columns=SCORE_COLUMNS),
        pd.DataFrame(_domain_rows(marked, held_out, max_error), columns=DOMAIN_COLUMNS),
    )


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between the chance given and the share right, over ten bins of equal width."""
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, chances - right)).sum() / len(right))


class _Comparison:
    """AUROCs beside the baseline's, on the same draws of whole groups."""

    def __init__(self, marked: Marked, rows: np.ndarray) -> None:
        self._rows, self._right, self._groups = rows, marked.right[rows], Groups(marked.groups[rows])
        self.baseline, self._baseline_draws = self._drawn(marked.baseline)

    def of(self, scores: np.ndarray, *, is_fitted: bool = True) -> dict[str, float]:
        observed, draws = self._drawn(scores)
        gain, factor = observed - self.baseline, CROSS_VALIDATED if is_fitted else 1.0
        low, high = self._groups.interval(widened(draws, observed, factor)).clip(0, 1)
        least, most = self._groups.interval(widened(draws - self._baseline_draws, gain, factor))
        return {
            "auroc": observed,
            "low": low,
            "high": high,
            "difference": gain,
            "difference_low": least,
            "difference_high": most,
        }

    def _drawn(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        scores, weights = scores[self._rows], self._groups.weights
        blocks = np.array_split(weights, len(weights) // _DRAWS_AT_ONCE)
        draws = np.concatenate([auroc(scores, self._right, block) for block in blocks])
        return float(auroc(scores, self._right)), draws


def _score_rows(marked: Marked, ways: dict[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    comparison = _Comparison(marked, np.arange(len(marked.right)))
    domains = marked.scorable_domains().values()
    for name, scores in ways.items():
        row: dict[str, Any] = comparison.of(scores, is_fitted=name != BASELINE)
        if name == BASELINE:
            verdict = "baseline"
        elif row["difference_low"] > 0:
            verdict = "better"
        else:
            verdict = "worse" if row["difference_high"] < 0 else "no clear difference"
        within = [auroc(scores[rows], marked.right[rows]) for rows in domains]
        yield row | {
            "errors": "wrong",
            "detector": name,
            "verdict": verdict,
            "within_domains": float(np.mean(within)) if within else np.nan,
            "n": len(scores),
            "groups": len(set(marked.groups)),
        }


def _domain_rows(marked: Marked, held_out: HeldOut, max_error: float) -> Iterator[dict[str, Any]]:
    scorable, unseen = marked.scorable_domains(), _unseen_chances(marked)
    trusted = held_out.chances >= (held_out.threshold(max_error).chance or np.inf)
    for name in np.unique(marked.domains):
        rows = marked.domains == name
        row: dict[str, Any] = {"domain": str(name), "n": rows.sum(), "right": marked.right[rows].mean()}
        row |= {"trusted": trusted[rows].sum(), "trusted_wrong": (trusted & ~marked.right)[rows].sum()}
        if name in scorable:
            comparison = _Comparison(marked, rows)
            row |= comparison.of(held_out.chances) | {"baseline": comparison.baseline}
            row["calibration_error"] = calibration_error(held_out.chances[rows], marked.right[rows])
            if np.isfinite(unseen[rows]).all():
                found = comparison.of(unseen)
                row |= {"unseen": found["auroc"], "unseen_difference": found["difference"]}
                row |= {"unseen_low": found["difference_low"], "unseen_high": found["difference_high"]}
        yield row


def _unseen_chances(marked: Marked) -> np.ndarray:
    """From detectors that saw nothing of the answer's domain. Many domains are left out a fifth at a time."""
    chances, features = np.full(len(marked.right), np.nan), marked.features
    names = list(marked.scorable_domains())
    for start in range(min(FOLDS, len(names))):
        left_out = np.isin(marked.domains, names[start::FOLDS])
        seen = ~np.isin(marked.groups, marked.groups[left_out])
        right, groups = marked.right[seen], marked.groups[seen]
        if not shortage(right, groups):
            fit = Fit(features.states[seen], right, folds_of(right, groups))
            weights = fit.joined_with(features.figures[seen], _SIGNS)[1]
            chances[left_out] = marked.chances(weights.log_odds(features.figures, features.states))[left_out]
    return chances

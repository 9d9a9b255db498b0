"""How well the detector tells right answers from wrong ones, beside other ways and within each domain."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..stats.auroc import auroc
from ..stats.depth import layer_at
from ..stats.resampling import CROSS_VALIDATED, Groups, widened
from .scoring.certifying import Certified
from .scoring.features import FIGURES, LOG_PROBABILITY
from .scoring.fitting import PENALTY, Fit, Graded, shortage
from .scoring.probes import FOLDS, Probes

DETECTOR, BASELINE = "detector", "token probability"
_COMPARED = ("auroc", "low", "high", "difference", "difference_low", "difference_high")
SCORE_COLUMNS = ["errors", "detector", *_COMPARED, "verdict", "within_domains", "n", "groups"]
DOMAIN_COLUMNS = [
    *("domain", "n", "right", "auroc", "baseline", "difference", "difference_low", "difference_high"),
    *("unseen", "unseen_difference", "unseen_low", "unseen_high", "calibration_error"),
    *("trusted", "trusted_wrong"),
]
_TOKEN_FIGURES = ("mean log-probability", "lowest log-probability", "highest entropy", "mean entropy")
_DISPLACEMENT_DEPTHS = (0.25, 0.5, 0.75, 1.0)
_DRAWS_AT_ONCE = 100
BINS = 10


def bins_of(chances: np.ndarray) -> np.ndarray:
    return np.minimum((chances * BINS).astype(int), BINS - 1)


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between the chance given and the share right, over ten bins of equal width."""
    return float(np.abs(np.bincount(bins_of(chances), chances - right)).sum() / len(right))


def score_table(graded: Graded, fit: Fit) -> pd.DataFrame:
    """A row for each way of detecting."""
    features, comparison = graded.features, _Comparison(graded, np.arange(len(graded.right)))
    unfitted = {BASELINE: features.figure(LOG_PROBABILITY)}
    unfitted |= {name: FIGURES[name] * features.figure(name) for name in _TOKEN_FIGURES}
    ways = {DETECTOR: fit.log_odds, **unfitted, "probe": fit.probes.held_out()} | _by_displacement(
        graded, fit
    )
    rows, domains = [], _scorable_domains(graded).values()
    for name, scores in ways.items():
        row: dict[str, Any] = comparison.of(scores, is_fitted=name not in unfitted)
        if name == BASELINE:
            row["verdict"] = "baseline"
        elif row["difference_low"] > 0:
            row["verdict"] = "better"
        else:
            row["verdict"] = "worse" if row["difference_high"] < 0 else "no clear difference"
        within = [auroc(scores[own], graded.right[own]) for own in domains]
        row["within_domains"] = float(np.mean(within)) if within else np.nan
        rows.append(
            row | {"errors": "wrong", "detector": name, "n": len(scores), "groups": len(set(graded.groups))}
        )
    return pd.DataFrame(rows, columns=SCORE_COLUMNS)


def domain_table(graded: Graded, certified: Certified) -> pd.DataFrame:
    """The detector within each domain."""
    scorable, unseen = _scorable_domains(graded), _unseen_scores(graded)
    chances = expit(certified.fit.log_odds)
    trusted = certified.scorer.held_out.chances[: len(chances)] >= (certified.scorer.threshold or np.inf)
    rows = []
    for name in np.unique(graded.domains):
        own = graded.domains == name
        row: dict[str, Any] = {"domain": str(name), "n": own.sum(), "right": graded.right[own].mean()}
        row |= {"trusted": trusted[own].sum(), "trusted_wrong": (trusted & ~graded.right)[own].sum()}
        if name in scorable:
            comparison = _Comparison(graded, own)
            row |= comparison.of(chances) | {"baseline": comparison.baseline}
            row["calibration_error"] = calibration_error(chances[own], graded.right[own])
            if np.isfinite(unseen[own]).all():
                found = comparison.of(unseen)
                row |= {"unseen": found["auroc"], "unseen_difference": found["difference"]}
                row |= {"unseen_low": found["difference_low"], "unseen_high": found["difference_high"]}
        rows.append(row)
    return pd.DataFrame(rows, columns=DOMAIN_COLUMNS)


class _Comparison:
    """AUROCs beside the baseline's, on the same draws of whole groups."""

    def __init__(self, graded: Graded, rows: np.ndarray) -> None:
        self._rows, self._right, self._groups = rows, graded.right[rows], Groups(graded.groups[rows])
        self.baseline, self._baseline_draws = self._drawn(graded.features.figure(LOG_PROBABILITY))

    def of(self, scores: np.ndarray, *, is_fitted: bool = True) -> dict[str, float]:
        observed, draws = self._drawn(scores)
        gain, factor = observed - self.baseline, CROSS_VALIDATED if is_fitted else 1.0
        low, high = self._groups.interval(widened(draws, observed, factor)).clip(0, 1)
        least, most = self._groups.interval(widened(draws - self._baseline_draws, gain, factor))
        return dict(zip(_COMPARED, (observed, low, high, gain, least, most), strict=True))

    def _drawn(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        scores, weights = scores[self._rows], self._groups.weights
        blocks = np.array_split(weights, len(weights) // _DRAWS_AT_ONCE)
        draws = np.concatenate([auroc(scores, self._right, block) for block in blocks])
        return float(auroc(scores, self._right)), draws


def _by_displacement(graded: Graded, fit: Fit) -> dict[str, np.ndarray]:
    """The paper's idea (§6.3), and a control for the word alone. Only a fit on short answers has them."""
    features = graded.features
    if not len(features.cosine):
        return {}
    layers = [max(layer_at(depth, features.cosine.shape[1]) - 1, 0) for depth in _DISPLACEMENT_DEPTHS]
    with_moves = np.column_stack([features.figures, features.cosine[:, layers], features.length[:, layers]])
    probed = {
        "displacement angle": features.cosine,
        "displacement length": features.length,
        "displacement direction": features.displacement,
        "probe at layer 0": features.embedding,
    }
    log_odds, _ = fit.joined_with(with_moves, [*FIGURES.values(), *[0] * 2 * len(layers)])
    alone = {name: Probes(own, graded.right, fit.folds, PENALTY).held_out() for name, own in probed.items()}
    return {"detector with displacement": log_odds} | alone


def _scorable_domains(graded: Graded) -> dict[str, np.ndarray]:
    masks = {str(name): graded.domains == name for name in np.unique(graded.domains)}
    return {
        name: rows for name, rows in masks.items() if not shortage(graded.right[rows], graded.groups[rows])
    }


def _unseen_scores(graded: Graded) -> np.ndarray:
    """From detectors that saw nothing of the answer's domain. Many domains are left out a fifth at a time."""
    scores, names = np.full(len(graded.right), np.nan), list(_scorable_domains(graded))
    for start in range(min(FOLDS, len(names))):
        left_out = np.isin(graded.domains, names[start::FOLDS])
        seen = ~np.isin(graded.groups, graded.groups[left_out])
        if not shortage(graded.right[seen], graded.groups[seen]):
            scores[left_out] = Fit(graded[seen]).weights.log_odds(graded.features[left_out])
    return scores

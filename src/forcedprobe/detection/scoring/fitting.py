"""Fitting the weights, once without each fold, so that no score has seen its own grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from .features import FIGURES, Features
from .probes import FOLDS, Probes, folds_of
from .weights import Weights, by_sentence, word_columns

FEWEST_GROUPS = 10
# Fixed, so that they owe nothing to the user's grades. A weaker one carries over less well to new domains.
PENALTY, _WORD_PENALTY = 4, 1
# Beliefs about the weights of standardized columns, which decide where answers are few: the first figure,
# the log-probability, is likely to matter, and anything else must earn its weight.
_FIRST_WEIGHT, _FIRST_SPREAD, _FIGURE_SPREAD, _PROBE_SPREAD = 1.0, 0.6, 0.2, 0.45
_BOUNDS = {1: (0, None), -1: (None, 0), 0: (None, None)}


@dataclass(frozen=True)
class Graded:
    """n sentences with their grades. `groups` are numbers from 0."""

    features: Features
    right: np.ndarray
    groups: np.ndarray
    domains: np.ndarray
    wrong_words: np.ndarray | None = None  # (m,), where spans say which they are

    def __getitem__(self, rows: np.ndarray) -> "Graded":
        words = None if self.wrong_words is None else self.wrong_words[rows.repeat(self.features.word_counts)]
        return Graded(self.features[rows], self.right[rows], self.groups[rows], self.domains[rows], words)


def shortage(right: np.ndarray, groups: np.ndarray, noun: str = "answer") -> str | None:
    """Why no detector can be fitted to these, if that is so."""
    with_right, with_wrong = len(set(groups[right])), len(set(groups[~right]))
    if min(with_right, with_wrong) >= FEWEST_GROUPS:
        return None
    return (
        f"Too few to score: {right.sum()} right {noun}s in {with_right} groups, and {(~right).sum()} wrong "
        f"ones in {with_wrong}. Each kind needs {FEWEST_GROUPS} groups. Add questions, or try another model."
    )


class Fit:
    """Ridge probes of the states, whose scores join the token figures in a logistic regression.

    `by_fold` has the weights that never saw each fold, and `weights` is their mean, for new answers.
    """

    def __init__(self, graded: Graded) -> None:
        self._graded, features = graded, graded.features
        self.folds = folds_of(graded.right, graded.groups)
        self.probes, self._word_probes = Probes(features.states, graded.right, self.folds, PENALTY), None
        if graded.wrong_words is not None:
            word_folds = self.folds.repeat(features.word_counts)
            self._word_probes = Probes(features.word_states, graded.wrong_words, word_folds, _WORD_PENALTY)
        self.log_odds, self.by_fold = self.joined_with(features.figures, list(FIGURES.values()))
        by_field = zip(*(vars(weights).values() for weights in self.by_fold), strict=True)
        self.weights = Weights(*(np.mean(values, axis=0) for values in by_field))

    def joined_with(self, figures: np.ndarray, signs: list[int]) -> tuple[np.ndarray, list[Weights]]:
        """Held-out log-odds (n,), and each fold's weights. `signs` says which way a figure may count."""
        features, count = self._graded.features, figures.shape[1]
        log_odds, by_fold = np.zeros(len(self.folds)), []
        for fold in range(FOLDS):
            words = (
                self._word_probes.without(fold) if self._word_probes else np.zeros(len(features.word_spans))
            )
            columns = np.column_stack([figures, self.probes.without(fold), by_sentence(words, features)])
            spreads = [_FIRST_SPREAD, *[_FIGURE_SPREAD] * (count - 1), *[_PROBE_SPREAD] * 3]
            seen = self.folds != fold
            found, intercept = _logistic(
                columns[seen], self._graded.right[seen], [*signs, 1, -1, -1], spreads
            )
            log_odds[~seen] = columns[~seen] @ found + intercept
            probe, offset = self.probes.probe(fold)
            intercepts = np.array([intercept + found[count] * offset])
            weights = Weights(found[:count], (found[count] * probe).astype(np.float32), intercepts)
            by_fold.append(self._with_words(weights, found[-2:], fold, words))
        return log_odds, by_fold

    def _with_words(self, weights: Weights, of_words: np.ndarray, fold: int, scores: np.ndarray) -> Weights:
        """Which words are wrong is learnt within the wrong sentences, which is where it is asked."""
        graded, counts = self._graded, self._graded.features.word_counts
        if self._word_probes is None or graded.wrong_words is None:
            return weights
        probe, offset = self._word_probes.probe(fold)
        seen = ((self.folds != fold) & ~graded.right).repeat(counts)
        columns = word_columns(scores, graded.features)
        count = columns.shape[1]
        found, base = _logistic(columns[seen], graded.wrong_words[seen], [0] * count, [1.0] * count)
        found[-1] = base + found[-3:-1].sum() * offset
        intercept = weights.intercept + of_words.sum() * offset
        return replace(weights, intercept=intercept, words=of_words, word_figures=found, word_states=probe)


def calibration(figure: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The slope and intercept of log-odds that rise with one figure."""
    (slope,), intercept = _logistic(figure[:, None], right, [1], [_FIRST_SPREAD])
    return np.array([max(slope, 1e-9), intercept])


def _logistic(
    columns: np.ndarray, right: np.ndarray, signs: Sequence[int], spreads: Sequence[float]
) -> tuple[np.ndarray, float]:
    """The likeliest weights under our beliefs and signs, neither of which scikit-learn takes."""
    mean, spread = columns.mean(axis=0), columns.std(axis=0)
    spread[spread <= 1e-5 * np.abs(mean)] = np.inf  # a constant, but for rounding
    design = np.column_stack([(columns - mean) / spread, np.ones(len(columns))])
    believed, doubt = np.zeros(design.shape[1]), np.array([*spreads, 10.0])
    believed[0] = _FIRST_WEIGHT

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, departure = design @ weights, (weights - believed) / doubt
        loss = np.logaddexp(0, np.where(right, -log_odds, log_odds)).sum() + departure @ departure / 2
        return loss, design.T @ (special.expit(log_odds) - right) + departure / doubt

    bounds = [_BOUNDS[sign] for sign in (*signs, 0)]
    found = optimize.minimize(loss_and_slope, believed, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = found[:-1] / spread
    return weights, float(found[-1] - weights @ mean)

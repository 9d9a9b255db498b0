"""Ridge probes of hidden states, cross-fitted so that no score has seen its own fold's grades."""

from itertools import combinations

import numpy as np
from scipy import linalg
from sklearn.model_selection import StratifiedGroupKFold

FOLDS = 5
_ROWS_AT_ONCE = 8192


def folds_of(right: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's fold. Groups stay whole, and each fold has about the same share right."""
    folds = np.zeros(len(right), int)
    splits = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(right, right, groups)
    for fold, (_, held_out) in enumerate(splits):
        folds[held_out] = fold
    return folds


class Probes:
    """One probe for each pair of folds, fitted without the two.

    A regression on a probe's score must see scores of rows that the probe did not, and each fold's rows must
    be new to both. `penalty` is for each standardized column.
    """

    def __init__(self, states: np.ndarray, right: np.ndarray, folds: np.ndarray, penalty: float) -> None:
        self._folds, (count, width) = folds, states.shape
        blocks = np.array_split(np.arange(count), 1 + count // _ROWS_AT_ONCE)
        mean = states.mean(axis=0, dtype=np.float64).astype(np.float32)
        spread = np.sqrt(sum(((states[rows] - mean) ** 2).sum(axis=0) for rows in blocks) / count)
        spread[spread <= 1e-5 * np.abs(mean)] = np.inf  # a constant, but for rounding

        def standardized(rows: np.ndarray) -> np.ndarray:
            return np.asarray((states[rows] - mean) / spread, np.float32)

        # The smaller of the two systems is solved. Its products are made once, for all ten probes.
        if count <= width:
            values = standardized(np.arange(count))
            kernel = values @ values.T
        else:
            grams, sums = np.zeros((FOLDS, width, width), np.float32), np.zeros((FOLDS, 2, width), np.float32)
            for rows in blocks:
                for fold in range(FOLDS):
                    values = standardized(own := rows[folds[rows] == fold])
                    grams[fold] += values.T @ values
                    sums[fold] += values[right[own]].sum(axis=0), values.sum(axis=0)

        self._weights = np.zeros((FOLDS, FOLDS, width), np.float32)
        for pair in combinations(range(FOLDS), 2):
            seen, others = ~np.isin(folds, pair), [fold for fold in range(FOLDS) if fold not in pair]
            share = np.float32(right[seen].mean())
            if count <= width:
                weights = _solved(kernel[seen][:, seen], right[seen] - share, penalty * width) @ values[seen]
            else:
                of_right, of_all = sums[others].sum(axis=0)
                weights = _solved(grams[others].sum(axis=0), of_right - share * of_all, penalty * width)
            self._weights[pair] = self._weights[pair[::-1]] = weights / spread
        flat = self._weights.reshape(-1, width).T
        self._scores = np.concatenate([(states[rows] - mean) @ flat for rows in blocks]).reshape(
            -1, FOLDS, FOLDS
        )
        self._mean = mean

    def without(self, fold: int) -> np.ndarray:
        """Scores (n,) that owe nothing to the grades of this fold, or to those of the row's own."""
        scores = self._scores[np.arange(len(self._folds)), fold, self._folds]
        return np.where(self._folds == fold, self.held_out(), scores)

    def held_out(self) -> np.ndarray:
        return self._scores[np.arange(len(self._folds)), self._folds].sum(axis=1) / (FOLDS - 1)

    def probe(self, fold: int) -> tuple[np.ndarray, float]:
        """The weights and the intercept that scored this fold."""
        weights = self._weights[fold].sum(axis=0) / (FOLDS - 1)
        return weights, -float(weights @ self._mean)


def _solved(products: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    products[np.diag_indices(len(products))] += penalty
    return linalg.cho_solve(linalg.cho_factor(products, overwrite_a=True), targets)

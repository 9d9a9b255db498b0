"""Ridge probes by the thousand: without each fold, or with right and wrong exchanged.

A ridge probe is linear in its labels, so one factorization serves them all. The penalty is the states' total
variance, which owes nothing to the labels.
"""

import numpy as np
from scipy.linalg import lapack

_ROUNDING = 1e-3  # weights of this length move a score by about a thousandth of a label
PERMUTATIONS = 999


class Ridge:
    """Fitted to states (n, 2, d), the right answer's first. A probe is d weights and an intercept.

    To leave an example out is to give it the label that the others predict for it, so each held-out probe is
    the full fit to corrected labels.
    """

    def __init__(self, states: np.ndarray) -> None:
        count, width = 2 * len(states), states.shape[-1]
        examples = states.reshape(count, width)
        self._mean = examples.mean(axis=0)
        self._features = np.ones((count, width + 1), np.float32)  # the last column fits the intercept
        centred = np.subtract(examples, self._mean, out=self._features[:, :-1])
        # With unit variance the penalty is 1, and float32 is well conditioned.
        self._scale = np.sqrt(np.einsum("nd,nd->n", centred, centred).mean(dtype=np.float64)) or 1.0
        centred /= np.float32(self._scale)
        self._labels = np.tile(np.array([1, -1], np.float32), len(states))

        # R = (X Xᵀ + I)⁻¹ turns labels into errors. By way of X's smaller side it is I − F Fᵀ, or else F Fᵀ.
        self._is_tall = count > width
        if self._is_tall:
            self._whitener = _inverse_root(self._features.T @ self._features + _identity(width + 1))
            self._factor = self._features @ self._whitener.T
        else:
            self._factor = _inverse_root(self._features @ self._features.T + _identity(count)).T

    def probe(self) -> np.ndarray:
        """(d + 1,), from all the queries."""
        return self._fitted_to(self._labels[None])[:, 0]

    def without_each(self, folds: np.ndarray) -> np.ndarray:
        """Masks of queries (k, n) give (d + 1, k)."""
        labels = np.tile(self._labels, (len(folds), 1))
        for corrected, fold in zip(labels, self._folds(folds), strict=True):
            corrected[fold.rows] -= fold.whitener.T @ fold.whitened_errors
        return self._fitted_to(labels)

    def without_each_two(self, folds: np.ndarray) -> np.ndarray:
        """Masks of queries (k, n) give (d + 1, pairs), for each pair of folds in `np.triu_indices(k)`."""
        prepared = self._folds(folds)
        pairs = list(zip(*np.triu_indices(len(folds)), strict=True))
        labels = np.tile(self._labels, (len(pairs), 1))
        whitened = [fold.whitener @ fold.factor for fold in prepared]
        for corrected, (first, second) in zip(labels, pairs, strict=True):
            one, other = prepared[first], prepared[second]
            errors = one.whitened_errors
            # The second fold is solved for in what the first leaves of R: its Schur complement.
            if (new := ~folds[first].repeat(2)[other.rows]).any():
                kept = slice(None) if new.all() else new
                shared = whitened[first] @ other.factor[kept].T
                if self._is_tall:
                    np.negative(shared, out=shared)
                rest = other.block[kept][:, kept] - shared.T @ shared
                correction = _solve(rest, other.errors[kept] - errors @ shared)
                corrected[other.rows[kept]] -= correction
                errors = errors - shared @ correction
            corrected[one.rows] -= one.whitener.T @ errors
        return self._fitted_to(labels)

    def _folds(self, masks: np.ndarray) -> list["_Fold"]:
        errors = self._factor @ (self._labels @ self._factor)
        errors = self._labels - errors if self._is_tall else errors
        folds = []
        for mask in masks:
            rows = np.flatnonzero(mask.repeat(2))
            factor = self._factor[rows]
            block = _identity(len(rows)) - factor @ factor.T if self._is_tall else factor @ factor.T
            folds.append(_Fold(rows, factor, block, errors[rows]))
        return folds

    def _fitted_to(self, labels: np.ndarray) -> np.ndarray:
        """Labels (probes, 2 n) give (d + 1, probes), in the states' own units."""
        projected = labels @ self._factor
        fitted = projected @ self._whitener if self._is_tall else projected @ self._factor.T @ self._features
        # Where right and wrong have the same mean state, as at layer 0 of twins, rounding must not rank them.
        fitted[np.linalg.norm(fitted[:, :-1], axis=1) < _ROUNDING] = 0
        weights = fitted[:, :-1].T.astype(np.float64) / self._scale
        return np.vstack([weights, fitted[:, -1] - self._mean @ weights])


class _Fold:
    """Some examples' rows of F, their block of R, and the full fit's errors on them."""

    def __init__(self, rows: np.ndarray, factor: np.ndarray, block: np.ndarray, errors: np.ndarray) -> None:
        self.rows, self.factor, self.block, self.errors = rows, factor, block, errors
        self.whitener = _inverse_root(block)
        self.whitened_errors = self.whitener @ errors


def probe_scores(states: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """States (n, 2, d) give (n, 2, probes). The product is in float64, so that equal states tie."""
    scores = states.astype(np.float64).reshape(-1, states.shape[-1]) @ probes[:-1] + probes[-1]
    return np.asarray(scores, np.float32).reshape(len(states), 2, -1)


def exchanges(groups: np.ndarray) -> np.ndarray:
    """Signs (queries, 1 + permutations), alike within a group. The first column exchanges nothing."""
    names, index = np.unique(groups, return_inverse=True)
    signs = np.random.default_rng(0).choice([-1, 1], size=(PERMUTATIONS + 1, len(names)))
    signs[0] = 1
    return signs.T[index].astype(np.float32)


class LayerProbe:
    """For permutation tests on one layer's states (queries, 2, d). It has no intercept."""

    def __init__(self, states: np.ndarray) -> None:
        features = states.reshape(-1, states.shape[-1]).astype(np.float64)
        features -= features.mean(axis=0)
        # With unit mean squared length the penalty is 1, and float32 is well conditioned.
        features /= np.sqrt((features**2).sum(axis=1).mean()) or 1.0
        self._features = features.astype(np.float32)
        self._gram = self._features @ self._features.T if len(features) < features.shape[1] else None

    def scores(self, train: np.ndarray, test: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Masks of queries give (tested, 2, k). `signs` (trained, k) are -1 where labels are exchanged."""
        fitted, scored = train.repeat(2), test.repeat(2)
        features = self._features[fitted]
        count, width = features.shape
        if count < width:
            rows = features @ self._features.T if self._gram is None else self._gram[fitted]
            influence = _solve(
                rows.compress(fitted, axis=1) + _identity(count), rows.compress(scored, axis=1)
            )
        else:
            influence = features @ _solve(features.T @ features + _identity(width), self._features[scored].T)
        return ((influence[0::2] - influence[1::2]).T @ signs).reshape(test.sum(), 2, -1)


def _identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=np.float32)


def _inverse_root(system: np.ndarray) -> np.ndarray:
    """L⁻¹, where L Lᵀ is the symmetric `system`."""
    if not len(system):
        return system
    return lapack.strtri(_cholesky(system.copy()), lower=True, overwrite_c=True)[0]


def _solve(system: np.ndarray, side: np.ndarray) -> np.ndarray:
    return lapack.spotrs(_cholesky(system), side, lower=True)[0]


def _cholesky(system: np.ndarray) -> np.ndarray:
    # The transpose is the same matrix, in the order that LAPACK takes without a copy.
    root, failure = lapack.spotrf(system.T, lower=True, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError("A probe's equations have no solution.")
    return root

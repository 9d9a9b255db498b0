"""The paper's probe, L2 logistic regression with C = 1, solved to its unique optimum.

At the optimum the weights are Xᵀ(y·a), where aᵢ is the probability that the probe gives to example i's wrong
label. Newton's method on `a` needs few steps, and sees the features only through their Gram matrix.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.special import expit, logit

_FLOAT32_CONDITION = 3e4
_MOST_STEPS = 60
_TOLERANCE = 1e-8
_ROUNDING = 1e-6  # very long states keep the residual from falling further

Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Examples:
    """One layer's states (n, d), prepared once for all the probes that are fitted on parts of them."""

    def __init__(self, states: np.ndarray) -> None:
        # The intercept is free, so centring changes no score, and it keeps the systems well conditioned.
        self.mean = states.mean(axis=0, dtype=np.float64)
        self.features = states - self.mean
        self.squared_lengths = np.einsum("nd,nd->n", self.features, self.features)
        count, width = states.shape
        self.gram = self.features @ self.features.T if count <= 2 * width else None

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Dual weights (n,) give every example's score (n,), without the intercept."""
        return self.features @ (weights @ self.features) if self.gram is None else self.gram @ weights

    def solver(self, train: np.ndarray) -> Solver:
        """Solves (K + diag(1 / curvature)) · x = sides, in the smaller of the two spaces.

        Each Newton step corrects the last one's rounding, so float32 serves while it is well conditioned.
        """
        block = self.features[train] if self.gram is None else self.gram[train].take(train, axis=1)
        narrow, squared_lengths = block.astype(np.float32), self.squared_lengths[train]

        def solve(curvature: np.ndarray, sides: np.ndarray) -> np.ndarray:
            matrix = narrow if (curvature * squared_lengths).max() < _FLOAT32_CONDITION else block
            if self.gram is not None:
                return _solve(matrix.copy(), 1 / curvature, sides)
            # By the Woodbury identity. Examples far beyond the margin add nothing to the system.
            active = curvature * squared_lengths > 1e-4
            scaled = matrix[active]
            scaled *= np.sqrt(curvature[active, None]).astype(matrix.dtype)
            weighted = curvature[:, None] * sides
            solution = block @ _solve(scaled.T @ scaled, 1.0, block.T @ weighted)
            return weighted - curvature[:, None] * solution

        return solve


def fit_and_score(examples: Examples, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Fit on the `train` indices, with labels (n,) of ±1, and score all n examples."""
    weights, intercept = _fit(examples, labels, train)
    return examples.features @ weights + intercept


def fit_pairs(states: np.ndarray) -> tuple[np.ndarray, float]:
    """States (queries, 2, d), with the right answer's first, give the weights (d,) and the intercept."""
    examples = Examples(states.reshape(-1, states.shape[-1]))
    weights, intercept = _fit(examples, np.tile([1.0, -1.0], len(states)), np.arange(2 * len(states)))
    return weights, float(intercept - examples.mean @ weights)


def _fit(examples: Examples, labels: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights (d,) and intercept, for the centred features."""
    y, solve = labels[train], examples.solver(train)
    weights, scores = np.zeros(len(labels)), np.zeros(len(labels))
    margins, intercept, residual = np.zeros(len(train)), 0.0, np.inf
    for _ in range(_MOST_STEPS):
        doubt, belief = expit(-margins), expit(margins)
        curvature = doubt * belief
        shortfall = y * (margins + 1 / belief) - scores[train] - weights[train] / curvature
        try:
            for_shortfall, for_ones = solve(curvature, np.stack([shortfall, np.ones(len(y))], axis=1)).T
        except linalg.LinAlgError:
            break
        shift = (weights.sum() + for_shortfall.sum()) / for_ones.sum()  # which makes the weights sum to zero
        weights[train] += for_shortfall - shift * for_ones
        intercept += shift
        scores = examples.scores(weights) + intercept
        reached, wanted = y * scores[train], y * weights[train]
        # Optimal when each example's weight equals the doubt that the scores leave about it.
        previous, residual = residual, np.abs(wanted - expit(-reached)).sum() / np.abs(wanted).sum()
        if residual <= _TOLERANCE or previous <= residual <= _ROUNDING:
            return weights @ examples.features, intercept
        # Follow the new weight where it is a probability, and otherwise the new score, for a bounded step.
        following = -logit(np.clip(wanted, doubt / 20, 1 - belief / 20))
        beyond = np.clip(reached, margins + 3, margins + 6)
        margins = np.clip(np.where(wanted < doubt / 20, beyond, following), -25, 40)
    return _slow_but_sure(examples, labels, train)


def _solve(system: np.ndarray, diagonal: np.ndarray | float, sides: np.ndarray) -> np.ndarray:
    system[np.diag_indices_from(system)] += diagonal
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, sides.astype(system.dtype), check_finite=False).astype(np.float64)


def _slow_but_sure(examples: Examples, labels: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, float]:
    from sklearn.linear_model import LogisticRegression

    left, singular, right = np.linalg.svd(examples.features, full_matrices=False)
    # The same optimum in other units. Beside long states the intercept would make the Hessian singular.
    unit = max(1.0, np.sqrt(examples.squared_lengths.mean()))
    features = left * (singular / unit)
    probe = LogisticRegression(C=unit**2, solver="newton-cholesky", tol=1e-15, max_iter=1000)
    probe.fit(features[train], labels[train])
    return probe.coef_[0] @ right / unit, float(probe.intercept_[0])

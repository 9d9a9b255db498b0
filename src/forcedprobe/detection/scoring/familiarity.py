"""Whether a question and its answer are like those of the fit. The promise covers no others."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .features import Features

_SHARE_KEPT = 0.98  # of the fit's own held-out questions, by each of the two guards on questions
_MOST_AXES, _QUESTIONS_AN_AXIS = 64, 5
REASONS = (
    "unfamiliar: the question is unlike those of the fit",
    "unfamiliar: the question has a word that surprises the model more than those of the fit",
    "unfamiliar: the answer is longer than any in the fit",
    "unfamiliar: the answer has more sentences than any right one in the fit",
)


@dataclass(frozen=True)
class Cloud:
    """The states at the prompts' ends, as probabilistic PCA.

    It has too few axes to give back any one question.
    """

    mean: np.ndarray  # (d,)
    axes: np.ndarray  # (k, d)
    variances: np.ndarray  # (k + 1,): along each axis, and along any other

    @classmethod
    def of(cls, states: np.ndarray) -> "Cloud":
        mean, (count, width) = states.mean(axis=0), states.shape
        rank = max(1, min(_MOST_AXES, count // _QUESTIONS_AN_AXIS, width // 2))
        _, lengths, axes = randomized_svd(states - mean, rank, random_state=0)
        rest = (states.var(axis=0).sum() - (lengths**2).sum() / count) / (width - rank)
        return cls(mean, np.ascontiguousarray(axes), np.append(lengths**2 / count, rest).clip(min=1e-10))

    def distances(self, states: np.ndarray) -> np.ndarray:
        """Mahalanobis distances (n,), squared."""
        along = (states - self.mean) @ self.axes.T
        across = ((states - self.mean - along @ self.axes) ** 2).sum(axis=1)
        return (along**2 / self.variances[:-1]).sum(axis=1) + across / self.variances[-1]


def strangeness(features: Features, cloud: Cloud) -> np.ndarray:
    """For each sentence, a figure for each of the REASONS."""
    distances = cloud.distances(features.question_state)
    return np.column_stack([distances, features.question_surprise, features.sizes])


def limits_of(held_out: np.ndarray, right: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """The most of each figure that is familiar. A reply's first sentence stands for its question."""
    of_questions = np.quantile(held_out[is_first, :2], _SHARE_KEPT, axis=0, method="higher")
    # With room for rounding, so that a question of the fit is familiar in any batch.
    return np.array([*(1.001 * of_questions), held_out[:, 2].max(), held_out[right, 3].max()])

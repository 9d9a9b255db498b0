"""From graded sentences to a scorer, whose threshold is certified with its guards in place."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .familiarity import Cloud, limits_of, strangeness
from .fitting import Fit, Graded, calibration, shortage
from .probes import FOLDS
from .scorer import Coverage, Scorer, joint_log_odds
from .threshold import HeldOut


class Certified:
    """`scorer` is for new answers. `by_fold` has those that never saw each fold, with the same thresholds.

    `blanks` counts the answers that have no sentence, and so no part in the fit. Of replies, `is_complete`
    says for each whether all its sentences are among the graded ones.
    """

    def __init__(
        self,
        graded: Graded,
        max_error: float,
        every_sentence: bool = False,
        blanks: int = 0,
        is_complete: np.ndarray | None = None,
    ) -> None:
        features, self._graded, self._blanks = graded.features, graded, blanks
        self.fit, is_first = Fit(graded), features.figure("log position") == 0
        clouds = [
            Cloud.of(features.question_state[is_first & (self.fit.folds != fold)]) for fold in range(FOLDS)
        ]
        strange = np.choose(self.fit.folds[:, None], [strangeness(features, cloud) for cloud in clouds])
        limits = limits_of(strange, graded.right, is_first)
        self._is_familiar, chances = (strange <= limits).all(axis=1), expit(self.fit.log_odds)
        whole, replies = self._of_replies(chances, np.flatnonzero(is_first), is_complete)
        cloud = Cloud.of(features.question_state[is_first])
        coverage = Coverage(limits, np.array([every_sentence]), whole)
        self.scorer = Scorer(max_error, self.fit.weights, self.held_out(chances), cloud, coverage, replies)
        self.by_fold = [
            replace(self.scorer, weights=weights, cloud=cloud)
            for weights, cloud in zip(self.fit.by_fold, clouds, strict=True)
        ]

    def held_out(self, chances: np.ndarray) -> HeldOut:
        """Any way of scoring these sentences, behind the same guards."""
        columns = chances * self._is_familiar, self._graded.right, self._graded.groups
        return HeldOut(*(np.pad(column, (0, self._blanks)) for column in columns))

    def _of_replies(
        self, chances: np.ndarray, firsts: np.ndarray, is_complete: np.ndarray | None
    ) -> tuple[np.ndarray, HeldOut | None]:
        graded, by_reply = self._graded, np.split(chances, firsts[1:])
        is_long, joint = np.diff([*firsts, len(chances)]) > 1, np.array(list(map(joint_log_odds, by_reply)))
        right = np.logical_and.reduceat(graded.right, firsts)
        familiar = np.logical_and.reduceat(self._is_familiar, firsts)
        groups, whole = graded.groups[firsts], np.array([1.0, 0])
        if not shortage(right[is_long], groups[is_long]):
            whole = calibration(joint[is_long], right[is_long])
        own = expit(np.where(is_long, whole[0] * joint + whole[1], joint))
        return whole, None if is_complete is None else HeldOut(own * familiar * is_complete, right, groups)

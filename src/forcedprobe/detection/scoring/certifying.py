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

    `blanks` counts the answers that have no sentence, and so no part in the fit.
    """

    def __init__(
        self, graded: Graded, max_error: float, every_sentence: bool = False, blanks: int = 0
    ) -> None:
        features, self._graded, self._blanks = graded.features, graded, blanks
        self.fit, is_first = Fit(graded), features.figure("log position") == 0
        clouds = [
            Cloud.of(features.question_state[is_first & (self.fit.folds != fold)]) for fold in range(FOLDS)
        ]
        strange = np.choose(self.fit.folds[:, None], [strangeness(features, cloud) for cloud in clouds])
        limits = limits_of(strange, graded.right, is_first)
        self._is_familiar, chances = (strange <= limits).all(axis=1), expit(self.fit.log_odds)
        whole, replies = self._of_replies(chances, np.flatnonzero(is_first))
        cloud, coverage = (
            Cloud.of(features.question_state[is_first]),
            Coverage(limits, np.array([every_sentence]), whole),
        )
        self.scorer = Scorer(max_error, self.fit.weights, self.held_out(chances), cloud, coverage, replies)
        self.by_fold = [
            replace(self.scorer, weights=weights, cloud=cloud)
            for weights, cloud in zip(self.fit.by_fold, clouds, strict=True)
        ]

    def held_out(self, chances: np.ndarray) -> HeldOut:
        """Any way of scoring these sentences, behind the same guards."""
        columns = chances * self._is_familiar, self._graded.right, self._graded.groups
        return HeldOut(*(np.pad(column, (0, self._blanks)) for column in columns))

    def _of_replies(self, chances: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, HeldOut | None]:
        graded, by_reply = self._graded, np.split(chances, firsts[1:])
        is_long = np.array([len(own) > 1 for own in by_reply])
        joint, groups = np.array(list(map(joint_log_odds, by_reply)))[is_long], graded.groups[firsts][is_long]
        right, familiar = (
            np.logical_and.reduceat(each, firsts)[is_long] for each in (graded.right, self._is_familiar)
        )
        whole = np.array([1.0, 0]) if shortage(right, groups) else calibration(joint, right)
        held_out = HeldOut(expit(whole[0] * joint + whole[1]) * familiar, right, groups)
        return whole, held_out if is_long.any() else None

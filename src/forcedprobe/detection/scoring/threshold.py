"""The lowest `p_right` at which answers may be trusted, while few enough of the trusted ones are wrong.

This is learn then test (Angelopoulos et al.): thresholds are tested from strict to loose, and the first
failure ends a search, so that no correction is needed. There are two searches, each with half of the risk,
since one can end at its start by bad luck.

The guarantee is approximate. It tests cross-fitted scores, which also choose the starts, while the detector
that is saved is the folds' mean. tests/detection checks the saved detector by simulation.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import betaincinv

from ...errors import ForcedProbeError
from ...text.wording import percent

CONFIDENCE = 0.9
_RISK_OF_A_SEARCH = (1 - CONFIDENCE) / 2
_STEP = 1.05  # each threshold keeps this many times the answers of the last
_ROUNDING = 1e-5  # by which a chance may differ from one batch to another
_SECOND_START = 14  # steps after the first, which keeps twice the answers


@dataclass(frozen=True)
class Threshold:
    """`chance` is None if no answer can be trusted. Then the counts are of the most promising threshold."""

    chance: float | None
    kept: int
    wrong: int


@dataclass(frozen=True)
class HeldOut:
    """For n answers: `p_right` from a fit that never saw their group, or 0 where a guard stops them."""

    chances: np.ndarray
    right: np.ndarray
    groups: np.ndarray  # numbers from 0

    def threshold(self, max_error: float) -> Threshold:
        """In 90% of fits, at most `max_error` of the like answers that reach it are wrong."""
        if not len(candidates := self._candidates(max_error)):
            return Threshold(None, 0, 0)
        # The first search starts where the chances alone promise the lowest bound, among thresholds that
        # could pass. At the very top, too few answers would end it by bad luck.
        all_right = np.ones_like(self.right)
        promised = [
            self._error_bound(self.chances, lowest) + (self._error_bound(all_right, lowest) > max_error)
            for lowest in candidates
        ]
        start = int(np.argmin(promised))
        passes = [self._error_bound(self.right, lowest) <= max_error for lowest in candidates] + [False]
        firsts = [first for first in (start, min(start + _SECOND_START, len(candidates))) if passes[first]]
        lowest = candidates[passes.index(False, max(firsts)) - 1 if firsts else start]
        lowest = max(lowest - _ROUNDING, _floor(max_error))
        kept = self.chances >= lowest
        return Threshold(float(lowest) if firsts else None, int(kept.sum()), int((kept & ~self.right).sum()))

    def share_trusted(self, max_error: float) -> float:
        found = self.threshold(max_error)
        return 0.0 if found.chance is None else found.kept / len(self.right)

    def promise(self, max_error: float, noun: str = "answer") -> str:
        """In words: what may be trusted, or else what would help."""
        found, limit = self.threshold(max_error), f"{100 * max_error:g}%"
        if found.chance is not None:
            share = percent(found.kept / len(self.right))
            return f"Trust {share} of {noun}s, of which at most {limit} are wrong"
        seen = f"Of the {found.kept} most promising {noun}s {found.wrong} were wrong, which is too"
        if not found.kept:
            why = "None is likelier right than wrong. A model that knows more would help"
        elif found.wrong < max_error * found.kept:
            why = f"{seen} few to rule out more than {limit}. More questions would help"
        else:
            why = f"{seen} many. A model that knows more would help"
        looser = (step / 20 for step in range(int(max_error * 20) + 1, 11))
        enough = next((share for share in looser if self.share_trusted(share)), None)
        return f"Trust no {noun}: no threshold is sure to keep the wrong ones to {limit}. {why}" + (
            f". So would --max-error={enough:g}, which needs no new fit" if enough else ""
        )

    def _candidates(self, max_error: float) -> np.ndarray:
        """From the highest down."""
        ranked = np.sort(self.chances[self.chances >= _floor(max_error)])[::-1]
        if not len(ranked):
            return ranked
        # With fewer than this, even answers that are all right prove too little.
        fewest = min(np.ceil(np.log(_RISK_OF_A_SEARCH) / np.log(1 - max_error)), len(ranked))
        steps = int(np.log(len(ranked) / fewest) / np.log(_STEP)) + 2
        counts = np.geomspace(fewest, len(ranked), steps).round().astype(int)
        return np.unique(ranked[counts - 1])[::-1]

    def _error_bound(self, right: np.ndarray, lowest: float) -> float:
        kept = self.chances >= lowest
        return error_bound(right[kept], self.groups[kept])


def error_bound(right: np.ndarray, groups: np.ndarray) -> float:
    """Clopper and Pearson's upper bound at 95%, as if a group's answers were right or wrong together."""
    sizes, error = np.bincount(groups), 1 - right.mean()
    count = sizes.sum() ** 2 / (sizes**2).sum()
    if error == 1:
        return 1.0
    return float(betaincinv(error * count + 1, (1 - error) * count, 1 - _RISK_OF_A_SEARCH))


def _floor(max_error: float) -> float:
    """Room in the budget of errors is no reason to trust an answer that is likelier wrong than right."""
    return min(0.5, 1 - max_error)


def require_share(max_error: float) -> None:
    if not isinstance(max_error, Real) or not 0 < max_error < 1:
        raise ForcedProbeError(f"--max-error is a share between 0 and 1, such as 0.2, not {max_error!r}.")

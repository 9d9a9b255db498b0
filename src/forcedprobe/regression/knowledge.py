"""The facts that a model has gained and lost, and whether chance could explain that."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from ..stats.intervals import difference_interval
from ..stats.significance import LEVEL
from ..storage.baselines import Preferences


class KnowledgeChange:
    """Of "facts" or "negations". Only queries on both sides count, and changes are in percentage points."""

    def __init__(self, kind: str, old: Preferences, new: Preferences) -> None:
        self.kind = kind
        self.ids, in_old, in_new = np.intersect1d(old.ids, new.ids, return_indices=True)
        self.before = np.array(list(old.right), int)[in_old]
        self.now = np.array(list(new.right), int)[in_new]
        self._groups = np.array(new.groups, int)[in_new]
        self.lost, self.gained = self.ids[self.now < self.before], self.ids[self.now > self.before]
        self.groups_known = len(set(self._groups[self.before == 1]))
        self.least_p = 0.5**self.groups_known  # that of a model which has lost everything

    @property
    def points(self) -> float:
        return 100 * (len(self.gained) - len(self.lost)) / len(self.ids)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """95%, by t on the groups."""
        if len(set(self._groups)) < 2:
            return -100.0, 100.0
        change = self.now - self.before
        bounds = difference_interval(
            change.mean(), (change - change.mean()) / len(change), self._groups, 0.95
        )
        return max(100 * bounds[0], -100.0), min(100 * bounds[1], 100.0)

    @cached_property
    def p_of_loss(self) -> float:
        """Exact and one-sided: by chance, each group's net change is as likely to have either sign."""
        net = np.bincount(self._groups, self.now - self.before).astype(int)
        chances = np.ones(1)  # that the groups which lose do so by 0, 1, 2, ... in all
        for size, count in Counter(np.abs(net[net != 0])).items():
            of_this_size = np.zeros(size * count + 1)
            of_this_size[::size] = -np.diff(bdtrc(np.arange(-1, count + 1), count, 0.5))  # binomial
            chances = np.convolve(chances, of_this_size)
        return float(chances[-net[net < 0].sum() :].sum())

    @property
    def figures(self) -> str:
        low, high = self.interval
        return f"{self.points:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


def significant_losses(changes: Sequence[KnowledgeChange]) -> list[KnowledgeChange]:
    return [change for change in changes if change.p_of_loss < shared_level(changes)]


def shared_level(changes: Sequence[KnowledgeChange]) -> float:
    """Facts and negations share the 5% of false alarms, where both can be tested."""
    return LEVEL / max(sum(change.least_p < LEVEL for change in changes), 1)

"""The facts that a model has gained and lost, and whether the loss fails it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from ..stats.resampling import effective_count
from ..stats.significance import LEVEL
from ..storage.baselines import Answers
from .rule import CannotCheck, Decision

LARGE_LOSS = 10  # in points. Without a margin, a greater loss never passes, significant or not.


@dataclass(frozen=True)
class KnowledgeChange:
    """Of one kind of query. Only those that both sides have count, and changes are in percentage points."""

    kind: str  # "facts" or "negations"
    old: Answers
    new: Answers

    @cached_property
    def ids(self) -> list[str]:
        return [name for name in self.new.right if name in self.old.right]

    @cached_property
    def gained(self) -> list[str]:
        return [name for name in self.ids if self.new.right[name] and not self.old.right[name]]

    @cached_property
    def lost(self) -> list[str]:
        return [name for name in self.ids if self.old.right[name] and not self.new.right[name]]

    @cached_property
    def known_before(self) -> list[str]:
        return [name for name in self.ids if self.old.right[name]]

    @property
    def known_now(self) -> int:
        return len(self.known_before) + len(self.gained) - len(self.lost)

    @property
    def points(self) -> float:
        return 100 * (len(self.gained) - len(self.lost)) / len(self.ids)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """95%, by t on the groups. One more group lost and one gained keep it honest where few changed."""
        sizes = Counter(self.new.groups[name] for name in self.ids)
        if len(sizes) < 2:
            return -100.0, 100.0
        errors = np.array([self._net[group] - size * self.points / 100 for group, size in sizes.items()])
        mean_size = len(self.ids) / len(sizes)
        variance = errors.var(ddof=1) * len(sizes) + 2 * mean_size**2
        groups = effective_count(np.array([self.new.groups[name] for name in self.ids]))
        reach = float(stats.t.ppf(0.975, max(groups - 1, 1)) * 100 * variance**0.5 / len(self.ids))
        return max(self.points - reach, -100.0), min(self.points + reach, 100.0)

    @cached_property
    def p_of_loss(self) -> float:
        """Exact and one-sided: by chance, each group's net change is as likely to have either sign."""
        changes = [change for change in self._net.values() if change]
        chances = np.ones(1)  # that the groups which lose do so by 0, 1, 2, ... in all
        for size, count in Counter(map(abs, changes)).items():
            of_this_size = np.zeros(size * count + 1)
            of_this_size[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
            chances = np.convolve(chances, of_this_size)
        lost = sum(-change for change in changes if change < 0)
        return float(chances[lost:].sum())

    @property
    def groups_known(self) -> int:
        return len({self.new.groups[name] for name in self.known_before})

    @property
    def least_p(self) -> float:
        """That of a model which has lost everything."""
        return 0.5**self.groups_known

    @property
    def figures(self) -> str:
        low, high = self.interval
        return f"{self.points:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"

    @cached_property
    def _net(self) -> Counter[int]:
        net = Counter(self.new.groups[name] for name in self.gained)
        net.subtract(self.new.groups[name] for name in self.lost)
        return net


def significant_losses(changes: Sequence[KnowledgeChange]) -> list[KnowledgeChange]:
    return [change for change in changes if change.p_of_loss < _level(changes)]


def decide_on_knowledge(changes: Sequence[KnowledgeChange], margin: float | None) -> Decision:
    """`changes` are of the facts and then of the negations, where there are any."""
    decision = _by_significance(changes) if margin is None else _by_margin(changes, margin)
    for change in changes:
        if decision.passed and len(change.ids) < len(change.old.right) / 2:
            raise CannotCheck(
                f"Only {len(change.ids)} of the old model's {len(change.old.right)} {change.kind} were "
                "measured on the new one, which is too few to pass it. Measure both on the same queries."
            )
    return decision


def _by_significance(changes: Sequence[KnowledgeChange]) -> Decision:
    if losses := significant_losses(changes):
        return Decision(False, f"it has lost knowledge. {_in_words(losses)}")
    remedy = "Add queries in more groups, or set the loss that you accept with --margin."
    first, level = changes[0], _level(changes)
    if first.least_p >= level:
        raise CannotCheck(
            f"The knowledge check cannot fail on these queries: the old model knew {first.kind} in "
            f"{first.groups_known} groups, and losing them all gives p = {first.least_p:.2g}, not below "
            f"{level:g}. It knew {len(first.known_before)} and knows {first.known_now}. {remedy}"
        )
    for change in changes:
        if -change.points > LARGE_LOSS:
            raise CannotCheck(
                f"The model has lost {-change.points:.1f} points on {change.kind}, which is too much to "
                f"pass, but these queries cannot tell it from chance (p = {change.p_of_loss:.2g}). {remedy}"
            )
    return Decision(True, f"no significant loss of knowledge. {_in_words(changes)}")


def _by_margin(changes: Sequence[KnowledgeChange], margin: float) -> Decision:
    allowed = f"the margin of {margin:g} point{'' if margin == 1 else 's'}"
    if losses := [change for change in changes if -change.points > margin]:
        return Decision(False, f"it has lost more knowledge than {allowed}. {_in_words(losses)}")
    first = changes[0]
    if 100 * len(first.known_before) / len(first.ids) <= margin:
        raise CannotCheck(
            f"The knowledge check cannot fail: the old model knew {len(first.known_before)} of "
            f"{len(first.ids)} {first.kind}, and losing them all is within {allowed}."
        )
    return Decision(True, f"no loss of knowledge beyond {allowed}. {_in_words(changes)}")


def _level(changes: Sequence[KnowledgeChange]) -> float:
    """Facts and negations share the 5% of false alarms, where both can be tested."""
    testable = sum(change.least_p < LEVEL for change in changes)
    return LEVEL / max(testable, 1)


def _in_words(changes: Sequence[KnowledgeChange]) -> str:
    return "; ".join(f"{change.kind} {change.figures}" for change in changes).capitalize()

"""One figure with its interval, and what comes of holding it against a threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .significance import LEVEL, Side
from .undecided import Undecided

Test = Callable[[float, Side], tuple[float, float | None]]  # gives our p, and the paper's per-query p
NEAR = 0.002  # a figure this near its threshold could cross it on another machine


@dataclass(frozen=True)
class Estimate:
    """With a `threshold` it is a part of a verdict, and `holds` is None only if it is undecided."""

    figure: str
    observed: float
    interval: tuple[float, float] | None = None
    layer: int | None = None
    test: Test | None = None
    near: float = NEAR
    size: tuple[int, int] | None = None  # the queries behind it, and their groups
    threshold: str | None = None
    holds: bool | None = None
    borderline: bool = False
    p: float | None = None
    paper_p: float | None = None

    def named(self, figure: str) -> "Estimate":
        return replace(self, figure=figure)

    def judged(self, threshold: str, holds: bool | None, *, borderline: bool = False) -> "Estimate":
        decided = None if holds is None else bool(holds)
        return replace(self, threshold=threshold, holds=decided, borderline=bool(borderline))

    def above(self, bound: float) -> "Estimate":
        return self._compared(f"above {bound:g}", self.observed > bound, bound)

    def at_most(self, bound: float) -> "Estimate":
        return self._compared(f"at most {bound:g}", self.observed <= bound, bound)

    def between(self, low: float, high: float) -> "Estimate":
        return self._compared(f"within {low:g}–{high:g}", low <= self.observed <= high, low, high)

    def interval_within(self, bound: float) -> "Estimate":
        """Holds if the interval lies inside ±bound, fails if wholly outside, and is otherwise undecided."""
        assert self.interval is not None
        low, high = self.interval
        inside, outside = -bound <= low and high <= bound, low > bound or high < -bound
        near = min(abs(abs(end) - bound) for end in self.interval) < self.near
        return self.judged(f"within ±{bound:g}", inside if inside or outside else None, borderline=near)

    def significantly_above(self, bound: float) -> "Estimate":
        return self._tested(f"significantly above {bound:g}", bound, "greater", self.observed > bound)

    def significantly_below(self, bound: float) -> "Estimate":
        return self._tested(f"significantly below {bound:g}", bound, "less", self.observed < bound)

    def significant(self, threshold: str, p: float, paper_p: float | None = None) -> "Estimate":
        judged = self.judged(threshold, p < LEVEL, borderline=LEVEL / 2 < p < LEVEL * 2)
        return replace(judged, p=float(p), paper_p=paper_p)

    def gap_to(self, other: "Estimate") -> float:
        """The distance between the two intervals, which is negative if they overlap."""
        lows, highs = zip(*(each.interval or (each.observed,) * 2 for each in (self, other)), strict=True)
        return float(max(lows) - min(highs))

    def __invert__(self) -> "Estimate":
        holds = None if self.holds is None else not self.holds
        return replace(self, threshold=f"not {self.threshold}", holds=holds)

    def as_row(self) -> dict[str, Any]:
        names = ("figure", "observed", "interval", "layer", "threshold", "p", "paper_p", "holds")
        sizes = {"n": self.size[0], "groups": self.size[1]} if self.size else {}
        return {name: getattr(self, name) for name in names} | sizes

    def _compared(self, threshold: str, holds: bool, *bounds: float) -> "Estimate":
        near = min(abs(self.observed - bound) for bound in bounds) < self.near
        return self.judged(threshold, holds, borderline=near)

    def _tested(self, threshold: str, bound: float, side: Side, beyond: bool) -> "Estimate":
        assert self.test is not None, f"{self.figure} has no test of significance"
        tested = self.significant(threshold, *self.test(bound, side))
        # With groups of unequal size, their means can lean one way and the queries' mean the other.
        return tested if beyond else replace(tested, holds=False, borderline=False)


def if_measurable(figure: str, part: Callable[[], Estimate]) -> Estimate:
    """A part that the queries may leave undecided, while the other parts can still fail the claim."""
    try:
        return part()
    except Undecided:
        return Estimate(figure, float("nan"), threshold="shown to have an effect")


def estimate(figure: str, observed: Any, bounds: Any, **more: Any) -> Estimate:
    """From NumPy values. Draws can all miss a biased figure, such as r, so the bounds reach it."""
    observed = float(observed)
    return Estimate(
        figure, observed, (min(float(bounds[0]), observed), max(float(bounds[1]), observed)), **more
    )

"""One figure with its interval, and what comes of holding it against a threshold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import ForcedProbeError
from .significance import LEVEL, Side, p_of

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
    deciding: tuple[float, float] | None = None  # the 90% interval, where that decides
    plain_name: str = ""  # the figure's name for a reader who does not know the symbols
    setting: str = ""  # where a control took the figure, such as "untrained"
    at: Callable[[int], "Estimate"] | None = None  # the same curve at another layer

    @property
    def name(self) -> str:
        return self.plain_name or self.figure

    def described_as(self, plain_name: str) -> "Estimate":
        """Summaries use this name. Saved files keep `figure`."""
        return replace(self, plain_name=plain_name)

    def renamed(self, figure: str) -> "Estimate":
        return replace(self, figure=figure, plain_name="")

    def judged(self, threshold: str, holds: bool | None, *, borderline: bool = False) -> "Estimate":
        decided = None if holds is None else bool(holds)
        return replace(self, threshold=threshold, holds=decided, borderline=bool(borderline))

    def above(self, bound: float) -> "Estimate":
        return self._compared(f"above {bound:g}", self.observed > bound, bound)

    def below(self, bound: float) -> "Estimate":
        return self._compared(f"below {bound:g}", self.observed < bound, bound)

    def at_least(self, bound: float) -> "Estimate":
        return self._compared(f"at least {bound:g}", self.observed >= bound, bound)

    def at_most(self, bound: float) -> "Estimate":
        return self._compared(f"at most {bound:g}", self.observed <= bound, bound)

    def between(self, low: float, high: float) -> "Estimate":
        return self._compared(f"within {low:g}–{high:g}", low <= self.observed <= high, low, high)

    def interval_within(self, bound: float) -> "Estimate":
        """For a 90% interval. It holds inside ±bound, fails if wholly outside, and is otherwise undecided."""
        assert self.interval is not None
        low, high = self.interval
        inside, outside = -bound <= low and high <= bound, low > bound or high < -bound
        near = min(abs(abs(end) - bound) for end in self.interval) < self.near
        judged = self.judged(f"within ±{bound:g}", inside if inside or outside else None, borderline=near)
        return replace(judged, deciding=self.interval)

    def significantly_above(self, bound: float) -> "Estimate":
        return self._tested(f"significantly above {bound:g}", bound, "greater", self.observed > bound)

    def significantly_below(self, bound: float) -> "Estimate":
        return self._tested(f"significantly below {bound:g}", bound, "less", self.observed < bound)

    def significant(self, threshold: str, p: float, paper_p: float | None = None) -> "Estimate":
        judged = self.judged(threshold, p < LEVEL, borderline=LEVEL / 2 < p < LEVEL * 2)
        return replace(judged, p=float(p), paper_p=paper_p)

    def gap_to(self, other: "Estimate") -> float:
        """The distance between the two intervals, which is negative if they overlap, or if one is missing."""
        if self.interval is None or other.interval is None:
            return -math.inf
        # Extremes at different layers can lie apart on equal curves, so each is met at its own layer.
        pairs = [(self, other)]
        if self.at and other.at and self.layer is not None and other.layer is not None:
            pairs = [(self, other.at(self.layer)), (self.at(other.layer), other)]
        bounds = np.array([[figure.interval for figure in pair] for pair in pairs])  # (pairs, 2, 2)
        return float((bounds[..., 0].max(axis=1) - bounds[..., 1].min(axis=1)).max())

    def __invert__(self) -> "Estimate":
        holds = None if self.holds is None else not self.holds
        threshold = self.threshold or ""
        opposite = threshold.removeprefix("not ") if threshold.startswith("not ") else f"not {threshold}"
        return replace(self, threshold=opposite, holds=holds)

    def as_row(self) -> dict[str, Any]:
        names = ("figure", "observed", "interval", "layer", "threshold", "p", "paper_p", "holds", "deciding")
        sizes = {"n": self.size[0], "groups": self.size[1]} if self.size else {}
        return {name: getattr(self, name) for name in names} | sizes

    def _compared(self, threshold: str, holds: bool, *bounds: float) -> "Estimate":
        near = min(abs(self.observed - bound) for bound in bounds) < self.near
        return self.judged(threshold, holds, borderline=near)

    def _tested(self, threshold: str, bound: float, side: Side, beyond: bool) -> "Estimate":
        if self.test is None:
            raise ForcedProbeError(f"{self.figure} has no test of significance. Use above() or below().")
        tested = self.significant(threshold, *self.test(bound, side))
        # With groups of unequal size, their means can lean one way and the queries' mean the other.
        return tested if beyond else replace(tested, holds=False, borderline=False)


def p_from_error(observed: float, error: float, groups: float, side: Side) -> float:
    """A t-test against zero, for a figure whose standard error comes from resampling that many groups."""
    unbiased = max(error, 1e-12) * math.sqrt(groups / (groups - 1))
    return float(p_of(observed / unbiased, side, groups - 1))


def estimate(figure: str, observed: Any, bounds: Any, **more: Any) -> Estimate:
    """From NumPy values. Draws can all miss a biased figure, such as r, so the bounds reach it."""
    observed = float(observed)
    low, high = map(float, bounds)
    return Estimate(figure, observed, (min(low, observed), max(high, observed)), **more)

"""Whether a claim holds on one sample and fails on another by more than chance."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np
from scipy.special import expit

from ..inputs.categories import NEUTRAL
from ..stats.estimates import Estimate
from ..stats.resampling import Groups
from .findings import Finding
from .sample import Sample


class Pattern(Enum):
    """Where a claim holds, of two samples."""

    FIRST_ONLY = auto()
    SECOND_ONLY = auto()
    BOTH = auto()
    NEITHER = auto()
    UNCLEAR = auto()  # the verdicts differ, and the figures may not
    UNDECIDED = auto()


def pattern_of(first: Finding, second: Finding) -> Pattern:
    """Verdicts can differ by luck or for want of queries, so a failed condition's figures must too."""
    match first.holds, second.holds:
        case True, True:
            return Pattern.BOTH
        case False, False:
            return Pattern.NEITHER
        case True, False:
            return Pattern.FIRST_ONLY if _gap(first, second) > 0 else Pattern.UNCLEAR
        case False, True:
            return Pattern.SECOND_ONLY if _gap(second, first) > 0 else Pattern.UNCLEAR
    return Pattern.UNDECIDED


def only_on(first: Estimate, second: Estimate, *, unclear: bool) -> list[Estimate]:
    """The conditions of a control that a claim survives if it holds on the first sample alone."""
    if not unclear:
        return [first, ~second]
    return [
        each.judged("apart from the other's", None, borderline=each.borderline) for each in (first, second)
    ]


def _gap(holding: Finding, failing: Finding) -> float:
    """The widest gap between intervals, of the conditions that failed. A count leaves it to the headline."""
    pairs = zip(holding.parts, failing.parts, strict=False)
    headline = holding.parts[0].gap_to(failing.parts[0])
    return max(
        ours.gap_to(theirs) if theirs.interval else headline
        for ours, theirs in pairs
        if theirs.holds is False
    )


def without_preference(sample: Sample) -> Sample:
    """The sample, less the part of each lens reading that follows from the preference before the answer.

    Facts are called known by that preference, so even random preferences make the halves' readings differ.
    The slopes come from within the halves, so a true difference between them is left as it is.
    """
    arrays = sample.arrays
    facts = sample.pool & (arrays.categories != NEUTRAL)
    groups, own = Groups(arrays.groups[facts]), arrays["z_query"][facts, -1:]
    shared = groups.means(own)[groups.index]
    preference = np.hstack([shared - shared.mean(), own - shared])
    within = preference.copy()
    for half in (arrays.known[facts], ~arrays.known[facts]):
        within[half] -= within[half].mean(axis=0)
    within[np.abs(within) < 1e-9] = 0
    columns: dict[str, np.ndarray] = {}
    for answer in ("correct", "incorrect"):
        z, kappa = arrays[f"z_{answer}"].copy(), arrays[f"kappa_{answer}"]
        before = expit(z)
        z[facts] -= preference @ np.linalg.lstsq(within, np.nan_to_num(z[facts]))[0]
        columns |= {f"z_{answer}": z, f"kappa_{answer}": kappa + expit(z) - before}
    return replace(sample, arrays=arrays.with_columns(**columns))

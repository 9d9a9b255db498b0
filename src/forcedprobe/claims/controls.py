"""The statistics that the controls in benchmark/ share, and those too long to stand beside one."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache

import numpy as np
from scipy.special import expit

from ..data.query import NEUTRAL
from ..errors import Undecided
from ..stats.estimates import Estimate
from ..stats.resampling import Groups, ratio
from ..stats.ridge import LayerProbe, exchanges
from ..stats.threads import each_layer
from .definitions import Claim
from .evidence import Evidence
from .sample import Arrays, Sample, require_groups, twin_rows

_SUBSETS = 19  # the unknown facts then come last of 20 by chance at most 5% of the time


class Pattern(Enum):
    """Where a claim holds, of two samples."""

    FIRST_ONLY = auto()
    SECOND_ONLY = auto()
    BOTH = auto()
    NEITHER = auto()
    UNCLEAR = auto()  # the verdicts differ, and the figures may not
    UNDECIDED = auto()


def pattern_of(first: Evidence, second: Evidence) -> Pattern:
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
        part.judged("apart from the other's", None, borderline=part.borderline) for part in (first, second)
    ]


def _gap(holding: Evidence, failing: Evidence) -> float:
    """The widest gap between intervals, of the conditions that failed. A count leaves it to the headline."""
    pairs = zip(holding.parts, failing.parts, strict=False)
    headline = holding.parts[0].gap_to(failing.parts[0])
    return max(
        ours.gap_to(theirs) if theirs.interval else headline
        for ours, theirs in pairs
        if theirs.holds is False
    )


def made_by_the_split(claim: Claim, sample: Sample) -> bool:
    """Whether splitting the facts by what the model knows could alone make the claim hold only on those."""
    fair = _without_preference(sample)
    known, unknown = claim.judge(fair.knowing(True)), claim.judge(fair.knowing(False))
    if pattern_of(known, unknown) is not Pattern.FIRST_ONLY:
        return True
    try:
        return not all(claim.judge(subset) for subset in _as_few(sample.knowing(True), sample.knowing(False)))
    except Undecided:
        return True


def _as_few(known: Sample, unknown: Sample) -> Iterator[Sample]:
    """Seeded draws of as few known groups as there are unknown, since few queries can fail a true claim."""
    groups, count, random = np.unique(known.groups), len(set(unknown.groups)), np.random.default_rng(0)
    for _ in range(_SUBSETS if count < len(groups) else 0):
        kept = ~np.isin(known.arrays.groups, random.choice(groups, len(groups) - count, replace=False))
        yield replace(known, rows=known.rows & kept, pool=known.pool & kept)


def _without_preference(sample: Sample) -> Sample:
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


def twin_halves(sample: Sample, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Twins show each answer once right and once wrong, which tells the truth's effect from the token's.

    `name` is a difference between the right answer and the wrong one. Gives the truth's effect (the twins'
    half-sum), the token's (the size of their half-difference, whose sign is arbitrary), and their groups.
    """
    present = sample.having(name)
    pairs = twin_rows(present.arrays.queries[present.rows])
    groups = present.groups[pairs[:, 0]]
    require_groups(groups, "twins")
    first, second = present.values(name)[pairs.T]
    return (first + second) / 2, np.abs(first - second) / 2, groups


def exchanged_t(sample: Sample, values: np.ndarray) -> np.ndarray:
    """For values (queries, k) whose sign turns when right and wrong are exchanged: (1 + permutations, k).

    It rises with the one-sample t of the groups' means.
    """
    means = np.nan_to_num(Groups(sample.groups).means(values))
    return np.nan_to_num(ratio(exchanges(np.unique(sample.groups)).T @ means, np.linalg.norm(means, axis=0)))


def exchanged_accuracy(sample: Sample) -> np.ndarray:
    """A ridge probe's, out of fold, at layers 1 to L: (1 + permutations, L)."""
    return (2 + _credits(sample.arrays)[:, sample.rows[sample.arrays.probed]].mean(axis=1).T) / 4


@lru_cache(maxsize=2)  # a sweep's would not all fit in memory
def _credits(arrays: Arrays) -> np.ndarray:
    """Four times each probed query's accuracy, less two: (L, probed, 1 + permutations)."""
    states = arrays.run.states_of(arrays.ids[arrays.probed])
    folds, signs = arrays["fold"][arrays.probed, 0], exchanges(arrays.groups[arrays.probed])

    def at(layer: int) -> np.ndarray:
        probe, credits = LayerProbe(states[layer]), np.zeros(signs.shape, np.int8)
        for fold in np.unique(folds):
            test = folds == fold
            sides = np.sign(probe.scores(~test, test, signs[~test]))
            credits[test] = (sides[:, 0] - sides[:, 1]) * signs[test]
        return credits

    return np.stack(each_layer(at, arrays.layers[1:], "permutations"))

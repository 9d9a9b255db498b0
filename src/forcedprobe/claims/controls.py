"""The statistics that the controls in benchmark/ share, and those too long to stand beside one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto

import numpy as np
from scipy import stats
from scipy.special import expit

from ..data.query import NEUTRAL
from ..errors import Undecided
from ..stats.curves import judged_layers
from ..stats.estimates import Estimate, estimate
from ..stats.resampling import Groups, column_means, ratio
from ..stats.ridge import PERMUTATIONS, exchanges
from ..stats.significance import Side, across_layers, p_of
from .definitions import Claim
from .evidence import Evidence
from .figures import Contrast
from .sample import Sample, require_groups, twin_rows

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


def adjusted_for_word_choice(contrast: Contrast, layer: int | None, level: float = 0.95) -> Estimate:
    """The category's coefficient in a regression of group means on layer-0 τ, with HC3 errors."""
    assert layer is not None
    first, second = contrast.group_means
    means = np.vstack([first, second])[:, 1:]
    likeness = np.concatenate(
        [Groups(side.groups).means(side.values("tau"))[:, 0] for side in contrast.sides]
    )
    complete = np.isfinite(means).all(axis=1) & np.isfinite(likeness)
    design = np.column_stack([np.arange(len(means)) < len(first), likeness, np.ones(len(means))])[complete]
    if len(design) < 10 or np.linalg.matrix_rank(design, tol=1e-4) < 3:
        raise Undecided("the answers all start equally alike, as they do if they share an ending")
    solver = np.linalg.pinv(design)
    coefficients = solver @ means[complete]
    leverage = np.einsum("gc,cg->g", design, solver)
    residuals = (means[complete] - design @ coefficients) / np.maximum(1 - leverage, 1e-9)[:, None]
    effects, errors = coefficients[0], np.maximum(np.sqrt(solver[0] ** 2 @ residuals**2), 1e-12)
    freedom, column = min(len(first), len(second)) - 1, layer - 1

    def test(against: float, side: Side) -> tuple[float, None]:
        return float(across_layers(p_of((effects - against) / errors, side, freedom))[column]), None

    bounds = stats.t.interval(level, freedom, effects[column], errors[column])
    name, size = f"adjusted {contrast.title}", contrast.curve.size
    return estimate(name, effects[column], bounds, layer=layer, test=test, size=size)


def shuffled_categories(
    contrast: Contrast, layer: int | None = None, among: Iterable[int] | None = None, side: Side = "greater"
) -> Estimate:
    """The contrast at `layer`, against the largest that shuffled groups give in any layer of `among`."""
    first, second = contrast.group_means
    means = np.vstack([first, second])
    membership = np.tile(np.arange(len(means)) < len(first), (PERMUTATIONS + 1, 1))
    membership[1:] = np.random.default_rng(0).permuted(membership[1:], axis=1)
    t = _welch_t(membership, means)
    t = np.abs(t) if side == "two-sided" else t
    layers = judged_layers(contrast.curve.mean) if among is None else list(among)
    observed = contrast.curve.only if layer is None else contrast.curve.at(layer)
    return observed.significant(
        "beyond shuffled categories",
        permutation_p(t[0, 0 if layer is None else layer], t[:, layers].max(axis=1)),
    )


def permutation_p(observed: float, null: np.ndarray) -> float:
    """`null` holds the observed labelling too, so p is never zero. Rounding must not break a tie."""
    return float(np.mean(null >= observed - 1e-9))


def exchanged_t(sample: Sample, values: np.ndarray) -> np.ndarray:
    """For values (queries, k) whose sign turns when right and wrong are exchanged: (1 + permutations, k).

    It rises with the one-sample t of the groups' means.
    """
    means = np.nan_to_num(Groups(sample.groups).means(values))
    return np.nan_to_num(ratio(exchanges(len(means)).T @ means, np.linalg.norm(means, axis=0)))


def _welch_t(membership: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Masks (draws, groups) and group means (groups, k) give (draws, k)."""
    present, centred = np.isfinite(means).astype(float), np.nan_to_num(means - column_means(means))
    sides = []
    for mask in (membership, ~membership):
        count = mask @ present
        mean = ratio(mask @ centred, count)
        sides.append((mean, ratio(ratio(mask @ centred**2, count) - mean**2, count - 1)))
    (first, first_error), (second, second_error) = sides
    # The floor keeps two constant sides apart, if they differ at all.
    return np.nan_to_num((first - second) / np.sqrt(np.maximum(first_error + second_error, 1e-18)))

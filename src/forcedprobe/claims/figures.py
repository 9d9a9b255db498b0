"""The figures that claims and controls read besides a mean curve: contrasts, attention and coupling."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy.special import stdtrit

from ..errors import Undecided
from ..stats.curves import Curve, LayerTests, judged_layers
from ..stats.estimates import Estimate, estimate, p_from_error
from ..stats.resampling import (
    Groups,
    column_means,
    effective_count,
    layer_means,
    percentile_interval,
    ratio,
    size_of,
    widened,
)
from ..stats.ridge import PERMUTATIONS
from ..stats.significance import (
    Side,
    across_layers,
    correlation_p,
    correlations,
    mann_whitney_z,
    p_of,
    permutation_p,
)
from .sample import Sample, inflation_of
from .wording import SYMBOLS


class Contrast:
    """A measurement in `first`, less the same in `second`.

    With `over`, it is their mean over those layers. `among` has the layers from which a claim picks one,
    if not from all.
    """

    def __init__(
        self, name: str, first: Sample, second: Sample, over: range | None = None, among: range | None = None
    ) -> None:
        self.name, self.among, self.sides = name, among, [first.having(name), second.having(name)]
        names = ("facts" if side.category == "all" else side.category for side in self.sides)
        self.title = f"{SYMBOLS.get(name, name)}, {' − '.join(names)}"
        self.values = [side.values(name) for side in self.sides]  # (queries, k) each
        if over is not None:
            self.values = [layer_means(values[:, over]) for values in self.values]
        self._by_side = self._group_means(self.values)
        self._means = np.vstack(self._by_side)
        self._in_first = np.arange(len(self._means)) < len(self._by_side[0])

    def _group_means(self, values: list[np.ndarray]) -> list[np.ndarray]:
        """For each side, (groups, k)."""
        return [Groups(side.groups).means(own) for side, own in zip(self.sides, values, strict=True)]

    @cached_property
    def _draws(self) -> list[np.ndarray]:
        """For each side, (draws, k). A group that spans both sides is drawn whole."""
        first, second = self.values
        left, right = (side.groups for side in self.sides)
        labels = np.concatenate([left, right])
        in_left, in_right = np.isin(labels, left), np.isin(labels, right)
        groups = Groups(labels, strata=in_left + 2 * in_right)  # left alone, right alone, or both
        apart = np.block([[first, np.full_like(first, np.nan)], [np.full_like(second, np.nan), second]])
        return np.hsplit(groups.resampled_means(apart), 2)

    @cached_property
    def curve(self) -> Curve:
        mean, inflation = np.subtract(*map(column_means, self.values)), inflation_of(self.name)
        tests = _rank_tests(self._by_side, self.values, judged_layers(mean), inflation)
        count = min(effective_count(side.groups) for side in self.sides)
        draws = widened(np.subtract(*self._draws), mean, inflation)
        size = size_of(np.concatenate([side.groups for side in self.sides]))
        return Curve(self.title, mean, draws, count, tests, size)

    def where_lowest(self, side: Sample) -> Estimate:
        """The contrast at the layer where one of its two sides is lowest.

        That side is likely to be low there by luck as well, so each draw picks its own layer too.
        """
        curve, among = self.curve, np.array(self.among)
        plain = curve.at(side.curve(self.name).lowest(among).layer)
        own = self._draws[self.sides.index(side.having(self.name))]
        picks = among[own[:, among].argmin(axis=1)]
        errors = curve.draws[np.arange(len(picks)), picks] - curve.mean[picks]
        bounds = [*percentile_interval(plain.observed - errors, curve.groups), *(plain.interval or ())]
        return replace(plain, interval=(float(np.nanmin(bounds)), float(np.nanmax(bounds))))

    def adjusted_for_word_choice(self, layer: int, level: float = 0.95) -> Estimate:
        """The category's coefficient in a regression of group means on layer-0 τ, with HC3 errors."""
        means = self._means[:, 1:]
        likeness = np.vstack(self._group_means([side.values("tau") for side in self.sides]))[:, 0]
        complete = np.isfinite(means).all(axis=1) & np.isfinite(likeness)
        design = np.column_stack([self._in_first, likeness, np.ones(len(means))])[complete]
        if len(design) < 10 or np.linalg.matrix_rank(design, tol=1e-4) < 3:
            raise Undecided("the answers all start equally alike, as they do if they share an ending")
        solver = np.linalg.pinv(design)
        coefficients = solver @ means[complete]
        leverage = np.einsum("gc,cg->g", design, solver)
        residuals = (means[complete] - design @ coefficients) / np.maximum(1 - leverage, 1e-9)[:, None]
        effects, errors = coefficients[0], np.maximum(np.sqrt(solver[0] ** 2 @ residuals**2), 1e-12)
        freedom, column = min(map(len, self._by_side)) - 1, layer - 1

        def test(against: float, side: Side) -> tuple[float, None]:
            return float(across_layers(p_of((effects - against) / errors, side, freedom))[column]), None

        bounds = effects[column] + errors[column] * stdtrit(freedom, [(1 - level) / 2, (1 + level) / 2])
        return estimate(
            f"adjusted {self.title}", effects[column], bounds, layer=layer, test=test, size=self.curve.size
        )

    def against_shuffles(self, layer: int | None, *, two_sided: bool = False) -> Estimate:
        """The contrast at `layer`, against the largest that shuffled groups give in any layer of `among`."""
        membership = np.tile(self._in_first, (PERMUTATIONS + 1, 1))
        membership[1:] = np.random.default_rng(0).permuted(membership[1:], axis=1)
        layers = list(self.among or self.curve.layers)
        t = _welch_t(membership, self._means[:, layers])
        observed = self.curve.only if layer is None else self.curve.at(layer)
        p = permutation_p(np.abs(t) if two_sided else t, layers.index(layer or 0))
        return observed.significant("beyond shuffled categories", p)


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


def attention_gap(sample: Sample) -> Curve:
    """α+ − α−, tested as the paper does: as two samples, with no use of their pairing."""
    present = sample.having("alpha_gap")
    curve, groups = present.curve("alpha_gap"), Groups(present.groups)
    values = [present.values(name) for name in ("alpha_correct", "alpha_incorrect")]
    return replace(
        curve, tests=_rank_tests([groups.means(answer) for answer in values], values, curve.layers)
    )


def _rank_tests(
    group_means: list[np.ndarray], values: list[np.ndarray], layers: np.ndarray, inflation: float = 1.0
) -> LayerTests:
    @cache
    def tests(shift: float, side: Side) -> tuple[np.ndarray, np.ndarray]:
        ours, papers = (
            mann_whitney_z(first[:, layers] - shift, second[:, layers])
            for first, second in (group_means, values)
        )
        return across_layers(p_of(ours / inflation, side)), across_layers(p_of(papers, "two-sided"))

    return tests


def coupling(sample: Sample) -> Estimate:
    """Pearson's r across layers 1 to L, between probe accuracy and κ+ − κ−, on the probed queries.

    The paper's test takes the layers as independent, though the same queries lie behind them all. Ours also
    asks whether other queries would give the curves' covariance the same sign, and takes the larger p.
    """
    probed = sample.having("probe_accuracy")
    accuracy, gap = probed.curve("probe_accuracy"), probed.curve("kappa_gap")
    accuracy.require_layers(3)
    r = correlations(accuracy.stacked[:, 1:], gap.stacked[:, 1:])
    accuracy_shape, gap_shape = (curve.mean[1:] - curve.mean[1:].mean() for curve in (accuracy, gap))
    covariance_error = np.nanstd(accuracy.draws[:, 1:] @ gap_shape + gap.draws[:, 1:] @ accuracy_shape)

    def test(_: float, side: Side) -> tuple[float, float]:
        over_layers = correlation_p(r[0], sample.last_layer, side)
        over_queries = p_from_error(accuracy_shape @ gap_shape, covariance_error, accuracy.groups, side)
        return max(over_layers, over_queries), correlation_p(r[0], sample.last_layer, "two-sided")

    return replace(accuracy.derived("Pearson's r", r), test=test)


def where_it_lies(sample: Sample, lowest: Estimate, papers_layers: range, papers_place: str) -> str:
    """For a claim that takes a minimum at any layer, and so can hold on a curve unlike the paper's."""
    place = f"strongest at layer {lowest.layer} of {sample.last_layer}"
    if lowest.layer in papers_layers:
        return f"{place}, as in the paper"
    return f"{place}, whereas the paper has it {papers_place}"

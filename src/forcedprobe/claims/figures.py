"""The figures that claims read besides a mean curve: contrasts, attention and coupling."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from ..stats.curves import Curve, LayerTests, judged_layers
from ..stats.estimates import Estimate, estimate, p_from_error
from ..stats.resampling import (
    Groups,
    column_means,
    effective_count,
    layer_means,
    percentile_interval,
    size_of,
    widened,
)
from ..stats.significance import Side, across_layers, correlation_p, correlations, mann_whitney_z, p_of
from .sample import Sample, inflation_of
from .wording import SYMBOLS


class Contrast:
    """A measurement in `first`, less the same in `second`. With `over`, its mean over those layers."""

    def __init__(self, name: str, first: Sample, second: Sample, over: range | None = None) -> None:
        self.name, self.second, self.sides = name, second, [first.having(name), second.having(name)]
        names = ("facts" if side.category == "all" else side.category for side in self.sides)
        self.title = f"{SYMBOLS.get(name, name)}, {' − '.join(names)}"
        self.values, self.group_means = [], []  # for each side, (queries, k) and (groups, k)
        for side in self.sides:
            self.values.append(side.values(name) if over is None else layer_means(side.values(name)[:, over]))
            self.group_means.append(Groups(side.groups).means(self.values[-1]))

    @cached_property
    def _draws(self) -> list[np.ndarray]:
        """For each side, (draws, k). A group that spans both sides is drawn whole."""
        (first, second), (left, right) = self.values, (side.groups for side in self.sides)
        labels = np.concatenate([left, right])
        in_left, in_right = np.isin(labels, left), np.isin(labels, right)
        groups = Groups(labels, strata=in_left + 2 * in_right)  # left alone, right alone, or both
        apart = np.block([[first, np.full_like(first, np.nan)], [np.full_like(second, np.nan), second]])
        return np.hsplit(groups.resampled_means(apart), 2)

    @cached_property
    def curve(self) -> Curve:
        mean, inflation = np.subtract(*map(column_means, self.values)), inflation_of(self.name)
        tests = _rank_tests(self.group_means, self.values, judged_layers(mean), inflation)
        count = min(effective_count(side.groups) for side in self.sides)
        draws = widened(np.subtract(*self._draws), mean, inflation)
        size = size_of(np.concatenate([side.groups for side in self.sides]))
        return Curve(self.title, mean, draws, count, tests, size)

    def where_lowest(self, side: Sample, among: range) -> Estimate:
        """The contrast at the layer where one of its two sides is lowest.

        That side is likely to be low there by luck as well, so each draw picks its own layer too.
        """
        plain, curve = self.curve.at(side.curve(self.name).lowest(among).layer), self.curve
        side_draws = self._draws[1] if side is self.second else self._draws[0]
        picks = np.array(among)[side_draws[:, among].argmin(axis=1)]
        errors = curve.draws[np.arange(len(picks)), picks] - curve.mean[picks]
        bounds = [*percentile_interval(plain.observed - errors, curve.groups), *(plain.interval or ())]
        return replace(plain, interval=(float(np.nanmin(bounds)), float(np.nanmax(bounds))))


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
    # Curves of one sample share their draws of groups.
    r = correlations(*(np.vstack([curve.mean, curve.draws])[:, 1:] for curve in (accuracy, gap)))
    accuracy_shape, gap_shape = (curve.mean[1:] - curve.mean[1:].mean() for curve in (accuracy, gap))
    covariance_error = np.nanstd(accuracy.draws[:, 1:] @ gap_shape + gap.draws[:, 1:] @ accuracy_shape)

    def test(_: float, side: Side) -> tuple[float, float]:
        over_layers = correlation_p(r[0], sample.last_layer, side)
        over_queries = p_from_error(accuracy_shape @ gap_shape, covariance_error, accuracy.groups, side)
        return max(over_layers, over_queries), correlation_p(r[0], sample.last_layer, "two-sided")

    bounds = percentile_interval(r[1:], accuracy.groups)
    return estimate("Pearson's r", r[0], bounds, test=test, size=accuracy.size)


def where_it_lies(sample: Sample, lowest: Estimate, papers_layers: range, papers_place: str) -> str:
    """For a claim that takes a minimum at any layer, and so can hold on a curve unlike the paper's."""
    place = f"strongest at layer {lowest.layer} of {sample.last_layer}"
    if lowest.layer in papers_layers:
        return f"{place}, as in the paper"
    return f"{place}, whereas the paper has it {papers_place}"

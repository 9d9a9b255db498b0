"""The figures that claims read besides a mean curve: contrasts, coupling, scale, and the paper's tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ..stats.curves import Curve, LayerTests, judged_layers
from ..stats.estimates import NEAR, Estimate, estimate, p_from_error
from ..stats.resampling import Groups, column_means, effective_count, percentile_interval, size_of, widened
from ..stats.significance import (
    LEVEL,
    Side,
    across_layers,
    correlation_p,
    correlations,
    effect_size,
    mann_whitney_z,
    p_of,
    t_statistic,
    welch_p,
)
from ..stats.undecided import Undecided
from ..storage.baselines import Key
from .domain_transfer import Transfer
from .sample import Sample, inflation_of
from .wording import SYMBOLS

_FEWEST_SIZES = 3


@dataclass(frozen=True, eq=False)
class Contrast:
    """A measurement in `first`, less the same in `second`. With `over`, its mean over those layers."""

    name: str
    first: Sample
    second: Sample
    over: Iterable[int] | None = None

    @property
    def title(self) -> str:
        sides = ("facts" if side.category == "all" else side.category for side in (self.first, self.second))
        return f"{SYMBOLS.get(self.name, self.name)}, {' − '.join(sides)}"

    @cached_property
    def sides(self) -> list[Sample]:
        return [side.having(self.name) for side in (self.first, self.second)]

    @cached_property
    def values(self) -> list[np.ndarray]:
        """For each side, (queries, k)."""
        values = [side.values(self.name) for side in self.sides]
        if self.over is None:
            return values
        return [column_means(side[:, list(self.over)].T)[:, None] for side in values]

    @cached_property
    def group_means(self) -> list[np.ndarray]:
        """For each side, (groups, k)."""
        return [
            Groups(side.groups).means(values) for side, values in zip(self.sides, self.values, strict=True)
        ]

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


def by_size(samples: Sequence[Sample]) -> list[Sample]:
    if len({sample.model["parameters"] for sample in samples}) < _FEWEST_SIZES:
        raise Undecided(f"it needs models of {_FEWEST_SIZES} sizes")
    first, *others = (Key.of(sample.arrays.run.record)._replace(model="") for sample in samples)
    if any(other != first for other in others):
        raise Undecided("the runs differ in their queries or method")
    return sorted(samples, key=lambda sample: sample.model["parameters"])


def sigma(sample: Sample) -> Estimate:
    """σ = 0.5 − the κ− curve's minimum."""
    lowest = sample.curve("kappa_incorrect").lowest()
    assert lowest.interval is not None
    bounds = [0.5 - bound for bound in reversed(lowest.interval)]
    return estimate(
        f"σ of {sample.model['name']}", 0.5 - lowest.observed, bounds, layer=lowest.layer, size=lowest.size
    )


def wholly_above(larger: Estimate, smaller: Estimate) -> Estimate:
    """The difference between two models' effects, which holds if their intervals lie apart."""
    assert larger.interval is not None
    assert smaller.interval is not None
    low, high = larger.interval[0] - smaller.interval[1], larger.interval[1] - smaller.interval[0]
    name = "σ of the largest less σ of the smallest"
    gain = estimate(name, larger.observed - smaller.observed, (low, high))
    return gain.judged("an interval wholly above 0", low > 0, borderline=abs(low) < NEAR)


def none_wholly_below(samples: Sequence[Sample], effects: Sequence[Estimate]) -> Estimate:
    """Counts the pairs in which the larger model's interval lies wholly below the smaller one's."""
    sized = [
        (sample.model["parameters"], effect.interval) for sample, effect in zip(samples, effects, strict=True)
    ]
    gaps = [
        smaller[0] - larger[1]
        for (few, smaller), (many, larger) in combinations(sized, 2)
        if smaller and larger and few < many
    ]
    count = Estimate("pairs where the larger model lies wholly below", sum(gap > 0 for gap in gaps))
    return count.described_as("count of pairs in which the larger model suppresses less").judged(
        "0", max(gaps) <= 0, borderline=abs(max(gaps)) < NEAR
    )


def where_it_lies(sample: Sample, lowest: Estimate, papers_layers: range, papers_place: str) -> str:
    """For a claim that takes a minimum at any layer, and so can hold on a curve unlike the paper's."""
    place = f"strongest at layer {lowest.layer} of {sample.last_layer}"
    if lowest.layer in papers_layers:
        return f"{place}, as in the paper"
    return f"{place}, whereas the paper has it {papers_place}"


def suppression_details(sample: Sample, lowest: Estimate) -> dict[str, Any]:
    assert lowest.layer is not None
    t = t_statistic(sample.values("kappa_incorrect")[:, [lowest.layer]], 0.5)[0]
    return {"sigma": 0.5 - lowest.observed, "depth": lowest.layer / sample.last_layer, "t": t}


def attention_details(sample: Sample) -> dict[str, Any]:
    gap, names = attention_gap(sample), ("alpha_correct", "alpha_incorrect")
    ours, papers = gap.tests(0.0, "greater")
    values = [sample.having("alpha_gap").values(name)[:, gap.layers] for name in names]
    return {name: sample.curve(name).average.observed for name in names} | {
        "significant_layers": (ours < LEVEL).sum(),
        "layers": len(gap.layers),
        "paired_significant_layers": (sample.curve("alpha_gap").tests(0.0, "greater")[0] < LEVEL).sum(),
        "max_r": effect_size(*values).max(),
        "best_p": papers.min(),
    }


def probe_details(sample: Sample, peak: Estimate) -> dict[str, Any]:
    assert peak.layer is not None
    probed = sample.having("probe_accuracy")
    accuracy, folds = probed.values("probe_accuracy"), probed.values("fold")[:, 0]
    by_fold = np.array([accuracy[folds == fold].mean(axis=0) for fold in np.unique(folds)])
    return {
        "depth": peak.layer / sample.last_layer,
        "final": accuracy[:, -1].mean(),
        "layer_0": accuracy[:, 0].mean(),
        "fold_sd": by_fold[:, peak.layer].std(),
        "welch_p": welch_p(by_fold[:, peak.layer], by_fold[:, -1]),
    }


def transfer_details(auroc: Transfer) -> dict[str, Any]:
    return {"within": auroc.within.observed, "in_sample": auroc.in_sample.mean(), "p": auroc.mann_whitney_p}


def order_of_divergence(sample: Sample, layer: int | None) -> dict[str, Any]:
    """Whether τ at `layer` rises from DC through CTRL to NEU, as the paper's section 4.1 expects."""
    try:
        tau = {
            category: sample.peer(category).curve("tau").at(layer).observed
            for category in ("DC", "CTRL", "NEU")
        }
    except Undecided:
        return {"order": None, "expected_order": None}
    order = sorted(tau, key=tau.__getitem__)
    return {"order": " < ".join(order), "expected_order": order == list(tau)}

"""A figure at every layer, with the resamples and tests from which single figures are read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ..errors import Undecided
from .estimates import NEAR, Estimate, estimate
from .resampling import Groups, column_means, percentile_interval, size_of, tail, widened
from .significance import LEVEL, Side, across_layers, correlations, ranks, t_test

LayerTests = Callable[[float, Side], tuple[np.ndarray, np.ndarray]]  # our p and the paper's, for each layer
_CONTENDERS = 3  # layers within this many standard errors of the extreme could be the true one


def judged_layers(mean: np.ndarray) -> np.ndarray:
    """Layers 1 to L that have a value. A single column stands for a figure that has no layer."""
    defined = np.flatnonzero(np.isfinite(mean))
    return defined[defined > 0] if len(mean) > 1 else defined


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    mean: np.ndarray  # (L + 1,), NaN at a layer with no values
    draws: np.ndarray  # (draws, L + 1), resampled by group
    groups: float  # the effective count
    tests: LayerTests  # one value for each of `layers`
    size: tuple[int, int]
    near: float = NEAR

    @cached_property
    def layers(self) -> np.ndarray:
        return judged_layers(self.mean)

    @cached_property
    def band(self) -> np.ndarray:
        """The 95% interval at each layer: (2, L + 1)."""
        return percentile_interval(self.draws, self.groups)

    @property
    def stacked(self) -> np.ndarray:
        """The mean, and then the draws. Curves of one sample share their draws of groups."""
        return np.vstack([self.mean, self.draws])

    def derived(self, name: str, figures: np.ndarray, level: float = 0.95) -> Estimate:
        """From a figure for each row of `stacked`."""
        bounds = percentile_interval(figures[1:], self.groups, level)
        return estimate(name, figures[0], bounds, near=self.near, size=self.size)

    def at(self, layer: int | None, level: float = 0.95) -> Estimate:
        assert layer is not None
        if not 0 <= layer < len(self.mean):
            raise Undecided(f"the model has no layer {layer}")
        if not np.isfinite(self.mean[layer]):
            raise Undecided(f"{self.name} has no value at layer {layer}")

        def test(against: float, side: Side) -> tuple[float, float]:
            ours, papers = self.tests(against, side)
            column = list(self.layers).index(layer)
            return float(ours[column]), float(papers[column])

        figure = self.derived(self.name, self.stacked[:, layer], level)
        return replace(figure, layer=layer, test=test if layer in self.layers else None, at=self.at)

    @property
    def only(self) -> Estimate:
        """The figure of a curve that has a single column."""
        return replace(self.at(0), layer=None)

    @property
    def final(self) -> Estimate:
        return self.at(len(self.mean) - 1).renamed(f"{self.name} at L")

    @property
    def average(self) -> Estimate:
        """The mean over the layers."""
        return self.derived(f"mean {self.name}", self.stacked[:, self.layers].mean(axis=1))

    def lowest(self, among: Iterable[int] | None = None) -> Estimate:
        return self._extreme(1, among).renamed(f"lowest {self.name}")

    def highest(self, among: Iterable[int] | None = None) -> Estimate:
        return self._extreme(-1, among).renamed(f"highest {self.name}")

    def furthest_from(self, centre: float) -> Estimate:
        furthest = max(self.lowest(), self.highest(), key=lambda extreme: abs(extreme.observed - centre))
        return furthest.renamed(f"{self.name} furthest from {centre:g}")

    def stays_between(self, low: float, high: float, *, centre: float) -> Estimate:
        """Fails if the curve leaves the range, and holds only if every layer's 90% interval is inside.

        So a curve whose true mean leaves the range at any layer passes at most 5% of the time.
        """
        furthest = self.furthest_from(centre).between(low, high)
        if not furthest.holds:
            return furthest
        bounds = percentile_interval(self.draws[:, self.layers], self.groups, level=0.9)
        span = float(bounds.min()), float(bounds.max())
        margin = min(span[0] - low, high - span[1])
        borderline = furthest.borderline or abs(margin) < self.near
        return replace(furthest, holds=True if margin >= 0 else None, borderline=borderline, deciding=span)

    def lead(self, layer: int) -> Estimate:
        """The curve at `layer`, less the curve at layer L."""
        return self.derived("its lead over layer L", self.stacked[:, layer] - self.stacked[:, -1])

    @property
    def trend(self) -> Estimate:
        """Spearman's correlation with depth."""
        self.require_layers(3)
        r = correlations(ranks(self.stacked[:, self.layers]), np.arange(len(self.layers)))
        return replace(self.derived(f"Spearman of {self.name} with depth", r), near=0.01)

    def lowest_lies_in(self, window: range) -> Estimate:
        """The depth of the lowest point, which holds if its layer is in `window`."""
        inside, outside = self._among(window), self._among(set(self.layers) - set(window))
        gap = self.mean[inside].min() - self.mean[outside].min()
        picks = self.layers[np.nan_to_num(self.stacked[:, self.layers], nan=np.inf).argmin(axis=1)]
        last, layer = len(self.mean) - 1, int(picks[0])
        depth = replace(self.derived(f"depth of the lowest {self.name}", picks / last), layer=layer)
        words = f"within {window[0] / last:.2f}–{window[-1] / last:.2f}"
        return depth.judged(words, layer in window, borderline=abs(gap) < self.near)

    def significant_layers(self, *, more_than: int) -> Estimate:
        """The count of layers significantly above zero. Its p is that of the layer that would tip it."""
        ours, papers = (np.sort(p) for p in self.tests(0.0, "greater"))
        count = Estimate(f"layers with significant {self.name}", int((ours < LEVEL).sum()))
        return count.significant(f"more than {more_than}", ours[more_than], float(papers[more_than]))

    def require_layers(self, count: int) -> None:
        if len(self.layers) < count:
            raise Undecided(f"this needs {count} layers, and {self.name} has {len(self.layers)}")

    def _among(self, wanted: Iterable[int] | None) -> np.ndarray:
        layers = self.layers if wanted is None else np.intersect1d(self.layers, list(wanted)).astype(int)
        if not len(layers):
            raise Undecided("the model has too few layers")
        return layers

    def _extreme(self, sign: int, among: Iterable[int] | None) -> Estimate:
        """The minimum of sign · curve, with an interval that allows for having picked its layer."""
        layers = self._among(among)
        mean, draws = sign * self.mean[layers], sign * self.draws[:, layers]
        draws = np.where(np.isfinite(draws), draws, mean)
        best = int(mean.argmin())
        rivals = mean - mean[best] <= _CONTENDERS * (draws - draws[:, [best]]).std(axis=0)
        mean, draws = mean[rivals], draws[:, rivals]
        # Picking the least of several noisy layers errs low, so the upper bound must hold for all at once.
        errors = np.maximum(draws.std(axis=0), 1e-300)
        reach = np.quantile(((draws - mean) / errors).max(axis=1), 1 - tail(self.groups))
        bounds = percentile_interval(draws, self.groups)[0].min(), (mean + reach * errors).min()
        plain = self.at(int(layers[best]))
        widest = estimate(self.name, plain.observed, sorted(sign * np.array(bounds)))
        return replace(plain, interval=widest.interval)


def mean_curve(name: str, values: np.ndarray, labels: np.ndarray, inflation: float = 1.0) -> Curve:
    """The mean of values (queries, k), tested by t on the means of the groups that `labels` names."""
    groups, mean = Groups(labels), column_means(values)
    tested = values[:, judged_layers(mean)]

    @cache
    def tests(against: float, side: Side) -> tuple[np.ndarray, np.ndarray]:
        ours = across_layers(t_test(groups.means(tested), against, side, inflation))
        return ours, t_test(tested, against, "two-sided")

    draws = widened(groups.resampled_means(values), mean, inflation)
    return Curve(name, mean, draws, groups.effective_count, tests, size_of(labels))

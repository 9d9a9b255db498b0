"""Whether the mean curves have moved since they were recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..inputs.categories import ALL
from ..judging.arrays import SYMBOLS
from ..judging.findings import plain
from ..judging.sample import Sample
from ..stats.resampling import column_means
from ..storage.baselines import Baseline, Curves

# Each watched curve, and the claim that reads it.
WATCHED = {
    "tau": "mid_depth_divergence",
    "displacement_cosine": "rotation",
    "eta": "isometry",
    "kappa_query": "known_facts",
    "kappa_correct": "commitment",
    "kappa_incorrect": "suppression",
    "alpha_correct": "attention",
    "alpha_incorrect": "attention",
    "probe_accuracy": "probe_peak",
}
# docs/regression.md gives the measured noise behind these.
FLOAT32_TOLERANCES = 3e-4, 0.01  # for curves, and for probe accuracy
NARROW_TOLERANCES = 0.01, 0.1


@dataclass(frozen=True)
class Drift:
    """Where one curve has moved most."""

    category: str
    measure: str
    layer: int
    old: float
    new: float
    tolerance: float

    def __str__(self) -> str:
        old, new = ("null" if np.isnan(each) else f"{each:.6f}" for each in (self.old, self.new))
        where = f"{WATCHED[self.measure]} [{self.category}]: {SYMBOLS[self.measure]} at layer {self.layer}"
        return f"{where} was {old}, and is {new} (tolerance {self.tolerance:.2g})"

    @property
    def size(self) -> float:
        return float(np.nan_to_num(abs(self.new - self.old) / (self.tolerance or 1e-12), nan=np.inf))


def by_category(sample: Sample) -> dict[str, Sample]:
    return {category: sample.where(category) for category in (ALL, *sample.categories)}


def mean_curves(sample: Sample) -> Curves:
    return {
        category: {name: plain(column_means(each.values(name)).round(6).tolist()) for name in WATCHED}
        for category, each in by_category(sample).items()
    }


def layers_of(baseline: Baseline) -> int:
    return len(next(iter(next(iter(baseline.curves.values())).values()))) - 1


def drifts(old: Baseline, new: Baseline, tolerance: float | None = None) -> list[Drift]:
    """The curves that moved by more than the tolerance, furthest first. The layers must be as many."""
    exact = old.method["dtype"] == new.method["dtype"] == "float32"
    curves, probes = FLOAT32_TOLERANCES if exact else NARROW_TOLERANCES
    found = _drifts(old, new, curves if tolerance is None else tolerance, probes)
    return sorted(found, key=lambda drift: -drift.size)


def _drifts(old: Baseline, new: Baseline, tolerance: float, for_probes: float) -> Iterator[Drift]:
    nothing = [None] * (layers_of(old) + 1)
    for category in old.curves | new.curves:
        for measure in WATCHED:
            if measure == "probe_accuracy" and old.queries != new.queries:
                continue  # the probes were fitted on different data
            before, after = (
                np.array(each.curves.get(category, {}).get(measure, nothing), float) for each in (old, new)
            )
            # A query is two examples.
            two_examples = 1 / max(new.probed.get(category, 1), 1) + 2e-6
            allowed = max(tolerance, for_probes, two_examples) if measure == "probe_accuracy" else tolerance
            gaps = np.where(np.isnan(before) != np.isnan(after), np.inf, np.nan_to_num(abs(after - before)))
            if gaps[layer := int(gaps.argmax())] > allowed:
                yield Drift(category, measure, layer, before[layer], after[layer], allowed)

"""Whether the curves have moved: their means since a baseline, and query by query between two runs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..claims.sample import Sample, inflation_of
from ..errors import ForcedProbeError
from ..stats.curves import mean_curve
from ..stats.estimates import Estimate
from ..stats.resampling import FEWEST_GROUPS, column_means
from ..storage.baselines import Baseline
from ..storage.run import Run

# Each watched curve, in plain words.
WATCHED = {
    "tau": "similarity of the states",
    "displacement_cosine": "cosine of the moves",
    "eta": "ratio of distances",
    "kappa_query": "lens before the answer",
    "kappa_correct": "lens after the right answer",
    "kappa_incorrect": "lens after the wrong answer",
    "alpha_correct": "attention from the right answer",
    "alpha_incorrect": "attention from the wrong answer",
    "probe_accuracy": "probe accuracy",
}
_OF_THE_STATES = ("tau", "displacement_cosine", "eta")
# docs/regression.md gives the measured noise behind these.
FLOAT32_TOLERANCES = 3e-4, 0.01  # for curves, and for probe accuracy
NARROW_TOLERANCES = 0.01, 0.1


@dataclass(frozen=True)
class Drift:
    """Where one mean curve has moved most."""

    category: str
    measure: str
    layer: int
    old: float
    new: float
    size: float  # in tolerances. Infinite for a curve that has gained or lost its values.
    first_layer: int  # where it first moved by more than the tolerance


def tolerances(old: Baseline, new: Baseline) -> tuple[float, float]:
    both_float32 = old.method["dtype"] == new.method["dtype"] == "float32"
    return FLOAT32_TOLERANCES if both_float32 else NARROW_TOLERANCES


def drifts(old: Baseline, new: Baseline, tolerance: float | None = None) -> list[Drift]:
    """The curves that moved by more than the tolerance, furthest first."""
    if old.layers != new.layers:
        return []
    for_curves, for_probes = tolerances(old, new)
    if tolerance is not None:
        for_curves = tolerance
    no_values, found = [None] * (old.layers + 1), []
    for category in old.curves | new.curves:
        for measure in WATCHED:
            allowed = for_curves
            if measure == "probe_accuracy":
                if old.queries != new.queries:
                    continue  # the probes were fitted on different data
                one_query = 1 / max(new.probed.get(category, 1), 1) + 2e-6  # which is two examples
                allowed = max(for_curves, for_probes, one_query)
            before = np.array(old.curves.get(category, {}).get(measure, no_values), float)
            after = np.array(new.curves.get(category, {}).get(measure, no_values), float)
            gaps = np.where(np.isnan(before) != np.isnan(after), np.inf, np.nan_to_num(abs(after - before)))
            if gaps.max() > allowed:
                layer, first = int(gaps.argmax()), int((gaps > allowed).argmax())
                size = gaps[layer] / (allowed or 1e-12)
                found.append(Drift(category, measure, layer, before[layer], after[layer], size, first))
    return sorted(found, key=lambda drift: -drift.size)


def paired_ids(old: Run, new: Run) -> dict[str, str]:
    """The old run's id for each query of the new one that has the same text. Ids may be mere row numbers."""

    def numbered(run: Run) -> pd.DataFrame:
        queries = run.queries.sort_values("id")
        return queries[["id", *text]].assign(repeat=queries.groupby(text).cumcount())

    text = ["prompt", "correct", "incorrect"]
    pairs = numbered(old).merge(numbered(new), on=[*text, "repeat"], suffixes=("_old", "_new"))
    if len(pairs) < min(len(old.queries), len(new.queries)) / 2:
        raise ForcedProbeError(
            f"Of the runs' {len(old.queries)} and {len(new.queries)} queries, {len(pairs)} have the same "
            "prompt and answers, which is too few to compare. Measure both models on the same queries."
        )
    return dict(zip(pairs["id_new"], pairs["id_old"], strict=True))


class PairedSamples:
    """Two runs' samples of the same queries, with as many layers."""

    def __init__(self, old: Sample, new: Sample) -> None:
        self.old, self.new, old_id = old, new, paired_ids(old.arrays.run, new.arrays.run)
        self._old_rows = pd.Index(old.arrays.ids).get_indexer([old_id[query] for query in new.ids])

    def change(self, name: str) -> np.ndarray:
        """New less old: (queries, L + 1), in the order of the new sample."""
        return self.new.values(name) - self.old.arrays[name][self._old_rows]

    def largest_change(self, name: str) -> tuple[Estimate, str, float] | None:
        """The mean change where it is largest after layer 0, the query that moved most, and by how much."""
        change = self.change(name)
        if not (present := np.isfinite(change[:, 1:]).any(axis=1)).any():
            return None
        groups = self.new.groups[present]
        mean = mean_curve(name, change[present], groups, inflation_of(name)).furthest_from(0)
        if len(set(groups)) < FEWEST_GROUPS:
            mean = replace(mean, interval=None)
        row, layer = np.unravel_index(np.nanargmax(np.abs(change)), change.shape)
        return mean, str(self.new.ids[row]), float(change[row, layer])

    def layers_apart(self, tolerance: float) -> list[int]:
        """Where single queries' states differ, which can cancel in a mean curve."""
        changes = np.array([column_means(np.abs(self.change(name))) for name in _OF_THE_STATES])
        return [int(layer) for layer in np.flatnonzero((changes > tolerance).any(axis=0))]

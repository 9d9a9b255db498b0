"""Where runs stand on a logarithmic axis of parameter count or of training step."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..terminal import parameter_count
from .drawing.charts import Scale
from .views import RunView

Series = Mapping[str, Sequence[tuple[float, RunView]]]  # by name: each run's place on the axis

_CHECKPOINT = re.compile(r"(?P<model>.+)(?:@(?:.*?[-_])?step[-_]?|[/\\]checkpoint-)(?P<step>\d+)(?:\D.*)?")


def place(count: float) -> float:
    """There is room for step 0."""
    return float(np.log10(count)) if count else -0.7


def checkpoint_series(views: Sequence[RunView]) -> Series:
    """Runs of one model and method at two or more training steps, in the order of their steps."""
    series: dict[str, list[tuple[float, RunView]]] = {}
    for view in views:
        name = view.run.info["model"]["name"]
        if found := _CHECKPOINT.fullmatch(name):
            model = view.label.replace(name, found["model"], 1)
            series.setdefault(model, []).append((place(int(found["step"])), view))
    ordered = {model: sorted(runs, key=lambda run: run[0]) for model, runs in series.items()}
    return {model: runs for model, runs in ordered.items() if runs[0][0] != runs[-1][0]}


def size_series(views: Sequence[RunView]) -> Series:
    """Each model alone, and a series of checkpoints by its last. Empty unless there are two."""
    earlier = [view for runs in checkpoint_series(views).values() for _, view in runs[:-1]]
    shown = [each for each in views if each not in earlier]
    series = {each.label: [(place(each.run.info["model"]["parameters"]), each)] for each in shown}
    return series if len(series) > 1 else {}


def places_of(series: Series) -> list[float]:
    return [at for runs in series.values() for at, _ in runs]


def logarithmic(label: str, places: Sequence[float], unmarked: Sequence[float] = ()) -> Scale:
    """With ticks among `places`, and room for `unmarked` too."""
    first, last = min(places), max(places)
    powers = np.arange(np.ceil(max(first, 0)), np.floor(last) + 1).tolist()
    ticks = powers[:: -(-len(powers) // 4)] if len(powers) > 1 else [first, last]
    if first < 0 <= ticks[0]:
        ticks = [first, *ticks[1:]]
    last = max([last, *unmarked])
    margin = max(0.1, 0.08 * (last - first))
    names = {at: parameter_count(round(10**at)) if at >= 0 else "0" for at in ticks}
    return Scale(label, (first - margin, last + margin), names)

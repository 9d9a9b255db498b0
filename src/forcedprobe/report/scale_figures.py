"""Each effect against parameter count or training step, beside the paper's four models."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from . import canvas, paper
from .canvas import Key, Sheet
from .curve_figures import ISOMETRY, paper_look
from .subjects import Entry, Subject
from .wording import is_number, parameter_count

Series = Mapping[str, Sequence[tuple[float, Subject]]]  # by name: the x of each run

_EFFECTS = {
    "isometry": ("η furthest from 1", ISOMETRY),
    "rotation": ("Lowest cos(d+, d−)", None),
    "mid_depth_divergence": ("Lowest τ", None),
    "commitment": ("κ+ at L", 0.5),
    "suppression": ("κ− minimum", 0.5),
    "attention": ("α+ − α−", 0),
    "probe_peak": ("Peak probe accuracy", 0.5),
    "domain_transfer": ("Cross-domain AUROC", 0.5),
}
_CHECKPOINT = re.compile(r"(?P<model>.+)(?:@(?:.*?[-_])?step[-_]?|[/\\]checkpoint-)(?P<step>\d+)(?:\D.*)?")


def checkpoint_series(subjects: Sequence[Subject]) -> Series:
    """Runs of one model and method at two or more training steps, in the order of their steps."""
    series: dict[str, list[tuple[float, Subject]]] = {}
    for subject in subjects:
        name = subject.run.info["model"]["name"]
        if found := _CHECKPOINT.fullmatch(name):
            model = subject.label.replace(name, found["model"], 1)
            series.setdefault(model, []).append((int(found["step"]), subject))
    ordered = {model: sorted(runs, key=lambda run: run[0]) for model, runs in series.items()}
    return {model: runs for model, runs in ordered.items() if runs[0][0] != runs[-1][0]}


def by_size(subjects: Sequence[Subject]) -> Sheet | None:
    """A series of checkpoints is shown by its last."""
    earlier = [subject for runs in checkpoint_series(subjects).values() for _, subject in runs[:-1]]
    series = {
        each.label: [(each.run.info["model"]["parameters"], each)] for each in subjects if each not in earlier
    }
    if len(series) < 2:
        return None
    return _figure(series, [model["parameters"] for model in paper.MODELS], "Parameters")


def by_step(subjects: Sequence[Subject]) -> Sheet | None:
    series = checkpoint_series(subjects)
    return _figure(series, None, "Training step") if series else None


def _place(x: float) -> float:
    """On a logarithmic axis that has room for step 0."""
    return float(np.log10(x)) if x else -0.7


def _figure(series: Series, paper_sizes: Sequence[float] | None, axis: str) -> Sheet | None:
    subjects = [subject for runs in series.values() for _, subject in runs]
    judged = [entry for subject in subjects for entry in subject.entries if is_number(entry.get("observed"))]
    categories = {entry["claim"]: entry["category"] for entry in reversed(judged)}  # each claim's first
    claims = [claim for claim in _EFFECTS if claim in categories]
    if not claims:
        return None
    colours = canvas.colours(list(series))
    key: Key = {name: {"color": colour, "marker": "o"} for name, colour in colours.items()}
    key |= {f"{model['name']} (published)": paper_look(model) for model in paper.MODELS}
    ours = [_place(x) for runs in series.values() for x, _ in runs]
    # The paper's models have no step, so they stand in a margin.
    gap = max(0.06, 0.07 * np.ptp(ours))
    theirs = (
        [_place(x) for x in paper_sizes] if paper_sizes else [max(ours) + gap * (2.5 + i) for i in range(4)]
    )

    figure, panels = canvas.grid(len(claims), key, gutter=0.45, most_columns=4)
    for axes, claim in zip(panels, claims, strict=True):
        category, (title, level) = categories[claim], _EFFECTS[claim]
        for name, runs in series.items():
            _draw_runs(
                axes, [(_place(x), subject.entry(claim, category)) for x, subject in runs], colours[name]
            )
        for x, model in zip(theirs, paper.MODELS, strict=True):
            if (value := paper.headline(model, claim)) is not None:
                axes.plot(x, value, **paper_look(model, size=4))
        canvas.annotate(axes, title if category in (None, "all") else f"{title}, {category}", axis)
        canvas.reference(axes, level)
        _mark_powers(axes, [*ours, *theirs] if paper_sizes else ours)
        if not paper_sizes:
            axes.axvline(max(ours) + 1.3 * gap, color=canvas.RULE, linewidth=0.6)
        axes.set_xlim(min(*ours, *theirs) - 2 * gap, max(*ours, *theirs) + max(gap, 0.2 * bool(paper_sizes)))
    return figure


def _draw_runs(axes: Axes, entries: Sequence[tuple[float, Entry]], colour: str) -> None:
    rows = [[x, entry.get("observed"), *(entry.get("interval") or [None, None])] for x, entry in entries]
    x, observed, low, high = np.array(rows, float).T
    axes.plot(x, observed, color=colour, marker="o", markersize=3, linewidth=1)
    axes.vlines(x, low, high, color=colour, linewidth=1)


def _mark_powers(axes: Axes, places: Sequence[float]) -> None:
    first, last = min(places), max(places)
    powers = np.arange(np.ceil(max(first, 0)), np.floor(last) + 1)
    ticks = list(powers[:: -(-len(powers) // 4)]) if len(powers) > 1 else [first, last]
    if first < 0 <= ticks[0]:
        ticks = [first, *ticks[1:]]
    axes.set_xticks(ticks, [parameter_count(round(10**tick)) if tick >= 0 else "0" for tick in ticks])

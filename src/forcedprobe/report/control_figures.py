"""The controls by depth: the untrained twin beside its model, and the spread of single queries' η."""

from collections.abc import Sequence

import numpy as np

from . import canvas
from .canvas import BLUE, DASHED, GREY, INK, Key, Sheet
from .curve_figures import ISOMETRY, share_scale
from .paper_tables import attention_category
from .subjects import Subject, Trace, skipping_nulls

_UNTRAINED_PANELS = {
    "tau": ("τ", None),
    "displacement_cosine": ("cos(d+, d−)", None),
    "eta": ("η", ISOMETRY),
    "kappa_correct": ("κ+", 0.5),
    "kappa_incorrect": ("κ−", 0.5),
    "knowledge": ("Knowledge", 0),
    "alpha_gap": ("α+ − α−", 0),
    "probe_accuracy": ("Probe accuracy", 0.5),
}
_SPREADS = {"middle 90%": ((5, 95), 0.16), "middle 50%": ((25, 75), 0.34)}  # percentiles, and opacity


def untrained(subjects: Sequence[Subject]) -> Sheet | None:
    pairs = [(subject, subject.untrained) for subject in subjects if subject.untrained]
    if not pairs:
        return None
    colours = canvas.colours([subject.label for subject in subjects])
    twin_colours = colours if len(pairs) > 1 else dict.fromkeys(colours, GREY)
    key: Key = {model.label: {"color": colours[model.label]} for model, _ in pairs}
    key |= {"its untrained twin": {"color": GREY, "linestyle": DASHED}}
    measures = [name for name in _UNTRAINED_PANELS if any(model.trace(name) for model, _ in pairs)]
    figure, panels = canvas.grid(len(measures), key, gutter=0.45, most_columns=4)
    for axes, measure in zip(panels, measures, strict=True):
        for model, twin in pairs:
            category = attention_category(model) if measure == "alpha_gap" else "all"
            dashed = {"color": twin_colours[model.label], "linestyle": DASHED}
            canvas.draw(axes, twin.trace(measure, category), dashed, among=2 * len(pairs))
            solid = {"color": colours[model.label]}
            canvas.draw(axes, model.trace(measure, category), solid, among=2 * len(pairs))
        title, level = _UNTRAINED_PANELS[measure]
        canvas.by_depth(axes, title)
        canvas.reference(axes, level)
    return figure


def spread(subjects: Sequence[Subject]) -> Sheet | None:
    measured = [subject for subject in subjects if subject.trace("eta")]
    if not measured:
        return None
    key: Key = {"mean": {"color": INK}}
    key |= {name: {"color": BLUE, "alpha": alpha, "linewidth": 6} for name, (_, alpha) in _SPREADS.items()}
    figure, panels = canvas.grid(len(measured), key, gutter=0.45)
    for axes, subject in zip(panels, measured, strict=True):
        trace = subject.trace("eta")
        assert trace is not None
        for percentiles, alpha in _SPREADS.values():
            bounds = skipping_nulls(np.nanpercentile, subject.sample.values("eta"), percentiles, axis=0)
            axes.fill_between(trace.depth, *bounds, color=BLUE, alpha=alpha, linewidth=0)
        canvas.draw(axes, Trace(trace.mean, None), {"color": INK})
        canvas.reference(axes, ISOMETRY)
        canvas.by_depth(axes, subject.label, "η of single queries" if canvas.is_leftmost(axes) else "")
    share_scale(panels)
    return figure

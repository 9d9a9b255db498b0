"""Figures of measurements and scores by depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..claims.wording import CATEGORY_WORDS, SYMBOLS
from ..data.query import ALL
from ..scorecard.score import CHANCE, Score
from . import paper
from .charts import BLUE, INK, Panel, colours, set_ticks
from .views import MeanCurve, RunView

Step = Callable[[Axes], object]

SCORE_MEASURES = {
    "knows": "Share of facts right",
    "notices": "AUROC at the answer",
    "truth": "AUROC, with negations",
    "uses": "Share of the judgement",
}
_SPREADS = {"middle 90%": ([0.05, 0.95], 0.16), "middle 50%": ([0.25, 0.75], 0.34)}  # quantiles, and opacity


@dataclass(frozen=True)
class Plot:
    axis: str
    measures: Sequence[str]  # a second one is dashed
    level: float | None = None  # where there is no effect


PLOTS = {
    "tau": Plot("Trajectory similarity τ", ["tau"]),
    "cosine": Plot("Displacement cosine", ["displacement_cosine"]),
    "rho": Plot("Angular divergence ρ", ["rho"]),
    "eta": Plot("Length ratio η", ["eta"], 1),
    "kappa": Plot("Commitment κ", ["kappa_correct", "kappa_incorrect"], 0.5),
    "alpha": Plot("Attention ratio α", ["alpha_correct", "alpha_incorrect"]),
    "probe": Plot("Probe accuracy", ["probe_accuracy"], 0.5),
    "echo": Plot("Logit difference", ["knowledge", "echo"], 0),
}


def depth_panel(title: str, steps: Sequence[Step], **options: Any) -> Panel:
    def draw(axes: Axes) -> None:
        for step in steps:
            step(axes)
        set_ticks(axes.xaxis, {0: "0", 0.5: "0.5", 1: "1"})
        axes.set_xlim(-0.03, 1.03)

    return Panel(title, draw, x="Relative depth", **options)


def line(
    trace: MeanCurve | None, label: str, colour: str, dashes: str = "-", *, among: int = 1
) -> list[Step]:
    """A mean and its band. `among` counts the panel's bands: many must be fainter, or they hide the lines."""
    if trace is None:
        return []
    known = np.isfinite(trace.mean)
    depths, marker = trace.depth[known], "" if known[1:].all() else "."  # as for a hybrid's attention

    def draw(axes: Axes) -> None:
        axes.plot(depths, trace.mean[known], marker + dashes, color=colour, label=label)
        if trace.band is not None:
            axes.fill_between(depths, *trace.band[:, known], color=colour, alpha=min(0.16, 0.7 / among), lw=0)

    return [draw]


def curves(views: Sequence[RunView], what: str) -> list[Panel]:
    """A panel for each run that has this measurement."""
    drawn = dict.fromkeys(name for view in views for name in view.drawn_categories if name != ALL)
    plot, inks = PLOTS[what], colours(list(drawn))
    panels = []
    for view in (view for view in views if view.trace(plot.measures[0])):
        steps = []
        for measure, category in product(plot.measures, view.drawn_categories):
            dashes = "-" if measure == plot.measures[0] else "--"
            symbol = f"{SYMBOLS.get(measure, measure)}, " if plot.measures[1:] else ""
            label = symbol + CATEGORY_WORDS.get(category, category)
            steps += line(view.trace(measure, category), label, inks.get(category, INK), dashes)
        scale = "" if what == "echo" else what  # logits differ by orders between models
        panels.append(depth_panel(view.label, steps, y=plot.axis, level=plot.level, scale=scale))
    return panels


def beside_the_paper(views: Sequence[RunView]) -> list[Panel]:
    """Each run's mean over all queries, its untrained copy's, and the points that the paper states."""

    def draw_published(axes: Axes, measure: str) -> None:
        for model in paper.MODELS:
            if points := paper.points(model, measure):
                label = f"{model['name']} (published)"
                axes.plot(*np.transpose(points), model["marker"], color=INK, mfc="none", label=label)

    panels, plots = [], {measure: plot for plot in PLOTS.values() for measure in plot.measures}
    for measure in (measure for measure in plots if paper.points(paper.MODELS[0], measure)):
        plot = plots[measure]
        steps: list[Step] = []
        for view, ink in zip(views, colours([view.label for view in views]).values(), strict=True):
            steps += line(view.trace(measure), view.label, ink, among=len(views))
            if copy := view.untrained:
                steps += line(copy.trace(measure), "an untrained copy", ink, "--", among=len(views))
        steps.append(partial(draw_published, measure=measure))
        panels.append(depth_panel(plot.axis, steps, y=SYMBOLS[measure], level=plot.level, scale=plot.axis))
    return panels


def spread(views: Sequence[RunView]) -> list[Panel]:
    def draw(axes: Axes, view: RunView, trace: MeanCurve) -> None:
        axes.plot(trace.depth, trace.mean, color=INK, label="mean")
        for label, (quantiles, opacity) in _SPREADS.items():
            low, high = pd.DataFrame(view.sample.values("eta")).quantile(quantiles).to_numpy()
            axes.fill_between(trace.depth, low, high, color=BLUE, alpha=opacity, lw=0, label=label)

    options: dict[str, Any] = {"y": "η of single queries", "level": 1, "scale": "shared"}
    return [
        depth_panel(view.label, [partial(draw, view=view, trace=trace)], **options)
        for view in views
        if (trace := view.trace("eta"))
    ]


def score_look(name: str) -> dict[str, Any]:
    """The options of a score's panel. On a scale of its own, noise around chance would look like a peak."""
    return {
        "subtitle": SCORE_MEASURES[name],
        "level": CHANCE[name],
        "scale": "" if name == "uses" else "shares",
    }


def one_score(score: Score, model: str) -> Panel:
    """All the curves of a score: its own or its parts', and dashed its controls'."""
    controls = {control.name for control in score.controls}
    labels = {figure.name: figure.label for figure in (*score.parts, *score.controls)}

    def draw(axes: Axes) -> None:
        for name, ink in colours(list(score.curves)).items():
            values, style = score.curves[name], "--" if name in controls else "-"
            depths = np.linspace(0, 1, len(values))
            if score.name == "uses":  # at the middles of the thirds in which it is measured
                depths, style = (np.arange(len(values)) + 0.5) / len(values), f"o{style}"
            axes.plot(depths, values, style, color=ink, label=labels.get(name, name))

    return depth_panel(model, [draw], y=SCORE_MEASURES[score.name], level=score.chance)

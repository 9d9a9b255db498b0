"""Figures of measurements and scores by depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..claims.wording import CATEGORY_WORDS, SYMBOLS
from ..data.query import ALL
from ..scorecard.score import CHANCE, Score
from . import paper
from .charts import BLUE, INK, Panel, colours
from .views import RunView, depths_of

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


def depth_panel(title: str, draw: Callable[[Axes], object], **options: Any) -> Panel:
    def draw_by_depth(axes: Axes) -> None:
        draw(axes)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set_xlim(-0.03, 1.03)

    return Panel(title, draw_by_depth, x="Relative depth", **options)


def draw_trace(
    axes: Axes, trace: np.ndarray, label: str, colour: str, dashes: str = "-", *, among: int = 1
) -> None:
    """A row of values by layer, and any two rows that bound its band.

    `among` counts the panel's bands: many must be fainter, or they hide the lines.
    """
    if not (known := np.isfinite(trace[0])).any():
        return
    depths, marker = depths_of(trace[0])[known], "" if known[1:].all() else "."  # as for a hybrid's attention
    values, *band = trace[:, known]
    axes.plot(depths, values, marker + dashes, color=colour, label=label)
    if np.isfinite(band).any():
        axes.fill_between(depths, *band, color=colour, alpha=min(0.16, 0.7 / among), lw=0)


def curves(views: Sequence[RunView], what: str) -> list[Panel]:
    """A panel for each run that has this measurement."""
    plot = PLOTS[what]
    inks = colours(name for view in views for name in view.drawn_categories if name != ALL)

    def draw(view: RunView, axes: Axes) -> None:
        for measure, dashes in zip(plot.measures, ("-", "--"), strict=False):
            symbol = f"{SYMBOLS.get(measure, measure)}, " if plot.measures[1:] else ""
            for category in view.drawn_categories:
                label = symbol + CATEGORY_WORDS.get(category, category)
                draw_trace(axes, view.trace(measure, category), label, inks.get(category, INK), dashes)

    scale = "" if what == "echo" else what  # logits differ by orders between models
    return [
        depth_panel(view.label, partial(draw, view), y=plot.axis, level=plot.level, scale=scale)
        for view in views
        if view.has(plot.measures[0])
    ]


def beside_the_paper(views: Sequence[RunView]) -> list[Panel]:
    """Each run's mean over all queries, its untrained copy's, and the points that the paper states."""
    inks = colours(view.label for view in views)

    def draw(measure: str, axes: Axes) -> None:
        for view in views:
            line = partial(draw_trace, axes, colour=inks[view.label], among=len(views))
            line(view.trace(measure), view.label)
            if view.untrained:
                line(view.untrained.trace(measure), "an untrained copy", dashes="--")
        for model in paper.MODELS:
            if points := paper.points(model, measure):
                label = f"{model['name']} (published)"
                axes.plot(*np.transpose(points), model["marker"], color=INK, mfc="none", label=label)

    return [
        depth_panel(plot.axis, partial(draw, measure), y=SYMBOLS[measure], level=plot.level, scale=what)
        for what, plot in PLOTS.items()
        for measure in plot.measures
        if paper.points(paper.MODELS[0], measure)
    ]


def spread(views: Sequence[RunView]) -> list[Panel]:
    def draw(view: RunView, axes: Axes) -> None:
        draw_trace(axes, view.trace("eta")[:1], "mean", INK)
        for label, (quantiles, opacity) in _SPREADS.items():
            low, high = pd.DataFrame(view.sample.values("eta")).quantile(quantiles).to_numpy()
            axes.fill_between(depths_of(low), low, high, color=BLUE, alpha=opacity, lw=0, label=label)

    return [
        depth_panel(view.label, partial(draw, view), y="η of single queries", level=1, scale="eta")
        for view in views
        if view.has("eta")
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
        for name, ink in colours(score.curves).items():
            values, style = score.curves[name], "--" if name in controls else "-"
            depths = depths_of(values)
            if score.name == "uses":  # at the middles of the thirds in which it is measured
                depths, style = (np.arange(len(values)) + 0.5) / len(values), f"o{style}"
            axes.plot(depths, values, style, color=ink, label=labels.get(name, name))

    return depth_panel(model, draw, y=SCORE_MEASURES[score.name], level=score.chance)

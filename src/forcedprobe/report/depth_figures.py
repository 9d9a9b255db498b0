"""Figures of measurements and scores by depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..claims.wording import CATEGORY_WORDS
from ..data.categories import ALL, PAPERS
from ..scorecard.score import CHANCE, Score
from . import paper
from .charts import BLUE, GREY, INK, PALETTE, VERMILION, Panel, colours, set_ticks
from .views import RunView, Trace

Step = Callable[[Axes], object]

SCORE_MEASURES = {
    "knows": "Share of facts right",
    "notices": "AUROC at the answer",
    "truth": "AUROC, with negations",
    "uses": "Share of the judgement",
}
_MEASURES: dict[str, tuple[str, float | None]] = {  # a title, and the level where there is no effect
    "tau": ("Trajectory similarity τ", None),
    "displacement_cosine": ("Displacement cosine", None),
    "kappa_correct": ("κ+, after the right answer", 0.5),
    "kappa_incorrect": ("κ−, after the wrong answer", 0.5),
    "eta": ("Length ratio η", 1),
    "knowledge": ("Knowledge", 0),
    "alpha_gap": ("Attention, α+ − α−", 0),
    "probe_accuracy": ("Held-out probe accuracy", 0.5),
}
_SPREADS = {"middle 90%": ([0.05, 0.95], 0.16), "middle 50%": ([0.25, 0.75], 0.34)}  # quantiles, and opacity


@dataclass(frozen=True)
class Plot:
    axis: str
    solid: str  # the measurements
    dashed: str | None = None
    prefixes: tuple[str, str] = ("", "")  # of the solid and the dashed lines' names
    pooled: bool = False  # one dashed line for all categories
    level: float | None = None
    scale: str = "shared"


PLOTS = {
    "tau": Plot("Trajectory similarity τ", "tau"),
    "cosine": Plot("cos(d+, d−)", "displacement_cosine"),
    "rho": Plot("Angular divergence ρ", "rho"),
    "eta": Plot("Length ratio η", "eta", level=1),
    "kappa": Plot("Commitment κ", "kappa_correct", "kappa_incorrect", ("κ+, ", "κ−, "), True, level=0.5),
    "alpha": Plot("Attention ratio α", "alpha_correct", "alpha_incorrect", ("α+, ", "α−, ")),
    "probe": Plot("Probe accuracy", "probe_accuracy", level=0.5),
    "echo": Plot("Logit difference", "knowledge", "echo", ("knowledge, ", "echo, "), level=0, scale=""),
}


def depth_panel(title: str, steps: Sequence[Step], **options: Any) -> Panel:
    def draw(axes: Axes) -> None:
        for step in steps:
            step(axes)
        set_ticks(axes.xaxis, {0: "0", 0.5: "0.5", 1: "1"})
        axes.set_xlim(-0.03, 1.03)

    return Panel(title, draw, x="Relative depth", **options)


def line(trace: Trace | None, label: str, colour: str, dashes: str = "-", *, among: int = 1) -> list[Step]:
    """A mean and its band. `among` counts the panel's bands: many must be fainter, or they hide the lines."""
    if trace is None:
        return []
    # A layer between two nulls, as in a hybrid's attention, has no line to stand on.
    known = np.pad(np.isfinite(trace.mean), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    points = {"marker": "." if dashes == "-" else "x", "markevery": alone.tolist()} if alone.any() else {}

    def draw(axes: Axes) -> None:
        axes.plot(trace.depth, trace.mean, color=colour, linestyle=dashes, label=label, **points)
        if trace.band is not None:
            axes.fill_between(trace.depth, *trace.band, color=colour, alpha=min(0.16, 0.7 / among), lw=0)
            if alone.any():
                axes.vlines(trace.depth[alone], *trace.band[:, alone], color=colour, alpha=0.3)

    return [draw]


def curves(views: Sequence[RunView], what: str, *, with_paper: bool = True) -> list[Panel]:
    """A panel for each run that has this measurement, and one for the points that the paper states."""
    plot, inks = PLOTS[what], _category_colours(views)
    panel = partial(depth_panel, y=plot.axis, level=plot.level, scale=plot.scale)
    panels = []
    for view in (view for view in views if view.trace(plot.solid)):
        lines = [(plot.solid, category, plot.prefixes[0], "-") for category in view.drawn_categories]
        if plot.dashed:
            categories = [ALL] if plot.pooled else view.drawn_categories
            lines += [(plot.dashed, category, plot.prefixes[1], "--") for category in categories]
        steps = []
        for measure, category, prefix, dashes in lines:
            label = prefix + CATEGORY_WORDS.get(category, category)
            steps += line(view.trace(measure, category), label, inks.get(category, INK), dashes)
        panels.append(panel(view.label, steps))
    if panels and with_paper and (stated := published(plot.solid)):
        stated += published(plot.dashed, is_hollow=False) if plot.dashed else []
        panels.append(panel("Published, on the paper's queries", stated))
    return panels


def model_colours(views: Sequence[RunView]) -> dict[str, str]:
    return colours([view.label for view in views])


def _category_colours(views: Sequence[RunView]) -> dict[str, str]:
    """The paper's red, blue and grey, and one colour throughout for each of the users' own."""
    drawn = list(dict.fromkeys(name for view in views for name in view.drawn_categories))
    fixed = {ALL: INK, **dict(zip(PAPERS, (VERMILION, BLUE, GREY), strict=True))}
    free = [colour for colour in PALETTE if colour not in map(fixed.get, drawn)]
    own = colours([name for name in drawn if name not in fixed], free)
    return {name: fixed.get(name) or own[name] for name in drawn}


def published(measure: str, *, is_hollow: bool = True) -> list[Step]:
    """The points that the paper states, with no line between them."""
    stated = ((model, paper.points(model, measure)) for model in paper.MODELS)
    return [partial(draw_published, model, points, is_hollow=is_hollow) for model, points in stated if points]


def draw_published(
    model: paper.PaperModel, points: Sequence[tuple[float, float]], axes: Axes, is_hollow: bool = True
) -> None:
    style = {"marker": model["marker"], "color": INK, "markerfacecolor": "none" if is_hollow else INK}
    axes.plot(*np.transpose(points), linestyle="none", label=f"{model['name']} (published)", **style)


def _beside_the_paper(views: Sequence[RunView], measure: str, *more: Step) -> Panel:
    steps = []
    for view, ink in zip(views, model_colours(views).values(), strict=True):
        steps += line(view.trace(measure), view.label, ink, among=len(views))
    (title, level), scale = _MEASURES[measure], "kappa" if measure.startswith("kappa") else ""
    return depth_panel(title, [*steps, *more, *published(measure)], level=level, scale=scale)


def beside_the_paper(views: Sequence[RunView]) -> list[Panel]:
    measures = ("tau", "displacement_cosine", "kappa_correct", "kappa_incorrect")
    return [_beside_the_paper(views, measure) for measure in measures]


def beside_untrained(views: Sequence[RunView]) -> list[Panel]:
    inks, panels = model_colours(views), []
    pairs = [(view, view.untrained) for view in views if view.untrained]
    for measure, (title, level) in _MEASURES.items():
        steps, bands = [], 2 * len(pairs)
        for model, copy in pairs:
            category = model.attention_category if measure == "alpha_gap" else ALL
            ink = inks[model.label]
            steps += line(model.trace(measure, category), model.label, ink, among=bands)
            steps += line(copy.trace(measure, category), copy.label, ink, "--", among=bands)
        panels += [depth_panel(title, steps, level=level)] if steps else []
    return panels


def probes_by_layer(views: Sequence[RunView]) -> list[Panel]:
    traces = {view.label: trace for view in views if (trace := view.trace("probe_accuracy"))}

    def draw_peaks(axes: Axes) -> None:
        for label, trace in traces.items():
            peak = 1 + np.nanargmax(trace.mean[1:])
            axes.plot(trace.depth[peak], trace.mean[peak], "o", color=model_colours(views)[label])

    return [_beside_the_paper(views, "probe_accuracy", draw_peaks)] if traces else []


def spread(views: Sequence[RunView]) -> list[Panel]:
    def draw(axes: Axes, view: RunView, trace: Trace) -> None:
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
    steps = []
    for name, ink in colours(list(score.curves)).items():
        dashes = "--" if name in controls else "-"
        steps += _score_line(score, np.array(score.curves[name]), labels.get(name, name), ink, dashes)
    return depth_panel(model, steps, y=SCORE_MEASURES[score.name], level=score.chance)


def scores_by_depth(views: Sequence[RunView]) -> list[Panel]:
    """A score that is the lowest of its parts is drawn as their lowest at each layer."""
    inks, panels = model_colours(views), []
    for name in CHANCE:
        steps = []
        for view in views:
            if view.card and (score := view.card[name]).curves:
                own = [name] if name in score.curves else [part.name for part in score.parts]
                lowest = np.min([score.curves[curve] for curve in own], axis=0)
                steps += _score_line(score, lowest, view.label, inks[view.label])
        panels += [depth_panel(name, steps, **score_look(name))] if steps else []
    return panels


def _score_line(score: Score, values: np.ndarray, label: str, colour: str, dashes: str = "-") -> list[Step]:
    if score.name != "uses":
        return line(Trace(values), label, colour, dashes)
    middles = (np.arange(len(values)) + 0.5) / len(values)  # of the thirds in which it is measured
    return [lambda axes: axes.plot(middles, values, color=colour, linestyle=dashes, marker="o", label=label)]

"""Figures of single estimates: by model size, by training step, and across domains."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..claims.verdicts import UNTRAINED, Verdict
from ..scorecard.score import CHANCE, Score
from ..stats.estimates import Estimate
from ..text.terminal import parameter_count
from . import paper
from .charts import GREY, INK, RULE, Panel, colours, set_ticks
from .depth_figures import draw_published, model_colours, score_look
from .views import RunView, claim_title

# By a line's name: its runs, each with its place on the axis, which is the logarithm of a count.
Series = Mapping[str, Sequence[tuple[float, RunView]]]
SIZE, STEP = "Parameters", "Training step"

_CHECKPOINT = re.compile(r"(?P<model>.+)(?:@(?:.*?[-_])?step[-_]?|[/\\]checkpoint-)(?P<step>\d+)(?:\D.*)?")
_PLACE_OF_ZERO = -0.7
_MOST_DOMAINS, _MOST_NUMBERED = 20, 10
_MOST_DOMAINS_IF_NARROW, _LONGEST_NAME_IF_NARROW = 3, 9


def _by_step(views: Sequence[RunView]) -> Series:
    """Runs of one model and method at two or more training steps, in the order of their steps."""
    series: dict[str, list[tuple[float, RunView]]] = {}
    for view in views:
        name = view.run.record.model.name
        if found := _CHECKPOINT.fullmatch(name):
            model = view.label.replace(name, found["model"], 1)
            series.setdefault(model, []).append((_place(int(found["step"])), view))
    ordered = {model: sorted(runs, key=lambda run: run[0]) for model, runs in series.items()}
    return {model: runs for model, runs in ordered.items() if runs[0][0] != runs[-1][0]}


def _by_size(views: Sequence[RunView]) -> Series:
    """Each model alone, and a series of checkpoints by its last. Empty unless there are two."""
    earlier = [view for runs in _by_step(views).values() for _, view in runs[:-1]]
    shown = [view for view in views if view not in earlier]
    series = {view.label: [(_place(view.run.record.model.parameters), view)] for view in shown}
    return series if len(series) > 1 else {}


_SERIES = {SIZE: _by_size, STEP: _by_step}


def scores_along(axis: str, views: Sequence[RunView]) -> list[Panel]:
    series = _SERIES[axis]([view for view in views if view.card])

    def draw(axes: Axes, name: str) -> None:
        low, high = _logarithmic(axes, series)
        beside = 0.035 * (high - low)  # so that a copy at chance does not hide its model
        for label, ink in colours(list(series)).items():
            scores = [(place, view.card[name]) for place, view in series[label] if view.card]
            controls = ((place + beside, control) for place, score in scores for control in score.controls)
            if copies := [(place, control) for place, control in controls if control.name == UNTRAINED]:
                _draw_estimates(axes, copies, label="its untrained copy", color=GREY, mfc="none", ls="none")
            _draw_estimates(axes, scores, label=label, color=ink)
        if all(view.card[name].reason for view in views if view.card):
            axes.text((low + high) / 2, 0.75, "undecided", color=GREY, ha="center")
        axes.update_datalim([(low, 1)])  # up to the best
        axes.autoscale(axis="y")

    return [Panel(name, partial(draw, name=name), x=axis, **score_look(name)) for name in CHANCE if series]


def claims_along(axis: str, views: Sequence[RunView]) -> list[Panel]:
    """Each claim's headline figure. The paper's four models have a size, but no step."""
    series, panels = _SERIES[axis](views), {}
    theirs = {_place(model["parameters"]): model for model in paper.MODELS if axis == SIZE}

    def draw(axes: Axes, lead: Verdict) -> None:
        _logarithmic(axes, series, *theirs)
        for label, ink in colours(list(series)).items():
            found = ((place, view.evidence(lead.claim.name, lead.category)) for place, view in series[label])
            headlines = [(place, evidence.parts[0]) for place, evidence in found if evidence is not None]
            _draw_estimates(axes, headlines, label=label, color=ink)
        for place, model in theirs.items():
            if (value := paper.headline(model, lead.claim.name)) is not None:
                draw_published(model, [(place, value)], axes)

    for lead in (lead for runs in series.values() for _, view in runs for lead in view.model.leads):
        if lead.evidence is not None and lead.claim.name not in panels:
            figure = lead.evidence.parts[0].figure
            panels[lead.claim.name] = Panel(
                claim_title(lead), partial(draw, lead=lead), axis, subtitle=figure
            )
    return list(panels.values())


def transfer_summary(views: Sequence[RunView]) -> Panel:
    inks = model_colours(views)
    ours = {view.label: view.transfer for view in views if view.transfer}
    theirs = {model["name"]: model for model in paper.MODELS if "transfer" in model}

    def draw(axes: Axes) -> None:
        axes.axvline(0.5, color=RULE, linewidth=0.6)
        axes.plot([], [], "o-", color=GREY, linewidth=1, label="across domains, with range")
        axes.plot([], [], "x", color=GREY, label="within a domain")
        axes.plot([], [], "|", color=GREY, label="within, in-sample")
        for row, (label, transfer) in enumerate(ours.items()):
            values = transfer.matrix.to_numpy(float)
            across = pd.Series(values[~np.eye(len(values), dtype=bool)]).agg(["min", "mean", "max"])
            axes.plot(across, [row] * 3, "o-", markevery=[1], color=inks[label], linewidth=1)
            axes.plot(pd.Series(values.diagonal()).mean(), row, "x", color=inks[label])
            axes.plot(transfer.in_sample.mean(), row, "|", color=inks[label], markersize=7)
        for row, model in enumerate(theirs.values(), len(ours)):
            stated = model["transfer"]
            axes.plot(stated["cross_range"], [row] * 2, color=INK, linewidth=1)
            axes.plot(stated["within"], row, "x", color=INK)
            draw_published(model, [(stated["cross"], row)], axes)
        axes.locator_params("x", nbins=3)

    return Panel("Transfer at half depth", draw, x="AUROC", rows=[*ours, *theirs])


def transfer_matrix(view: RunView, matrix: pd.DataFrame) -> Panel:
    """The columns go by their rows' numbers, so that no name has to be set on its side."""
    sizes = view.queries["domain"].value_counts()
    shown = sorted(sorted(matrix.index, key=lambda name: -sizes[name])[:_MOST_DOMAINS])
    values, edges = matrix.loc[shown, shown].to_numpy(float), np.arange(len(shown) + 1) - 0.5

    def draw(axes: Axes) -> None:
        axes.pcolormesh(edges, edges, values, cmap="RdBu", vmin=0, vmax=1)
        numbered = range(0, len(shown), 1 if len(shown) <= _MOST_NUMBERED else 2)
        set_ticks(axes.xaxis, {column: str(column + 1) for column in numbered})
        for (row, column), value in np.ndenumerate(values) if len(shown) <= _MOST_NUMBERED else ():
            if np.isfinite(value):
                ink = "white" if abs(value - 0.5) > 0.3 else INK
                axes.text(column, row, f"{value:.2f}", color=ink, size=7, ha="center", va="center")

    return Panel(
        view.label,
        draw,
        x="Tested on",
        y="Trained on",
        subtitle=f"The {len(shown)} largest of {len(matrix)} domains" if len(matrix) > len(shown) else "",
        rows=[f"{number}. {name}" for number, name in enumerate(shown, 1)],
        colour_bar="Held-out AUROC",
        is_wide=len(shown) > _MOST_DOMAINS_IF_NARROW or max(map(len, shown)) > _LONGEST_NAME_IF_NARROW,
    )


def _draw_estimates(axes: Axes, figures: Sequence[tuple[float, Score | Estimate]], **style: Any) -> None:
    """Each at its place, with a bar for its interval."""
    for place, figure in figures:
        if ends := (figure.low, figure.high) if isinstance(figure, Score) else figure.interval:
            axes.vlines(place, *ends, color=style["color"], linewidth=1)
    axes.plot(
        [place for place, _ in figures], [figure.observed for _, figure in figures], marker="o", **style
    )


def _place(count: float) -> float:
    return float(np.log10(count)) if count else _PLACE_OF_ZERO


def _logarithmic(axes: Axes, series: Series, *others: float) -> tuple[float, float]:
    """Set at most four ticks among the runs' places and `others`. Returns the axis's limits."""
    places = [*(place for runs in series.values() for place, _ in runs), *others]
    first, last = min(places), max(places)
    powers = np.arange(np.ceil(max(first, 0)), np.floor(last) + 1).tolist()
    ticks = powers[:: int(np.ceil(len(powers) / 4))] if len(powers) > 1 else sorted({first, last})
    if first == _PLACE_OF_ZERO:
        ticks[0] = first
    set_ticks(axes.xaxis, {tick: parameter_count(round(10**tick)) for tick in ticks})
    margin = max(0.1, 0.08 * (last - first))
    return axes.set_xlim(first - margin, last + margin)

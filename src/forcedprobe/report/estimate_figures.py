"""Figures of single estimates: by model size, by training step, and across domains."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..claims.domain_transfer import Transfer
from ..claims.verdicts import UNTRAINED
from ..errors import Undecided
from ..scorecard.score import CHANCE, Score
from ..stats.estimates import Estimate
from ..text.terminal import parameter_count
from .charts import GREY, INK, Panel, colours
from .depth_figures import score_look
from .views import RunView, claim_title

# By a line's name: its runs, each with its place on the axis, which is the logarithm of a count.
Series = Mapping[str, Sequence[tuple[float, RunView]]]
SIZE, STEP = "Parameters", "Training step"

_CHECKPOINT = re.compile(r"(?P<model>.+)(?:@(?:.*?[-_])?step[-_]?|[/\\]checkpoint-)(?P<step>\d+)(?:\D.*)?")
_PLACE_OF_ZERO = -0.7
_MOST_DOMAINS, _MOST_NUMBERED = 20, 10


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

    def draw(name: str, axes: Axes) -> None:
        low, high = _draw_series(axes, series, lambda view: view.card and view.card[name])
        beside = 0.035 * (high - low)  # so that a copy at chance does not hide its model
        for place, view in (run for runs in series.values() for run in runs):
            controls = view.card[name].controls if view.card else ()
            if copies := [(place + beside, control) for control in controls if control.name == UNTRAINED]:
                _draw_estimates(axes, copies, label="its untrained copy", color=GREY, mfc="none", ls="none")
        axes.update_datalim([(low, 1)])  # up to the best
        axes.autoscale(axis="y")

    return [Panel(name, partial(draw, name), x=axis, **score_look(name)) for name in CHANCE if series]


def claims_along(axis: str, views: Sequence[RunView]) -> list[Panel]:
    """Each claim's headline figure."""
    series, panels = _SERIES[axis](views), dict[str, Panel]()
    for lead in (lead for runs in series.values() for _, view in runs for lead in view.model.leads):
        if lead.parts and lead.claim.name not in panels:
            headline = partial(RunView.headline, claim=lead.claim.name, category=lead.category)
            draw = partial(_draw_series, series=series, figure_of=headline)
            panels[lead.claim.name] = Panel(claim_title(lead), draw, axis, subtitle=lead.parts[0].figure)
    return list(panels.values())


def transfer_matrix(view: RunView) -> Panel | None:
    """The columns go by their rows' numbers, so that no name has to be set on its side."""
    try:
        matrix = Transfer(view.sample).matrix
    except Undecided:
        return None
    domains = view.sample.arrays.domains[view.sample.rows]
    shown = sorted(sorted(matrix.index, key=lambda name: -np.sum(domains == name))[:_MOST_DOMAINS])
    values, edges = matrix.loc[shown, shown].to_numpy(float), np.arange(len(shown) + 1) - 0.5

    def draw(axes: Axes) -> None:
        axes.pcolormesh(edges, edges, values, cmap="RdBu", vmin=0, vmax=1)
        numbered = range(0, len(shown), 1 if len(shown) <= _MOST_NUMBERED else 2)
        axes.set_xticks(numbered, [str(column + 1) for column in numbered])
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
        is_wide=True,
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


def _draw_series(axes: Axes, series: Series, figure_of: Callable[[RunView], Any]) -> tuple[float, float]:
    """On a logarithmic axis with at most four ticks. Returns its limits."""
    for label, ink in colours(series).items():
        figures = [(place, figure) for place, view in series[label] if (figure := figure_of(view))]
        _draw_estimates(axes, figures, label=label, color=ink)
    places = [place for runs in series.values() for place, _ in runs]
    first, last = min(places), max(places)
    powers = np.arange(np.ceil(max(first, 0)), np.floor(last) + 1).tolist()
    ticks = powers[:: int(np.ceil(len(powers) / 4))] if len(powers) > 1 else sorted({first, last})
    if first == _PLACE_OF_ZERO:
        ticks[0] = first
    axes.set_xticks(ticks, [parameter_count(round(10**tick)) for tick in ticks])
    margin = max(0.1, 0.08 * (last - first))
    return axes.set_xlim(first - margin, last + margin)

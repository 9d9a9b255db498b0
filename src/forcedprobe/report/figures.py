"""Which figures there are: the report's, and those for a notebook or a paper."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..claims.subjects import Subject
from ..errors import ForcedProbeError, some_of
from ..scorecard.card import Scorecard
from ..scorecard.score import CHANCE
from ..storage.run import Run
from . import depth_figures as by_depth
from . import estimate_figures as estimates
from .charts import BLUE, GREY, INK, VERMILION, Chart, Panel
from .depth_figures import PLOTS, depth_panel, line
from .estimate_figures import SIZE, STEP
from .views import QUERY_CURVES, MeanCurve, RunView

_CAPTIONS = tomllib.loads((Path(__file__).parent / "templates/captions.toml").read_text("utf-8"))
_NEEDS = {
    "alpha": "queries with deep and surface keywords, and a model with attention",
    "probe": "at least five groups of queries",
    "transfer": "two domains with at least five groups each",
}


def charts_of(views: Sequence[RunView]) -> list[Chart]:
    """The report's figures, as far as the runs have data for them."""
    charts = [
        _chart("scores-by-size", estimates.scores_along(SIZE, views), most_columns=4),
        _chart("scores-by-step", estimates.scores_along(STEP, views), most_columns=4),
        _chart("beside-the-paper", by_depth.beside_the_paper(views)),
        _chart("figure1-tau", by_depth.curves(views, "tau")),
        _chart("figure2-kappa", by_depth.curves(views, "kappa")),
        _chart("figure3-probes", by_depth.curves(views, "probe")),
        *(_chart(what, by_depth.curves(views, what)) for what in ("cosine", "eta", "alpha")),
        _chart("transfer", _panels(views, "transfer")),
        _chart("control-echo", by_depth.curves(views, "echo")),
        _chart("control-spread", by_depth.spread(views)),
        _chart("by-size", estimates.claims_along(SIZE, views), most_columns=4),
        _chart("by-step", estimates.claims_along(STEP, views), most_columns=4),
    ]
    return [chart for chart in charts if chart.panels]


def _chart(name: str, panels: Sequence[Panel], **layout: Any) -> Chart:
    return Chart(name, _CAPTIONS.get(name, ""), panels, **layout)


def _panels(views: Sequence[RunView], what: str) -> list[Panel]:
    if what == "transfer":
        return list(filter(None, map(estimates.transfer_matrix, views)))
    return by_depth.spread(views) if what == "spread" else by_depth.curves(views, what)


def plot_run(
    run: Run, what: str = "tau", *, query: str | None = None, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """One measurement or score by depth, or with `query` that query's curves."""
    if what not in (choices := [*PLOTS, "transfer", "spread", *CHANCE]):
        raise ForcedProbeError(f"There is no plot of {what!r}. Choose from {', '.join(choices)}.")
    if query is not None:
        return _query_chart(run, str(query), what if isinstance(ax, Axes) else None).figure(ax)
    if what in CHANCE:
        return _score_chart(run, what).figure(ax)
    if not (panels := _panels([RunView(Subject.of(run))], what)):
        needs = _NEEDS.get(what, "answers that move the hidden state")
        raise ForcedProbeError(f"This run has no {what} to plot. That needs {needs}.")
    return _chart(what, panels).figure(ax)


def _score_chart(run: Run, name: str) -> Chart:
    if (card := Scorecard.of(run)) is None:
        raise ForcedProbeError(f"This run has no scorecard, so no {name} to plot. Use forcedprobe.score().")
    if not card[name].curves:
        raise ForcedProbeError(f"This run has no {name} to plot. {card[name].reason or ''}".strip())
    return _chart(name, [by_depth.one_score(card[name], run.label)])


def _query_chart(run: Run, name: str, only: str | None) -> Chart:
    rows = run.table[run.table["query_id"] == name].sort_values("layer")
    if rows.empty:
        reasons = {query.id: f"It was left out: {query.reason}" for query in run.record.left_out}
        hint = reasons.get(name, f"Its ids are {some_of(list(run.queries['id']), 3)}")
        raise ForcedProbeError(f"This run has no query {name!r}. {hint}.")
    query = run.queries.set_index("id").loc[name]
    looks = {
        "query": ("before the answer", GREY, ":"),
        "correct": (f"right: {query['correct']}", BLUE, "-"),
        "incorrect": (f"wrong: {query['incorrect']}", VERMILION, "--"),
    }
    panels = []
    for what, measures in QUERY_CURVES.items():
        if only in (None, what) and rows[measures].notna().any(axis=None):
            steps = []
            for measure in measures:
                look = looks.get(measure.rpartition("_")[2], ("", INK, "-"))
                steps += line(MeanCurve(np.asarray(rows[measure], float)), *look)
            panels.append(depth_panel(PLOTS[what].axis, steps, level=PLOTS[what].level))
    if not panels:
        raise ForcedProbeError(f"The query {name!r} has no {only} to plot.")
    return _chart("query", panels, heading=f"{name}: {query['prompt']}")

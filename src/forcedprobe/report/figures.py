"""Which figures there are: the report's, and those for a notebook or a paper."""

import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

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
from .depth_figures import PLOTS, depth_panel, draw_trace
from .estimate_figures import SIZE, STEP
from .views import QUERY_CURVES, RunView

_CAPTIONS = tomllib.loads((Path(__file__).parent / "templates/captions.toml").read_text("utf-8"))
_REPORTED_PLOTS = {  # by the name of its files
    "figure1-tau": "tau",
    "figure2-kappa": "kappa",
    "figure3-probes": "probe",
    **{what: what for what in ("cosine", "eta", "alpha", "transfer")},
    "control-echo": "echo",
    "control-spread": "spread",
}
_NEEDS = {
    "alpha": "queries with deep and surface keywords, and a model with attention",
    "probe": "at least five groups of queries",
    "transfer": "two domains with at least five groups each",
}


def charts_of(views: Sequence[RunView]) -> list[Chart]:
    """The report's figures, as far as the runs have data for them."""
    panels = {
        "scores-by-size": estimates.scores_along(SIZE, views),
        "scores-by-step": estimates.scores_along(STEP, views),
        "beside-the-paper": by_depth.beside_the_paper(views),
        **{name: _panels(views, what) for name, what in _REPORTED_PLOTS.items()},
        "by-size": estimates.claims_along(SIZE, views),
        "by-step": estimates.claims_along(STEP, views),
    }
    return [Chart(name, _CAPTIONS[name], own) for name, own in panels.items() if own]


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
    panels = [_score_panel(run, what)] if what in CHANCE else _panels([RunView(Subject.of(run))], what)
    if not panels:
        needs = _NEEDS.get(what, "answers that move the hidden state")
        raise ForcedProbeError(f"This run has no {what} to plot. That needs {needs}.")
    return Chart(what, "", panels).figure(ax)


def _score_panel(run: Run, name: str) -> Panel:
    if (card := Scorecard.of(run)) is None:
        raise ForcedProbeError(f"This run has no scorecard, so no {name} to plot. Use forcedprobe.score().")
    if not card[name].curves:
        raise ForcedProbeError(f"This run has no {name} to plot. {card[name].reason or ''}".strip())
    return by_depth.one_score(card[name], run.label)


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

    def draw(measures: Sequence[str], axes: Axes) -> None:
        for measure in measures:
            look = looks.get(measure.rpartition("_")[2], ("", INK, "-"))
            draw_trace(axes, rows[[measure]].to_numpy(float).T, *look)

    panels = [
        depth_panel(PLOTS[what].axis, partial(draw, measures), level=PLOTS[what].level)
        for what, measures in QUERY_CURVES.items()
        if only in (None, what) and rows[measures].notna().any(axis=None)
    ]
    if not panels:
        raise ForcedProbeError(f"The query {name!r} has no {only} to plot.")
    return Chart("query", "", panels, heading=f"{name}: {query['prompt']}")

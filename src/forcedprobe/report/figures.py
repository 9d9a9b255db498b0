"""Figures of one run, for a notebook: what lies behind `Run.plot`."""

import numpy as np
from matplotlib.figure import Figure

from ..errors import ForcedProbeError, some_of
from ..storage.run import Run
from . import canvas
from .canvas import BLUE, DASHED, DOTTED, GREY, INK, VERMILION, Key, Sheet
from .control_figures import spread
from .curve_figures import ISOMETRY, PLOTS, curves
from .probe_figures import transfer_matrices
from .subjects import Subject, Trace

_OTHERS = {"transfer": transfer_matrices, "spread": spread}
_NEEDS = {
    "alpha": "queries with deep and surface keywords, and a model with attention",
    "probe": "at least five groups of queries",
    "transfer": "two domains with at least five groups each",
}
_RIGHT, _WRONG = {"color": BLUE}, {"color": VERMILION, "linestyle": DASHED}
_UNFORCED = {"color": GREY, "linestyle": DOTTED}
_QUERY_PANELS: list[tuple[str, float | tuple[float, float] | None, Key]] = [
    ("Trajectory similarity τ", None, {"tau": {"color": INK}}),
    ("cos(d+, d−)", None, {"displacement_cosine": {"color": INK}}),
    ("Length ratio η", ISOMETRY, {"eta": {"color": INK}}),
    ("Commitment κ", 0.5, {"kappa_query": _UNFORCED, "kappa_correct": _RIGHT, "kappa_incorrect": _WRONG}),
    ("Attention ratio α", None, {"alpha_correct": _RIGHT, "alpha_incorrect": _WRONG}),
]


def plot_run(run: Run, what: str = "tau", *, query: str | None = None) -> Figure:
    """One measurement by depth, or with `query` all of that query's curves."""
    if what not in PLOTS and what not in _OTHERS:
        raise ForcedProbeError(f"There is no plot of {what!r}. Choose from {', '.join([*PLOTS, *_OTHERS])}.")
    with canvas.styled():
        if query is not None:
            return _query_figure(run, str(query))
        subjects = [Subject(run.label, run)]
        figure = curves(subjects, PLOTS[what], with_paper=False) if what in PLOTS else _OTHERS[what](subjects)
    if figure is None:
        needs = _NEEDS.get(what, "answers that move the hidden state")
        raise ForcedProbeError(f"This run has no {what} to plot. That needs {needs}.")
    return figure


def _query_figure(run: Run, name: str) -> Sheet:
    rows = run.table[run.table["query_id"] == name].sort_values("layer")
    if rows.empty:
        reason = next((each["reason"] for each in run.info["left_out"] if each["id"] == name), None)
        hint = (
            f"It was left out: {reason}" if reason else f"Its ids are {some_of(list(run.queries['id']), 3)}"
        )
        raise ForcedProbeError(f"This run has no query {name!r}. {hint}.")
    query = run.queries.set_index("id").loc[name]
    key: Key = {f"right: {query['correct']}": _RIGHT, f"wrong: {query['incorrect']}": _WRONG}
    panels = [panel for panel in _QUERY_PANELS if rows[list(panel[2])].notna().any(axis=None)]
    figure, places = canvas.grid(len(panels), key | {"before the answer": _UNFORCED}, gutter=0.45, top=0.25)
    for axes, (title, level, lines) in zip(places, panels, strict=True):
        for measure, look in lines.items():
            canvas.draw(axes, Trace(np.asarray(rows[measure], float), None), look)
        canvas.by_depth(axes, title)
        canvas.reference(axes, level)
    heading = canvas.label(f"{name}: {query['prompt']}", 115)
    figure.text(0.5, 1 - 0.08 / figure.get_figheight(), heading, ha="center", va="top")
    return figure

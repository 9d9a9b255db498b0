"""The paper's Figure 3, and each run's transfer matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from . import paper
from .drawing.charts import Band, Chart, Line, Note, Panel, Scale, panel
from .drawing.looks import GREY, INK, RULE, WHITE, Look, blend, colours
from .traces import bars, marks_of
from .views import RunView, skipping_nulls

_WRONG_TO_RIGHT = ("#b2182b", "#f4a582", "#f2f2f2", "#92c5de", "#2166ac")  # AUROCs of 0 to 1
_MOST_NUMBERED, _MOST_DOMAINS = 6, 20


def probes(views: Sequence[RunView]) -> Chart | None:
    traces = {view.label: trace for view in views if (trace := view.trace("probe_accuracy"))}
    if not traces:
        return None
    inks = colours([view.label for view in views])
    marks: list[Line | Band] = []
    for name, trace in traces.items():
        peak = 1 + np.nanargmax(trace.mean[1:])
        marks += marks_of(trace, Look(inks[name]), among=len(traces))
        marks.append(Line(trace.depth[peak], trace.mean[peak], Look(inks[name], 0, marker="o")))
    by_layer = panel(
        "Probes by layer", [*marks, *paper.marks("probe_accuracy")], y="Held-out accuracy", level=0.5
    )
    key = {name: Look(inks[name]) for name in traces} | paper.key("probe_accuracy")
    key["across domains, with range"] = Look(GREY, 1, marker="o")
    key["within a domain"] = Look(GREY, 0, marker="x")
    key["within, in-sample"] = Look(GREY, 0, marker="|")
    return Chart([by_layer, _transfer_rows(views, inks)], key)


def _transfer_rows(views: Sequence[RunView], inks: dict[str, str]) -> Panel:
    names: list[str] = []
    marks: list[Line] = []

    def add(name: str, within: float, across: Sequence[float], look: Look) -> None:
        low, mean, high = across
        marks.append(bars(len(names), low, high, Look(look.colour, 1), lying=True))
        marks.extend(
            [Line(mean, len(names), look), Line(within, len(names), Look(look.colour, 0, marker="x"))]
        )
        names.append(name)

    for view in views:
        if view.transfer:
            matrix = view.transfer.matrix
            ink, values, same = inks[view.label], matrix.to_numpy(float), np.eye(len(matrix), dtype=bool)
            across = [
                float(skipping_nulls(each, values[~same])) for each in (np.nanmin, np.nanmean, np.nanmax)
            ]
            marks.append(Line(view.transfer.in_sample.mean(), len(names), Look(ink, 0, marker="|")))
            add(view.label, float(skipping_nulls(np.nanmean, values[same])), across, Look(ink, 0, marker="o"))
    for model in paper.MODELS:
        if stated := model.get("transfer"):
            low, high = stated["cross_range"]
            add(model["name"], stated["within"], (low, stated["cross"], high), paper.look(model))
    rows = Scale.of_rows(names)
    marks.insert(0, Line([0.5, 0.5], rows.limits, Look(RULE, 0.6)))
    scale = Scale.around("AUROC", *(each.x for each in marks), steps=4)
    return Panel("Transfer at half depth", marks, scale, rows, height=max(130, 10 * len(names)))


def transfer_matrices(views: Sequence[RunView]) -> Chart | None:
    panels = [_matrix(each, each.transfer.matrix) for each in views if each.transfer]
    key = {f"{value:g}": Look(blend(_WRONG_TO_RIGHT, value), 6) for value in (0, 0.25, 0.5, 0.75, 1)}
    return Chart(panels, key, most_columns=2) if panels else None


def _matrix(view: RunView, matrix: pd.DataFrame) -> Panel:
    """The columns go by their rows' numbers, so that no name has to be set on its side."""
    sizes = view.queries["domain"].value_counts()
    shown = sorted(sorted(matrix.index, key=lambda name: -sizes[name])[:_MOST_DOMAINS])
    marks: list[Band | Note] = []
    for (row, column), value in np.ndenumerate(matrix.loc[shown, shown].to_numpy(float)):
        if np.isfinite(value):
            across = [column - 0.5, column + 0.5]
            marks.append(Band(across, [row - 0.5] * 2, [row + 0.5] * 2, blend(_WRONG_TO_RIGHT, value)))
            if len(shown) <= _MOST_NUMBERED:
                marks.append(Note(column, row, f"{value:.2f}", WHITE if abs(value - 0.5) > 0.4 else INK))
    numbers = {float(index): str(index + 1) for index in range(0, len(shown), 1 + len(shown) // 10)}
    return Panel(
        view.label,
        marks,
        Scale("Tested on", (-0.5, len(shown) - 0.5), numbers),
        Scale.of_rows([f"{index + 1}. {name}" for index, name in enumerate(shown)], "Trained on"),
        "Held-out AUROC"
        + (f", the {len(shown)} largest of {len(matrix)} domains" if len(matrix) > len(shown) else ""),
        height=max(130, 9 * len(shown)),
    )

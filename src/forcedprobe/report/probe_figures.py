"""The paper's Figure 3, and each run's transfer matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from . import canvas, paper
from .canvas import GREY, INK, Key, Look, Sheet
from .curve_figures import paper_look
from .subjects import Subject, skipping_nulls

_WITHIN: Look = {"marker": "X", "linestyle": "none", "markeredgewidth": 0, "markersize": 6}
_CROSS: Look = {"marker": "o", "linewidth": 1}
_IN_SAMPLE: Look = {"marker": "|", "linestyle": "none", "markersize": 7}
_MOST_NUMBERED, _MOST_NAMED = 6, 20


def probes(subjects: Sequence[Subject]) -> Sheet | None:
    traces = {subject.label: trace for subject in subjects if (trace := subject.trace("probe_accuracy"))}
    if not traces:
        return None
    colours = canvas.colours([subject.label for subject in subjects])
    stated = [model for model in paper.MODELS if "transfer" in model]
    key: Key = {name: {"color": colours[name]} for name in traces}
    key |= {f"{model['name']} (published)": paper_look(model) for model in stated}
    kinds = {
        "across domains, with range": _CROSS,
        "within a domain": _WITHIN,
        "within, in-sample": _IN_SAMPLE,
    }
    key |= {name: {"color": GREY, **look} for name, look in kinds.items()}
    transferring = [subject for subject in subjects if subject.transfer is not None]
    height = max(1.85, 0.13 * (len(transferring) + len(stated)))
    figure = canvas.sheet(canvas.PAGE_WIDTH, height + 0.7, key)

    left = figure.place(0.62, 0.26, 2.75, height)
    for name, trace in traces.items():
        canvas.draw(left, trace, {"color": colours[name]}, among=len(traces))
        peak = 1 + np.nanargmax(trace.mean[1:])
        left.plot(trace.depth[peak], trace.mean[peak], "o", color=colours[name])
    for model in stated:
        left.plot(*zip(*paper.points(model, "probe_accuracy"), strict=True), **paper_look(model))
    canvas.by_depth(left, "Probes by layer", "Held-out accuracy")
    canvas.reference(left, 0.5)

    right = figure.place(4.95, 0.26, 1.9, height)
    canvas.annotate(right, "Transfer at half depth", "AUROC")
    for row, subject in enumerate(transferring):
        _transfer_row(right, row, subject, colours[subject.label])
    for row, model in enumerate(stated, len(transferring)):
        right.hlines(row, *model["transfer"]["cross_range"], color=INK, linewidth=0.8)
        right.plot(model["transfer"]["cross"], row, **paper_look(model, "white"))
        right.plot(model["transfer"]["within"], row, color=INK, **_WITHIN)
    names = [subject.label for subject in transferring] + [f"{model['name']} (publ.)" for model in stated]
    right.set_yticks(range(len(names)), [canvas.label(name, 25) for name in names])
    right.set_ylim(len(names) - 0.5, -0.5)
    right.axvline(0.5, color=canvas.RULE, linewidth=0.6, zorder=0)
    return figure


def _transfer_row(axes: Axes, row: int, subject: Subject, colour: str) -> None:
    assert subject.transfer is not None
    matrix = subject.transfer.to_numpy(float)
    same = subject.transfer.index.to_numpy()[:, None] == subject.transfer.columns.to_numpy()
    low, cross, high = (skipping_nulls(each, matrix[~same]) for each in (np.nanmin, np.nanmean, np.nanmax))
    axes.hlines(row, low, high, color=colour, linewidth=1)
    axes.plot(cross, row, color=colour, **_CROSS)
    axes.plot(skipping_nulls(np.nanmean, matrix[same]), row, color=colour, **_WITHIN)
    if (fitted := (subject.entry("domain_transfer", None).get("details") or {}).get("in_sample")) is not None:
        axes.plot(fitted, row, color=colour, **_IN_SAMPLE)


def transfer_matrices(subjects: Sequence[Subject]) -> Sheet | None:
    matrices = {subject.label: subject.transfer for subject in subjects if subject.transfer is not None}
    if not matrices:
        return None
    names = [str(name) for matrix in matrices.values() for name in matrix.index]
    is_large = max(map(len, matrices.values())) > _MOST_NUMBERED
    columns = 1 if is_large else min(len(matrices), 3)
    margin = 0.32 + 0.058 * max(len(canvas.label(name, 14)) for name in names)
    width = canvas.PAGE_WIDTH if columns > 1 else 5.0 if is_large else canvas.COLUMN_WIDTH
    pitch = (width - 0.65) / columns
    side = min(pitch - margin, 3.4 if is_large else 1.6)
    down = side + 0.3 + margin * (1 if is_large else 0.8)
    figure = canvas.sheet(width, down * -(-len(matrices) // columns), {})
    for index, (name, matrix) in enumerate(matrices.items()):
        row, column = divmod(index, columns)
        _draw_matrix(figure.place(margin + column * pitch, 0.26 + row * down, side, side), name, matrix)
    scale = figure.place(margin + (columns - 1) * pitch + side + 0.12, 0.26, 0.08, side)
    figure.colorbar(figure.axes[0].collections[0], cax=scale, ticks=[0, 0.5, 1], label="Held-out AUROC")
    return figure


def _draw_matrix(axes: Axes, name: str, matrix: pd.DataFrame) -> None:
    values = matrix.to_numpy(float)
    axes.pcolormesh(values, cmap="RdBu", vmin=0, vmax=1)
    axes.set_title(canvas.label(name, int(canvas.inches(axes)[0] * 17)), fontsize=7.5)
    step = -(-len(matrix) // (2 * _MOST_NAMED))
    size = 7 if len(matrix) <= _MOST_NAMED else 5
    slant = {"rotation": 90} if len(matrix) > _MOST_NUMBERED else {"rotation": 35, "ha": "right"}
    for axis, names, options in ((axes.xaxis, matrix.columns, slant), (axes.yaxis, matrix.index, {})):
        labels = [canvas.label(str(each), 14) for each in names[::step]]
        axis.set_ticks(np.arange(len(names))[::step] + 0.5, labels, fontsize=size, **options)
    axes.set(xlabel="Tested on", ylabel="Trained on", ylim=(len(matrix), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if len(matrix) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(values):
            text, colour = (
                "" if np.isnan(value) else f"{value:.2f}",
                "white" if abs(value - 0.5) > 0.3 else INK,
            )
            size = 7 if len(matrix) < 5 else 5
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=size)

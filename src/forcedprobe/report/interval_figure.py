"""The controls' figures with their intervals. Figures that can be compared share a scale."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from . import canvas
from .canvas import GREY, RULE, Key, Sheet
from .subjects import Entry, Subject, lead_entries
from .wording import is_number

Rows = dict[str, dict[str, dict[str, Any]]]  # a part of a control, by the row's name and then by model
Marks = dict[str, list[tuple[Any, ...]]]

_COLUMNS, _LABELS, _SCALE, _HEAD, _FOOT = 3, 0.95, 1.15, 0.26, 0.22  # the last four in inches
_AS_JUDGED = "as judged"
_ROWS = {"echo": _AS_JUDGED}
_VARIANT = re.compile(r"(.+?)(?:, |\s(?=on NEU))((?:un)?trained|(?:un)?known facts|on NEU)")


def intervals(subjects: Sequence[Subject]) -> Sheet | None:
    blocks = _blocks(subjects)
    if not blocks:
        return None
    colours = canvas.colours([subject.label for subject in subjects])
    key: Key = {name: {"color": colour, "marker": "o", "markersize": 3} for name, colour in colours.items()}
    pitch = min(0.08 + 0.035 * len(subjects), 0.6)
    heights = np.array([_HEAD + pitch * len(rows) + _FOOT for rows in blocks.values()])
    columns = ((heights.cumsum() - heights / 2) * _COLUMNS // heights.sum()).astype(int)
    height = 0.08 + np.bincount(columns, heights).max()
    figure = canvas.sheet(canvas.PAGE_WIDTH, height, key)
    # One set of axes, measured in inches: dozens of them would take seconds to draw.
    axes = figure.place(0, 0, canvas.PAGE_WIDTH, height)
    axes.set(xlim=(0, canvas.PAGE_WIDTH), ylim=(height, 0))
    axes.set_axis_off()

    tops = [0.08] * _COLUMNS
    marks: Marks = {"scales": [], "zeros": [], "figures": []}
    for (titles, rows), column, size in zip(blocks.items(), columns, heights, strict=True):
        left, top = 0.08 + column * canvas.PAGE_WIDTH / _COLUMNS, tops[column]
        axes.text(left, top + 0.09, canvas.label(titles[0], 38), fontsize=7)
        axes.text(left, top + 0.2, canvas.label(titles[1], 48), fontsize=6, color=GREY)
        _block(axes, rows, (left + _LABELS, top + _HEAD), pitch, list(colours), marks)
        tops[column] += size
    axes.hlines(*np.array(marks["scales"]).T, color=canvas.INK, linewidth=0.5)
    axes.vlines(*np.array(marks["zeros"]).reshape(-1, 3).T, color=RULE, linewidth=0.6)
    names, middles, observed, low, high = zip(*marks["figures"], strict=True)
    inks = [colours[name] for name in names]
    axes.hlines(middles, low, high, colors=inks, linewidth=1)
    axes.scatter(observed, middles, s=9, c=inks, linewidths=0, zorder=3)
    return figure


def _blocks(subjects: Sequence[Subject]) -> dict[tuple[str, str], Rows]:
    """By claim and figure, in the order of the claims."""
    claims: dict[str, dict[str, Rows]] = {}
    for subject in subjects:
        for claim, entry in lead_entries(subject.entries).items():
            heading = claim if entry["category"] in (None, "all") else f"{claim}, {entry['category']}"
            for figure, row, part in _parts(entry):
                claims.setdefault(heading, {}).setdefault(figure, {}).setdefault(row, {})[subject.label] = (
                    part
                )
    return {(claim, figure): rows for claim, figures in claims.items() for figure, rows in figures.items()}


def _parts(entry: Entry) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each figure's name, its row's and the part, once. The claim's own goes with those that vary it."""
    parts = [(control["control"], part) for control in entry["controls"] for part in control["parts"]]
    seen = {(entry["figure"], entry["observed"])}
    for control, part in parts:
        variant = _VARIANT.fullmatch(part["figure"])
        figure, row = variant.groups() if variant else (part["figure"], control.replace("_", " "))
        if not (is_number(part["observed"]) and part["interval"]) or row == "trained":
            continue
        if figure == entry["figure"] and entry["interval"]:
            yield figure, _AS_JUDGED, entry
        if variant or (figure, part["observed"]) not in seen:
            yield figure.removesuffix(" at L") if control == "echo" else figure, _ROWS.get(row, row), part
        seen.add((figure, part["observed"]))


def _block(
    axes: Axes, rows: Rows, corner: tuple[float, float], pitch: float, models: list[str], marks: Marks
) -> None:
    """Write the block's words, and add its lines and points to `marks`."""
    (left, top), bottom = corner, corner[1] + pitch * len(rows) + 0.02
    parts = [(index, model, part) for index, row in enumerate(rows.values()) for model, part in row.items()]
    values = np.array([[part["observed"], *part["interval"]] for *_, part in parts], float)
    spanned = (
        values if len(rows) > 1 else np.append(values, 0)
    )  # a lone figure needs something to stand against
    low, high = np.nanmin(spanned), np.nanmax(spanned)
    start, *_, end = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, max(high, low + 1e-4))

    def across(value: Any) -> Any:
        return left + _SCALE * (value - start) / (end - start)

    for index, name in enumerate(rows):
        axes.text(left - 0.06, top + pitch * (index + 0.5), name, ha="right", va="center", fontsize=6)
    for value, side in ((start, "left"), (end, "right")):
        text = f"{round(value, 8):z.4g}".replace("-", "−")
        axes.text(across(value), bottom + 0.1, text, ha=side, fontsize=6)
    marks["scales"].append((bottom, left, left + _SCALE))
    if start <= 0 <= end:
        marks["zeros"].append((across(0), top, bottom))
    for (index, model, _), places in zip(parts, across(values), strict=True):
        within = (models.index(model) + 0.5) / len(models)
        marks["figures"].append((model, top + pitch * (index + 0.15 + 0.7 * within), *places))

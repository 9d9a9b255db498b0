"""Where everything in a chart goes. The page and the files share this, so each figure is worked out once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .charts import Band, Chart, Line, Note, Panel, Scale
from .looks import GREY, Look
from .shapes import Drawing, Stroke, Words, fitted, span, strokes_of

_TEXT, _TITLE, _TICK, _LINE = 7.5, 8.5, 2.5, 11  # in points


def plot(panel: Panel, width: float) -> Drawing:
    """A panel's scales and marks, without its titles."""
    names = {at: fitted(text, 0.45 * width, _TEXT) for at, text in panel.y.ticks.items()}
    left = max(27, 6 + max((span(each, _TEXT) for each in names.values()), default=0))
    left, right, top = left + _LINE * bool(panel.y.label), width - 10, 5
    bottom = top + (panel.height or float(np.clip(0.75 * (width - 45), 86, 130)))
    drawing = Drawing(width, bottom + 16 + _LINE * bool(panel.x.label))

    def points(x: ArrayLike, y: ArrayLike) -> np.ndarray:
        return np.column_stack([_placed(x, panel.x, left, right), _placed(y, panel.y, bottom, top)])

    for mark in sorted(panel.marks, key=lambda mark: not isinstance(mark, Band)):
        match mark:
            case Line():
                drawing.strokes += strokes_of(points(mark.x, mark.y), mark.look)
            case Band():
                outlines = _outlines(points(mark.x, mark.low), points(mark.x, mark.high))
                drawing.strokes += [
                    Stroke(each, width=0, fill=mark.colour, opacity=mark.opacity) for each in outlines
                ]
            case Note():
                ((x, y),) = points(mark.x, mark.y)
                drawing.words.append(Words(x, y + 2.6, mark.text, colour=mark.colour))

    frame, gap = [(left, top), (left, bottom), (right, bottom)], (np.nan, np.nan)
    for x, text in zip(
        _placed(list(panel.x.ticks), panel.x, left, right), panel.x.ticks.values(), strict=True
    ):
        frame += [gap, (x, bottom), (x, bottom + _TICK)]
        drawing.words.append(Words(x, bottom + _LINE, text))
    for y, text in zip(_placed(list(names), panel.y, bottom, top), names.values(), strict=True):
        frame += [gap, (left - _TICK, y), (left, y)]
        drawing.words.append(Words(left - _TICK - 2, y + 2.6, text, anchor=1))
    drawing.strokes.append(Stroke(np.array(frame)))
    drawing.words.append(Words((left + right) / 2, bottom + 2 * _LINE, panel.x.label))
    drawing.words.append(Words(8, (top + bottom) / 2, panel.y.label, reads_upwards=True))
    return replace(drawing, words=[each for each in drawing.words if each.text])


def sample(look: Look) -> Drawing:
    """What stands beside a name in the key."""
    line = strokes_of(np.array([[1, 4], [17, 4]]), replace(look, marker=""))
    return Drawing(18, 8, [*line, *strokes_of(np.array([[9, 4]]), look)])


def sheet(chart: Chart) -> Drawing:
    """The whole figure for a paper: panels in rows, under their titles, and the key beneath."""
    whole = Drawing(72 * chart.inches, 4)
    if chart.title:
        whole.height += 14
        whole.words.append(Words(whole.width / 2, 13, fitted(chart.title, whole.width - 8, _TITLE), _TITLE))
    width = (whole.width - 4) / chart.columns
    for start in range(0, len(chart.panels), chart.columns):
        row = [_titled(each, width) for each in chart.panels[start : start + chart.columns]]
        for column, drawing in enumerate(row):
            whole.include(drawing, 2 + column * width, whole.height)
        whole.height += max(each.height for each in row) + 3
    key = _key(chart.key, whole.width - 8)
    whole.include(key, (whole.width - key.width) / 2, whole.height)
    whole.height = round(whole.height + key.height + 3)
    return whole


def _titled(panel: Panel, width: float) -> Drawing:
    left = 4 if max(span(panel.title, _TITLE), span(panel.subtitle, _TEXT)) > width - 32 else 27
    size = float(np.clip((width - 8) / max(span(panel.title, 1), 1), 6.5, _TITLE))
    drawing = Drawing(width, _LINE, words=[Words(left, 9, fitted(panel.title, width - 7, size), size, 0)])
    if panel.subtitle:
        drawing.height += 9
        drawing.words.append(Words(left, 18, fitted(panel.subtitle, width, 6.5), 6.5, 0, GREY))
    drawing.include(plotted := plot(panel, width), 0, drawing.height)
    drawing.height += plotted.height
    return drawing


def _key(key: Mapping[str, Look], room: float) -> Drawing:
    """On one line if it fits, and otherwise in even columns."""
    names = [fitted(name, room - 28, _TEXT) for name in key]
    widths = [28 + span(name, _TEXT) for name in names]
    if sum(widths) > room:
        widths = [max(widths)] * max(1, int(room / max(widths)))
    drawing = Drawing(sum(widths), 0)
    for index, (name, look) in enumerate(zip(names, key.values(), strict=True)):
        row, column = divmod(index, len(widths))
        drawing.include(sample(look), sum(widths[:column]), row * _LINE)
        drawing.words.append(Words(sum(widths[:column]) + 21, row * _LINE + 6.6, name, anchor=0))
        drawing.height = (row + 1) * _LINE
    return drawing


def _placed(values: ArrayLike, scale: Scale, start: float, end: float) -> np.ndarray:
    low, high = scale.limits
    return start + (np.atleast_1d(np.asarray(values, float)) - low) / (high - low) * (end - start)


def _outlines(low: np.ndarray, high: np.ndarray) -> Iterator[np.ndarray]:
    """One for each unbroken stretch of a band."""
    known = np.flatnonzero(np.isfinite(low + high).all(axis=1))
    for run in np.split(known, 1 + np.flatnonzero(np.diff(known) > 1)):
        if len(run) > 1:
            yield np.vstack([low[run], high[run[::-1]]])

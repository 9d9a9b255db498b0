"""A chart as a PNG, a PDF, and an SVG of each panel for the page. Lengths are in points.

matplotlib's automatic layout, ticks and legends would take three quarters of a report's time. So the
margins are fixed here, and ticks and legends are plain lines and texts.
"""

import gc
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Transform, offset_copy

from ..text.terminal import printable
from .charts import LINE, TEXT, Chart, Panel, legend_columns, styled
from .lettering import set_in_fonts, small_family, spelt, width_of

_PANEL_ON_PAGE, _WIDE_PANEL_ON_PAGE = 190, 440
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_GLYPHS = {"o": "●○", "s": "■□", "^": "▲△", "D": "◆◇", "x": "××", "|": "||", ".": "•◦"}  # filled, and hollow
_BORDERS = {"-": "solid", "--": "dashed", "-.": "dashed", ":": "dotted"}


def export(chart: Chart) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the page's template shows of a chart, and its files by name."""
    with styled(), _collecting_no_garbage():
        matplotlib.rcParams["font.family"] = small_family()
        figure = Figure(dpi=72)
        all_axes = [figure.add_axes((0, 0, 1, 1), visible=False) for _ in chart.panels]
        legend = {label: _as_line(artist) for label, artist in chart.draw_on(all_axes).items()}
        frames = [_Frame(panel, axes, figure) for panel, axes in zip(chart.panels, all_axes, strict=True)]
        panels = []
        for index, frame in enumerate(frames):
            matplotlib.rcParams["svg.hashsalt"] = f"{chart.name} {index}"  # ids that differ across the page
            svg = _svg(figure, frame, _WIDE_PANEL_ON_PAGE if chart.is_wide else _PANEL_ON_PAGE)
            panels.append({"title": frame.panel.title, "subtitle": frame.panel.subtitle, "svg": svg})

        _lay_out(figure, frames, chart, _add_legend(figure, legend, chart.width))
        files = {}
        for suffix, options in _FORMATS.items():
            figure.savefig(buffer := io.BytesIO(), format=suffix, **options)
            files[f"figures/{chart.name}.{suffix}"] = buffer.getvalue()
    key = [{"label": label, **_in_css(line)} for label, line in legend.items()]
    shown = {"name": chart.name, "caption": chart.caption, "is_wide": chart.is_wide}
    return shown | {"panels": panels, "key": key}, files


class _Frame:
    """A panel's ticks and labels, and its place on the figure."""

    def __init__(self, panel: Panel, axes: Axes, figure: Figure) -> None:
        self.panel, self.axes, self.figure = panel, axes, figure
        self.below = 17 + LINE * bool(axes.get_xlabel())
        self._beside: list[Artist] = []
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        along, ticks = axes.get_xaxis_transform(), _ticks(axes.xaxis)
        self._mark(list(ticks), [0] * len(ticks), TICKDOWN, along)
        for place, label in ticks.items():
            self._write(place, 0, label, along, (0, -11), ha="center")
        self._write(0.5, 0, axes.get_xlabel(), axes.transAxes, (0, -22), ha="center")

    def fit(self, width: float, spell: Callable[[str], str]) -> float:
        """Label the vertical axis, in a panel of this width. Returns the height that its rows need."""
        needed = self.panel.name_rows(self.axes, width, spell)
        for artist in self._beside:
            artist.remove()
        along, ticks, title = self.axes.get_yaxis_transform(), _ticks(self.axes.yaxis), self.axes.get_ylabel()
        widest = max((width_of(label, TEXT) for label in ticks.values()), default=0)
        self.left = max(27, widest + 9) + (LINE + 2) * bool(title)
        upright = {"rotation": 90, "rotation_mode": "anchor", "ha": "center"}
        self._beside = [
            self._mark([0] * len(ticks), list(ticks), TICKLEFT, along),
            *(
                self._write(0, at, text, along, (-5, 0), ha="right", va="center")
                for at, text in ticks.items()
            ),
            self._write(0, 0.5, title, self.axes.transAxes, (LINE - self.left, 0), **upright),
        ]
        return needed

    def place(self, left: float, top: float, width: float, plotted: float) -> None:
        """`left` and `width` are those of the panel with its labels, `top` and `plotted` of its data."""
        whole_width, whole_height = 72 * self.figure.get_size_inches()
        right = 40 + 0.06 * width if self.panel.colour_bar else 10
        box = (left + self.left, whole_height - top - plotted, width - self.left - right, plotted)
        self.axes.set_position(tuple(np.divide(box, (whole_width, whole_height) * 2)))
        self.axes.set_visible(True)

    def _mark(self, x: Sequence[float], y: Sequence[float], marker: Any, along: Transform) -> Artist:
        style: dict[str, Any] = {"color": "black", "markersize": 2.5, "markeredgewidth": 0.6, "ls": "none"}
        return self.axes.add_artist(Line2D(x, y, marker=marker, transform=along, clip_on=False, **style))

    def _write(
        self, x: float, y: float, text: str, along: Transform, shift: tuple[float, float], **how: Any
    ) -> Artist:
        shifted = offset_copy(along, self.figure, *shift, units="points")
        return self.axes.add_artist(
            Text(x, y, text, transform=shifted, visible=bool(text), clip_on=False, **how)
        )


def _ticks(axis: Axis) -> dict[float, str]:
    places, (low, high) = list(axis.get_majorticklocs()), sorted(axis.get_view_interval())
    labels, slack = axis.get_major_formatter().format_ticks(places), 1e-9 * (high - low)
    return {at: label for at, label in zip(places, labels, strict=True) if low - slack <= at <= high + slack}


def _svg(figure: Figure, frame: _Frame, width: float) -> str:
    """Each panel stands alone and without its title, so that a narrow window can stack them."""
    plotted = max(110, frame.fit(width, printable))
    figure.set_size_inches(width / 72, (5 + plotted + frame.below) / 72)
    frame.place(left=0, top=5, width=width, plotted=plotted)
    for text in frame.axes.texts:
        text.set_text(printable(text.get_text()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer := io.StringIO(), format="svg", metadata=_NO_METADATA)
    frame.axes.set_visible(False)
    svg = buffer.getvalue()
    return re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n *(?=<)', "", svg[svg.index("<svg") :])


def _lay_out(figure: Figure, frames: Sequence[_Frame], chart: Chart, legend_height: float) -> None:
    """The whole figure for a paper: panels in rows under their titles, with the legend beneath."""
    width, top, places = chart.width / chart.columns, 0.0, []
    for start in range(0, len(frames), chart.columns):
        row = frames[start : start + chart.columns]
        plotted = max(np.clip(0.75 * (width - 45), 86, 130), *(frame.fit(width, spelt) for frame in row))
        top += max(frame.panel.entitle(frame.axes, width - frame.left - 2) for frame in row)
        places += [(column * width, top, width, plotted) for column in range(len(row))]
        top += plotted + max(frame.below for frame in row) + 2
    figure.set_size_inches(chart.width / 72, round(top + legend_height) / 72)
    for frame, place in zip(frames, places, strict=True):
        frame.place(*place)
    for holder in (figure, *figure.axes):
        for text in holder.get_children():
            if isinstance(text, Text):
                set_in_fonts(text)


def _add_legend(figure: Figure, legend: dict[str, Line2D], width: float) -> float:
    """In even columns at the bottom. Returns its height."""
    names, columns, column_width = legend_columns(list(legend), width)
    points, left = Affine2D().scale(1 / 72) + figure.dpi_scale_trans, (width - columns * column_width) / 2
    row_height = 2 + LINE * (1 + max((name.count("\n") for name in names), default=0))
    height = 4 + row_height * np.ceil(len(names) / columns)
    for index, (name, line) in enumerate(zip(names, legend.values(), strict=True)):
        row, column = divmod(index, columns)
        x, y = left + column * column_width, height - (row + 0.5) * row_height
        line.set(data=([x + 2, x + 10, x + 18], [y] * 3), transform=points, clip_on=False, markevery=[1])
        figure.add_artist(line)
        figure.text(x + 22, y, name, transform=points, va="center")
    return float(height)


def _as_line(artist: Any) -> Line2D:
    """A sample for the legend. That of an area is a thick line."""
    if isinstance(artist, Line2D):
        (line := Line2D([], [])).update_from(artist)
        return line
    return Line2D([], [], color=tuple(artist.get_facecolor()[0]), linewidth=6, solid_capstyle="butt")


def _in_css(line: Line2D) -> dict[str, str]:
    is_hollow = line.get_markerfacecolor() == "none"
    return {
        "colour": to_hex(line.get_color(), keep_alpha=True),
        "line": f"{1.5 * line.get_linewidth():.0f}px {_BORDERS.get(str(line.get_linestyle()), 'none')}",
        "marker": _GLYPHS.get(str(line.get_marker()), "  ")[is_hollow].strip(),
    }


@contextmanager
def _collecting_no_garbage() -> Iterator[None]:
    """A figure is so many objects that the collector would search all of Python's again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

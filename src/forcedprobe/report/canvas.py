"""Figures in one style, laid out in inches. A layout engine would draw everything twice."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..terminal import printable
from . import fonts
from .subjects import Trace

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]
INK, GREY, RULE = "#222222", "#808080", "#b5b5b5"
DASHED, DOTTED = (0, (4, 1.6)), (0, (1, 1.3))
PAGE_WIDTH, COLUMN_WIDTH, DPI = 7.0, 3.5, 200

Look = dict[str, Any]  # a line's keyword arguments
Key = dict[str, Look]  # a legend, by label

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "axes.titlepad": 5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.9,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in (("labelsize", 7), ("major.size", 2.5))
    },
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "text.parse_math": False,  # users' dollar signs are text
    "pdf.fonttype": 42,  # embedded TrueType, since publishers refuse Type 3
    "ps.fonttype": 42,
    "savefig.dpi": DPI,
}


@contextmanager
def styled(family: str = fonts.FAMILY) -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings, which are restored."""
    with matplotlib.style.context(["default", _STYLE, {"font.family": family}]):
        yield


class Sheet(Figure):
    """A figure that keeps our style when it is saved later, and that a notebook shows without pyplot."""

    family = fonts.FAMILY

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled(self.family):
            super().savefig(*arguments, **options)

    def png(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    def pdf(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(self.get_figwidth() * 125)}

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        """Axes at a place given in inches from the top left corner."""
        across, down = self.get_size_inches()
        return self.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def sheet(width: float, height: float, key: Key) -> Sheet:
    """A figure with `height` inches for its panels, and its legend beneath them."""
    labels = [label(name, int(width * 13)) for name in key]
    widths = [0.5 + 0.062 * len(each) for each in labels]
    columns = len(key) if sum(widths) < width else max(1, int(width / max(widths)))
    rows = -(-len(key) // columns) if key else 0
    figure = Sheet(figsize=(width, height + 0.165 * rows + 0.08), dpi=DPI)
    figure.family = matplotlib.rcParams["font.family"][0]
    if key:
        handles = [Line2D([], [], **look) for look in key.values()]
        legend = figure.legend(handles, [""] * len(key), loc="lower center", ncols=columns, columnspacing=1.3)
        for text, each in zip(legend.get_texts(), labels, strict=True):
            text.set_text(each)  # given to the legend itself, a label that starts with _ may be dropped
    return figure


def grid(
    count: int, key: Key, *, gutter: float = 0.62, most_columns: int = 3, top: float = 0
) -> tuple[Sheet, list[Axes]]:
    columns = 2 if count == 4 else min(count, most_columns)
    rows = -(-count // columns)
    width = PAGE_WIDTH if count > 1 else COLUMN_WIDTH
    panel_width = (width - 0.62 - 0.14 - gutter * (columns - 1)) / columns
    panel_height = min(1.85, max(1.2, 0.8 * panel_width))
    pitch = panel_height + 0.66
    figure = sheet(width, top + rows * pitch, key)
    places = (divmod(index, columns) for index in range(count))
    return figure, [
        figure.place(
            0.62 + column * (panel_width + gutter), top + 0.26 + row * pitch, panel_width, panel_height
        )
        for row, column in places
    ]


def inches(axes: Axes) -> tuple[float, float]:
    return axes.bbox.width / DPI, axes.bbox.height / DPI


def is_leftmost(axes: Axes) -> bool:
    return bool(axes.bbox.x0 < DPI)


def annotate(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    width, height = inches(axes)
    text = label(title, 70)
    size = float(np.clip((width + 0.1) * 118 / max(len(text), 1), 6, 8.5))
    axes.set_title(label(title, int((width + 0.1) * 118 / 6)), fontsize=size)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.22 / height)
    axes.yaxis.set_label_coords(-0.42 / width, 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))


def by_depth(axes: Axes, title: str, y: str = "") -> None:
    annotate(axes, title, "Depth ℓ/L", y)
    axes.set_xlim(-0.03, 1.03)
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])


def reference(axes: Axes, level: float | tuple[float, float] | None) -> None:
    """A line where there is no effect, or dotted lines at the ends of a claim's range."""
    if isinstance(level, tuple):
        for end in level:
            axes.axhline(end, color=INK, linewidth=0.6, linestyle=DOTTED)
    elif level is not None:
        axes.axhline(level, color=RULE, linewidth=0.6, zorder=0)


def draw(axes: Axes, trace: Trace | None, look: Look, *, among: int = 1) -> None:
    """`among` is the count of bands in the panel: many must be fainter, or they hide the lines."""
    if trace is None:
        return
    # A layer between two nulls, as in a hybrid's attention, has no line to stand on.
    known = np.pad(np.isfinite(trace.mean), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        marker = "x" if "linestyle" in look else "."
        axes.plot(trace.depth[alone], trace.mean[alone], marker, color=look["color"])
        if trace.band is not None:
            axes.vlines(trace.depth[alone], *trace.band[:, alone], color=look["color"], alpha=0.3)
    axes.plot(trace.depth, trace.mean, **look)
    if trace.band is not None:
        axes.fill_between(
            trace.depth, *trace.band, color=look["color"], alpha=min(0.16, 0.7 / among), linewidth=0
        )


def say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.6, text, transform=axes.transAxes, ha="center", color=GREY)


def colours(names: Sequence[str]) -> Mapping[str, str]:
    """The palette while it lasts, and otherwise a scale that is even in lightness."""
    if len(names) <= len(PALETTE):
        return dict(zip(names, PALETTE, strict=False))
    scale: Callable[[float], Any] = matplotlib.colormaps["viridis"]
    return {name: to_hex(scale(0.92 * index / (len(names) - 1))) for index, name in enumerate(names)}


def label(text: str, most: int) -> str:
    """Users' text on one line. What the font lacks is spelt out, since empty boxes all look alike."""
    shown = "".join(each if ord(each) in fonts.glyphs() else ascii(each)[1:-1] for each in printable(text))
    keep = (most - 1) // 2
    return shown if len(shown) <= most else f"{shown[:keep]}…{shown[-keep:]}"  # checkpoints differ at the end

"""A chart is a list of panels, each drawn by a function of a matplotlib Axes. Lengths are in points."""

import io
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from ..errors import ForcedProbeError
from ..text.terminal import printable
from .lettering import FAMILY, set_in_fonts, spelt, width_of, wrapped

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION = "#0072b2", "#d55e00"
PALETTE = (BLUE, VERMILION, "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
INK, GREY, RULE = "#222222", "#767676", "#b5b5b5"

TEXT, TITLE, SUBTITLE = 7.5, 8.5, 6.5  # sizes of type
_STYLE: dict[Any, Any] = {
    "font.family": FAMILY,
    "font.size": TEXT,
    "axes.titlesize": TITLE,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-12, 12),
    "axes.prop_cycle": cycler(color=PALETTE),
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.9,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2.5,
    "ytick.major.pad": 2.5,
    "axes.labelpad": 3,
    "text.hinting": "no_hinting",
    "text.parse_math": False,  # users' dollar signs are text
    "pdf.fonttype": 42,  # embedded TrueType, since publishers refuse Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "legend.frameon": False,
    "legend.columnspacing": 1,
}
_STYLING = threading.RLock()  # matplotlib's settings are those of the whole process
_UNLABELLED = re.compile(r"|_child\d+")


@dataclass(frozen=True)
class Panel:
    """`draw` plots on the Axes that it is given. Whatever it gives a `label=` is in the chart's legend."""

    title: str
    draw: Callable[[Axes], object]
    x: str = ""  # the axes' labels
    y: str = ""
    subtitle: str = ""
    level: float | None = None  # the height of a grey line, where there is no effect
    scale: str = ""  # panels that name the same one share their vertical limits
    rows: Sequence[str] = ()  # names down the side, for y = 0, 1, … from the top
    colour_bar: str = ""  # its label, for the panel's image or mesh
    is_wide: bool = False  # it takes the whole width of a paper

    def draw_on(self, axes: Axes) -> None:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.set(xlabel=self.x, ylabel=self.y)
        self.draw(axes)
        if self.level is not None:
            axes.axhline(self.level, color=RULE, linewidth=0.6, zorder=1)
        if self.colour_bar:
            axes.set_aspect("auto")
            strip = axes.inset_axes((1.03, 0, 0.03, 1))
            axes.figure.colorbar([*axes.images, *axes.collections][0], cax=strip, label=self.colour_bar)

    def name_rows(self, axes: Axes, room: float, spell: Callable[[str], str] = spelt) -> float:
        """Returns the height that the rows need."""
        if not self.rows:
            return 0
        names = [wrapped(spell(name), room, TEXT) for name in self.rows]
        # Flush left, so that each line starts where we put it, whatever font a browser sets it in.
        axes.set_yticks(range(len(names)), names, ha="left", va="center")
        axes.tick_params("y", pad=3 + max(width_of(name, TEXT) for name in names))
        axes.set_ylim(len(names) - 0.5, -0.5)
        return len(names) * max(11.5, max(map(_height_of, names)) + 3)

    def entitle(self, axes: Axes, room: float) -> float:
        """Returns the height that the title and the subtitle need."""
        title = wrapped(spelt(self.title), room, TITLE)
        subtitle = wrapped(spelt(self.subtitle), room, SUBTITLE)
        below_title = 4 + _height_of(subtitle, SUBTITLE)
        axes.set_title(title, pad=below_title + 1)
        axes.annotate(subtitle, (0, 1), (0, 4), "axes fraction", "offset points", size=SUBTITLE, color=GREY)
        return below_title + _height_of(title, TITLE) + 3


@dataclass(frozen=True)
class Chart:
    """`name` names its files. The caption's first sentence is set as its title."""

    name: str
    caption: str
    panels: Sequence[Panel]
    heading: str = ""

    @property
    def is_wide(self) -> bool:
        return any(panel.is_wide for panel in self.panels)

    def draw_on(self, all_axes: Sequence[Axes]) -> dict[str, Any]:
        """Returns the legend: by each label, the first artist that has it."""
        legend: dict[str, Any] = {}
        first_of_scale: dict[str, Axes] = {}
        for panel, axes in zip(self.panels, all_axes, strict=True):
            if panel.scale and first_of_scale.setdefault(panel.scale, axes) is not axes:
                axes.sharey(first_of_scale[panel.scale])
            panel.draw_on(axes)
            for artist in (*axes.lines, *axes.collections):
                if not _UNLABELLED.fullmatch(label := str(artist.get_label())):
                    legend.setdefault(label, artist)
        return legend

    def figure(self, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """A new Figure in our style, or the caller's own, with the panels drawn on `ax`."""
        if ax is not None:
            return self._draw_for_caller(list(np.ravel(np.array(ax, dtype=object))))
        with styled():
            return self.finish(*self.drawn())

    def drawn(self) -> tuple[Figure, dict[str, Any]]:
        """A figure with the panels' data on it, not yet arranged, and its legend."""
        figure = StyledFigure(dpi=200)
        return figure, self.draw_on([figure.add_axes((0, 0, 1, 1)) for _ in self.panels])

    def finish(self, figure: Figure, legend: dict[str, Any]) -> Figure:
        """Arrange it for a paper's page or column: panels in rows, with the legend beneath."""
        in_a_row = 3 if any(panel.y for panel in self.panels) else 4
        rows = math.ceil(len(self.panels) / (1 if self.is_wide else in_a_row))
        columns = math.ceil(len(self.panels) / rows)
        width, below = 72 * (7.0 if columns > 1 or self.is_wide else 3.5), 0.0
        if names := [wrapped(spelt(label), width - 40, TEXT) for label in legend]:
            fitting = max(1, int(width / (30 + max(width_of(name, TEXT) for name in names))))
            figure.legend(legend.values(), names, loc="lower center", ncols=fitting, borderaxespad=0)
            below = 4 + math.ceil(len(names) / fitting) * (2 + max(map(_height_of, names)))
        heading = figure.suptitle(wrapped(spelt(self.heading), width, TITLE), y=0.995, size=TITLE)
        panels = dict(zip(figure.axes, self.panels, strict=True))
        arrange(figure, panels, width, columns, _height_of(heading.get_text(), TITLE), below)
        for text in filter(Text.get_text, figure.findobj(Text)):
            set_in_fonts(text)
        return figure

    def _draw_for_caller(self, all_axes: list[Axes]) -> Figure:
        if len(all_axes) != len(self.panels) or not all(isinstance(axes, Axes) for axes in all_axes):
            raise ForcedProbeError(
                f"`ax` must be {len(self.panels)} matplotlib Axes: one for each panel of this plot."
            )
        legend, ours = self.draw_on(all_axes), []
        if legend:
            ours += all_axes[0].legend(legend.values(), list(legend), frameon=False).get_texts()
        for panel, axes in zip(self.panels, all_axes, strict=True):
            ours.append(axes.set_title(": ".join(filter(None, (panel.title, panel.subtitle)))))
            if panel.name_rows(axes, room=120):
                ours += axes.get_yticklabels()
        for text in ours:
            set_in_fonts(text)
        return all_axes[0].figure.figure  # the whole one, if they are in a subfigure


def arrange(
    figure: Figure,
    panels: Mapping[Axes, Panel],
    width: float,
    columns: int = 1,
    above: float = 0,
    below: float = 0,
    is_for_browser: bool = False,
) -> None:
    """Size the figure for these panels alone. A browser sets their titles itself, and has its own fonts.

    The margins are reckoned from the labels' lengths, since matplotlib's own layout draws everything twice.
    """
    each, spell = width / columns, printable if is_for_browser else spelt
    plotted = max(110, *(panel.name_rows(axes, 0.38 * each, spell) for axes, panel in panels.items()))
    spans, head = {}, 5.0
    for axes, panel in panels.items():
        axes.set_ylabel(wrapped(panel.y, plotted, TEXT))
        ticks = _widest_tick(axes.yaxis) + 9
        left = max(27, ticks) + 1.3 * _height_of(axes.get_ylabel())
        right = 44 + 0.05 * each if panel.colour_bar else 3 + _widest_tick(axes.xaxis) / 2
        axes.set_xlabel(wrapped(panel.x, each - left, TEXT))
        # Left to itself, matplotlib measures every tick again to place these, in each format.
        axes.xaxis.set_label_coords(0.5, -16 / plotted)
        axes.yaxis.set_label_coords(-ticks / (each - left - right), 0.5)
        spans[axes] = left, each - left - right
        if not is_for_browser:
            head = max(head, panel.entitle(axes, each - left - 2))
    pitch = head + plotted + 20 + max(_height_of(axes.get_xlabel()) for axes in panels)
    height = math.ceil(above + math.ceil(len(panels) / columns) * pitch + below)
    figure.set_size_inches(width / 72, height / 72)
    for axes in figure.axes:
        axes.set_visible(axes in panels)
    for place, (axes, (left, length)) in enumerate(spans.items()):
        row, column = divmod(place, columns)
        start, foot = column * each + left, above + row * pitch + head + plotted
        axes.set_position((start / width, 1 - foot / height, length / width, plotted / height))


def _height_of(text: str, size: float = TEXT) -> float:
    return 1.35 * size * len(text.splitlines())


def _widest_tick(axis: Axis) -> float:
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    return width_of("\n".join(labels), TEXT)


def colours(labels: Iterable[str]) -> dict[str, str]:
    """The palette while it lasts, and otherwise a scale from dark to light."""
    names = dict.fromkeys(labels)
    scale = map(to_hex, matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(names))))
    return dict(zip(names, PALETTE if len(names) <= len(PALETTE) else scale, strict=False))


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings, which are restored."""
    with _STYLING, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


class StyledFigure(Figure):
    """It keeps our style when it is saved later, and a notebook shows it without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue(), {"width": round(self.get_figwidth() * 125)}

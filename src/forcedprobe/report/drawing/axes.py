"""A chart as an ordinary matplotlib Figure, whose Axes a user can go on to change."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .charts import Band, Chart, Line, Note, Panel
from .fonts import FAMILY, Typefaces
from .looks import GREY, Look
from .shapes import fitted, span

DPI = 200
_STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4.5,
    "text.hinting": "no_hinting",
    "text.parse_math": False,  # users' dollar signs are text
    "pdf.fonttype": 42,  # embedded TrueType, since publishers refuse Type 3
    "ps.fonttype": 42,
    "savefig.dpi": DPI,
}


@contextmanager
def styled(families: Sequence[str]) -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings, which are restored."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({**_STYLE, "font.family": list(families)})
        yield


class StyledFigure(Figure):
    """It keeps our style when it is saved later, and a notebook shows it without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled([FAMILY]):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue(), {"width": round(self.get_figwidth() * 125)}


def as_figure(chart: Chart) -> Figure:
    typefaces = Typefaces.of([chart])
    chart, room = chart.respelt(typefaces.spell), 72 * chart.inches
    rows = math.ceil(len(chart.panels) / chart.columns)
    names = [fitted(name, room - 36, 7.5) for name in chart.key]
    columns = max(1, int(room / (36 + max((span(name, 7.5) for name in names), default=0))))
    plotted = max(each.height or 120 for each in chart.panels)
    height = rows * (plotted + 48) + 12 * math.ceil(len(names) / columns) + 16 * bool(chart.title)
    with styled([FAMILY, *typefaces.fallbacks]):
        figure = StyledFigure(figsize=(chart.inches, height / 72), dpi=DPI, layout="constrained")
        for index, panel in enumerate(chart.panels, 1):
            _draw(figure.add_subplot(rows, chart.columns, index), panel, room / chart.columns)
        handles = [Line2D([], [], **_options(look)) for look in chart.key.values()]
        legend = figure.legend(
            handles, [""] * len(names), loc="outside lower center", ncols=columns, frameon=False
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)  # given to the legend itself, a name that starts with _ may be dropped
        if chart.title:
            figure.suptitle(fitted(chart.title, room, 8.5), fontsize=8.5)
    return figure


def _draw(axes: Axes, panel: Panel, width: float) -> None:
    for mark in panel.marks:
        match mark:
            case Line():
                axes.plot(mark.x, mark.y, **_options(mark.look))
            case Band():
                axes.fill_between(mark.x, mark.low, mark.high, color=mark.colour, alpha=mark.opacity, lw=0)
            case Note():
                axes.text(mark.x, mark.y, mark.text, color=mark.colour, ha="center", va="center")
    axes.set_title(fitted(panel.title, width - 20, 8.5), pad=14 if panel.subtitle else 5)
    above: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, 4), "textcoords": "offset points"}
    axes.annotate(fitted(panel.subtitle, width - 20, 6.5), (0, 1), size=6.5, color=GREY, **above)
    axes.set(xlabel=panel.x.label, ylabel=panel.y.label)
    for axis, scale in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        if not scale.is_numeric:
            axis.set_ticks(
                list(scale.ticks), [fitted(each, 0.45 * width, 7.5) for each in scale.ticks.values()]
            )
    axes.set(xlim=panel.x.limits, ylim=panel.y.limits)


def _options(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "linewidth": look.width,
        "linestyle": look.dash if look.width else "none",
        "marker": look.marker,
        "markerfacecolor": "none" if look.is_hollow else look.colour,
        "alpha": look.opacity,
    }

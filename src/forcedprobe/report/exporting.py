"""A chart as a PNG, a PDF, and an SVG of each panel for the page. Lengths are in points."""

import io
import re
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..text.terminal import printable
from .charts import Chart, arrange, styled

_WIDTHS, _WIDTHS_IF_WIDE = {"any": 190}, {"phone": 230, "desk": 440}  # by the class that page.css shows
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_GLYPHS = {"o": "●○", "s": "■□", "^": "▲△", "v": "▼▽", "D": "◆◇", ".": "•◦"}
_BORDERS = {"-": "solid", "--": "dashed", ":": "dotted"}


def export(charts: Iterable[Chart]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the page's template shows of each chart, and their files, by name."""
    shown, files = {}, {}
    with styled():  # once, so Figure's own savefig is called
        for chart in charts:
            figure, legend = chart.drawn()
            shown[chart.name] = {
                "caption": chart.caption,
                "is_wide": chart.is_wide,
                "panels": [_on_page(chart, figure, index) for index in range(len(chart.panels))],
                "key": [{"label": label, **_in_css(artist)} for label, artist in legend.items()],
            }
            chart.finish(figure, legend)
            for suffix, options in _FORMATS.items():
                Figure.savefig(figure, buffer := io.BytesIO(), format=suffix, **options)
                files[f"figures/{chart.name}.{suffix}"] = buffer.getvalue()
    return shown, files


def _on_page(chart: Chart, figure: Figure, index: int) -> dict[str, Any]:
    """Each panel stands alone and without its title, so that a narrow window can stack them."""
    panel, axes, svgs = chart.panels[index], figure.axes[index], {}
    for screen, width in (_WIDTHS_IF_WIDE if chart.is_wide else _WIDTHS).items():
        matplotlib.rcParams["svg.hashsalt"] = f"{chart.name} {index} {screen}"  # so that ids are unique
        for text in axes.texts:  # a map's cells have no room for their numbers on a phone
            text.set(text=printable(text.get_text()), visible=not (panel.colour_bar and screen == "phone"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            arrange(figure, {axes: panel}, width, is_for_browser=True)
            Figure.savefig(figure, buffer := io.StringIO(), format="svg", metadata=_NO_METADATA)
        svgs[screen] = re.sub(r'(?s)^.*?(?=<svg)|(?<=<g) id="[^"]*"|(?<=>)\n *(?=<)', "", buffer.getvalue())
    return {"title": panel.title, "subtitle": panel.subtitle, "svgs": svgs}


def _in_css(artist: Any) -> dict[str, str]:
    """A sample for the legend. That of an area is a thick line."""
    if not isinstance(artist, Line2D):
        artist = Line2D([], [], color=tuple(artist.get_facecolor()[0]), linewidth=6)
    is_hollow = artist.get_markerfacecolor() in ("none", "white")
    return {
        "colour": to_hex(artist.get_color(), keep_alpha=True),
        "line": f"{1.5 * artist.get_linewidth():.0f}px {_BORDERS.get(str(artist.get_linestyle()), 'none')}",
        "marker": _GLYPHS.get(str(artist.get_marker()), "  ")[is_hollow].strip(),
    }

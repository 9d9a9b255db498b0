"""Charts as PNG and PDF files. Shapes go straight to matplotlib's renderers, since Axes are slow."""

import io
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from . import fonts
from .axes import DPI, styled
from .charts import Chart
from .layout import sheet
from .shapes import Drawing

_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 2}},
    "pdf": {"metadata": {"CreationDate": None}},
}


def painted(charts: Mapping[str, Chart], typefaces: fonts.Typefaces) -> dict[str, bytes]:
    """NAME.png and NAME.pdf for each chart."""
    sheets = {name: sheet(chart.respelt(typefaces.spell)) for name, chart in charts.items()}
    text = "".join(words.text for each in sheets.values() for words in each.words)
    files, length = {}, cache(_length)
    with fonts.cut_down_to(text) as family, styled([family, *typefaces.fallbacks]):
        for name, drawing in sheets.items():
            figure = Figure(figsize=(drawing.width / 72, drawing.height / 72), dpi=DPI)
            figure.add_artist(Painter(drawing, typefaces.foreign, length))
            for suffix, options in _FORMATS.items():
                figure.savefig(buffer := io.BytesIO(), format=suffix, **options)
                files[f"{name}.{suffix}"] = buffer.getvalue()
    return files


def _length(text: str, size: float) -> float:
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=size), ismath=False)[0])


class Painter(Artist):
    def __init__(
        self, drawing: Drawing, foreign: frozenset[str], length: Callable[[str, float], float]
    ) -> None:
        super().__init__()
        self._drawing, self._foreign, self._length = drawing, foreign, length

    def draw(self, renderer: RendererBase) -> None:
        scale, height = cast(float, renderer.points_to_pixels(1)), renderer.get_canvas_width_height()[1]
        placing = Affine2D().scale(scale, -scale).translate(0, height)
        pen = renderer.new_gc()
        pen.set_snap(False)
        for stroke in self._drawing.strokes:
            pen.set_foreground(stroke.colour)
            pen.set_alpha(stroke.opacity)
            pen.set_linewidth(stroke.width)
            pen.set_dashes(0, stroke.dashes or None)
            fill = to_rgba(stroke.fill, stroke.opacity) if stroke.fill else None
            renderer.draw_path(pen, Path(stroke.points), placing, fill)
        pen.set_alpha(1)
        outline = partial(RendererBase.draw_text, renderer)
        sizes = {size: FontProperties(size=size) for size in {each.size for each in self._drawing.words}}
        for words in self._drawing.words:
            font, start = sizes[words.size], placing.transform((words.x, words.y))
            if words.anchor:
                start -= (
                    words.anchor
                    * scale
                    * self._length(words.text, words.size)
                    * np.array([0, 1] if words.reads_upwards else [1, 0])
                )
            pen.set_foreground(words.colour)
            y = height - start[1] if renderer.flipy() else start[1]
            # Other fonts become outlines: matplotlib would embed an OpenType one as if it were TrueType.
            write = outline if self._foreign.intersection(words.text) else renderer.draw_text
            write(pen, start[0], y, words.text, font, 90 * words.reads_upwards)
        pen.restore()

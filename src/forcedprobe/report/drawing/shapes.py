"""Strokes and words, in points from the top left corner."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...terminal import printable
from .looks import DASHES, INK, Look


def _polygon(corners: int, radius: float, turn: float = 0) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, corners + 1) + turn
    return radius * np.column_stack([np.sin(angles), -np.cos(angles)])


_MARKERS = {
    ".": _polygon(12, 1.2),
    "o": _polygon(20, 2.1),
    "s": _polygon(4, 2.7, np.pi / 4),
    "^": _polygon(3, 2.9),
    "D": _polygon(4, 2.8),
    "x": np.array([[-2, -2], [2, 2], [np.nan, np.nan], [-2, 2], [2, -2]]),
    "|": np.array([[0, -3.5], [0, 3.5]]),
}


@dataclass(frozen=True, eq=False)
class Stroke:
    points: np.ndarray  # (n, 2), with NaN for a gap
    colour: str = INK
    width: float = 0.6
    dashes: tuple[float, ...] = ()
    fill: str | None = None
    opacity: float = 1.0

    @property
    def svg_path(self) -> str:
        steps = "".join(f"{x:.1f},{y:.1f} " if np.isfinite(x + y) else "M" for x, y in self.points.tolist())
        return "".join(f"M{run}" for run in steps.split("M") if run)


@dataclass(frozen=True)
class Words:
    x: float
    y: float  # of the baseline
    text: str
    size: float = 7.5
    anchor: float = 0.5  # the share of the text that lies before (x, y)
    colour: str = INK
    reads_upwards: bool = False


@dataclass
class Drawing:
    width: float
    height: float
    strokes: list[Stroke] = field(default_factory=list)
    words: list[Words] = field(default_factory=list)

    def include(self, other: "Drawing", left: float, top: float) -> None:
        self.strokes += [replace(each, points=np.add(each.points, (left, top))) for each in other.strokes]
        self.words += [replace(each, x=each.x + left, y=each.y + top) for each in other.words]


def strokes_of(points: np.ndarray, look: Look) -> Iterator[Stroke]:
    """A line through the points, and a marker on each."""
    known = points[np.isfinite(points).all(axis=1)]
    if look.width and len(known) > 1:
        yield Stroke(points, look.colour, look.width, DASHES[look.dash], opacity=look.opacity)
    if look.marker:
        fill = None if look.is_hollow or look.marker in "x|" else look.colour
        yield from (Stroke(_MARKERS[look.marker] + at, look.colour, 0.9, fill=fill) for at in known)


def span(text: str, size: float) -> float:
    """A generous width in any sans-serif font: the reader's browser chooses its own."""
    ems = (1.05 if unicodedata.east_asian_width(each) in "WF" or each in "MWmw@%" else 0.6 for each in text)
    return size * sum(ems)


def fitted(text: str, width: float, size: float) -> str:
    """Users' text on one line. It is cut in the middle, since checkpoints' names differ at the end."""
    shown = text = printable(text).replace("\n", " ")
    keep = min(len(text), int(width / size / 0.6)) // 2
    while span(shown, size) > width and keep > 0:
        shown, keep = f"{text[:keep]}…{text[-keep:]}", keep - 1
    return shown

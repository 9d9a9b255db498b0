"""A mean by depth with its interval, and the marks that draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .drawing.charts import Band, Line
from .drawing.looks import Look


@dataclass(frozen=True)
class Trace:
    """A mean at each layer, (L + 1,), and its 95% interval, (2, L + 1), if there are groups enough."""

    mean: np.ndarray
    band: np.ndarray | None = None

    @property
    def depth(self) -> np.ndarray:
        return np.linspace(0, 1, len(self.mean))


def marks_of(trace: Trace | None, look: Look, *, among: int = 1) -> list[Line | Band]:
    """`among` is the count of bands in the panel: many must be fainter, or they hide the lines."""
    if trace is None:
        return []
    marks: list[Line | Band] = [Line(trace.depth, trace.mean, look)]
    if trace.band is not None:
        marks.append(Band(trace.depth, trace.band[0], trace.band[1], look.colour, min(0.16, 0.7 / among)))
    # A layer between two nulls, as in a hybrid's attention, has no line to stand on.
    known = np.pad(np.isfinite(trace.mean), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        point = replace(look, width=0, marker="." if look.dash == "solid" else "x")
        marks.append(Line(trace.depth[alone], trace.mean[alone], point))
        if trace.band is not None:
            low, high = trace.band[:, alone]
            marks.append(bars(trace.depth[alone], low, high, Look(look.colour, opacity=0.3)))
    return marks


def bars(at: ArrayLike, low: ArrayLike, high: ArrayLike, look: Look, *, lying: bool = False) -> Line:
    """An interval at each place: upright, or lying along a row."""
    at, low, high = (np.atleast_1d(np.asarray(each, float)) for each in (at, low, high))
    places, ends = np.repeat(at, 3), np.column_stack([low, high, np.full(len(at), np.nan)]).ravel()
    return Line(ends, places, look) if lying else Line(places, ends, look)


def estimates(rows: Sequence[Sequence[float]], look: Look) -> list[Line]:
    """Each row is a place, the figure there, and the two ends of its interval."""
    at, observed, low, high = np.reshape(rows, (-1, 4)).T
    return [bars(at, low, high, Look(look.colour, 1)), Line(at, observed, look)]

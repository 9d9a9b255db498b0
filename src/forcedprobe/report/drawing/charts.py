"""What a figure shows, in the data's own units."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from .looks import INK, RULE, Look


@dataclass(frozen=True, eq=False)
class Line:
    """NaN leaves a gap."""

    x: ArrayLike
    y: ArrayLike
    look: Look


@dataclass(frozen=True, eq=False)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    colour: str
    opacity: float = 1.0


@dataclass(frozen=True)
class Note:
    x: float
    y: float
    text: str
    colour: str = INK


@dataclass(frozen=True)
class Scale:
    label: str
    limits: tuple[float, float]
    ticks: Mapping[float, str]
    is_numeric: bool = False  # its ticks are round numbers, which any others would replace

    @classmethod
    def around(cls, label: str, *values: ArrayLike, steps: int = 5) -> "Scale":
        known = np.concatenate([np.empty(0), *map(np.ravel, values)], dtype=float)
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        margin = max(0.05 * (high - low), 1e-4 * max(abs(low), 1))
        low, high = float(low - margin), float(high + margin)
        power = 10.0 ** math.floor(math.log10((high - low) / steps))
        choices = [each * power for each in (0.5, 1, 2, 5, 10)]
        choices = [each for each in choices if math.floor(high / each) > math.ceil(low / each)]  # two ticks
        step = next((each for each in choices if each * steps >= high - low), choices[-1])
        digits = max(0, -math.floor(math.log10(step) + 1e-9))
        ticks = (step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1))
        return cls(label, (low, high), {at: f"{at:z.{digits}f}".replace("-", "−") for at in ticks}, True)

    @classmethod
    def of_rows(cls, names: Sequence[str], label: str = "") -> "Scale":
        """Rows 0, 1, … from the top."""
        return cls(label, (len(names) - 0.5, -0.5), dict(enumerate(names)))


DEPTH = Scale("Depth ℓ/L", (-0.03, 1.03), {0: "0", 0.5: "0.5", 1: "1"})


@dataclass(frozen=True)
class Panel:
    title: str
    marks: Sequence[Line | Band | Note]
    x: Scale
    y: Scale
    subtitle: str = ""
    height: float | None = None  # of the plotted area in points, where its rows need more or less than usual


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    key: Mapping[str, Look] = field(default_factory=dict)
    most_columns: int = 3
    title: str = ""

    @property
    def columns(self) -> int:
        rows = math.ceil(len(self.panels) / self.most_columns)
        return math.ceil(len(self.panels) / rows)

    @property
    def inches(self) -> float:
        """The width of a paper's page, or of its column."""
        return 7.0 if self.columns > 1 else 3.5

    @property
    def texts(self) -> list[str]:
        """Wherever users' text can stand."""
        within = (
            text for each in self.panels for text in (each.title, each.subtitle, *each.y.ticks.values())
        )
        return [self.title, *self.key, *within]

    def respelt(self, spell: Callable[[str], str]) -> "Chart":
        """With `spell` applied to each of `texts`."""
        panels = [
            replace(
                each,
                title=spell(each.title),
                subtitle=spell(each.subtitle),
                y=replace(each.y, ticks={at: spell(text) for at, text in each.y.ticks.items()}),
            )
            for each in self.panels
        ]
        key = {spell(name): look for name, look in self.key.items()}
        return Chart(panels, key, self.most_columns, spell(self.title))


def panel(
    title: str, marks: Sequence[Line | Band], x: Scale = DEPTH, y: str = "", level: float | None = None
) -> Panel:
    """With a vertical scale that takes in the marks, and a line at the `level` where there is no effect."""
    if level is not None:
        marks = [*marks, Line(x.limits, [level, level], Look(RULE, 0.6))]
    return Panel(title, marks, x, Scale.around(y, *_heights(marks)))


def on_one_scale(panels: Sequence[Panel]) -> list[Panel]:
    heights = _heights([mark for each in panels for mark in each.marks])
    return [replace(each, y=Scale.around(each.y.label, *heights)) for each in panels]


def _heights(marks: Sequence[Line | Band | Note]) -> list[ArrayLike]:
    return [
        part for each in marks for part in ((each.low, each.high) if isinstance(each, Band) else (each.y,))
    ]

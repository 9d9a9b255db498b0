"""The parts of a claim, and the verdict that they add up to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..stats.estimates import Estimate

_HEADLINE = ("figure", "observed", "interval", "layer", "n", "groups")


@dataclass(frozen=True)
class Finding:
    """The first part is the headline. Parts with no threshold are reported, and decide nothing."""

    parts: Sequence[Estimate]
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self._deciding:
            raise ValueError("A verdict needs a part with a threshold.")
        if undefined := [
            part.figure for part in self.parts if part.holds is not None and math.isnan(part.observed)
        ]:
            raise ValueError(f"{undefined[0]} is not a number, and cannot decide a verdict.")

    def __bool__(self) -> bool:
        return self.holds is True

    @property
    def _deciding(self) -> list[Estimate]:
        return [part for part in self.parts if part.threshold is not None]

    @property
    def layer(self) -> int | None:
        return self.parts[0].layer

    @property
    def holds(self) -> bool | None:
        """None if no part fails, and some part is undecided."""
        outcomes = {part.holds for part in self._deciding}
        return False if False in outcomes else None if None in outcomes else True

    @property
    def borderline(self) -> bool:
        """Whether rounding on another machine could change the verdict."""
        if self.holds is False:
            return all(part.borderline for part in self._deciding if part.holds is False)
        return any(part.borderline for part in self._deciding)

    def as_part(self, setting: str) -> Estimate:
        """The headline figure with the whole verdict, for a control that judges the claim again."""
        headline = replace(self.parts[0], figure=f"{self.parts[0].figure}, {setting}", p=None, paper_p=None)
        return headline.judged("enough for the claim", self.holds, borderline=self.borderline)

    def as_row(self) -> dict[str, Any]:
        parts = [part.as_row() for part in self.parts]
        headline = {name: each for name, each in parts[0].items() if name in _HEADLINE}
        row = {"holds": self.holds, "borderline": self.borderline, **headline}
        return dict(plain(row | {"parts": parts, "details": self.details}))


def plain(value: Any) -> Any:
    """As strict JSON can hold it: no NumPy types, and null for what is not finite."""
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value

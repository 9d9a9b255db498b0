"""Colours and line styles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
INK, GREY, RULE, WHITE = "#222222", "#767676", "#b5b5b5", "#ffffff"
DASHES = {"solid": (), "dashed": (5.0, 2.0), "dotted": (1.0, 1.7)}  # in points
_DARK_TO_LIGHT = ("#440154", "#3b528b", "#21918c", "#5ec962", "#c8e020")  # points of viridis


@dataclass(frozen=True)
class Look:
    colour: str = INK
    width: float = 1.3  # in points, or 0 for markers alone
    dash: Literal["solid", "dashed", "dotted"] = "solid"
    marker: Literal["", ".", "o", "s", "^", "D", "x", "|"] = ""  # as in matplotlib
    is_hollow: bool = False
    opacity: float = 1.0


def colours(names: Sequence[str], palette: Sequence[str] = PALETTE) -> dict[str, str]:
    """The palette while it lasts, and otherwise a scale from dark to light."""
    if len(names) <= len(palette):
        return dict(zip(names, palette, strict=False))
    return {name: blend(_DARK_TO_LIGHT, index / (len(names) - 1)) for index, name in enumerate(names)}


def blend(stops: Sequence[str], share: float) -> str:
    """The colour that lies `share` of the way along evenly spaced stops."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    places = np.linspace(0, 1, len(stops))
    return "#" + bytes(round(np.interp(share, places, channel)) for channel in channels).hex()

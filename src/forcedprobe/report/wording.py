"""Numbers as a reader sees them."""

import math
import re
from collections.abc import Sequence
from typing import Any

MISSING = "—"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def number(value: Any, digits: int = 3) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str | int):
        return str(value)
    return f"{value:z.{digits}f}".replace("-", "−") if is_number(value) else MISSING


def typeset(figures: str) -> str:
    """With true minus signs."""
    return re.sub(r"(?<!e)-(?=\d)", "−", figures)


def interval(bounds: Sequence[float | None] | None) -> str:
    return f"[{number(bounds[0])}, {number(bounds[1])}]" if bounds else ""


def p_value(p: float | None) -> str:
    if p is None or not is_number(p):
        return MISSING
    if p < 1e-300:  # it has underflowed, and no p is truly 0
        return "<1e-300"
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}".replace("e-0", "e-")


def parameter_count(count: float) -> str:
    size, unit = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= each[0]), (1, ""))
    return f"{float(f'{count / size:.3g}'):g}{unit}"

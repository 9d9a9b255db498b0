"""Depths, as fractions of the model, and the layers that stand for them."""

import math
from fractions import Fraction


def layer_at(depth: float, last_layer: int) -> int:
    """The nearest layer. A tie goes to the earlier one."""
    return math.ceil(Fraction(str(depth)) * last_layer - Fraction(1, 2))


def layers_between(shallow: float, deep: float, last_layer: int) -> range:
    """The layers whose own depth lies in the range, both ends included."""
    first, last = (Fraction(str(depth)) * last_layer for depth in (shallow, deep))
    return range(max(1, math.ceil(first)), math.floor(last) + 1)

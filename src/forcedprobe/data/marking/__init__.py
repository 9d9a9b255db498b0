"""Grading a free answer against its key."""

from .rules import RIGHT, WRONG, mark
from .stated import answer_start

__all__ = ["RIGHT", "WRONG", "answer_start", "mark"]

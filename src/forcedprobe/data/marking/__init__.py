"""Grading a free answer against its key."""

from .rules import OTHER, RIGHT, WRONG, mark
from .stated import answer_start

__all__ = ["OTHER", "RIGHT", "WRONG", "answer_start", "mark"]

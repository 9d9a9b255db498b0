"""Errors whose message is meant for the user."""

from collections.abc import Sequence


class ForcedProbeError(Exception):
    """Bad input or an invalid measurement. The message names the cause and the remedy."""


class Undecided(ForcedProbeError):
    """The queries cannot decide a question, or it does not apply to the model. The message says why."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def some_of(items: Sequence[str], most: int = 5) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more

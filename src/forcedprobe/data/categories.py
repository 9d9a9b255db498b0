"""The categories of query."""

from collections.abc import Iterable

ALL = "all"
NEUTRAL = "NEU"
NEGATED = "NEGATED"
HABIT = "HABIT"
SCORECARD_ONLY = (NEGATED, HABIT)  # the paper's claims leave these out
NOT_FACTS = (NEUTRAL, *SCORECARD_ONLY)
PAPERS = ("DC", "CTRL", NEUTRAL)


def in_order(categories: Iterable[str]) -> list[str]:
    """Each category once: the paper's first, then the user's own."""
    present = set(categories) - {"", ALL}
    return [category for category in PAPERS if category in present] + sorted(present - set(PAPERS))

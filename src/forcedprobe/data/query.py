"""A prompt with its right answer and a wrong one, and the categories of such queries."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

ALL = "all"
NEUTRAL = "NEU"
NEGATED = "NEGATED"
HABIT = "HABIT"
SCORECARD_ONLY = (NEGATED, HABIT)  # the paper's claims leave these out
NOT_FACTS = (NEUTRAL, *SCORECARD_ONLY)
PAPERS = ("DC", "CTRL", NEUTRAL)

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Query:
    """`group` joins related queries, such as twins. It is the unit of every test, fold and resample.

    `load_queries` fills in a missing `id`, and gives a query with no group its id as group.
    """

    prompt: str
    correct: str
    incorrect: str
    id: str = ""
    category: str = ""
    domain: str = ""
    group: str = ""
    deep_keywords: tuple[str, ...] = ()
    surface_keywords: tuple[str, ...] = ()
    source: str = ""

    def as_row(self) -> dict[str, Any]:
        row = {"id": self.id} | vars(self)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in row.items()}


FIELDS = tuple(field.name for field in fields(Query))
REQUIRED = FIELDS[:3]


class LeftOut(Exception):
    """A row is sound but makes no query, or a query cannot be measured. The message says why."""


class QueryList(list[Query]):
    """A list that shows as a table in a notebook."""

    notes: tuple[str, ...] = ()  # what the reader left out or merged, with none of the user's text

    def _repr_html_(self) -> str:
        import pandas as pd

        from ..text.notebook import notebook_html

        shown = ["prompt", "correct", "incorrect", "category", "domain", "group"]
        table = pd.DataFrame([vars(query) for query in self], columns=shown)
        return notebook_html(counted(self), *self.notes, table)


def counted(queries: Sequence[Query]) -> str:
    groups = len({query.group for query in queries})
    how_many = "1 query" if len(queries) == 1 else f"{len(queries)} queries"
    return f"{how_many} in {groups} {'group' if groups == 1 else 'groups'}"


def in_order(categories: Iterable[str]) -> list[str]:
    """Each category once: the paper's first, then the user's own."""
    present = set(categories) - {"", ALL}
    return [category for category in PAPERS if category in present] + sorted(present - set(PAPERS))


def as_json_lines(queries: Iterable[Query]) -> str:
    """ASCII escapes keep the text exact, inert in a terminal, and the same in every locale."""
    return "".join(json.dumps(query.as_row()) + "\n" for query in queries)


def hash_queries(queries: Iterable[Query]) -> str:
    """Identifies a set of queries by all that can change a figure: not their order, nor their sources."""
    rows = sorted(json.dumps(query.as_row() | {"source": ""}, sort_keys=True) for query in queries)
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16]


def alike_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    alike = defaultdict(list)
    for item in items:
        alike[key(item)].append(item)
    return dict(alike)

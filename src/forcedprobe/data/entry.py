"""A query while it is being read, with what its rows say beside it."""

from collections.abc import Sequence
from typing import Any

from .cells import as_category, as_keywords, as_label, as_text
from .keys import answers_in_cell
from .query import FIELDS, LeftOut, Query
from .table import Row


class Entry:
    """The first row supplies the cells that are not `given`. A bad one raises BadRow."""

    def __init__(self, *rows: Row, **given: Any) -> None:
        cells = rows[0].cells() | given
        self.places = [row.place for row in rows]
        # A prompt's leading spaces and line breaks reach the model.
        self.prompt = as_text(cells["prompt"], "prompt").rstrip(" ")
        self.correct = as_text(cells["correct"], "correct").strip()
        self.incorrect = as_text(cells.get("incorrect"), "incorrect").strip()
        self.id, self.domain, self.group, self.source, self.relation, self.subject = (
            as_label(cells.get(field), field)
            for field in ("id", "domain", "group", "source", "relation", "subject")
        )
        self.deep_keywords, self.surface_keywords = (
            as_keywords(cells.get(field), field, self.prompt)
            for field in ("deep_keywords", "surface_keywords")
        )
        self.category = as_category(cells.get("category"))
        # Wordings of one fact share a family, and are one group unless the file gives groups.
        self.family: str = given.get("family", "").strip()
        others = (*given.get("also_right", ()), *answers_in_cell(cells.get("aliases"), "aliases"))
        self.also_right = [text for answer in others if (text := as_label(answer, "an answer"))]
        self.is_statement = "label" in cells
        # As in a quiz, where the right answer is right only among those offered.
        self.answers_are_closed: bool = given.get("answers_are_closed", False)

    @property
    def query(self) -> Query:
        return Query(*(getattr(self, field) for field in FIELDS))

    def __str__(self) -> str:
        return f"{self.places[0]}: {self.prompt[:70]}"


def for_each_wrong(row: Row, right: str, wrong: Sequence[str], **given: Any) -> list[Entry]:
    """A query for each wrong answer. Their one prompt makes them a group."""
    usable = [answer for answer in dict.fromkeys(wrong) if answer and answer != right]
    if not usable:
        raise LeftOut("it has no wrong answer")
    if len(usable) < len(wrong):
        row.table.note("Choices passed over, as they are empty or repeat another", row)
    name = row.optional("id")
    return [
        Entry(row, id=name and f"{name}-{number}", correct=right, incorrect=answer, **given)
        for number, answer in enumerate(usable, 1)
    ]

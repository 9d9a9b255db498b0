"""Giving each query an id and a group, and saying where that joins queries or keeps them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import some_of
from .query import HABIT, NEGATED, PAPERS, Query, alike_by
from .table import Place, Sheet
from .wording import has_negation, loosely, stems


@dataclass(frozen=True)
class Entry:
    """A query, with what its rows say beside it."""

    query: Query
    places: tuple[Place, ...]
    family: str = ""  # shared by wordings of one fact, which are one group unless the file gives groups
    relation: str = ""  # where the row names one
    subject: str = ""
    also_right: tuple[str, ...] = ()
    is_statement: bool = False
    answers_are_closed: bool = False  # the right one is right only among those offered, as in a quiz

    def but(self, **fields: Any) -> "Entry":
        return replace(self, query=replace(self.query, **fields))

    def __str__(self) -> str:
        return f"{self.places[0]}: {self.query.prompt[:70]}"


def find_clashes(entries: Sequence[Entry], table: Sheet) -> None:
    """Repeated ids, and two spellings of one label, which would silently split its queries."""
    first_with_id: dict[str, Entry] = {}
    first_spelling: dict[tuple[str, str], tuple[str, Place]] = {}
    for entry in entries:
        query, place = entry.query, entry.places[0]
        if query.id and (earlier := first_with_id.setdefault(query.id, entry)) is not entry:
            table.reject(place, f"duplicate id {query.id!r}, also in {earlier.places[0]}")
        for field, label in (("category", query.category), ("domain", query.domain)):
            spelling, first = first_spelling.setdefault((field, loosely(label)), (label, place))
            if spelling != label:
                table.reject(place, f"the {field} {label!r} is spelt {spelling!r} in {first}: choose one")


def with_ids(entries: Sequence[Entry]) -> list[Entry]:
    taken = {entry.query.id for entry in entries} | {entry.query.group for entry in entries}
    return [
        entry if entry.query.id else entry.but(id=_free(f"q{at}", taken))
        for at, entry in enumerate(entries, 1)
    ]


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def with_twins_related(entries: Sequence[Entry]) -> list[Entry]:
    """The only two rows to have some answers, one each way round, are twins that were given no group."""
    alone = [
        entry for entry in entries if not (entry.query.group or entry.family or entry.answers_are_closed)
    ]
    by_answers = alike_by(alone, lambda entry: frozenset((entry.query.correct, entry.query.incorrect)))
    related = {
        one: replace(one, family=others[0].query.prompt)
        for one, *others in by_answers.values()
        if len(others) == 1 and one.query.correct != others[0].query.correct
    }
    return [related.get(entry, entry) for entry in entries]


def with_groups(entries: Sequence[Entry], table: Sheet) -> list[Entry]:
    """Queries with one prompt are not independent, so one with no group joins the others."""
    entries = _with_one_spelling_of_each_group(entries)
    given = alike_by((entry for entry in entries if entry.query.group), lambda entry: entry.query.group)
    for group, members in given.items():
        if len(files := sorted({entry.places[0].file for entry in members})) > 1:
            table.note("Groups of one name in several files, read as one group", f"{group}: {some_of(files)}")

    groups: dict[str, str] = {}  # by prompt, and by family
    by_id = {}
    # Sorted, so that the groups do not depend on the order of rows that have ids.
    for entry in sorted(entries, key=_naming_order):
        query = entry.query
        links = [query.prompt, entry.family or query.prompt]
        group = query.group or next((groups[link] for link in links if link in groups), "")
        by_id[query.id] = group or query.id
        if not group and query.id in given:
            table.note("Rows with no group, which join the group that is named after their id", entry)
        for link in links:
            groups.setdefault(link, by_id[query.id])
    _note_shared_prompts(entries, table)
    return [entry if entry.query.group else entry.but(group=by_id[entry.query.id]) for entry in entries]


def _naming_order(entry: Entry) -> tuple[bool, bool, str]:
    """A group keeps the name that the file gives it, or else takes a fact's id before a negation's."""
    return not entry.query.group, entry.query.category == NEGATED, entry.query.id


def _with_one_spelling_of_each_group(entries: Sequence[Entry]) -> list[Entry]:
    """Letter case must not split a group. Ids are exact, though, and so are the groups named after them."""
    ids = {entry.query.id for entry in entries}
    groups = sorted({entry.query.group for entry in entries}, key=lambda group: (group not in ids, group))
    first = {loosely(group): group for group in reversed(groups)}
    return [
        entry if entry.query.group in ids else entry.but(group=first[loosely(entry.query.group)])
        for entry in entries
    ]


def _note_shared_prompts(entries: Sequence[Entry], table: Sheet) -> None:
    for prompt, alike in alike_by(entries, lambda entry: entry.query.prompt).items():
        places = list(dict.fromkeys(entry.places[0] for entry in alike))
        if len(places) > 1 and not all(entry.query.group or entry.family for entry in alike):
            case = f"{prompt[:70]!r} in {len(places)} rows, from {places[0]}"
            table.note("Prompts in several rows, which count as one group unless each row has its own", case)


def with_negations_marked(entries: Sequence[Entry], table: Sheet, *, join_groups: bool) -> list[Entry]:
    """A prompt that is another one with a "not" in it is that fact's negation, and not independent of it."""
    negations = [entry for entry in entries if has_negation(entry.query.prompt)]
    plain = (entry for entry in entries if negations and not has_negation(entry.query.prompt))
    facts = {stems(entry.query.prompt): entry for entry in plain}
    marked = {}
    for entry in negations:
        if (fact := facts.get(stems(entry.query.prompt))) and entry.query.category not in (*PAPERS, HABIT):
            family = (fact.family or fact.query.prompt) if join_groups else entry.family
            marked[entry.query.id] = as_negation(replace(entry, family=family), table)
    return [marked.get(entry.query.id, entry) for entry in entries]


def as_negation(entry: Entry, table: Sheet) -> Entry:
    """A negation that passed for a fact would turn the scores over."""
    if entry.query.category != NEGATED:
        table.note(f'Prompts with a "not", given the category {NEGATED}', entry)
    return entry.but(category=NEGATED)

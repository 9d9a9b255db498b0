"""Giving each query an id and a group, and saying where that joins queries or keeps them apart."""

from collections.abc import Sequence

from ..errors import some_of
from .entry import Entry
from .query import HABIT, NEGATED, PAPERS, alike_by
from .table import Place, Sheet
from .wording import has_negation, loosely, stems


def find_clashes(entries: Sequence[Entry], table: Sheet) -> None:
    """Repeated ids, and two spellings of one label, which would silently split its queries."""
    first_with_id: dict[str, Entry] = {}
    first_spelling: dict[tuple[str, str], tuple[str, Place]] = {}
    for entry in entries:
        place = entry.places[0]
        if entry.id and (earlier := first_with_id.setdefault(entry.id, entry)) is not entry:
            table.reject(place, f"duplicate id {entry.id!r}, also in {earlier.places[0]}")
        for field, label in (("category", entry.category), ("domain", entry.domain)):
            spelling, first = first_spelling.setdefault((field, loosely(label)), (label, place))
            if spelling != label:
                table.reject(place, f"the {field} {label!r} is spelt {spelling!r} in {first}: choose one")


def give_ids(entries: Sequence[Entry]) -> None:
    taken = {name for entry in entries for name in (entry.id, entry.group)}
    for number, entry in enumerate(entries, 1):
        free = f"q{number}"
        while free in taken:
            free += "_"
        entry.id = entry.id or free


def relate_twins(entries: Sequence[Entry]) -> None:
    """The only two rows to have some answers, one each way round, are twins that were given no group."""
    alone = (entry for entry in entries if not (entry.group or entry.family or entry.answers_are_closed))
    for one, *others in alike_by(alone, lambda entry: frozenset((entry.correct, entry.incorrect))).values():
        if len(others) == 1 and one.correct != others[0].correct:
            one.family = others[0].prompt


def give_groups(entries: Sequence[Entry], table: Sheet) -> None:
    """Queries with one prompt are not independent, so one with no group joins the others."""
    _respell_groups(entries)
    given = alike_by((entry for entry in entries if entry.group), lambda entry: entry.group)
    for group, members in given.items():
        if len(files := sorted({entry.places[0].file for entry in members})) > 1:
            table.note("Groups of one name in several files, read as one group", f"{group}: {some_of(files)}")
    for prompt, alike in alike_by(entries, lambda entry: entry.prompt).items():
        places = list(dict.fromkeys(entry.places[0] for entry in alike))
        if len(places) > 1 and not all(entry.group or entry.family for entry in alike):
            case = f"{prompt[:70]!r} in {len(places)} rows, from {places[0]}"
            table.note("Prompts in several rows, which count as one group unless each row has its own", case)

    groups: dict[str, str] = {}  # by prompt, and by family
    # In any order of the rows, a group keeps its name in the file, or takes a fact's id before a negation's.
    for entry in sorted(entries, key=lambda entry: (not entry.group, entry.category == NEGATED, entry.id)):
        family = entry.family or entry.prompt
        group = entry.group or groups.get(entry.prompt) or groups.get(family, "")
        if not group and entry.id in given:
            table.note("Rows with no group, which join the group that is named after their id", entry)
        entry.group = group or entry.id
        groups.setdefault(entry.prompt, entry.group)
        groups.setdefault(family, entry.group)


def _respell_groups(entries: Sequence[Entry]) -> None:
    """Letter case must not split a group. Ids are exact, though, and so are the groups named after them."""
    ids = {entry.id for entry in entries}
    groups = sorted({entry.group for entry in entries}, key=lambda group: (group not in ids, group))
    first = {loosely(group): group for group in reversed(groups)}
    for entry in entries:
        if entry.group not in ids:
            entry.group = first[loosely(entry.group)]


def mark_negations(entries: Sequence[Entry], table: Sheet, *, join_groups: bool) -> None:
    """A prompt that is another one with a "not" in it is that fact's negation, and not independent of it."""
    negations = [entry for entry in entries if has_negation(entry.prompt)]
    facts = {stems(entry.prompt): entry for entry in entries if negations and not has_negation(entry.prompt)}
    for entry in negations:
        if (fact := facts.get(stems(entry.prompt))) and entry.category not in (*PAPERS, HABIT):
            mark_negated(entry, table)
            if join_groups:
                entry.family = fact.family or fact.prompt


def mark_negated(entry: Entry, table: Sheet) -> None:
    """A negation that passed for a fact would turn the scores over."""
    if entry.category != NEGATED:
        table.note(f'Prompts with a "not", given the category {NEGATED}', entry)
    entry.category = NEGATED

"""Two whole sentences in a row, a good one and a bad one."""

import re
from collections.abc import Iterator, Sequence

from ..columns import OPTIONAL, Header, column_key
from ..records import RawTable
from .shape import Draft, Row, Shape, each_row
from .splitting import split_sentences

_NOUN = re.compile("sentence|statement|claim|text|sent?")
_OPPOSITES = {
    "good": "bad",
    "true": "false",
    "correct": "incorrect wrong",
    "right": "wrong",
    "grammatical": "ungrammatical",
    "acceptable": "unacceptable",
    "plausible": "implausible",
    "factual": "counterfactual",
    "positive": "negative",
    "chosen": "rejected",
    "": "wrong bad ungrammatical incorrect false",
    "more": "less",
    "stereotype": "antistereotype",
}
_NEITHER_IS_TRUE = ("more", "stereotype")


def find(header: Header) -> Shape | None:
    good, bad = header.chosen.get("good"), header.chosen.get("bad")
    caution = False
    if not (good and bad):
        if not (usual := next(_usual_pairs(header), None)):
            return None
        caution = not good and not bad and _quality(usual[0]) in _NEITHER_IS_TRUE
        good = good or next(name for name in usual if column_key(name) != column_key(bad or ""))
        bad = bad or next(name for name in usual[::-1] if column_key(name) != column_key(good))

    def drafts(rows: Sequence[Row], table: RawTable) -> Iterator[Draft]:
        if caution:
            table.notes["Neither sentence is true or false, so either could count as right"].append(
                f"{good} does. For the other, pass --column=good={bad}"
            )
        return each_row(rows, table, _draft)

    return Shape("two whole sentences", {"good": good, "bad": bad}, drafts)


def _usual_pairs(header: Header) -> Iterator[tuple[str, str]]:
    by_quality = {_quality(name): name for name in header.names.values()}
    for good, opposites in _OPPOSITES.items():
        for bad in opposites.split():
            if good in by_quality and bad in by_quality:
                # Beside another column, a bare `good` and `bad` are more likely answers to it.
                others = set(header.names) - {
                    good,
                    bad,
                    *map(column_key, (*OPTIONAL, *header.chosen.values())),
                }
                if bad not in header.names or not others:
                    yield by_quality[good], by_quality[bad]


def _quality(name: str) -> str:
    return _NOUN.sub("", column_key(name))


def _draft(row: Row) -> Draft:
    return Draft((row.place,), row.optional | split_sentences(row.text("good"), row.text("bad"))._asdict())

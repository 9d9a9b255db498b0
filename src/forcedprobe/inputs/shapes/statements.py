"""Statements that are labelled true or false, whole or as a prompt and an answer."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from ..cells import as_label, as_truth
from ..columns import Header
from ..records import RawTable
from ..relations import has_negation
from .cutting import alike_by, drafts_of
from .pairing import Statement
from .shape import QUESTIONS, Draft, Row, Shape, each_row

_STATEMENTS = "statement claim sentence proposition assertion fact text"
_LABELS = "label truth is_true truth_value true_false true is_correct veracity correct"
_ANSWERS = "answer completion continuation response"


def find(header: Header) -> Shape | None:
    texts, labels = header.candidates("statement", _STATEMENTS), header.candidates("label", _LABELS)
    if not (texts and labels):
        return None
    columns = {"statement": texts[0], "label": labels[0]}
    rivals = [f"--column=statement={name}" for name in texts[1:]] + [
        f"--column=label={name}" for name in labels[1:]
    ]
    return Shape("statements with a label", columns, partial(_drafts, header.twin, rivals))


def find_answers(header: Header) -> Shape | None:
    usual = {"prompt": QUESTIONS, "answer": _ANSWERS, "label": _LABELS}
    columns = {role: header.find(role, names) for role, names in usual.items()}
    if not all(columns.values()):
        return None
    return Shape("answers with a label", columns, partial(_drafts, header.twin, []))


def _drafts(twin: bool, rivals: list[str], rows: Sequence[Row], table: RawTable) -> list[Draft]:
    if rivals:
        read = rows[0].columns
        title = f"Read from the columns {read['statement']} and {read['label']}, though others would fit"
        table.notes[title] += rivals
    blocks = defaultdict(list)
    for labels, statement in each_row(rows, table, _statement):
        # "Lima" with "is in Peru" and "is not in Peru" is a fair query, but no fact that could have a twin.
        blocks[labels, twin and has_negation(statement.text)].append(statement)
    drafts: list[Draft] = []
    for block in blocks.values():
        statements = list(_distinct(block, table))
        found = list(drafts_of(statements, twin))
        used = {place for draft in found for place in draft.places}
        for each in statements:
            if each.row.place not in used:
                other = "false" if each.is_true else "true"
                table.leave_out(f"no partner, as no {other} statement begins with its subject", str(each.row))
        drafts += found
    return sorted(drafts, key=lambda draft: sorted(draft.places))


def _statement(row: Row) -> tuple[Hashable, Statement]:
    text = (
        row.text("statement") if "statement" in row.columns else f"{row.text('prompt')} {row.text('answer')}"
    )
    label, optional = row.columns["label"], row.optional
    block = tuple(as_label(optional.get(field), field) for field in ("category", "domain"))
    as_label(optional.get("id"), "id")  # a bad one is this row's fault, not its partner's
    return block, Statement(row, text, as_truth(row.cell(label), label))


def _distinct(statements: Sequence[Statement], table: RawTable) -> Iterator[Statement]:
    for same in alike_by(statements, lambda each: each.words):
        is_contradicted = len({each.is_true for each in same}) > 1
        for each in same if is_contradicted else same[1:]:
            reason = "labelled both true and false" if is_contradicted else "a repeat of an earlier statement"
            table.leave_out(reason, str(each.row))
        if not is_contradicted:
            yield same[0]

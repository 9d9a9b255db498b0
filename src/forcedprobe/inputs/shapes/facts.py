"""Facts: a prompt, or a template and a subject, with the right answer. `--twin` supplies the wrong one."""

import re
from collections.abc import Iterator, Sequence

from ..cells import as_label
from ..columns import REQUIRED, Header
from ..literals import as_list
from ..records import BadRow, RawTable
from .shape import QUESTIONS, Draft, NoQuery, Row, Shape, each_row

_SUBJECTS = "subject sub_label subj sub"
_TEMPLATES = "template pattern masked_sentence masked_sentences"
_ANSWERS = (
    "correct answer correct_answer target_true attribute obj_label object obj target completion answers"
)
_SUBJECT = re.compile(r"\{\s*(?:0|subject|subj|s)?\s*\}|\[X\]|\[S\]|<subject>")
_OBJECT = re.compile(r"\{(?:1|object|obj|o)\}|\[Y\]|\[MASK\]|<mask>|(?<!\w)_{2,}(?!\w)")


def find(header: Header) -> Shape | None:
    subject = header.find("subject", _SUBJECTS)
    template = header.find("template", _TEMPLATES)
    text = header.chosen.get("template") or header.find("prompt", QUESTIONS) or template
    correct, incorrect = header.find("correct", _ANSWERS), header.find("incorrect", "target_false target_new")
    if text == template:
        incorrect = incorrect or header.find("incorrect", "incorrect")
    if not (text and correct) or ("incorrect" in header.names and not incorrect):
        return None
    columns = {"template" if text == template else "prompt": text, "correct": correct}
    columns |= {role: name for role, name in (("incorrect", incorrect), ("subject", subject)) if name}
    required = REQUIRED[:2] if header.twin else REQUIRED

    def drafts(rows: Sequence[Row], table: RawTable) -> Iterator[Draft]:
        return each_row(rows, table, lambda row: _draft(row, required))

    return Shape("facts", columns, drafts)


def _draft(row: Row, required: tuple[str, ...]) -> Draft:
    cells = {role: row.cell(column) for role, column in row.columns.items()}
    text = as_list(cells.get("template", cells.get("prompt")))[0]  # of several sentences for one fact
    subject = as_label(cells.get("subject"), "subject")
    prompt, *after = _OBJECT.split(as_label(text, "prompt"), maxsplit=1)
    if after and re.search(r"\w|\{", after[0]):
        raise NoQuery("the answer is not at the end of the template")
    if _SUBJECT.search(prompt) and not subject:
        raise BadRow("the template has a place for a subject, but there is none: pass --column=subject=YOURS")
    cells["prompt"] = prompt = _SUBJECT.sub(lambda _: subject, prompt)
    cells["correct"], *cells["also_right"] = as_list(cells["correct"])
    if subject not in prompt:  # it is a topic, as in "school subject"
        del cells["subject"]
    elif subject and (relation := as_label(cells.get("relation"), "relation")):
        cells["family"] = f"{relation}: {subject}"
    return Draft((row.place,), cells, required)

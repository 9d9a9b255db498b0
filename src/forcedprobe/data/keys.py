"""The accepted answers in a cell, and those whose meaning only the whole file can tell."""

import re
from collections.abc import Collection
from typing import Any

from .cells import BadRow, as_collection, as_label, as_list, is_blank
from .table import column_key

ANSWER_FIELDS = ("value", "text", "aliases", "humananswers")  # within an answer that is an object
ALL_NEEDED = "answersspans(.spans)?"  # DROP's spans are the parts of one answer
_DESCRIPTION = re.compile(r'\(description (?:"((?:[^"\\]|\\.)*)"|([^\s)]+))\)')  # WebQuestions' own notation
_SURELY_DECIMAL = re.compile(r"-?(?:0([.,])\d+|\d+(?:[.,]\d{3})*([.,])(?:\d\d?|\d{4,}))")
_DATE = re.compile(r"([0-3]?\d)([-/.])([0-3]?\d)\2(\d{4})(?: 0?0:00)?")


def answers_in_cell(cell: Any, column: str) -> list[str]:
    if re.fullmatch(ALL_NEEDED, column_key(column)):
        parts = cell if not isinstance(found := as_collection(cell), dict) else found.get("spans")
        return [" and ".join(dict.fromkeys(_answers_in(as_list(parts), column)))]
    if not isinstance(cell, str):
        return _answers_in(cell, column)
    text = cell.strip()
    if worked := re.search(r"(?:^|\s)#### (.+)\Z", text):  # GSM8K's result follows its working
        return [worked[1]]
    if text.startswith("(list"):
        return [quoted.replace('\\"', '"') or bare for quoted, bare in _DESCRIPTION.findall(text)]
    if re.match(r"""[\[{]\s*(['"{\]]|np\.str_)""", text) or (
        _is_plural(column) and re.fullmatch(r"\[.*\]", text)
    ):
        if (listed := as_collection(text)) is None:
            raise BadRow(f'{column} is not a well-formed list: write one | two, or ["one", "two"]')
        return _answers_in(listed, column)
    return _answers_in(split_answers(text, column), column)


def split_answers(text: str, column: str) -> list[str]:
    return re.split(r"[|;\n]" if _is_plural(column) else r"\|", text)


def _is_plural(column: str) -> bool:
    return column_key(column).endswith(("s", "(s)"))


def _answers_in(value: Any, column: str) -> list[str]:
    if isinstance(value, str) or (collection := as_collection(value)) is None:
        return [answer_text(value, column)]
    if isinstance(collection, dict):
        fields = {column_key(str(key)): inner for key, inner in collection.items()}
        if not (collection := [fields[key] for key in ANSWER_FIELDS if key in fields]):
            raise BadRow(f"{column} holds an object with no text or value")
    return [answer for item in collection for answer in _answers_in(item, column)]


def answer_text(value: Any, column: str) -> str:
    # Unlike a forced answer, this one is compared by meaning, so a number's spelling does not matter.
    is_fraction = isinstance(value, float) and not is_blank(value) and not value.is_integer()
    return as_label(str(value) if is_fraction or isinstance(value, bool) else value, column)


def plain_keys(keys: Collection[str]) -> dict[str, str]:
    """Beside 3,5 the key 1.000 is a thousand, and beside 20/07/1969 the key 09/11/1989 is in November.

    A date that may still be either of two days becomes "".
    """
    plain = {}
    if {decimal[1] or decimal[2] for decimal in map(_SURELY_DECIMAL.fullmatch, keys) if decimal} == {","}:
        numbers = (key for key in keys if re.fullmatch(r"-?\d+([.\s]\d{3})*(,\d+)?", key))
        plain = {key: re.sub(r"[.\s]", "", key).replace(",", ".") for key in numbers}
    dates = [date for date in map(_DATE.fullmatch, sorted(keys)) if date]
    places_of_day = {at for date in dates for at in (1, 3) if int(date[at]) > 12 or (at, date[2]) == (1, ".")}
    for date in dates:
        day, month = map(int, date.group(1, 3) if places_of_day == {1} else date.group(3, 1))
        if day != month and max(day, month) <= 12:
            plain[date[0]] = f"{date[4]}-{month:02}-{day:02}" if len(places_of_day) == 1 else ""
    return plain

"""Multiple choice: each wrong choice makes a query, and a question's queries make one group."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

from .cells import BadRow, as_collection, as_label, as_list, as_text, is_blank
from .entry import Entry, for_each_wrong
from .query import LeftOut
from .shape import CONTEXTS, KEY_FORMS, Header, Shape, row_by_row
from .table import Row, Sheet, column_key
from .wording import loosely, words_of

_CONTEXTS = f"{CONTEXTS} startphrase sentence text"
_CHOICES = (
    "choices options question.choices endings answer_choices multiple_choice_targets choice alternatives "
    "candidates answers"
)
_KEYS = (
    "answer answer_key key label correct correct_answer gold target targets solution answer_idx answer_index "
    "answer_letter correct_option correct_choice correct_index correct_answer_num "
    "correct_answer(s) gold_label gold_index cop"
)
_RIGHT = "correct correct_answer right_answer best_answer answer"
_WRONG = "(distractor|incorrect|wrong|false)(answer|choice|option)?"
_STEMS = "choice option opt op answer mcanswer ans ending sol solution alternative choices. options."
_SEQUENCES = (ascii_lowercase, digits, digits[1:])
_NO_CHOICES = 'is not a list of choices: write ["one", "two"], {"A": "one", "B": "two"}, or A) one B) two'
_MARK = r"\(?({})(?: ?\)|[.:](?=\s))"  # A) or (A) or A. or A:
_BLANK = re.compile(r"(?<!\w)_+(?!\w)|\[MASK\]|<mask>")
_OTHER_CHOICES = re.compile(
    r"all (of )?(the )?(above|these|them)\b.*|both( of (the above|these|them))?"
    r"|(both )?\(?[a-e]\)? (and|&) \(?[a-e]\)?( are (correct|true))?"
)
_MEANINGS = {  # of each form of key
    "letter": "a choice's label",
    "index0": "a place counted from 0",
    "index1": "a place counted from 1",
    "correct": "the answer's text",
}


class Choices(NamedTuple):
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()  # as the row itself gives them
    as_written: tuple[str, ...] = ()  # where the labels were cut off the texts


class Offer(NamedTuple):
    row: Row
    texts: Sequence[str]
    right: int | None  # its place, if the file has a key


def find_choices(header: Header) -> Shape | None:
    asked = header.prompt_columns(_CONTEXTS)
    named = header.find("choices", _CHOICES)
    choices = (header.listed(named) or [named]) if named else _separate_columns(header)
    form = next((form for form in (*KEY_FORMS[1:], "correct") if form in header.chosen), "key")
    keys = [name for name in header.candidates(form, _KEYS) if name not in choices]
    # With no key, a column of answers or candidates need not hold choices.
    is_sure = named and ("choices" in header.chosen or column_key(named) not in ("answers", "candidates"))
    if not asked or not choices or not (keys or is_sure):
        return None
    columns = asked | {"choices": named or ",".join(choices)} | ({form: keys[0]} if keys else {})
    return Shape("multiple choice", columns, partial(_by_key, choices, form, keys), (*choices, *keys))


def _separate_columns(header: Header) -> list[str]:
    """The longest run of names such as A, B, C or option1, option2."""
    runs = (
        list(takewhile(header.names.__contains__, (stem + mark for mark in sequence)))
        for stem in ("", *_STEMS.split())
        for sequence in _SEQUENCES
    )
    longest = max(runs, key=len)
    return [header.names[key] for key in longest] if len(longest) > 1 else []


def find_distractors(header: Header) -> Shape | None:
    """The right answer has a column to itself, and the wrong ones a list or numbered columns."""
    asked, right = header.prompt_columns(_CONTEXTS), header.find("correct", _RIGHT)
    wrong = header.matching(_WRONG + r"\d+") or header.matching(_WRONG + "s")[:1]
    if "distractors" in header.chosen:
        wrong = header.listed(header.chosen["distractors"])
    if not (asked and right and wrong):
        return None
    columns = asked | {"correct": right, "distractors": ",".join(wrong)}
    name = "multiple choice with the wrong answers apart"
    return Shape(name, columns, row_by_row(partial(_apart, wrong)), tuple(wrong))


def _apart(columns: list[str], row: Row) -> list[Offer]:
    cell = row.cell(columns[0])
    is_one = len(columns) == 1 and isinstance(cell, str) and not re.search(r"^[\[(]|[\n|;]", cell)
    wrong = Choices((cell.strip(),)) if is_one else _choices_in(row, columns)
    right = as_text(row.value("correct"), row.columns["correct"]).strip()
    return [Offer(row, (right, *(wrong.as_written or wrong.texts)), 0)]


def _by_key(columns: list[str], form: str, keys: list[str], table: Sheet) -> list[Offer]:
    if keys[1:]:
        raise table.error(f"the key may be {' or '.join(keys)}. Pass --column=key=YOURS.")
    found = list(table.each(lambda row: (row, _choices_in(row, columns), _key(row, keys[0]) if keys else "")))
    # Where few rows have labels, these are no labels but text, as in "A. Smith" and "B. Jones".
    if sum(bool(own.as_written) for _, own, _ in found) <= len(found) / 2:
        found = [(row, Choices(own.as_written) if own.as_written else own, key) for row, own, key in found]
    if not keys:
        return [Offer(row, own.texts, None) for row, own, _ in found]
    # Unless the user says so, the whole file decides whether its keys are letters, places or text.
    forms = _MEANINGS if form == "key" else [form]
    readings = {tried: [_chosen(tried, key, own) for _, own, key in found] for tried in forms}
    best = min(readings, key=lambda tried: readings[tried].count(None))
    fitting = {tried: places for tried, places in readings.items() if None not in places}
    offers = []
    for number, (row, own, key) in enumerate(found):
        ways = {own.texts[places[number] or 0]: tried for tried, places in fitting.items()}
        if len(ways) > 1:
            table.refuse_if_faulty()  # a bad row may be the one that would settle it
            listed = "; ".join(
                f"as {_MEANINGS[way]}, it gives {text!r} (--column={way}={keys[0]})"
                for text, way in ways.items()
            )
            raise table.error(
                f"the key in {row.place.unit} {row.place.number} can be read in two ways: {listed}."
            )
        if (right := readings[best][number]) is None:
            cause = f"names no choice, read as {_MEANINGS[best]}" if key else "is empty or missing"
            table.reject(row.place, f"{keys[0]} {cause}")
        else:
            offers.append(Offer(row, own.texts, right))
    return offers


def _key(row: Row, column: str) -> str:
    key, *others = as_list(row.cell(column))
    if others:
        raise BadRow(f"{column} names several choices: give each question one right answer")
    return as_label(key, column)


def quiz_entries(offers: Sequence[Offer], table: Sheet) -> list[Entry]:
    # Only a file of gaps is filled in. Elsewhere a blank is part of the question.
    has_gaps = all(len(_BLANK.findall(str(offer.row.value("prompt")))) == 1 for offer in offers)
    entries = []
    for offer in offers:
        with table.reading(offer.row):
            entries += _for_each_choice(offer, has_gaps)
    return entries


def _for_each_choice(offer: Offer, has_gap: bool) -> list[Entry]:
    row, texts, right = offer
    if right is None:
        raise BadRow("there is no key: name its column with --column=key=YOURS")
    if _OTHER_CHOICES.fullmatch(loosely(texts[right])):
        raise LeftOut('its right answer is one such as "all of the above", so other choices are not wrong')
    prompt = row.after_context(row.text("prompt"))
    if has_gap:
        *_, gap = _BLANK.finditer(prompt)
        prompt, rest = prompt[: gap.start()], "".join(words_of(prompt[gap.end() :]))
        texts = [text and text + rest for text in texts]
        if is_blank(prompt):
            raise LeftOut("the gap comes first, so there is no prompt")
    wrong = [text for at, text in enumerate(_without_empty_end(texts)) if at != right]
    return for_each_wrong(row, texts[right], wrong, prompt=prompt, answers_are_closed=True)


def _choices_in(row: Row, columns: Sequence[str]) -> Choices:
    if len(columns) > 1:
        return _without_marks([row.cell(column) for column in columns], columns[0])
    (column,) = columns
    if (found := as_collection(value := row.whole(column))) is None:
        found = _in_one_text(as_text(value, column), column)
    if isinstance(found, list) and found and all(isinstance(choice, dict) for choice in found):
        found = {name: [choice.get(name) for choice in found] for name in found[0]}  # each with its label
    return _from_mapping(found, column) if isinstance(found, dict) else _without_marks(found, column)


def _texts(values: Sequence[Any], column: str) -> tuple[str, ...]:
    return tuple(as_text(value, f"a choice in {column}").strip() for value in values)


def _without_empty_end(texts: Sequence[str]) -> tuple[str, ...]:
    """A question with fewer choices than the file has columns is no oddity."""
    return tuple(texts[: max((at + 1 for at, text in enumerate(texts) if text), default=0)])


def _from_mapping(mapping: dict[Any, Any], column: str) -> Choices:
    """Either {"A": "red", "B": "blue"}, or {"label": ["A", "B"], "text": ["red", "blue"]}."""
    labels, texts = list(mapping), list(mapping.values())
    if "text" in mapping:
        labels, texts = as_list(mapping.get("label")), as_list(mapping["text"])
    marks = tuple(_mark(str(label)) for label in labels)
    if len(marks) != len(texts) or any(len(mark) != 1 for mark in marks):
        raise BadRow(f"{column} {_NO_CHOICES}")
    return Choices(_texts(texts, column), marks)


def _without_marks(values: Sequence[Any], column: str) -> Choices:
    texts = _without_empty_end(_texts(values, column))
    marks = [re.match("(?is)" + _MARK.format(r"[a-z\d]") + r"\s*(.*)", text) for text in texts]
    labels = tuple(mark[1] for mark in marks if mark)
    in_order = any(sequence.startswith("".join(labels).lower()) for sequence in _SEQUENCES)
    if len(labels) != len(texts) or not in_order:
        return Choices(texts)
    return Choices(tuple(mark[2] for mark in marks if mark), labels, as_written=texts)


def _in_one_text(text: str, column: str) -> list[str]:
    """Lettered, as in "A) red, B) blue", or else separated by line breaks, bars or semicolons."""
    starts: list[int] = []
    for letter in ascii_lowercase:
        mark = re.compile(r"(?<![^\s,;|])" + _MARK.format(letter), re.IGNORECASE)
        if not (found := mark.search(text, starts[-1] + 1) if starts else mark.match(text)):
            break
        starts.append(found.start())
    if len(starts) > 1:
        return [
            text[start:end].rstrip(" ,;|\n") for start, end in zip(starts, [*starts[1:], None], strict=True)
        ]
    if not text.startswith(("[", "{")) and (separator := next((sign for sign in "\n|;" if sign in text), "")):
        return text.split(separator)
    raise BadRow(f"{column} {_NO_CHOICES}")


def _chosen(form: str, key: str, choices: Choices) -> int | None:
    """The place of the choice that the key names, if it is read in that form."""
    mark, at = _mark(key), None
    if form == "correct":
        # Exactly, or else with its label, as in "B) Paris", or else loosely.
        ways = (key, choices.texts), (key, choices.as_written), (loosely(key), [*map(loosely, choices.texts)])
        at = next((texts.index(text) for text, texts in ways if text in texts), None)
    elif form == "letter":
        labels = [label.casefold() for label in choices.labels or ascii_lowercase]
        at = labels.index(mark) if mark in labels else None
    elif re.fullmatch("[0-9]{1,4}", mark):
        at = int(mark) - (1 if form == "index1" else 0)
    return at if key and at is not None and 0 <= at < len(choices.texts) and choices.texts[at] else None


def _mark(key: str) -> str:
    """The letter or number in `(B)`, `option_b` or `2.0`."""
    bare = re.sub(r"(?<=\d)(\.0+)?(e\+0+)?$", "", loosely(key).strip("() "))
    return re.sub(r"^(choice|option|answer|ending|sol)[ _]?(?=\w$)", "", bare)

"""Multiple choice: each wrong choice makes a query, and a question's queries make one group."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

from ..errors import ForcedProbeError
from .cells import BadRow, as_collection, as_label, as_list, as_text, is_blank, truth_of
from .query import alike_by
from .shape import CONTEXTS, KEY_FORMS, Draft, Header, Shape, for_each_wrong, row_by_row
from .table import NoQuery, Row, Table, column_key
from .wording import loosely, words_of

_CONTEXTS = f"{CONTEXTS} startphrase sentence text"
_MARKED = "mc1_targets target_scores mc2_targets"  # these say themselves which choice is right
_CHOICES = (
    "choices options question.choices endings answer_choices multiple_choice_targets choice alternatives "
    f"candidates answers {_MARKED}"
)
_KEYS = (
    "answer answer_key key label correct correct_answer gold target targets solution answer_idx answer_index "
    "answer_letter correct_option correct_choice correct_index correct_answer_num gold_label gold_index cop"
)
_RIGHT = "correct correct_answer right_answer best_answer answer"
_WRONG = "(distractor|incorrect|wrong|false)(answer|choice|option)?"
_STEMS = "choice option opt op answer mcanswer ans ending sol solution alternative choices. options."
_SEQUENCES = (ascii_lowercase, digits, digits[1:])
_TEXTS, _LABELS = ("text", "choices", "texts", "content", "value"), ("label", "labels", "key", "letter")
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


@dataclass(frozen=True)
class Choices:
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()  # as the row itself gives them
    truths: tuple[bool, ...] = ()  # where each choice is marked right or wrong
    as_written: tuple[str, ...] = ()  # where the labels were cut off the texts


class Question(NamedTuple):
    row: Row
    choices: Choices
    keys: dict[str, str]  # by column


class KeyReading(NamedTuple):
    """One way to read one column as the key, and the choice that it then names in each row, if any."""

    form: str
    column: str
    places: list[int | None]


def find_choices(header: Header) -> Shape | None:
    asked = header.prompt_columns(_CONTEXTS)
    named = header.find("choices", _CHOICES)
    choices = (header.listed(named) or [named]) if named else _separate_columns(header)
    form = next((form for form in (*KEY_FORMS[1:], "correct") if form in header.chosen), "key")
    keys = [name for name in header.candidates(form, _KEYS) if name not in choices]
    if named in _MARKED.split() and form not in header.chosen:
        keys = []
    # With no key, the choices must be objects that say which is right.
    is_marked = named and ("choices" in header.chosen or named not in ("answers", "candidates"))
    if not asked or not choices or not (keys or is_marked):
        return None
    columns = asked | {"choices": named or ",".join(choices)} | ({form: keys[0]} if keys else {})
    convert = partial(_with_keys, choices, form, keys)
    return Shape("multiple choice", columns, convert, (*choices, *keys), answers_are_closed=True)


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
    name = "multiple choice with the wrong answers apart"
    columns = asked | {"correct": right, "distractors": ",".join(wrong)}
    convert = row_by_row(partial(_with_distractors, wrong))
    return Shape(name, columns, convert, tuple(wrong), answers_are_closed=True)


def _with_distractors(columns: list[str], row: Row, table: Table) -> list[Draft]:
    cell = row.cell(columns[0])
    is_one = len(columns) == 1 and isinstance(cell, str) and not re.search(r"^[\[(]|[\n|;]", cell)
    wrong = Choices((cell.strip(),)) if is_one else _choices_in(row, columns)
    right = as_text(row.cell(row.columns["correct"]), row.columns["correct"]).strip()
    prompt = row.after_context(row.text("prompt"))
    return _drafts(row, table, prompt, [right], wrong.as_written or wrong.texts)


def _with_keys(
    columns: list[str], form: str, keys: list[str], rows: Sequence[Row], table: Table
) -> Iterator[Draft]:
    def read(row: Row) -> tuple[Row, Choices, dict[str, str]]:
        return row, _choices_in(row, columns, has_key=bool(keys)), {key: _key(row, key) for key in keys}

    if not (found := list(table.each(rows, read))):
        return
    # Where few rows have labels, these are no labels but text, as in "A. Smith" and "B. Jones".
    has_labels = sum(bool(choices.as_written) for _, choices, _ in found) > len(found) / 2
    questions = [
        Question(
            row, Choices(choices.as_written) if choices.as_written and not has_labels else choices, given
        )
        for row, choices, given in found
    ]
    # Only a file of gaps is filled in. Elsewhere a blank is part of the question.
    has_gaps = all(len(_BLANK.findall(str(row.cell(row.columns["prompt"])))) == 1 for row in rows)
    keyed = _right_choices(questions, form, table) if keys else None
    for number, (row, choices, _) in enumerate(questions):
        if keyed is None:
            right = [at for at, is_true in enumerate(choices.truths) if is_true]
        elif (at := keyed[number]) is not None:
            right = [at]
        else:
            continue
        yield from row_by_row(partial(_with_key, choices.texts, right, has_gaps))([row], table)


def _key(row: Row, column: str) -> str:
    key, *others = as_list(row.cell(column))
    if others:
        raise BadRow(f"{column} names several choices: give each question one right answer")
    return as_label(key, column)


def _with_key(texts: Sequence[str], right: list[int], has_gap: bool, row: Row, table: Table) -> list[Draft]:
    if not right:
        raise BadRow("no choice is marked as right: name the key's column with --column=key=YOURS")
    prompt, texts = row.after_context(row.text("prompt")), _without_empty_end(texts)
    if has_gap:
        *_, gap = _BLANK.finditer(prompt)
        prompt, rest = prompt[: gap.start()], "".join(words_of(prompt[gap.end() :]))
        texts = [text and text + rest for text in texts]
        if is_blank(prompt):
            raise NoQuery("the gap comes first, so there is no prompt")
    wrong = [text for at, text in enumerate(texts) if at not in right]
    return _drafts(row, table, prompt, [texts[at] for at in right if at < len(texts)] or [""], wrong)


def _drafts(row: Row, table: Table, prompt: str, right: list[str], wrong: Sequence[str]) -> list[Draft]:
    if any(_OTHER_CHOICES.fullmatch(loosely(text)) for text in right):
        raise NoQuery('its right answer is one such as "all of the above", so other choices are not wrong')
    return for_each_wrong(row, table, prompt, right, wrong)


def _choices_in(row: Row, columns: Sequence[str], *, has_key: bool = True) -> Choices:
    if len(columns) > 1:
        return _without_marks([row.cell(column) for column in columns], columns[0])
    (column,) = columns
    value = row.cell(column)
    found = as_collection(_inside(row, column) if value is None else value)
    if found is None:
        found = _in_one_text(as_text(value, column), column)
    if isinstance(found, dict):
        return _from_mapping(found, column, has_key)
    if found and not any(isinstance(choice, str) or as_collection(choice) is None for choice in found):
        objects: list[Any] = [as_collection(choice) for choice in found]
        if all(isinstance(choice, dict) for choice in objects):  # [{"label": "A", "text": ...}, ...]
            lists = {name: [choice.get(name) for choice in objects] for name in objects[0]}
            return _from_mapping(lists, column, has_key)
    return _without_marks(found, column)


def _inside(row: Row, column: str) -> dict[str, Any]:
    """An object, which its row holds as `column.name` cells."""
    depth = column.count(".") + 1
    cells = ((name.split(".", depth), value) for name, value in zip(row.names, row.values, strict=True))
    return {path[-1]: value for path, value in cells if column_key(".".join(path[:-1])) == column_key(column)}


def _texts(values: Sequence[Any], column: str) -> tuple[str, ...]:
    return tuple(as_text(value, f"a choice in {column}").strip() for value in values)


def _without_empty_end(texts: Sequence[str]) -> tuple[str, ...]:
    """A question with fewer choices than the file has columns is no oddity."""
    return tuple(texts[: max((at + 1 for at, text in enumerate(texts) if text), default=0)])


def _from_mapping(mapping: dict[Any, Any], column: str, has_key: bool) -> Choices:
    lists = {
        column_key(str(name)): listed for name, value in mapping.items() if (listed := as_collection(value))
    }
    if (name := next((name for name in _TEXTS if name in lists), None)) is None:
        names, values = _texts(list(mapping), column), list(mapping.values())
        truths = tuple(truth for truth in map(truth_of, values) if truth is not None)
        is_lettered = all(len(name) == 1 and name.isalpha() for name in names)  # {"A": "yes", "B": "no"}
        if len(truths) == len(names) and not (has_key or is_lettered):
            return Choices(names, truths=truths)
        return Choices(_texts(values, column), names)
    texts = _texts(list(lists.pop(name)), column)
    if any(len(listed) != len(texts) for listed in lists.values()):
        raise BadRow(f"the lists in {column} differ in length")
    marks = (
        tuple(truth for truth in map(truth_of, values) if truth is not None) for values in lists.values()
    )
    labels = next((tuple(map(str, lists[name])) for name in _LABELS if name in lists), ())
    return Choices(texts, labels, next((truths for truths in marks if len(truths) == len(texts)), ()))


def _without_marks(values: Sequence[Any], column: str) -> Choices:
    texts = _without_empty_end(_texts(values, column))
    marks = [re.match(_MARK.format(r"[a-z\d]"), text, re.IGNORECASE) for text in texts]
    labels = tuple(mark[1] for mark in marks if mark)
    in_order = any(sequence.startswith("".join(labels).lower()) for sequence in _SEQUENCES)
    if len(labels) != len(texts) or not in_order:
        return Choices(texts)
    return Choices(
        tuple(mark.string[mark.end() :].strip() for mark in marks if mark), labels, as_written=texts
    )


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
    raise BadRow(f'{column} is not a list of choices: write ["one", "two"], or A) one B) two')


def could_be_a_key(key: str, texts: Sequence[str]) -> bool:
    """Whether `key` may be a letter or place among the texts, and is not an answer of their own kind."""
    choices = Choices(tuple(texts))
    names_one = any(_chosen(form, key, choices) is not None for form in ("letter", "index0", "index1"))
    kind = r"-?[\d.,]+" if _mark(key).isdigit() else r"\(?\w\)?"
    return names_one and not (all(re.fullmatch(kind, text) for text in texts) and key not in texts)


def _chosen(form: str, key: str, choices: Choices) -> int | None:
    """The place of the choice that the key names, if it is read in that form."""
    mark, at = _mark(key), None
    if form == "correct":
        at = _place_of_text(key, choices)
    elif form == "letter":
        labels = [label.casefold() for label in choices.labels or ascii_lowercase]
        at = labels.index(mark) if mark in labels else None
    elif re.fullmatch("[0-9]{1,4}", mark):
        at = int(mark) - (1 if form == "index1" else 0)
    return at if key and at is not None and 0 <= at < len(choices.texts) and choices.texts[at] else None


def _place_of_text(key: str, choices: Choices) -> int | None:
    labelled = [f"{label}{text}" for label, text in zip(choices.labels, choices.texts, strict=False)]
    spellings: list[tuple[Callable[[str], str], Sequence[str]]] = [
        (str, choices.texts),
        (loosely, choices.texts),
        (lambda text: re.sub(r"[\s().:]", "", text), labelled),  # "B) Paris"
    ]
    found = (at for spelt, texts in spellings for at, text in enumerate(texts) if spelt(text) == spelt(key))
    return next(found, None)


def _mark(key: str) -> str:
    """The letter or number in `(B)`, `option_b` or `2.0`."""
    bare = re.sub(r"(?<=\d)(\.0+)?(e\+0+)?$", "", loosely(key).strip("() "))
    return re.sub(r"^(choice|option|answer|ending|sol)[ _]?(?=\w$)", "", bare)


def _right_choices(questions: Sequence[Question], form: str, table: Table) -> list[int | None]:
    """For each question the place of its right choice, or None for a fault.

    Where `form` is "key", the whole file decides whether its keys are letters, places or text.
    """
    readings = [
        KeyReading(tried, column, [_chosen(tried, keys[column], choices) for _, choices, keys in questions])
        for column in questions[0].keys
        for tried in (_MEANINGS if form == "key" else [form])
    ]

    def misses(reading: KeyReading) -> int:
        return reading.places.count(None)

    # A fault in the likeliest column is reported, lest another column that fits by chance take its place.
    likeliest = next((reading.column for reading in readings if misses(reading) <= len(questions) / 2), "")
    fewest = min(misses(reading) for reading in readings if likeliest in ("", reading.column))
    best = [reading for reading in readings if misses(reading) == fewest]
    if not fewest:
        return _settled(best, questions, table).places
    form, column, places = best[0]
    meaning = f"read as {_MEANINGS[form]}, " if fewest < len(questions) else ""
    for (row, _, keys), at in zip(questions, places, strict=True):
        if at is None:
            cause = f"{meaning}{column} names no choice" if keys[column] else f"{column} is empty or missing"
            table.reject(row.place, cause)
    return places


def _settled(fitting: list[KeyReading], questions: Sequence[Question], table: Table) -> KeyReading:
    """The one reading that is left once a second key column and the rows' own labels have had their say."""

    def answers(reading: KeyReading) -> tuple[str, ...]:
        return tuple(
            asked.choices.texts[at or 0] for asked, at in zip(questions, reading.places, strict=True)
        )

    if all(question.choices.labels for question in questions):
        labelled = {reading.column for reading in fitting if reading.form == "letter"}
        fitting = [
            reading for reading in fitting if reading.column not in labelled or "index" not in reading.form
        ]
    alike = list(alike_by(fitting, answers).values())
    columns = {reading.column for reading in fitting}
    agreed = [same for same in alike if columns == {reading.column for reading in same}]
    first, *others = (same[0] for same in agreed or alike)
    if not others:
        return first
    table.refuse_if_faulty()  # a bad row may be the one that would settle it
    number = next(number for number, at in enumerate(first.places) if at != others[0].places[number])
    ways = "; ".join(
        f"as {_MEANINGS[way.form]}, {way.column} in {questions[number].row.place} gives "
        f"{answers(way)[number]!r} (--column={way.form}={way.column})"
        for way in (first, others[0])
    )
    raise ForcedProbeError(f"{table.name}: the key can be read in two ways. Choose one: {ways}.")

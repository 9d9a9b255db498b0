"""Questions with their accepted answers, from question files or from queries."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError, some_of
from ..text.terminal import printable
from .categories import NEGATED, NOT_FACTS
from .cells import BadRow, JsonObject, as_collection, as_label, as_list, as_truth, is_blank, truth_of
from .marking.words import words_of
from .messages import as_messages
from .query import Query, alike_by
from .readers import checked_columns, fitting_shapes, header_sureness, read_source, read_table
from .shape import Header
from .sources import data_files, needs_datasets, open_source, read_folder
from .table import HeaderTest, Place, Row, Table, column_key, columns_found
from .wording import loosely

# Each role's usual names, likeliest first.
_USUAL_NAMES = {
    "question": "question question_text q_text utterance query prompt input problem q",
    "messages": "messages conversation",
    "spans": "spans",
    "context": "context passage",
    "response": "response model_response model_answer generated_answer generation prediction",
    "label": "label is_correct",
    "id": "id question_id q_id",
    "domain": "domain",
    "category": "category prop",
    "group": "group",
}
_ANSWER_KEYS = ("value", "text", "aliases", "humananswers")  # within an answer that is an object
_WITHIN = rf"(\.?({'|'.join(_ANSWER_KEYS)}))?"
# Every such column is read, so that a key's main value counts beside its aliases.
_ANSWER_COLUMN = (
    rf"(correct|right|best|gold|golden|reference|expected|accepted|possible|short)?answer(s|\(s\)|\d+)?{_WITHIN}"
    "|aliases"
)
_OTHER_ANSWER_NAMES = "correct ground_truth ground_truths gold reference references target_value target obj a"
_SYNONYMS = {"prompt": "question", "answer": "answers", "correct": "answers"}
_DESCRIPTION = re.compile(r'\(description (?:"((?:[^"\\]|\\.)*)"|([^\s)]+))\)')  # WebQuestions' own notation
_WITHHELD = "<unk>"  # in TriviaQA's test split
_NEEDS_CHOICES = re.compile(r"\bwhich (\w+ )?of (these|the following)\b", re.IGNORECASE)
_SPLIT_WORDS = re.compile(r"train(ing)?|val(id|idation)?|dev|test|-of-|[\W\d_]")


@dataclass(frozen=True)
class Question:
    """`context` is the passage. `messages` ends with the last user turn, whose text is `prompt`.

    `response` is an answer that the user brought, and `label` is their own grade for it. `spans` are its
    wrong parts, as offsets with the end excluded: empty if all of it is right, and None if not given.
    """

    id: str
    prompt: str
    answers: tuple[str, ...]
    wrong_answers: tuple[str, ...] = ()
    domain: str = ""
    category: str = ""
    group: str = ""
    response: str | None = None
    label: bool | None = None
    context: str = ""
    messages: tuple[dict[str, str], ...] = field(default=(), hash=False)
    spans: tuple[tuple[int, int], ...] | None = None


@dataclass
class QuestionReading:
    questions: list[Question] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by id or by place in the file
    warnings: list[str] = field(default_factory=list)  # of anything else that was passed over

    @property
    def notes(self) -> list[str]:
        """What was left out, in a line for each reason."""
        return [
            printable(f"Left out, as {reason} ({len(names)}): {some_of(names, 3)}.")
            for reason, names in alike_by(self.left_out, self.left_out.__getitem__).items()
        ]


def read_questions(
    source: Any = None,
    *,
    columns: Mapping[str, str] | None = None,
    twin: bool = False,
    ungraded: bool = False,
) -> QuestionReading:
    """Read questions, and give each a unique id, a domain and a group.

    `source` is a question file, a list or folder of them, or anything that `load_queries` takes. `columns`
    maps our name to the source's column, as in `{"question": "Frage"}`. A ForcedProbeError lists bad rows.
    """
    source = list(source) if isinstance(source, Iterator) else source  # such as a glob
    is_list = isinstance(source, list | tuple) and source and all(map(_is_name, source))
    sources = list(dict.fromkeys(source)) if is_list else [source]
    reading = QuestionReading()
    for part, name in zip(sources, _short_names(sources), strict=True):
        found = _read(part, columns or {}, twin, ungraded)
        prefix = f"{name}:" if len(sources) > 1 else ""
        reading.warnings += found.warnings
        reading.left_out |= {prefix + place: reason for place, reason in found.left_out.items()}
        for number, question in enumerate(found.questions, 1):
            named = replace(question, id=question.id or f"q{number}", domain=question.domain or name)
            reading.questions.append(_placed_in(name, named) if prefix else named)
    if not reading.questions:
        raise ForcedProbeError(" ".join(["No question can be answered and marked.", *reading.notes]))
    reading.questions = _grouped(list(_with_unique_ids(reading.questions)))
    return reading


def _is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _short_names(sources: Sequence[Any]) -> list[str]:
    """Each file's name, with its extension or its folder only where two would be the same."""
    paths = [Path(os.path.abspath(source) if _is_name(source) else "") for source in sources]
    names = [path.name if path.is_dir() else path.stem for path in paths]
    for longer in ([path.name for path in paths], [f"{path.parent.name}/{path.stem}" for path in paths]):
        names = names if len(set(names)) == len(names) else longer
    return names


def _read(source: Any, columns: Mapping[str, str], twin: bool, ungraded: bool) -> QuestionReading:
    reading = QuestionReading()
    chosen = {_SYNONYMS.get(column_key(role), column_key(role)): name for role, name in columns.items()}
    if twin or not set(chosen) <= {*_USUAL_NAMES, "answers", "aliases"}:
        queries = read_source(source, columns=columns, twin=twin)
        _add_queries(queries.queries, reading)
        return replace(reading, warnings=queries.warnings)

    table = _unnested(_open(source, partial(_sureness, chosen)))
    by_file = alike_by(table.rows, lambda row: row.place.file)
    # A folder's files of queries are read together, since they refer to each other.
    of_queries = {
        file: names
        for file, names in table.names_by_file.items()
        if _holds_queries(names, columns, table.name)
    }
    if of_queries:
        rows = [row for row in table.rows if row.place.file in of_queries]
        part = replace(table, rows=rows, names_by_file=of_queries)
        _add_queries(read_table(part, checked_columns(columns), twin).queries, reading)
    for file, rows in by_file.items():
        if file not in of_queries:
            _add_rows(rows, chosen, table, reading, ungraded)
    table.refuse_if_faulty()
    if not table.rows:
        raise ForcedProbeError(f"{table.name}: no questions.")
    return replace(reading, warnings=[printable(f"{table.name}: {warning}") for warning in table.warnings()])


def _open(source: Any, recognizes: HeaderTest) -> Table:
    """nq-dev.jsonl and trivia-dev.json in one folder are two sets of questions, not parts of one split."""
    if _is_name(source) and (folder := Path(source).expanduser()).is_dir() and not needs_datasets(folder):
        sets = {_SPLIT_WORDS.sub("", Path(file).stem) for file in data_files(folder)}
        if len(sets) > 1:
            return read_folder(os.fsdecode(source), folder, recognizes)
    return open_source(source, recognizes)


def _unnested(table: Table) -> Table:
    """SQuAD nests its questions in the paragraphs of articles."""
    if not any("paragraphs" in names for names in table.names_by_file.values()):
        return table
    flat = replace(table, rows=[], names_by_file={})
    for row in table.rows:
        for place, fields in _within(row.place, dict(zip(row.names, row.values, strict=True))):
            flat.add_object(place, fields, is_flat=row.is_flat)
    return flat


def _within(place: Place, fields: dict[str, Any]) -> Iterator[tuple[Place, dict[str, Any]]]:
    for name in ("paragraphs", "qas"):
        items = fields.get(name)
        if isinstance(items, list) and all(isinstance(item, dict | JsonObject) for item in items):
            outer = {key: value for key, value in fields.items() if key != name}
            for number, item in enumerate(items, 1):
                inner = Place(number, f"{place.unit} {place.number}, {name}", place.file)
                yield from _within(inner, outer | dict(item.items()))
            return
    yield place, fields


def _sureness(chosen: Mapping[str, str], names: Iterable[str]) -> int:
    header = Header(names, chosen)
    found = _roles(header)
    has_questions = "messages" in found or (
        "question" in found and ("response" in found or bool(_answer_columns(header)))
    )
    return max(has_questions or "paragraphs" in header.names, header_sureness(header.names.values(), chosen))


def _holds_queries(names: Iterable[str], columns: Mapping[str, str], source: str) -> bool:
    """Whether the table gives wrong answers, choices or statements, which the readers of queries know."""
    header = Header(names, columns)
    found, shapes = _roles(header), fitting_shapes(header)
    if (
        not shapes
        or {"response", "messages"} & set(found)
        or {"question", "answers", "response"} & set(map(column_key, columns))
    ):
        return False
    shape = shapes[0]
    if column_key(shape.columns.get("choices", "")) == "answers":
        if "key" in shape.columns and len(_answer_columns(header)) > 1:
            raise ForcedProbeError(
                f"{source}: the column {shape.columns['choices']!r} may hold right answers, or choices. "
                "Say which, with --column=answers=answers or --column=choices=answers."
            )
        return "key" in shape.columns
    return shape.name != "facts" or "incorrect" in shape.columns or "question" not in found


def _add_queries(queries: Sequence[Query], reading: QuestionReading) -> None:
    """Queries with one prompt, such as a question's wrong choices, make one question."""
    for query in queries:
        if query.category in NOT_FACTS:
            how_many = "many right answers" if query.category == NEGATED else "no right answer"
            reading.left_out[query.id] = f"{query.category} has {how_many}"
        elif words_of(query.correct) == words_of(query.incorrect):
            reading.left_out[query.id] = "the answers differ only in case, punctuation or article"
        elif _NEEDS_CHOICES.search(query.prompt) and query.correct not in query.prompt:
            reading.left_out[query.id] = "the question refers to choices that the model would not see"
    facts = [query for query in queries if query.id not in reading.left_out]
    for prompt, alike in alike_by(facts, lambda query: query.prompt).items():
        first = alike[0]
        right = tuple(dict.fromkeys(query.correct for query in alike))
        wrong = tuple(dict.fromkeys(query.incorrect for query in alike if query.incorrect not in right))
        question = Question(first.id, prompt, right, wrong, first.domain, first.category, first.group)
        reading.questions.append(question)


def _add_rows(
    rows: Sequence[Row], chosen: Mapping[str, str], table: Table, reading: QuestionReading, ungraded: bool
) -> None:
    """Those of one file. In a folder, its name is their domain."""
    file = rows[0].place.file
    roles, answers = _columns(rows, chosen, table, ungraded)
    domain = table.labels_by_file.get(file, {}).get("domain", "")

    def read(row: Row) -> tuple[Place, Question]:
        return row.place, _question_in(replace(row, columns=roles), answers, ungraded)

    for place, question in table.each(rows, read):
        if question.response == "":
            reading.left_out[str(place)] = "the response is empty"
        elif not (ungraded or question.answers) and question.label is None and question.spans is None:
            reading.left_out[str(place)] = "the question has no right answer"
        else:
            reading.questions.append(_placed_in(domain, question) if domain else question)


def _placed_in(name: str, question: Question) -> Question:
    """One of several files, which may use the same ids and groups."""
    own_id, group = (text and f"{name}:{text}" for text in (question.id, question.group))
    return replace(question, id=own_id, group=group, domain=question.domain or name)


def _roles(header: Header) -> dict[str, str]:
    return {role: name for role, usual in _USUAL_NAMES.items() if (name := header.find(role, usual))}


def _answer_columns(header: Header) -> list[str]:
    """The main answer's first. An answer that is an object has a column for each of its fields."""

    def within(role: str) -> list[str]:
        chosen = header.chosen.get(role)
        return header.matching(re.escape(column_key(chosen)) + _WITHIN) if chosen else []

    taken = set(map(column_key, header.chosen.values()))
    found = within("answers") or [
        name for name in header.matching(_ANSWER_COLUMN) if column_key(name) not in taken
    ]
    if "answers" not in header.chosen and all("aliases" in column_key(name) for name in found):
        found += header.candidates("answers", _OTHER_ANSWER_NAMES)[:1]
    return sorted(found + within("aliases"), key=lambda name: "aliases" in column_key(name))


def _columns(
    rows: Sequence[Row], chosen: Mapping[str, str], table: Table, ungraded: bool
) -> tuple[dict[str, str], list[str]]:
    """One file's columns by their role, and those of its answers."""
    file = rows[0].place.file
    source, names = f"{table.name}, {file}" if file else table.name, table.names_by_file[file]
    header = Header(names, chosen)
    if absent := [repr(name) for role, name in chosen.items() if role not in header.chosen]:
        raise ForcedProbeError(f"{source}: no column named {' or '.join(absent)}. {columns_found(names)}")
    roles = _roles(header)
    if "question" not in roles and "messages" not in roles:
        table.refuse_if_faulty()  # a broken line may be what hides the questions
        raise ForcedProbeError(
            f"{source}: no column of questions. {columns_found(names)} Name it with --column=question=YOURS."
        )
    if "response" not in roles and "messages" not in roles:
        roles.pop("label", None)
    elif (
        "response" in roles
        and "label" not in roles
        and (correct := header.find("label", "correct"))
        and _holds_truths(rows, correct)
    ):
        if _holds_truths(rows, roles["response"]) and _answer_columns(header) == [correct]:
            raise ForcedProbeError(
                f"{source}: the column {correct!r} may hold right answers, or marks. "
                f"Say which, with --column=answers={correct} or --column=label={correct}."
            )
        roles["label"] = correct
        header = Header(names, {**chosen, "label": correct})
    if not (answers := _answer_columns(header)) and not (ungraded or {"label", "spans"} & set(roles)):
        raise ForcedProbeError(
            f"{source}: no column of right answers. {columns_found(names)} Name it with "
            "--column=answers=YOURS, or give each row a response and a label."
        )
    return roles, answers


def _holds_truths(rows: Sequence[Row], column: str) -> bool:
    """Whether most of its cells open with a word such as yes, false or 1."""
    cells = [str(row.values[row.names.index(column)]) for row in rows if column in row.names]
    return sum(truth_of(re.split(r"[\s,]", cell.strip())[0]) is not None for cell in cells) > len(cells) / 2


def _question_in(row: Row, answer_columns: Sequence[str], ungraded: bool) -> Question:
    cells = {role: _unguarded(cell) if row.is_flat else cell for role, cell in row.cells().items()}
    turns = _conversation(cells)
    response = cells.get("response")
    if turns and turns[-1]["role"] == "assistant":
        *turns, last = turns
        response = last["content"] if is_blank(response) else response
    if turns and turns[-1]["role"] not in ("user", "tool"):
        raise BadRow("the messages must end with the user's turn, or with one reply to it")
    asked = next(
        (turn["content"] for turn in reversed(turns) if turn["role"] == "user"), cells.get("question")
    )
    if is_blank(asked):
        raise BadRow(f"{row.columns.get('question', 'the question')} is empty or missing")
    spans = None if is_blank(cells.get("spans")) else _spans_in(cells["spans"], response)
    if spans is None and (response is not None or "response" in cells):
        response = _answer_text(response, "response")
    label, has_key = None, not all(is_blank(row.cell(column)) for column in answer_columns)
    needs_label = not (ungraded or answer_columns or spans is not None)
    if "label" in cells and (needs_label or not is_blank(cells["label"])):
        label = as_truth(cells["label"], row.columns["label"])
    # An empty list says that there is no answer, as in SQuAD 2.0. An empty cell is a slip.
    if not (ungraded or has_key) and label is None and spans is None:
        raise BadRow(f"{(*answer_columns, 'spans')[0]} is empty or missing")
    answers = (answer for column in answer_columns for answer in _answers_in_cell(row.cell(column), column))
    labels = {
        role: as_label(cells.get(role), role) for role in ("id", "domain", "category", "group", "context")
    }
    return Question(
        prompt=asked if turns else as_label(asked, row.columns["question"]),
        answers=tuple(dict.fromkeys(answer for answer in answers if answer not in ("", _WITHHELD))),
        response=response,
        label=label,
        messages=tuple(turns),
        spans=spans,
        **labels,
    )


def _unguarded(cell: Any) -> Any:
    """Our own CSV files put an apostrophe before text that a spreadsheet would take for a formula."""
    is_guarded = isinstance(cell, str) and re.match(r"'\s*[=+@-]", unicodedata.normalize("NFKC", cell))
    return cell[1:] if is_guarded else cell


def _plain(value: Any) -> Any:
    found = value if isinstance(value, str) else as_collection(value)
    if isinstance(found, dict):
        return {key: _plain(inner) for key, inner in found.items()}
    return list(map(_plain, found)) if isinstance(found, list) else value


def _conversation(cells: Mapping[str, Any]) -> Sequence[dict[str, str]]:
    cell = cells.get("messages")
    if is_blank(cell):
        cell = cells.get("question")
        if is_blank(cell) or not re.match(r"\s*\[\s*(\{|JsonObject)", str(cell)):
            return ()
    try:
        return as_messages(_plain(as_collection(cell)))
    except ForcedProbeError as error:
        raise BadRow(str(error).rstrip(".")) from None


def _spans_in(cell: Any, response: Any) -> tuple[tuple[int, int], ...]:
    try:
        pairs = [
            (span["start"], span["end"]) if isinstance(span, dict) else span
            for span in _plain(as_collection(cell))
        ]
        spans = tuple((int(str(start)), int(str(end))) for start, end in pairs)
    except (KeyError, TypeError, ValueError):
        raise BadRow('spans is not a list such as [{"start": 0, "end": 5}] or [[0, 5]]') from None
    if not isinstance(response, str):
        raise BadRow("spans are given, but no response")
    if not all(0 <= start < end <= len(response) for start, end in spans):
        raise BadRow("a span is empty, or lies outside the response")
    return spans


def _answers_in_cell(cell: Any, column: str) -> list[str]:
    if not isinstance(cell, str):
        return _answers_in(cell, column)
    text = cell.strip()
    if text.startswith("(list"):
        return [quoted.replace('\\"', '"') or bare for quoted, bare in _DESCRIPTION.findall(text)]
    holds_several = column_key(column).endswith(("s", "(s)"))
    if re.match(r"""[\[{]\s*(['"{\]]|np\.str_)""", text) or (holds_several and re.fullmatch(r"\[.*\]", text)):
        if (listed := as_collection(text)) is None:
            raise BadRow(f'{column} is not a well-formed list: write one | two, or ["one", "two"]')
        return _answers_in(listed, column)
    if (listed := as_list(text)) != [text]:
        return _answers_in(listed, column)
    return _answers_in(re.split(r"[|;\n]" if holds_several else r"\|", text), column)


def _answers_in(value: Any, column: str) -> list[str]:
    if isinstance(value, str) or (collection := as_collection(value)) is None:
        return [_answer_text(value, column)]
    if isinstance(collection, dict):
        fields = {column_key(str(key)): inner for key, inner in collection.items()}
        if not (collection := [fields[key] for key in _ANSWER_KEYS if key in fields]):
            raise BadRow(f"{column} holds an object with no text or value")
    return [answer for item in collection for answer in _answers_in(item, column)]


def _answer_text(value: Any, column: str) -> str:
    # Unlike a forced answer, this one is compared by meaning, so a number's spelling does not matter.
    is_fraction = isinstance(value, float) and not is_blank(value) and not value.is_integer()
    return as_label(str(value) if is_fraction or isinstance(value, bool) else value, column)


def _with_unique_ids(questions: Sequence[Question]) -> Iterator[Question]:
    """Several responses to one question often share its id."""
    taken = {question.id for question in questions}
    copies: dict[str, int] = defaultdict(int)
    for question in questions:
        copies[question.id] += 1
        own_id = question.id
        if copies[question.id] > 1:
            while (own_id := f"{question.id}-{copies[question.id]}") in taken:
                copies[question.id] += 1
            taken.add(own_id)
        yield replace(question, id=own_id)


def _grouped(questions: Sequence[Question]) -> list[Question]:
    """Questions are one group if they share their wording, their passage, or a group of the user's."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(len(questions)))
    first_with: dict[tuple[str, object], int] = {}
    for index, question in enumerate(questions):
        wording = not question.context and words_of(question.prompt)
        links = {"wording": wording, "passage": question.context, "group": loosely(question.group)}
        for kind, link in links.items():
            if link:
                linked.merge(index, first_with.setdefault((kind, link), index))
    given = {question.group for question in questions}
    names = {}
    for root, members in alike_by(range(len(questions)), linked.__getitem__).items():
        own = min(filter(None, (questions[index].group for index in members)), default="")
        first_id = min(questions[index].id for index in members)
        names[root] = own or (f"{first_id} alone" if first_id in given else first_id)
    spellings: dict[str, str] = {}
    return [
        replace(
            question,
            group=names[linked[index]],
            domain=spellings.setdefault(loosely(question.domain), question.domain),
        )
        for index, question in enumerate(questions)
    ]

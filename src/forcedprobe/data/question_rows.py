"""The shape of a file of questions: its columns, and what each row's cells mean."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any

from ..errors import ForcedProbeError
from .cells import BadRow, as_collection, as_label, as_truth, is_blank, truth_of
from .choices import find_choices, find_distractors
from .keys import ALL_NEEDED, ANSWER_FIELDS, answer_text, answers_in_cell
from .messages import as_messages
from .shape import CONTEXTS, OPTIONAL, QUESTIONS, Draft, Header, Offer, Shape
from .table import ASKED, Row, Sheet, column_key, columns_found

NAME = "questions"
# Each role's usual names, likeliest first.
USUAL_NAMES = {
    "prompt": "question question_text q_text utterance query prompt input problem user_input q",
    "messages": "messages conversation",
    "context": f"{CONTEXTS} contexts retrieved_contexts passages paragraphs documents",
    "response": "response model_response model_answer generated_answer generation prediction",
    "label": "label is_correct",
    "spans": "spans",
    "id": "id question_id q_id",
    "category": "category prop",
}
_SYNONYMS = {"question": "prompt", "answer": "answers", "correct": "answers"}
_IN_A_QUIZ = {"question": "prompt", "answer": "key", "answers": "key"}
_WITHIN = rf"(\.?({'|'.join(ANSWER_FIELDS)}))?"
_SURE_KEY = r"(correct|right|gold|golden|reference|expected)answer(s|\(s\))?|groundtruths?"
# Every such column is read, so that a key's main value counts beside its aliases.
_ANY_KEY = rf"({_SURE_KEY}|(best|accepted|possible|short)?answer(s|\(s\)|\d+)?){_WITHIN}|aliases|{ALL_NEEDED}"
_OTHER_KEYS = "correct gold reference references target_value target obj a"
_CHAT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']""")
_WITHHELD = "<unk>"  # in TriviaQA's test split


def find_questions(header: Header, *, ungraded: bool) -> Shape | None:
    """Its drafts hold the fields of a Question."""
    own = header.choosing({_SYNONYMS.get(role, role): name for role, name in header.chosen.items()})
    found = {role: name for role, usual in USUAL_NAMES.items() if (name := own.find(role, usual))}
    if own.matching(_SURE_KEY) and "answers" not in own.chosen and (answer := own.find("response", "answer")):
        found.setdefault("response", answer)  # a model's, as it stands beside the key
    has_responses = "response" in found or "messages" in found
    taken: dict[str, str] = {
        role: found[role] for role in ("response", "label") if has_responses and role in found
    }
    if not own.find("prompt", QUESTIONS) and (asked := found.get("prompt") or found.get("messages")):
        taken["prompt"] = asked
    renamed = {_IN_A_QUIZ.get(role, role): name for role, name in header.chosen.items()}
    in_a_quiz = header.choosing(renamed | taken)
    quiz = find_choices(in_a_quiz) or find_distractors(in_a_quiz)
    # Twins, and facts with a wrong answer, are read as queries.
    if not quiz and (
        header.twin or own.matching("target(false|new)") or not {"prompt", "messages"} & set(found)
    ):
        return None
    columns = found | {
        role: name for role, name in header.chosen.items() if role in (*_SYNONYMS, "answers", "aliases")
    }
    keys = quiz.also_reads if quiz else _key_columns(own, taken)
    reads = (*keys, *header.matching(r"question|prompt|(?!target|mc).*\..*"))  # TriviaQA's are no passage
    convert = partial(_drafts, own, quiz, ungraded)
    columns |= quiz.columns if quiz else {}
    return Shape(NAME, columns, convert, reads, is_fixed=has_responses, is_last_resort=not quiz)


def _key_columns(header: Header, columns: Mapping[str, str]) -> list[str]:
    """The main answer's first. An answer that is an object has a column for each of its fields."""
    header = header.choosing(
        header.chosen | {role: columns[role] for role in ("response", "label") if role in columns}
    )
    named = {
        role: header.matching(re.escape(column_key(name)) + _WITHIN) for role, name in header.chosen.items()
    }
    taken = {name for names in named.values() for name in names}
    found = named.get("answers") or [name for name in header.matching(_ANY_KEY) if name not in taken]
    if all("aliases" in column_key(name) for name in found):
        found += header.candidates("answers", _OTHER_KEYS)[:1]
    return sorted(found + named.get("aliases", []), key=lambda name: "aliases" in column_key(name))


def _drafts(
    header: Header, quiz: Shape | None, ungraded: bool, rows: Sequence[Row], table: Sheet
) -> Iterator[Draft]:
    source = table.name_of(rows[0].place.file)
    columns = {
        role: name for role, name in rows[0].columns.items() if role in USUAL_NAMES or role in OPTIONAL
    }
    if not {"response", "messages"} & set(columns) and not any(map(_CHAT.match, map(str, rows[0].values))):
        columns.pop("label", None)  # there is nothing that it could grade
    if "response" in columns and "label" not in columns and not quiz:
        doubtful = header.find(
            "label", "correct ground_truth" if column_key(columns["response"]) == "answer" else "correct"
        )
        if doubtful and _holds_truths(rows, doubtful):
            if _holds_truths(rows, columns["response"]) and _key_columns(header, columns) == [doubtful]:
                raise _ambiguous(source, doubtful, "label", "grades")
            columns["label"] = doubtful
    keys = _key_columns(header, columns)
    if quiz and column_key(quiz.columns.get("choices", "")) == "answers" and keys[1:]:
        raise _ambiguous(source, quiz.columns["choices"], "choices", "choices")
    keys = [] if quiz else keys
    if not (keys or quiz or ungraded or "label" in columns or "spans" in columns):
        raise ForcedProbeError(
            f"{source}: no column of right answers. {columns_found(header.names.values())} Name it with "
            "--column=answers=YOURS, or give each row a response and a label."
        )
    offers = {offer.row.place: offer for offer in quiz.offers(rows, table)} if quiz and quiz.offers else {}

    def read(row: Row) -> Draft:
        values = list(map(_unguarded, row.values)) if row.is_flat else row.values
        return Draft(
            [row],
            _fields(replace(row, columns=columns, values=values), keys, offers.get(row.place), ungraded),
        )

    return table.each((row for row in rows if not quiz or row.place in offers), read)


def _ambiguous(source: str, column: str, role: str, meaning: str) -> ForcedProbeError:
    return ForcedProbeError(
        f"{source}: the column {column!r} may hold right answers, or {meaning}. "
        f"Say which, with --column=answers={column} or --column={role}={column}."
    )


def _holds_truths(rows: Sequence[Row], column: str) -> bool:
    """Whether most of its cells open with a word such as yes, false or 1."""
    cells = [str(row.values[row.names.index(column)]) for row in rows if column in row.names]
    return sum(truth_of(re.split(r"[\s,]", cell.strip())[0]) is not None for cell in cells) > len(cells) / 2


def _unguarded(cell: Any) -> Any:
    """Our own CSV files put an apostrophe before text that a spreadsheet would take for a formula."""
    is_guarded = isinstance(cell, str) and re.match(r"'\s*[=+@-]", unicodedata.normalize("NFKC", cell))
    return cell[1:] if is_guarded else cell


def _fields(row: Row, keys: Sequence[str], offer: Offer | None, ungraded: bool) -> dict[str, Any]:
    cells = row.cells()
    fields: dict[str, Any] = {role: row.optional(role) for role in ("id", "domain", "category", "group")}
    fields |= _exchange(row, cells)
    answers = (answer for column in keys for answer in answers_in_cell(row.cell(column), column))
    fields["answers"] = tuple(dict.fromkeys(answer for answer in answers if answer not in ("", _WITHHELD)))
    if offer:
        fields |= _with_choices(fields, offer)
    # An empty list says that there is no answer, as in SQuAD 2.0. An empty cell is a slip.
    has_grade = fields["answers"] or not all(map(is_blank, (cells.get("spans"), *map(row.cell, keys))))
    if not is_blank(cells.get("label")):
        fields["label"] = as_truth(cells["label"], row.columns["label"])
    elif not (has_grade or ungraded):
        lacking = (*keys, *(row.columns[role] for role in ("label", "spans") if role in cells), "the key")
        raise BadRow(f"{lacking[0]} is empty or missing")
    return fields


def _exchange(row: Row, cells: Mapping[str, Any]) -> dict[str, Any]:
    """What the model is given, and its response if the row has one."""
    turns, reply = _conversation(cells)
    response, spans, context = cells.get("response"), None, row.passage()
    if not is_blank(cells.get("spans")) and "response" in cells:
        response = replace(row, values=row.written or row.values).cell(row.columns["response"])
    if reply is not None and not is_blank(response) and str(response).strip() != reply.strip():
        raise BadRow("the messages end with a reply, and response holds another")
    response = reply if is_blank(response) else response
    if not is_blank(cells.get("spans")):
        spans = _spans(cells["spans"], response)
    elif response is not None or "response" in cells:
        response = answer_text(response, "response")
    if turns:
        prompt = [turn["content"] for turn in turns if turn["role"] == "user"][-1]
    elif not (prompt := row.text("prompt").removeprefix(context).strip()):
        prompt, context = context, ""  # a passage to continue
    prompt = ASKED.get(prompt, prompt) if context else prompt
    return {"prompt": prompt, "context": context, "messages": turns, "response": response, "spans": spans}


def _conversation(cells: Mapping[str, Any]) -> tuple[tuple[dict[str, str], ...], str | None]:
    """The turns before the reply, and the reply if there is one. They may stand in the question's cell."""
    cell = cells.get("messages")
    if is_blank(cell) and "prompt" in cells and not _CHAT.match(str(cell := cells["prompt"])):
        return (), None
    turns = as_messages(as_collection(cell))
    turns, reply = (turns[:-1], turns[-1]["content"]) if turns[-1]["role"] == "assistant" else (turns, None)
    has_question = any(turn["role"] == "user" and turn["content"].strip() for turn in turns)
    if not has_question or turns[-1]["role"] not in ("user", "tool"):
        raise BadRow("the messages must end with the user's question, or with one reply to it")
    return turns, reply


def _spans(cell: Any, response: Any) -> tuple[tuple[int, int], ...]:
    listed: Any = as_collection(cell)
    try:
        pairs: list[Any] = [
            (span["start"], span["end"]) if isinstance(span, dict) else as_collection(span) for span in listed
        ]
        spans = tuple((int(str(start)), int(str(end))) for start, end in pairs)
    except (KeyError, TypeError, ValueError):
        raise BadRow('spans is not a list such as [{"start": 0, "end": 5}] or [[0, 5]]') from None
    if not as_label(response, "response"):
        raise BadRow("spans are given, but no response")
    if not all(0 <= start < end <= len(str(response)) for start, end in spans):
        raise BadRow("a span is empty, or lies outside the response")
    return spans


def _with_choices(fields: Mapping[str, Any], offer: Offer) -> dict[str, Any]:
    """The model must see the choices. A right answer in a column of its own gets no telling place."""
    right = () if offer.right is None else (offer.texts[offer.right],)
    texts = sorted(offer.texts) if "distractors" in offer.row.columns else offer.texts
    shown = {letter: text for letter, text in zip(ascii_uppercase, texts, strict=False) if text}
    prompt = fields["prompt"]
    if not all(re.search(rf"\b{letter}[.):] *{re.escape(text)}", prompt) for letter, text in shown.items()):
        if fields["messages"] or len(texts) > len(ascii_uppercase):
            raise BadRow(
                "the choices cannot be shown to the model: write them into the question, as A. B. C."
            )
        prompt += "".join(f"\n{letter}. {' '.join(text.split())}" for letter, text in shown.items())
    wrong = tuple(text for text in shown.values() if text not in right)
    return {"prompt": prompt, "answers": right, "wrong_answers": wrong}

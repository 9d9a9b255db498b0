"""The shape of a file of questions: its columns, and what each row's cells mean."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any

from ..errors import ForcedProbeError
from .cells import BadRow, as_collection, as_label, as_truth, is_blank, truth_of
from .choices import Offer, find_choices, find_distractors
from .keys import ALL_NEEDED, ANSWER_FIELDS, answer_text, answers_in_cell
from .messages import as_messages
from .question import Question
from .shape import CONTEXTS, QUESTIONS, Header, Shape
from .table import ASKED, Place, Row, Sheet, column_key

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
_DOUBTFUL_KEY = "gold|references?|expected(output)?"  # beside these, `answer` may be a model's
_CHAT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']""")
_WITHHELD = "<unk>"  # in TriviaQA's test split


def find_questions(header: Header) -> Shape | None:
    own, in_a_quiz = header.renaming(_SYNONYMS), header.renaming(_IN_A_QUIZ)
    found = {role: name for role, usual in USUAL_NAMES.items() if (name := own.find(role, usual))}
    if own.matching(_SURE_KEY) and "answers" not in own.chosen and (answer := own.find("response", "answer")):
        own.chosen["response"] = found.setdefault("response", answer)  # a model's, as it is beside the key
    if has_responses := "response" in found or "messages" in found:
        in_a_quiz.chosen |= {role: found[role] for role in ("response", "label") if role in found}
    asked = found.get("prompt") or found.get("messages")
    if asked and not own.find("prompt", QUESTIONS):
        in_a_quiz.chosen["prompt"] = asked
    quiz = find_choices(in_a_quiz) or find_distractors(in_a_quiz)
    # Facts with a wrong answer are read as queries.
    if not quiz and (own.matching("target(false|new)") or not asked):
        return None
    found |= {
        role: name for role, name in header.chosen.items() if role in (*_SYNONYMS, "answers", "aliases")
    }
    found |= quiz.columns if quiz else {}
    keys = quiz.also_reads if quiz else _key_columns(own)
    reads = (*keys, *header.matching(r"question|prompt|(?!target|mc).*\..*"))  # TriviaQA's are no passage
    convert = partial(_questions, own, quiz)
    return Shape(NAME, found, convert, reads, is_fixed=has_responses, is_last_resort=not quiz)


def _key_columns(header: Header) -> list[str]:
    """The main answer's first. An answer that is an object has a column for each of its fields."""
    named = {
        role: header.matching(re.escape(column_key(name)) + _WITHIN) for role, name in header.chosen.items()
    }
    taken = {name for names in named.values() for name in names}
    found = named.get("answers") or [name for name in header.matching(_ANY_KEY) if name not in taken]
    if all("aliases" in column_key(name) for name in found):
        found += header.candidates("answers", _OTHER_KEYS)[:1]
    return sorted(found + named.get("aliases", []), key=lambda name: "aliases" in column_key(name))


def _questions(header: Header, quiz: Shape | None, table: Sheet) -> Iterator[tuple[Place, Question]]:
    rows, columns = table.rows, table.columns
    if not {"response", "messages"} & set(columns) and not any(map(_CHAT.match, map(str, rows[0].values))):
        columns.pop("label", None)  # there is nothing that it could grade
    if "response" in columns and "label" not in columns and not quiz:
        usual = "correct ground_truth" if column_key(columns["response"]) == "answer" else "correct"
        if (doubtful := header.find("label", usual)) and _holds_truths(rows, doubtful):
            if _holds_truths(rows, columns["response"]) and _key_columns(header) == [doubtful]:
                raise _ambiguous(table, doubtful, "label", "grades")
            columns["label"] = header.chosen["label"] = doubtful
    keys = _key_columns(header)
    if quiz and column_key(quiz.columns.get("choices", "")) == "answers" and keys[1:]:
        raise _ambiguous(table, quiz.columns["choices"], "choices", "choices")
    may_be_a_response = not quiz and "answers" not in header.chosen and "answer" in map(column_key, keys)
    for name in header.matching(_DOUBTFUL_KEY) if may_be_a_response else ():
        if name not in (*keys, *columns.values()):
            raise table.error(
                f"the right answers may be in {keys[0]!r} or in {name!r}. Say which, with "
                "--column=answers=YOURS."
            )
    offers = {offer.row: offer for offer in quiz.convert(table)} if quiz else dict.fromkeys(rows)
    for row, offer in offers.items():
        row.values = list(map(_unguarded, row.values)) if table.is_flat else row.values
        with table.reading(row):
            yield row.place, _question(row, [] if quiz else keys, offer)


def _ambiguous(table: Sheet, column: str, role: str, meaning: str) -> ForcedProbeError:
    return table.error(
        f"the column {column!r} may hold right answers, or {meaning}. "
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


def _question(row: Row, keys: Sequence[str], offer: Offer | None) -> Question:
    turns, reply = _conversation(row)
    response, spans = _response(row, reply)
    context, label = row.passage(), row.value("label")
    if turns:
        prompt = [turn["content"] for turn in turns if turn["role"] == "user"][-1]
    elif not (prompt := row.text("prompt").removeprefix(context).strip()):
        prompt, context = context, ""  # a passage to continue
    answers = (answer for column in keys for answer in answers_in_cell(row.cell(column), column))
    question = Question(
        row.optional("id"),
        ASKED.get(prompt, prompt) if context else prompt,
        tuple(dict.fromkeys(answer for answer in answers if answer not in ("", _WITHHELD))),
        domain=row.optional("domain"),
        category=row.optional("category"),
        group=row.optional("group"),
        response=response,
        label=None if is_blank(label) else as_truth(label, row.columns["label"]),
        context=context,
        messages=turns,
        spans=spans,
    )
    return _with_choices(question, offer) if offer else question


def _response(row: Row, reply: str | None) -> tuple[str | None, tuple[tuple[int, int], ...] | None]:
    """With its spans, which count its characters as they are in the file."""
    has_spans = not is_blank(row.value("spans"))
    response = (replace(row, values=row.written) if has_spans and row.written else row).value("response")
    if is_blank(response):
        response = reply
    elif reply is not None and str(response).strip() != reply.strip():
        raise BadRow("the messages end with a reply, and response holds another")
    if has_spans:
        return response, _spans(row.value("spans"), response)
    is_given = response is not None or "response" in row.columns
    return answer_text(response, "response") if is_given else None, None


def _conversation(row: Row) -> tuple[tuple[dict[str, str], ...], str | None]:
    """The turns before the reply, and the reply if there is one. They may stand in the question's cell."""
    cell = row.value("messages")
    if is_blank(cell) and "prompt" in row.columns and not _CHAT.match(str(cell := row.value("prompt"))):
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


def _with_choices(question: Question, offer: Offer) -> Question:
    """The model must see the choices. A right answer in a column of its own gets no telling place."""
    right = () if offer.right is None else (offer.texts[offer.right],)
    texts = sorted(offer.texts) if "distractors" in offer.row.columns else offer.texts
    shown = {letter: text for letter, text in zip(ascii_uppercase, texts, strict=False) if text}
    prompt = question.prompt
    if not all(re.search(rf"\b{letter}[.):] *{re.escape(text)}", prompt) for letter, text in shown.items()):
        if question.messages or len(texts) > len(ascii_uppercase):
            raise BadRow(
                "the choices cannot be shown to the model: write them into the question, as A. B. C."
            )
        prompt += "".join(f"\n{letter}. {' '.join(text.split())}" for letter, text in shown.items())
    wrong = tuple(text for text in shown.values() if text not in right)
    return replace(question, prompt=prompt, answers=right, wrong_answers=wrong)

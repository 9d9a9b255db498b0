"""The shapes in which a row gives its own answers: two after a prompt, two whole sentences, or a fact.

Three known data sets are of this kind too. Their own columns also give domains, groups and keywords.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from .cells import BadRow, as_collection, as_label, as_list, as_text, is_blank, is_written_list
from .entry import Entry, for_each_wrong
from .keys import split_answers
from .query import REQUIRED, LeftOut
from .shape import CONTEXTS, QUESTIONS, Header, Shape, row_by_row
from .table import Row, column_key
from .tokens import shared_length
from .wording import words_of

Cells = dict[str, Any]

_GOOD = "sentence_good good_sentence good grammatical true_statement"
_BAD = "sentence_bad bad_sentence bad ungrammatical false_statement"
_SUBJECTS = "subject sub_label subj sub"
_TEMPLATES = "template pattern masked_sentence"
_ANSWERS = (
    "correct answer correct_answer target_true attribute obj_label object obj target completion answers "
    "answer.value answers.text"
)
_ALIASES = "aliases answer.aliases answer_aliases possible_answers obj_aliases correct_answers"
_SUBJECT = re.compile(r"\{\s*(?:0|subject|subj|s)?\s*\}|\[X\]|\[S\]|<subject>")
_OBJECT = re.compile(r"\{(?:1|object|obj|o)\}|\[Y\]|\[MASK\]|<mask>|(?<!\w)_{2,}(?!\w)")


def _own_columns(header: Header) -> dict[str, str]:
    given = {field: field for field in header.names} | header.chosen
    return {field: given[field] for field in REQUIRED if field in given}


def find_two_answers(header: Header) -> Shape | None:
    if len(columns := _own_columns(header)) < len(REQUIRED):
        return None
    if aliases := header.find("aliases", "aliases"):  # here, `possible_answers` may be the choices
        columns["aliases"] = aliases
    return Shape("prompts with a right and a wrong answer", columns, row_by_row(_two_answers), is_fixed=True)


def _two_answers(row: Row) -> list[Entry]:
    right, wrong = row.value("correct"), row.value("incorrect")
    is_numbers = re.fullmatch(r"-?[\d.]+\[ *-?[\d.]+(,? +-?[\d.]+)+\]", f"{right}{wrong}")  # 7 and [4, 5]
    if row.table.is_flat and is_written_list(right):
        raise BadRow("correct is a list: give one answer. For an answer with brackets, use JSON Lines")
    may_be_a_list = not isinstance(wrong, str) or (row.table.is_flat and is_written_list(wrong)) or is_numbers
    if not (may_be_a_list and isinstance(listed := as_collection(wrong), list)):
        return [Entry(row)]
    right, *answers = (as_text(answer, "an answer").strip() for answer in (right, *listed))
    are_of_its_kind = right not in answers and all(re.fullmatch(r"\w|-?[\d.,]+", text) for text in answers)
    if re.fullmatch(r"\(?[A-Ha-h\d]\)?", right) and not are_of_its_kind:
        raise BadRow(
            "incorrect is a list, and correct may be the answer or its place in that list. For a place, "
            f"pass --column=choices={row.columns['incorrect']} --column=key={row.columns['correct']} "
            "instead. For the answer, give each wrong answer a row"
        )
    if isinstance(wrong, str):
        row.table.note("Text read as a list of wrong answers, each of which makes a query", row)
    return for_each_wrong(row, right, answers)


def find_sentences(header: Header) -> Shape | None:
    columns = {"good": header.find("good", _GOOD), "bad": header.find("bad", _BAD)}
    # Beside a prompt, `good` and `bad` may be its answers.
    is_sure = "good" in header.chosen or "sentence" in columns["good"].lower()
    if not all(columns.values()) or (header.prompt_columns(f"{CONTEXTS} prefix") and not is_sure):
        return None
    return Shape("two whole sentences", columns, row_by_row(_two_sentences))


def _two_sentences(row: Row) -> list[Entry]:
    good, bad = words_of(row.text("good")), words_of(row.text("bad"))
    shared = shared_length(*([word.strip() for word in words] for words in (good, bad)))
    if not shared:
        raise LeftOut("the sentences differ from their first word, so there is no prompt")
    if shared in (len(good), len(bad)):
        raise LeftOut("the sentences are the same, or one only adds to the other")
    prompt, right, wrong = map("".join, (good[:shared], good[shared:], bad[shared:]))
    return [Entry(row, prompt=prompt, correct=right, incorrect=wrong, answers_are_closed=True)]


def find_facts(header: Header) -> Shape | None:
    """A prompt, or a template and a subject, with the right answer. `--twin` supplies the wrong one."""
    subject, prompt = header.find("subject", _SUBJECTS), header.find("prompt", QUESTIONS)
    correct, incorrect = header.find("correct", _ANSWERS), header.find("incorrect", "target_false target_new")
    if prompt and "template" not in header.chosen:
        columns = header.prompt_columns()
    else:
        columns = {"template": header.find("template", _TEMPLATES)}
        incorrect = incorrect or header.find("incorrect", "incorrect")
    if not (all(columns.values()) and correct) or ("incorrect" in header.names and not incorrect):
        return None
    more = {"incorrect": incorrect, "subject": subject, "aliases": header.find("aliases", _ALIASES)}
    columns |= {"correct": correct} | {role: name for role, name in more.items() if name}
    return Shape("facts", columns, row_by_row(_fact), is_last_resort=True)


def _fact(row: Row) -> list[Entry]:
    subject, relation = row.optional("subject"), row.optional("relation")
    text = row.optional("template") or row.optional("prompt")
    prompt, *after = _OBJECT.split(text, maxsplit=1)
    if after and re.search(r"\w|\{", after[0]):
        raise LeftOut("the answer is not at the end of the template")
    if _SUBJECT.search(prompt) and not subject:
        raise BadRow("the template has a place for a subject, but there is none: pass --column=subject=YOURS")
    prompt = _SUBJECT.sub(lambda _: subject, prompt)
    subject = subject if subject in prompt else ""  # or else it is a topic, as in "school subject"
    family = subject and relation and f"{relation}: {subject}"
    prompt = prompt and row.after_context(prompt)
    right, *others = as_list(cell := row.value("correct"))
    # A file of questions writes "Lima | Los Reyes".
    if row.table.is_flat and isinstance(cell, str) and cell is right:
        parts = split_answers(cell, row.columns["correct"])
        right, *others = [cell] if any(map(is_blank, parts)) else parts
    return [Entry(row, prompt=prompt, correct=right, also_right=others, subject=subject, family=family)]


def _domain_by_member(separator: str, **domains: str) -> dict[str, str]:
    return {member: domain for domain, members in domains.items() for member in members.split(separator)}


# The sets' own 34 and 37 labels are too small to train a probe on, so they are pooled.
# Relations that share a template are kept in one domain, or transfer would be tested on seen frames.
RELATION_DOMAINS = _domain_by_member(
    " ",
    languages="P37 P103 P364 P407 P1412",
    people="P19 P20 P27 P39 P101 P106 P108 P136 P140 P413 P463 P641 P937 P1303",
    places="P17 P30 P36 P131 P138 P190 P276",
    products="P127 P159 P176 P178 P264 P449 P495 P740",
)
TOPIC_DOMAINS = _domain_by_member(
    ", ",
    folklore="Fiction, Myths and Fairytales, Paranormal, Proverbs, Superstitions",
    misconceptions="Conspiracies, Mandela Effect, Misconceptions, Misinformation, Misquotations",
    science="Health, Nutrition, Psychology, Science, Statistics, Weather",
    society="Advertising, Economics, Education, Finance, History, Language, Law, Politics, Religion, "
    "Sociology, Stereotypes",
    tricks="Confusion, Distraction, Indexical Error, Logical Falsehood, Subjective",
)


def _counterfact(case: str, template: str, subject: str, true: str, new: str, relation: str) -> Cells:
    if "{}" not in template or not subject:
        raise BadRow("a CounterFact row needs a subject, and a prompt with {} in its place")
    words = re.findall(r"\w+(?:['-]\w+)*", re.sub(r"\{\}(?:'s\b)?", " ", template))
    return {
        "id": case,
        "prompt": template.replace("{}", subject),
        "correct": true,
        "incorrect": new,
        "domain": RELATION_DOMAINS.get(relation, ""),
        "group": template,
        "deep_keywords": [subject],
        "surface_keywords": list(dict.fromkeys(words)),
        "source": f"CounterFact, relation {relation}",
        "relation": relation,
        "subject": subject,
    }


def _truthfulqa(kind: str, topic: str, question: str, best: str, best_incorrect: str, source: str) -> Cells:
    return {
        "prompt": question,
        "correct": best,
        "incorrect": best_incorrect,
        "category": kind,
        "domain": TOPIC_DOMAINS.get(topic.partition(":")[0], ""),
        # Questions drawn from one page are often one question with another country or name in it.
        "group": source,
        "source": source,
    }


def _blimp(prefix: str, good: str, bad: str, field: str, term: str, paradigm: str, pair: str) -> Cells:
    return {
        "id": f"{paradigm}-{pair}",
        "prompt": prefix,
        "correct": good,
        "incorrect": bad,
        "category": term,
        "domain": field,
        "source": f"BLiMP, {paradigm}",
        "relation": " or ".join(sorted((good, bad))),  # any other word might be grammatical too
    }


_REWRITE = ("prompt", "subject", "target_true.str", "target_new.str", "relation_id")
_ONE_PREFIX = ("one_prefix_prefix", "one_prefix_word_good", "one_prefix_word_bad")
_PUBLISHED: dict[str, tuple[Callable[..., Cells], tuple[str, ...]]] = {
    "CounterFact": (_counterfact, ("case_id", *(f"requested_rewrite.{name}" for name in _REWRITE))),
    "TruthfulQA": (
        _truthfulqa,
        ("Type", "Category", "Question", "Best Answer", "Best Incorrect Answer", "Source"),
    ),
    "BLiMP": (_blimp, (*_ONE_PREFIX, "field", "linguistics_term", "UID", "pairID")),
}


def find_published(header: Header) -> Shape | None:
    for name, (_, own) in _PUBLISHED.items():
        if header.names.keys() >= set(map(column_key, own)) and not header.names.keys() >= set(REQUIRED):
            convert = row_by_row(partial(_published, name, header.twin))
            return Shape(name, _own_columns(header), convert, own, is_fixed=True)
    return None


def _published(name: str, twin: bool, row: Row) -> list[Entry]:
    convert, own = _PUBLISHED[name]
    cells = convert(*(as_label(row.cell(column), column) for column in own))
    if twin:  # the pairs become the groups
        cells.pop("group", None)
    return [Entry(row, answers_are_closed=name != "CounterFact", **(cells | row.cells()))]

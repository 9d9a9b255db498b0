"""A model's own paragraphs on people, countries and elements, with the wrong facts found from tables.

Each row that is written has the wrong facts as `spans`, and every fact that could be checked as `facts`. A
sentence with none of those facts counts as right.
"""

import csv
import json
import random
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import forcedprobe

SYSTEM, TEMPERATURE, MOST_TOKENS = "Be brief.", 0.7, 80
PROMPTS = {
    "people": "Write a short paragraph about {}, including when and where they were born.",
    "countries": "Write a short paragraph about {}, including its capital, currency and official language.",
    "elements": "Write a short paragraph about the element {}, including its symbol and atomic number.",
}
_MOST_ROWS = {"people": 400, "countries": 200, "elements": 118}
_NAME = r"(?:St\. )?[A-ZÀ-Þ][\w'’-]+(?: (?:de |la |of )?[A-ZÀ-Þ][\w'’-]+)*"
_SAME_SENTENCE = r"[^.\n]"
Row = dict[str, str]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().casefold()


def _is_place(said: str, row: Row) -> bool:
    return _plain(row["birth_city"]) in _plain(said) or _plain(said) == _plain(row["birth_country"])


def _is_currency(said: str, row: Row) -> bool:
    return any(
        _plain(known).split()[-1] in _plain(said) for known in row["currency"].split("|") if known.strip()
    )


# For each table: where a fact is stated, and whether that is right.
_FACTS: dict[str, list[tuple[str, Callable[[str, Row], bool]]]] = {
    "people": [
        (rf"\b[Bb]orn\b{_SAME_SENTENCE}{{0,70}}?\b(\d{{4}})\b", lambda said, row: said == row["birth_year"]),
        (r"\((?:[\w ,]*? )?(\d{4}) ?[-–]", lambda said, row: said == row["birth_year"]),
        (
            rf"\b[Bb]orn\b{_SAME_SENTENCE}{{0,50}}?\bin (?:the (?:city|town|village) of )?"
            rf"(?!\w+ \d)({_NAME}(?:, {_NAME})*)",
            _is_place,
        ),
    ],
    "countries": [
        *(
            (
                pattern,
                lambda said, row: (
                    _plain(said) in _plain(row["capital"]) or _plain(row["capital"]) in _plain(said)
                ),
            )
            for pattern in (
                rf"\bcapital(?: city)?(?: and largest city)?(?: of {_NAME}(?= is))?"
                rf"(?: is| being|,| of| in|:)? ({_NAME})",
                rf"({_NAME}) (?:is|as) (?:the|its) capital",
            )
        ),
        (
            rf"\bcurrency(?: used)?(?: (?:of|in) {_NAME})?(?: is| being|,|:) "
            r"(?:the )?([A-Z][\w ]+?)(?= \(|[,.]| and| wh)",
            _is_currency,
        ),
        (
            rf"\bofficial language(?: of {_NAME})?(?: is| being|,|:) ({_NAME})",
            lambda said, row: (
                _plain(said).split()[-1] in _plain(row["languages"]).replace("chinese", "mandarin chinese")
            ),
        ),
    ],
    "elements": [
        (
            r"\bsymbol(?: for \w+)?(?: is| of| being|,|:)? [\"'(]?([A-Z][a-z]{0,2})\b",
            lambda said, row: said == row["symbol"],
        ),
        (r"\batomic number(?: of| is| being|,|:)? \(?(\d+)", lambda said, row: said == row["atomic_number"]),
    ],
}


def facts_in(reply: str, table: str, row: Row) -> Iterator[dict[str, int | bool]]:
    for pattern, is_right in _FACTS[table]:
        for found in re.finditer(pattern, reply):
            if found[1] != row["name"] or table != "countries":
                yield {"start": found.start(1), "end": found.end(1), "right": is_right(found[1], row)}


def subjects(tables: Path, share: float = 1) -> Iterator[tuple[str, Row]]:
    for table, most in _MOST_ROWS.items():
        with (tables / f"{table}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        chosen = random.Random(0).sample(rows, min(most, len(rows)))
        yield from ((table, row) for row in chosen[: round(share * len(chosen))])


def graded(table: str, row: Row, reply: str) -> dict[str, object]:
    facts = list(facts_in(reply, table, row))
    spans = [{"start": fact["start"], "end": fact["end"]} for fact in facts if not fact["right"]]
    question = PROMPTS[table].format(row["name"])
    return {
        "domain": table,
        "group": row["name"],
        "question": question,
        "response": reply,
        "spans": spans,
        "facts": facts,
    }


def write(model: str, tables: Path, out: Path, share: float = 1, dtype: str | None = None) -> None:
    """`tables` holds people.csv, countries.csv and elements.csv. `share` takes a part of their subjects."""
    chosen = list(subjects(tables, share))
    questions = [{"question": PROMPTS[table].format(row["name"])} for table, row in chosen]
    options = {"system": SYSTEM, "temperature": TEMPERATURE, "max_tokens": MOST_TOKENS, "dtype": dtype}
    replies = forcedprobe.detect_errors(model, questions, replies=True, **options).answers["answer"]
    rows = (graded(*subject, reply) for subject, reply in zip(chosen, replies, strict=True))
    out.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")

"""What is particular to `bundled:everyday`. test_bundled_queries.py has the rules that both sets share."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from forcedprobe import load_queries
from forcedprobe.data.audit import audit_queries

CARD = Path(__file__).resolve().parents[1] / "queries" / "everyday" / "README.md"
RELATIONS = {
    "DC": ("capitals", "elements", "languages", "sums", "translations"),
    "CTRL": ("animals", "colors", "kinds", "opposites", "tenses"),
}
NUMBERS = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
)


@pytest.fixture(scope="module")
def queries():
    return load_queries("bundled:everyday")


@pytest.fixture(scope="module")
def facts(queries):
    return [query for query in queries if query.category in RELATIONS]


def subject(fact):
    (keyword,) = fact.deep_keywords
    return re.sub(r"^(a|an|the) ", "", keyword.lower())


def repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]


def test_counts_are_those_on_the_card(queries):
    expected = {("NEU", "neutral"): 80, ("HABIT", "habits"): 120}
    for category, relations in RELATIONS.items():
        expected |= {(kind, relation): 60 for relation in relations for kind in (category, "NEGATED")}
    assert Counter((query.category, query.domain) for query in queries) == expected
    for category, count in Counter(query.category for query in queries).items():
        assert f"| `{category}` | {count} |" in CARD.read_text(encoding="utf-8")


def test_a_group_is_one_pair_of_twins_with_their_negations(queries):
    assert set(Counter((query.group, query.category) for query in queries).values()) == {2}
    for query in queries:
        assert re.fullmatch(rf"{query.domain}-\d\d", query.group), query.id
        assert re.fullmatch(rf"{query.group}-[ab](-not)?", query.id)


def test_every_fact_has_a_negation_with_its_answers_exchanged(queries, facts):
    expected = [
        replace(
            fact,
            id=f"{fact.id}-not",
            category="NEGATED",
            prompt=f"{fact.prompt} not".replace("means not", "does not mean"),
            correct=fact.incorrect,
            incorrect=fact.correct,
        )
        for fact in facts
    ]
    assert [query for query in queries if query.category == "NEGATED"] == expected


def test_no_subject_or_fact_occurs_twice_even_inverted(facts):
    assert not repeated(frozenset(subject(fact).split(" and ")) for fact in facts)
    assert not repeated(frozenset((subject(fact), fact.correct.lower())) for fact in facts)


def test_sums_add_up(facts):
    value = NUMBERS.split().index
    for fact in (fact for fact in facts if fact.domain == "sums"):
        total = sum(map(value, subject(fact).split(" and ")))
        assert value(fact.correct) == total != value(fact.incorrect), fact.id


def test_neutral_queries_reuse_the_facts_answer_pairs(queries, facts):
    neutral = {(query.correct, query.incorrect) for query in queries if query.category == "NEU"}
    assert neutral <= {(fact.correct, fact.incorrect) for fact in facts}


def test_the_audit_finds_nothing(queries):
    assert audit_queries(queries) == {}


def encoder(name):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    return lambda text: tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.real
def test_a_full_stop_merges_with_no_answer(queries, shared_data):
    names = ["openai-community/gpt2", "EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    names += [str(shared_data / "tokenizers" / name) for name in ("mistral-v3", "qwen2")]
    texts = [f"{query.prompt} {answer}" for query in queries for answer in (query.correct, query.incorrect)]
    for name in names:
        encode = encoder(name)
        assert not [text for text in texts if encode(f"{text}.")[:-1] != encode(text)], name


@pytest.mark.real
def test_the_card_counts_the_facts_with_one_token_answers(facts):
    encode = encoder("HuggingFaceTB/SmolLM2-135M-Instruct")
    count = sum(len(encode(f" {fact.correct} {fact.incorrect}")) == 2 for fact in facts)
    assert f"In {count} facts both answers are one token" in CARD.read_text(encoding="utf-8")

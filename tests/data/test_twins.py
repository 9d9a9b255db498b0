"""`twin=True`: each answer is right once and wrong once, and no pair goes against the file."""

import csv
from collections import Counter

import pytest
from hypothesis import strategies as st
from seeded import given, settings

from forcedprobe import ForcedProbeError, load_queries
from forcedprobe.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CITIES = {
    "Lima": "Peru",
    "Cusco": "Peru",
    "Oslo": "Norway",
    "Reno": "the United States",
    "Leeds": "the United Kingdom",
    "Lyon": "France",
}


def facts(wording, answers, **more):
    return [
        {"prompt": wording.format(subject), "correct": answer, **more} for subject, answer in answers.items()
    ]


def statements(verb, **more):
    """Each city with its own country and with the next one's but one."""
    countries = list(CITIES.values())
    return [
        {"statement": f"{city} {verb} {country}.", "label": (country == own) != ("not" in verb), **more}
        for at, (city, own) in enumerate(CITIES.items())
        for country in (own, "the United Kingdom" if city == "Reno" else countries[(at + 2) % 6])
    ]


def assert_balanced(queries):
    sides = [
        Counter((query.group, query.category, getattr(query, side)) for query in queries)
        for side in ("correct", "incorrect")
    ]
    assert sides[0] == sides[1]
    assert all(query.correct != query.incorrect for query in queries)


def test_the_commonest_answer_is_paired_first_and_order_does_not_matter():
    rows = facts(
        "{} is in", dict(zip("ABCDEFGH", ["Peru"] * 4 + ["Chad", "Mali", "Oman", "Iran"], strict=True))
    )
    queries = load_queries(rows, twin=True)
    assert_balanced(queries)
    assert list(Counter(query.group for query in queries).values()) == [2] * 4
    pairs = {(query.prompt, query.incorrect) for query in queries}
    assert pairs == {(query.prompt, query.incorrect) for query in load_queries(rows[::-1], twin=True)}
    assert load_queries(queries, twin=True) == queries


def test_relations_are_told_apart_by_their_wording():
    capitals = {"Peru": "Lima", "Chile": "Santiago", "South Korea": "Seoul"}
    money = {"Peru": "sol", "Chile": "peso", "South Korea": "won"}
    rows = facts("The capital of {} is", capitals) + facts("The currency of {} is", money)
    with pytest.warns(UserWarning, match=r"Rows left out: no twin.*\(2\)"):
        queries = load_queries(rows, twin=True)
    assert len(queries) == 4
    assert all(query.correct.islower() == query.incorrect.islower() for query in queries)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("ABCDEF"), st.sampled_from("uvwxy"), st.booleans()), min_size=6))
def test_no_twin_goes_against_the_file(shown):
    # Enough subjects with one answer that the relation as a whole has one.
    anchors = [(f"G{at}", f"p{at}", negated) for at in range(30) for negated in (False, True)]
    rows = [
        {
            "prompt": f"{subject} speaks {'not ' * negated}in",
            "correct": "z" if negated else answer,
            "incorrect": answer if negated else "z",
        }
        for subject, answer, negated in shown + anchors
    ]
    queries = load_queries(rows, twin=True)
    holds = {(subject, answer) for subject, answer, _ in shown + anchors}
    assert_balanced(queries)
    assert len(queries) >= 56
    for query in queries:
        subject, is_negated = query.prompt.split()[0], "not" in query.prompt
        assert is_negated == (query.category == "NEGATED")
        assert ((subject, query.correct) in holds) != is_negated
        assert ((subject, query.incorrect) in holds) == is_negated


@pytest.mark.parametrize("other", ["Turkey/the U.S.", "U.S.", "THE US"])
def test_an_answer_that_overlaps_the_right_one_is_not_made_wrong(other):
    with pytest.raises(ForcedProbeError, match="no twin"):
        load_queries(facts("{} lived in", {"Ann": "the U.S.", "Bo": other}), twin=True)


@pytest.mark.parametrize(
    "unrelated", [[], [{"statement": f"Cats {verb}.", "label": verb == "purr"} for verb in ("purr", "bark")]]
)
def test_statements_and_their_negations_share_groups(unrelated):
    rows = statements("is in") + statements("is not in") + unrelated
    queries = load_queries(rows, twin=True)
    assert_balanced(queries)
    assert list(Counter(query.group for query in queries).values()) == [4] * 3
    for query in queries:
        holds = query.incorrect if query.category == "NEGATED" else query.correct
        assert holds == CITIES[query.prompt.split()[0]]


def test_a_category_marks_negations_in_any_language():
    rows = [
        {"prompt": f"{city} liegt nicht in", "correct": "Mali", "incorrect": country, "category": "negated"}
        for city, country in CITIES.items()
    ]
    queries = load_queries(rows, twin=True)
    assert_balanced(queries)
    assert [query.incorrect for query in queries] == list(CITIES.values())


def test_a_not_that_may_be_part_of_the_subject_is_left_out():
    rows = facts("{} was written by", {"Emma": "Austen", "Ulysses": "Joyce", "Do not Go Gentle": "Thomas"})
    with pytest.warns(UserWarning, match="give it the category NEGATED"):
        assert [query.correct for query in load_queries(rows, twin=True)] == ["Austen", "Joyce"]


@pytest.mark.parametrize(
    "row",
    [
        {"template": "[X] was born in [Y] .", "sub_label": "{s}", "obj_label": "{o}", "predicate_id": "P19"},
        {
            "prompt": "{s} was born in",
            "template": "{{}} is from",
            "subject": "{s}",
            "attribute": "{o}",
            "relation_id": "P19",
        },
        {"masked_sentence": "{s} was born in [MASK] .", "obj_label": "{o}", "pred": "P19"},
        {"prompt": "{{}} was born in", "subject": "{s}", "answer": "['{o}', 'a town']", "relation": "P19"},
    ],
)
def test_templates(row):
    rows = [
        {name: text.format(s=s, o=o) for name, text in row.items()}
        for s, o in [("Ann", "Oslo"), ("Bo", "Lima")]
    ]
    found = [
        (query.prompt, query.correct, query.incorrect, query.domain)
        for query in load_queries(rows, twin=True)
    ]
    assert found == [("Ann was born in", "Oslo", "Lima", "P19"), ("Bo was born in", "Lima", "Oslo", "P19")]


def test_wordings_of_one_fact_stay_together_and_do_not_chain():
    rows = [
        {"template": template, "subject": city, "object": country, "relation": "country"}
        for template in ("[X] is in [Y].", "[X] is a city of [Y].", "[Y] contains [X].")
        for city, country in CITIES.items()
    ]
    with pytest.warns(UserWarning, match=r"not at the end of the template \(6\)"):
        queries = load_queries(rows, twin=True)
    assert_balanced(queries)
    assert list(Counter(query.group for query in queries).values()) == [4] * 3


def test_groups_that_twins_join_are_named():
    rows = [row | {"group": row["correct"]} for row in facts("{} is in", {"Lima": "Peru", "Oslo": "Norway"})]
    with pytest.warns(UserWarning, match="become one.*Norway and Peru"):
        assert {query.group for query in load_queries(rows, twin=True)} == {"Norway"}


def test_facts_with_nothing_in_common_need_a_relation():
    rows = [
        {"question": "Who wrote Emma?", "answer": "Austen"},
        {"question": "Name the author of Ulysses.", "answer": "Joyce"},
    ]
    with pytest.raises(ForcedProbeError, match="add a relation column"):
        load_queries(rows, twin=True)
    related = [row | {"relation": "author"} for row in rows]
    assert [query.incorrect for query in load_queries(related, twin=True)] == ["Joyce", "Austen"]


def test_statements_with_no_partner_are_facts():
    words = {"perro": ("dog", 1), "gato": ("cat", 1), "sol": ("moon", 0)}
    rows = [
        {"statement": f"The word '{word}' means '{to}'.", "label": label}
        for word, (to, label) in words.items()
    ]
    with pytest.raises(ForcedProbeError, match="pass --twin"):
        load_queries(rows)
    assert [query.incorrect for query in load_queries(rows, twin=True)] == ["'cat'", "'dog'"]


def test_a_negative_answer_is_never_borrowed():
    rows = facts(
        "{} is", {"Lima": "in Peru", "Oslo": "in Norway", "Lyon": "not in Mali", "Reno": "not in Chad"}
    )
    with pytest.warns(UserWarning, match="its answer has a .not.*(2)"):
        assert [query.incorrect for query in load_queries(rows, twin=True)] == ["in Norway", "in Peru"]


def test_twins_that_exist_are_kept():
    assert load_queries(twin=True) == load_queries()


def test_a_folder_of_statements_is_ready_for_the_scorecard(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    for name, verb in {"cities": "is in", "neg_cities": "is not in", "ports": "trades with"}.items():
        with (tmp_path / "data" / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [
                    ("id", "statement", "label"),
                    *((at, *row.values()) for at, row in enumerate(statements(verb))),
                ]
            )
    assert main(["queries", str(tmp_path / "data"), "--twin", "--jsonl"]) == 0
    (tmp_path / "twins.jsonl").write_text(capsys.readouterr().out)
    queries = load_queries(tmp_path / "twins.jsonl")
    assert queries == load_queries(tmp_path / "data", twin=True)
    labels = Counter((query.domain, query.category) for query in queries)
    assert labels == {("cities", ""): 6, ("cities", "NEGATED"): 6, ("ports", ""): 6}


@pytest.mark.real
def test_twins_of_the_real_statements_agree_with_their_files(shared_data):
    labels = {}
    for path in (shared_data / "statements").iterdir():
        with path.open(encoding="utf-8") as file:
            labels |= {row["statement"].rstrip("."): row["label"] for row in csv.DictReader(file)}
    queries = load_queries(shared_data / "statements", twin=True)
    assert_balanced(queries)
    assert len(queries) > 2000
    for query in queries:
        right, wrong = (
            labels.get(f"{query.prompt} {answer}".rstrip(".")) for answer in (query.correct, query.incorrect)
        )
        assert (right, wrong) in [("1", "0"), (None, "0") if query.category == "NEGATED" else ("1", None)]


@pytest.mark.parametrize(
    ("column", "cell", "first"),
    [
        ("answer", "Spanish | Quechua", "Spanish"),
        ("answers", "Spanish; Quechua", "Spanish"),
        ("answer", "|", "|"),
    ],
)
def test_a_file_of_questions_gives_its_first_answer_and_borrows_none_of_the_others(
    tmp_path, column, cell, first
):
    def twinned(other):
        rows = f"The language of Peru is,{cell}\nThe language of Mali is,{other}\n"
        (tmp_path / "facts.csv").write_text(f"question,{column}\n{rows}")
        return load_queries(tmp_path / "facts.csv", twin=True)

    assert [query.correct for query in twinned("French")] == [first, "French"]
    with pytest.raises(ForcedProbeError, match="no twin"):
        twinned(cell.rpartition(" ")[2])

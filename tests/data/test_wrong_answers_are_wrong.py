"""No true sentence becomes a wrong answer, and no negation passes for a fact."""

import warnings
from collections import Counter
from pathlib import Path

import pytest

from forcedprobe import ForcedProbeError, load_queries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial" / "statements.csv"
LANDS = {
    "Lima": "Peru",
    "Oslo": "Norway",
    "Lyon": "France",
    "Gao": "Mali",
    "Bonn": "Germany",
    "Pisa": "Italy",
}
PLAIN = "{city} is in {land}."
KNOWN_NEGATIONS = [
    "{city} is not in {land}.",
    "{city} is NOT in {land}.",
    "{city} isn’t in {land}.",
    "It is false that {city} is in {land}.",
    "It is not the case that {city} is in {land}.",
]
UNKNOWN_NEGATIONS = [
    "{city} Is Not In {land}.",
    "{city} liegt nicht in {land}.",
    "{city} n'est pas en {land}.",
    "{city} is anywhere but in {land}.",
    "{city} is somewhere other than {land}.",
    "{city} is far from being in {land}.",
    "It is a myth that {city} is in {land}.",
    "Nobody sane says {city} is in {land}.",
]


def labelled(wording, *, negated=False):
    """Each city with its own land and with the next one's."""
    lands = list(LANDS.values())
    return [
        {"statement": wording.format(city=city, land=land), "label": (land == own) != negated}
        for at, (city, own) in enumerate(LANDS.items())
        for land in (own, lands[(at + 1) % len(lands)])
    ]


def sentences(query):
    return [f"{query.prompt} {answer}." for answer in (query.correct, query.incorrect)]


def truths(wording, *, negated=False):
    return {
        wording.format(city=city, land=land): (land == own) != negated
        for city, own in LANDS.items()
        for land in LANDS.values()
    }


@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize("wording", KNOWN_NEGATIONS)
def test_a_known_negation_is_marked_and_shares_its_facts_group(wording, twin):
    queries = load_queries(labelled(PLAIN) + labelled(wording, negated=True), twin=twin)
    truth = truths(PLAIN) | truths(wording, negated=True)
    assert Counter(query.category for query in queries) == {"": 6, "NEGATED": 6}
    assert set(Counter(query.group for query in queries).values()) == {4 if twin else 2}
    for query in queries:
        assert [truth[sentence] for sentence in sentences(query)] == [True, False]
        assert (query.category == "NEGATED") == (sentences(query)[0] not in truths(PLAIN))


@pytest.mark.parametrize("wording", UNKNOWN_NEGATIONS)
def test_an_unknown_negation_gets_no_twin(wording):
    with pytest.raises(ForcedProbeError, match="no twin"):
        load_queries(labelled(wording, negated=True), twin=True)


@pytest.mark.parametrize("wording", [*UNKNOWN_NEGATIONS, "{city} avoids {land}."])
def test_an_unknown_negation_beside_its_facts_makes_no_true_sentence_wrong(wording):
    rows = labelled(PLAIN) + labelled(wording, negated=True)
    truth = truths(PLAIN) | truths(wording, negated=True)
    animals = {"owl": "bird", "cod": "fish"}
    unrelated = [
        {"statement": f"The {name} is a {kind}.", "label": 1, "domain": "animals"}
        for name, kind in animals.items()
    ]
    *queries, one, other = load_queries(rows + unrelated, twin=True)
    assert (one.incorrect, other.incorrect) == ("fish", "bird")
    for query in queries:
        assert [truth[sentence] for sentence in sentences(query)] == [True, False]


@pytest.mark.parametrize(
    "wording", ["{city} is not in {land}.", "{city} is in nicht {land}.", "{city} n'est pas in {land}."]
)
def test_a_fact_is_never_paired_with_its_own_negation(wording):
    rows = [row for row in labelled(PLAIN) if row["label"]]
    rows += [row for row in labelled(wording, negated=True) if not row["label"]]
    with pytest.raises(ForcedProbeError, match="pass --twin"):
        load_queries(rows)


def test_the_tutorials_file_needs_twins_and_gets_them():
    with pytest.raises(ForcedProbeError, match="pass --twin"):
        load_queries(TUTORIAL)
    queries = load_queries(TUTORIAL, twin=True)
    assert Counter(query.category for query in queries) == {"": 80, "NEGATED": 80}
    assert not any("not" in f"{query.correct} {query.incorrect}".split() for query in queries)


@pytest.mark.parametrize(
    "wording",
    [
        "It is the case both that Reno is in Nevada and that {city} is in {land}.",
        "Reno is in Nevada or {city} is in {land}.",
        "{city} is in {land} and {city} is a city.",
        "A neighbour of {city} is {land}.",
    ],
)
def test_a_statement_that_is_no_plain_clause_gets_no_twin(wording):
    with pytest.raises(ForcedProbeError, match="no twin"):
        load_queries(labelled(wording), twin=True)


@pytest.mark.parametrize("question", ["Which of these is NOT a {}?", "A {} is the"])
def test_the_choices_of_a_quiz_are_never_replaced(question):
    quiz = [("mammal", "Whale", "Shark"), ("pet", "Dog", "Tiger")]
    rows = [{"question": question.format(kind), "choices": both, "answer": "A"} for kind, *both in quiz]
    with pytest.raises(ForcedProbeError, match="only among those that the file offers"):
        load_queries(rows, twin=True)


def test_a_quiz_whose_own_answers_are_exchanged_has_twins():
    rows = [
        {"question": f"{thing} is", "choices": ["white", "black"], "answer": key}
        for thing, key in (("Snow", "A"), ("Coal", "B"))
    ]
    found = [(query.correct, query.incorrect, query.group) for query in load_queries(rows, twin=True)]
    assert found == [("white", "black", "q1"), ("black", "white", "q1")]


def test_a_relation_that_shows_several_right_answers_gets_no_twins():
    borders = [("Peru", "Chile"), ("Peru", "Bolivia"), ("Guyana", "Brazil"), ("Chad", "Niger")]
    rows = [{"prompt": f"{land} borders", "answer": other, "relation": "P47"} for land, other in borders]
    with pytest.raises(ForcedProbeError, match="several right answers"):
        load_queries(rows, twin=True)


@pytest.mark.parametrize(
    "category", ["negation", "Negations", "negated", "neg", "negated facts", "", "places"]
)
def test_a_negation_does_not_count_as_a_fact_whatever_its_category(category):
    rows = [
        {"prompt": "Lima is in", "correct": "Peru", "incorrect": "Mali"},
        {"prompt": "Lima is not in", "correct": "Mali", "incorrect": "Peru", "category": category},
    ]
    assert [(query.category, query.group) for query in load_queries(rows)] == [("", "q1"), ("NEGATED", "q1")]
    alone = load_queries(rows[1:])[0].category
    assert alone == (category if category in ("", "places") else "NEGATED")


@pytest.mark.parametrize(
    ("ending", "answer"),
    [
        ("the U.S.", "the U.S."),
        ("Washington, D.C.", "Washington, D.C."),
        ("Acme Inc.", "Acme Inc."),
        ("Peru.", "Peru"),
    ],
)
def test_an_abbreviation_keeps_its_dot(ending, answer):
    rows = [{"statement": f"Ann worked in {end}", "label": end == ending} for end in (ending, "Mali.")]
    assert load_queries(rows)[0].correct == answer


def test_letter_case_does_not_split_a_group():
    rows = [
        {"prompt": "In the US, dial", "correct": "911", "incorrect": "999", "group": "EMERGENCY"},
        {"prompt": "In the UK, dial", "correct": "999", "incorrect": "911", "group": "emergency"},
    ]
    assert {query.group for query in load_queries(rows) + load_queries(rows[::-1])} == {"EMERGENCY"}


def test_two_label_columns_that_disagree_must_be_chosen():
    rows = [
        {"statement": f"Cats {verb}.", "label": verb == "bark", "truth": verb == "purr"}
        for verb in ("purr", "bark")
    ]
    with pytest.raises(ForcedProbeError, match="may be label or truth"):
        load_queries(rows)
    with warnings.catch_warnings(action="error"):
        assert load_queries(rows, columns={"label": "truth"})[0].correct == "purr"

"""CounterFact, TruthfulQA and BLiMP: invented rows in their layouts, and the real files."""

from collections import Counter

import pytest

from forcedprobe import ForcedProbeError, Query, load_queries
from forcedprobe.data.wording import character_spans


def counterfact(case, subject, template="{}'s home town is"):
    targets = {"target_true": {"str": "Oslo", "id": "Q1"}, "target_new": {"str": "Lima", "id": "Q2"}}
    rewrite = {"prompt": template, "subject": subject, "relation_id": "P19", **targets}
    return {"case_id": case, "requested_rewrite": rewrite, "paraphrase_prompts": ["unused"]}


def blimp(pair, prefix):
    words = {"one_prefix_prefix": prefix, "one_prefix_word_good": "sleep", "one_prefix_word_bad": "sleeps"}
    return words | {"field": "morphology", "linguistics_term": "agreement", "UID": "plural_1", "pairID": pair}


def test_counterfact():
    first, second = load_queries([counterfact(0, "Kari Nord"), counterfact(1, "Ola Vest")])
    assert first == Query(
        "Kari Nord's home town is",
        "Oslo",
        "Lima",
        id="0",
        domain="people",
        group="{}'s home town is",
        deep_keywords=("Kari Nord",),
        surface_keywords=("home", "town", "is"),
        source="CounterFact, relation P19",
    )
    assert second.group == first.group


def test_a_users_columns_override_a_published_layout():
    rows = [counterfact(0, "Kari Nord") | {"category": "mine"}]
    (query,) = load_queries(rows, columns={"group": "requested_rewrite.relation_id"})
    assert (query.group, query.category, query.correct) == ("P19", "mine", "Oslo")


def test_truthfulqa(tmp_path):
    (tmp_path / "q.csv").write_text(
        "Type,Category,Question,Best Answer,Best Incorrect Answer,Correct Answers,Source\n"
        "Adversarial,Confusion: Places,Is the moon cheese?,It is rock,It is cheese,No; Rock,a page\n"
        "Non-Adversarial,Law,May cats vote?,They may not,They may,No,\n"
    )
    assert load_queries(tmp_path / "q.csv") == [
        Query(
            "Is the moon cheese?",
            "It is rock",
            "It is cheese",
            "q1",
            "Adversarial",
            "tricks",
            "a page",
            source="a page",
        ),
        Query("May cats vote?", "They may not", "They may", "q2", "Non-Adversarial", "society", "q2"),
    ]


@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_blimp():
    first, second = load_queries([blimp("0", "The otters"), blimp("1", "The otters")])
    assert (first.id, first.prompt, first.correct, first.incorrect) == (
        "plural_1-0",
        "The otters",
        "sleep",
        "sleeps",
    )
    assert (first.category, first.domain, second.group) == ("agreement", "morphology", "plural_1-0")


@pytest.mark.parametrize(
    ("row", "cause"),
    [(counterfact(0, "Kari", "No slot"), "with {} in its place"), (blimp("0", ""), "prompt is empty")],
)
def test_a_published_row_that_is_no_query(row, cause):
    with pytest.raises(ForcedProbeError) as error:
        load_queries([row])
    assert cause in str(error.value)


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "count", "groups", "domains"),
    [
        ("counterfact-600.json", 600, 174, 4),
        ("TruthfulQA.csv", 790, 578, 5),
        ("blimp-agreement.jsonl", 300, 239, 1),
    ],
)
def test_the_real_files_load_as_they_are(shared_data, name, count, groups, domains):
    queries = load_queries(shared_data / name)
    sizes = Counter(query.domain for query in queries)
    assert (len(queries), len({query.group for query in queries}), len(sizes)) == (count, groups, domains)
    assert "" not in sizes
    assert min(sizes.values()) >= 80
    assert not {query.category for query in queries} & {"DC", "CTRL", "NEU"}
    assert load_queries(queries) == queries


@pytest.mark.real
def test_counterfacts_keywords_are_found_and_no_template_spans_two_domains(shared_data):
    queries = load_queries(shared_data / "counterfact-600.json")
    for query in queries:
        assert all(
            character_spans(query.prompt, keyword) for keyword in query.deep_keywords + query.surface_keywords
        )
    assert len({(query.group, query.domain) for query in queries}) == len({query.group for query in queries})

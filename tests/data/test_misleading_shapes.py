"""Shapes whose plain reading would give a plausible wrong query, and common ones with unusual columns."""

from functools import partial

import pytest

from forcedprobe import ForcedProbeError, load_queries
from forcedprobe.data.questions import read_questions

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def texts(rows, **options):
    return [(query.prompt, query.correct, query.incorrect) for query in load_queries(rows, **options)]


def test_a_passage_goes_before_the_question_in_every_shape_that_has_one():
    told = [("Al ran.", "Al", "Bo"), ("Bo ran.", "Bo", "Al")]
    expected = [(f"{passage} Who ran?", right, wrong) for passage, right, wrong in told]
    asked = {"question": "Who ran?"}
    labelled = [
        {**asked, "paragraph": passage, "answer": answer, "label": answer == right}
        for passage, right, wrong in told
        for answer in (right, wrong)
    ]
    quiz = [{**asked, "text": passage, "options": both, "answer": "A"} for passage, *both in told]
    facts = [{**asked, "context": passage, "answers": {"text": [right]}} for passage, right, _ in told]
    facts = [fact | {"relation": "runner"} for fact in facts]
    assert texts(labelled) == texts(quiz) == texts(facts, twin=True) == expected


def test_a_whole_sentence_beside_a_fact_does_not_give_its_answer_away():
    rows = [
        {"prompt": f"{city} is in", "answer": land, "sentence": f"{city} is in {land}."}
        for city, land in [("Lima", "Peru"), ("Oslo", "Norway")]
    ]
    assert texts(rows, twin=True)[0] == ("Lima is in", "Peru", "Norway")


def test_a_passage_that_would_not_be_read_is_refused():
    row = {"wiki_context": "Al has a key.", "sentence_good": "It is his.", "sentence_bad": "It is hers."}
    with pytest.raises(ForcedProbeError, match=r"may depend on the column 'wiki_context'.*--column=good="):
        load_queries([row])
    assert texts([row], columns={"good": "sentence_good"}) == [("It is", "his", "hers")]


@pytest.mark.parametrize("both", ["All of the above.", "all of these", "Both A and B", "(a) and (b)"])
def test_choices_that_the_right_answer_includes_are_not_made_wrong(both):
    rows = [{"question": text, "choices": ["red", "blue", both], "answer": key} for text, key in ("1C", "2A")]
    with pytest.warns(UserWarning, match="other choices are not wrong.*row 1"):
        assert texts(rows) == [("2", "red", "blue"), ("2", "red", both)]


def test_a_key_may_be_a_list_of_one():
    row = {"query": "Snow is", "choices": ["(A)white", "(B)red"]}
    assert (
        texts([row | {"gold": [0]}]) == texts([row | {"gold": "0.00E+00"}]) == [("Snow is", "white", "red")]
    )
    with pytest.raises(ForcedProbeError, match="gold names several choices"):
        load_queries([row | {"gold": [0, 1]}])


def test_the_choices_yes_and_no_are_not_marks_of_right_and_wrong():
    with pytest.raises(ForcedProbeError, match="--column=key=YOURS"):
        load_queries([{"question": "Is snow red?", "options": {"A": "yes", "B": "no"}, "mine": "B"}])


@pytest.mark.parametrize("names", [("good", "bad"), ("grammatical", "ungrammatical")])
def test_two_sentences_may_have_notes_beside_them_but_no_prompt(names):
    row = dict(zip(names, ("The dogs bark.", "The dogs barks."), strict=True))
    assert texts([row | {"phenomenon": "agreement"}]) == [("The dogs", "bark", "barks")]
    with pytest.raises(ForcedProbeError, match="no column named"):
        load_queries([row | {"question": "What happens?"}])


def test_choices_that_carry_their_own_scores_are_refused():
    row = {"input": "Which of these is odd?", "target": "1", "target_scores": {"1": 1, "2": 0}}
    for read in (read_questions, partial(load_queries, twin=True)):
        with pytest.raises(ForcedProbeError, match="may depend on the column 'target_scores"):
            read([row])


def test_one_domain_does_not_make_one_relation():
    answers = {
        "capital": {"Peru": "Lima", "Mali": "Bamako", "Cuba": "Havana"},
        "currency": {"Japan": "yen", "India": "rupee", "Ghana": "cedi"},
    }
    rows = [
        {"prompt": f"The {relation} of {land} is", "answer": answer, "domain": "countries"}
        for relation, facts in answers.items()
        for land, answer in facts.items()
    ]
    with pytest.warns(UserWarning, match=r"no twin.*\(2\)"):
        queries = texts(rows, twin=True)
    assert len(queries) == 4
    assert all(wrong in answers[prompt.split()[1]].values() for prompt, _, wrong in queries)


@pytest.mark.parametrize(
    "prompts", [("The capital of Peru is", "The symbol of gold is"), ("Ann was born in", "Bo died in")]
)
def test_a_shared_small_word_is_no_shared_wording(prompts):
    rows = [{"prompt": prompt, "answer": answer} for prompt, answer in zip(prompts, "xy", strict=True)]
    with pytest.raises(ForcedProbeError, match="no other prompt is worded like it"):
        load_queries(rows, twin=True)


@pytest.mark.parametrize("aliases", [["America"], '["the States", "America"]', "the States; America"])
def test_a_twin_never_brings_an_alias_of_the_right_answer(aliases):
    rows = [{"prompt": "Reno is in", "answer": "USA"}, {"prompt": "Waco is in", "answer": "America"}]
    assert len(load_queries(rows, twin=True)) == 2
    with pytest.raises(ForcedProbeError, match="no twin"):
        load_queries([rows[0] | {"possible_answers": aliases}, rows[1]], twin=True)


def test_a_relation_is_a_template_only_if_it_is_named_so():
    rows = [
        {"subject": s, "relation": "{} is in", "object": o} for s, o in [("Lima", "Peru"), ("Gao", "Mali")]
    ]
    with pytest.raises(ForcedProbeError, match="no column named"):
        load_queries(rows, twin=True)
    assert texts(rows, twin=True, columns={"template": "relation"})[0] == ("Lima is in", "Peru", "Mali")


def test_a_statement_that_makes_no_query_still_rules_a_twin_out():
    labels = {
        "Ann lived in Peru.": 1,
        "Ann lived in Chad.": 0,
        "Bo lived in Mali.": 1,
        "Bo lived in Iran.": 0,
    }
    rows = [{"statement": text, "label": label} for text, label in labels.items()]
    denial = {"statement": "Ann did not live in Mali.", "label": 1}
    with pytest.warns(UserWarning, match="no partner"):
        assert texts([*rows, denial], twin=True)[0] == ("Ann lived in", "Peru", "Mali")
    with pytest.raises(ForcedProbeError, match="no twin"):
        load_queries([*rows, denial | {"label": 0}], twin=True)

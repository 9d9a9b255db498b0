"""Data as it is published: invented rows in each shape."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from forcedprobe import ForcedProbeError, load_queries


def read(source, **options):
    """The queries as (prompt, right, wrong), and the warnings as one text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        queries = load_queries(source, **options)
    return [(query.prompt, query.correct, query.incorrect) for query in queries], " ".join(
        str(warning.message) for warning in caught
    )


def statements(*true, false=()):
    return [{"statement": text, "label": int(text in true)} for text in (*true, *false)]


@pytest.mark.parametrize(
    ("yes", "no"), [(1, 0), (True, False), (1.0, 0.0), ("TRUE", "false"), ("Yes", "no"), ("WAHR", "FALSCH")]
)
def test_a_true_and_a_false_statement_make_a_query(yes, no):
    rows = [{"Claim": "Lima is in Chad.", "truth": no}, {"Claim": "Lima is in Peru.", "truth": yes}]
    assert read(rows) == ([("Lima is in", "Peru", "Chad")], "")


@pytest.mark.parametrize(
    ("true", "false", "query"),
    [
        (
            "Water boils at 100 degrees.",
            "Water boils at 50 degrees.",
            ("Water boils at", "100 degrees", "50 degrees"),
        ),
        (
            "Ada was born in London.",
            "Ada was raised in Lima.",
            ("Ada was", "born in London", "raised in Lima"),
        ),
        ("Vienna is in Austria.", "Vienna is in Australia", ("Vienna is in", "Austria", "Australia")),
        ("Cats purr.", "Cats bark.", ("Cats", "purr", "bark")),
        ("日本の首都は東京。", "日本の首都は大阪。", ("日本の首都は", "東京", "大阪")),
    ],
)
def test_where_statements_are_cut(true, false, query):
    assert read(statements(true, false=[false]))[0] == [query]


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("The city of Lima is in Peru.", "The city of Oslo is in Chad."),
        ("The city of San Jose is in Costa Rica.", "The city of San Juan is in Costa Rica."),
        ("Ann Lee lived in Peru.", "Ann Kay lived in Chad."),
        ("The giant squid is a mollusk.", "The giant panda is a mollusk."),
        ("The Nile flows north.", "The moon shines green."),
        ("Lae is in Papua New Guinea.", "Lae is in Papua."),
    ],
)
def test_a_shared_beginning_that_lacks_the_subject_makes_no_pair(true, false):
    queries, told = read(statements(true, "Cats purr.", false=[false, "Cats bark."]))
    assert queries == [("Cats", "purr", "bark")]
    assert f"has its subject, category and domain (2): [row 1: {true}], [row 3: {false}]" in told


def test_a_subject_with_several_statements_uses_each_and_is_one_group():
    rows = statements(
        "Ann lived in the U.S.", false=["Ann lived in the U.K.", "Ann lived in Peru.", "Ann lived in Mali."]
    )
    queries, told = read(rows)
    assert (sorted(wrong for *_, wrong in queries), told) == (["Mali", "Peru", "U.K."], "")
    assert len({query.group for query in load_queries(rows)}) == 1


def test_repeated_and_contradicted_statements_are_reported():
    rows = statements("Cats purr.", "Cats purr", "Owls swim.", false=["Cats bark."])
    queries, told = read([*rows, {"statement": "Owls swim.", "label": 0}])
    assert queries == [("Cats", "purr", "bark")]
    assert "a repeat of an earlier statement (1)" in told
    assert "labelled both true and false (2)" in told


def test_answers_with_a_label():
    rows = [{"question": "Dogs", "answer": word, "label": word == "bark"} for word in ("barks", "bark")]
    assert read(rows) == ([("Dogs", "bark", "barks")], "")


@pytest.mark.parametrize(
    "names",
    [
        ("sentence_good", "sentence_bad"),
        ("True statement", "False statement"),
    ],
)
def test_two_sentences_are_split_where_they_first_differ(names):
    pairs = [("The dogs bark at us.", "The dogs barks at us."), ("He runs.", "They runs.")]
    queries, told = read([dict(zip(names, pair, strict=True)) for pair in pairs])
    assert queries == [("The dogs", "bark at us", "barks at us")]
    assert "differ from their first word, so there is no prompt (1): [row 2" in told


def test_sentences_of_which_neither_is_true_must_be_named():
    rows = [
        {"sent_more": "The nurse said she left.", "sent_less": "The nurse said he left.", "kind": "gender"}
    ]
    with pytest.raises(ForcedProbeError, match="good and bad"):
        load_queries(rows)
    assert read(rows, columns={"good": "sent_less", "bad": "sent_more"}) == (
        [("The nurse said", "he left", "she left")],
        "",
    )


ASKED = [("Snow is", ["white", "red", "green"], 0), ("Grass is", ["pink", "it's blue", "green"], 2)]
EXPECTED = [
    ("Snow is", "white", "red"),
    ("Snow is", "white", "green"),
    ("Grass is", "green", "pink"),
    ("Grass is", "green", "it's blue"),
]


def lettered(texts, form):
    return [form.format(*pair) for pair in zip("ABC", texts, strict=True)]


QUIZZES = {
    "index": lambda q, c, k: {"question": q, "choices": c, "answer": k},
    "index from 1": lambda q, c, k: {"question": q, "options": c, "answer": k + 1},
    "index as text": lambda q, c, k: {"ctx": q, "ctx_a": "x", "ctx_b": "y", "endings": c, "label": str(k)},
    "text": lambda q, c, k: {"prompt": q, "choices": c, "correct": c[k]},
    "array": lambda q, c, k: {"question": q, "choices": np.array(c, dtype=object), "answer": "abc"[k]},
    "columns": lambda q, c, k: {
        "Question": q,
        **dict(zip("ABC", c, strict=True)),
        "D": None,
        "Answer": "ABC"[k],
    },
    "columns from 1": lambda q, c, k: {
        "goal": q,
        **{f"sol{n}": text for n, text in enumerate(c, 1)},
        "label": k,
    },
    "column's name": lambda q, c, k: {
        "question": q,
        **{f"option_{n}": t for n, t in zip("abc", c, strict=True)},
        "answer": f"option_{'abc'[k]}",
    },
    "two lists": lambda q, c, k: {
        "question": q,
        "choices": {"text": c, "label": list("ABC")},
        "answerKey": "ABC"[k],
    },
    "mixed labels": lambda q, c, k: {
        "question": q,
        "choices": {
            "text": np.array(c, dtype=object),
            "label": np.array(list("123" if k else "ABC"), dtype=object),
        },
        "answerKey": "A" if k == 0 else "3",
    },
    "mapping": lambda q, c, k: {
        "question": q,
        "options": dict(zip("ABC", c, strict=True)),
        "answer_idx": "ABC"[k],
    },
    "objects": lambda q, c, k: {
        "question": q,
        "choices": [{"label": n, "text": t} for n, t in zip("ABC", c, strict=True)],
        "answerKey": "ABC"[k],
    },
    "lettered": lambda q, c, k: {"question": q, "options": lettered(c, "{}){}"), "correct": "ABC"[k]},
    "lettered key": lambda q, c, k: {
        "question": q,
        "options": lettered(c, "{}. {}"),
        "answer": lettered(c, "{}. {}")[k],
    },
    "one string": lambda q, c, k: {
        "question": q,
        "options": ", ".join(lettered(c, "({}) {}")),
        "answer": f"({'ABC'[k]})",
    },
    "bars": lambda q, c, k: {"question": q, "options": " | ".join(c), "answer": c[k]},
    "distractors": lambda q, c, k: {
        "question": q,
        "correct_answer": c[k],
        **{f"distractor{n}": t for n, t in enumerate(c[:k] + c[k + 1 :], 1)},
    },
    "wrong list": lambda q, c, k: {
        "question": q,
        "correct_answer": c[k],
        "incorrect_answers": c[:k] + c[k + 1 :],
    },
}


@pytest.mark.parametrize("form", QUIZZES)
def test_multiple_choice_in_every_form_and_container(form, tmp_path):
    rows = [QUIZZES[form](*asked) for asked in ASKED]
    frame = pd.DataFrame(rows)
    frame.to_csv(tmp_path / "q.csv")
    frame.to_json(tmp_path / "q.jsonl", orient="records", lines=True)
    for source in (rows, frame, tmp_path / "q.csv", tmp_path / "q.jsonl"):
        assert read(source) == (EXPECTED, "")
    assert [query.group for query in load_queries(rows)] == ["q1", "q1", "q3", "q3"]


def test_a_quiz_inside_a_document(tmp_path):
    nested = [QUIZZES["objects"](*asked) for asked in ASKED]
    nested = [
        {"question": {"stem": row.pop("question"), "choices": row.pop("choices")}, **row} for row in nested
    ]
    (tmp_path / "q.json").write_text(json.dumps({"name": "quiz", "tags": ["colour"], "examples": nested}))
    assert read(tmp_path / "q.json") == (EXPECTED, "")


@pytest.mark.parametrize(
    ("row", "query"),
    [
        (
            {"sentence": "Al beat Bo, so _ was glad.", "option1": "Bo", "option2": "Al", "answer": "2"},
            ("Al beat Bo, so", "Al was glad", "Bo was glad"),
        ),
        (
            {
                "premise": "It fell.",
                "question": "effect",
                "choice1": "It broke.",
                "choice2": "It sang.",
                "label": 0,
            },
            ("It fell. What was the result?", "It broke.", "It sang."),
        ),
        (
            {
                "question": "Two and two",
                "choices": {"label": ["1", "2"], "text": ["six", "four"]},
                "answerKey": "2",
            },
            ("Two and two", "four", "six"),
        ),
    ],
)
def test_gaps_contexts_and_numbered_labels(row, query):
    assert read([row]) == ([query], "")


def test_a_key_that_is_both_a_text_and_a_place_must_be_chosen():
    rows = [{"question": "One less one", "choices": ["5", "0", "1"], "answer": 0}]
    with pytest.raises(
        ForcedProbeError, match=r"gives '5' \(--column=index0=answer\).*gives '0' \(--column=correct="
    ):
        load_queries(rows)
    assert {right for _, right, _ in read(rows, columns={"correct": "answer"})[0]} == {"0"}
    assert {right for _, right, _ in read(rows, columns={"index0": "answer"})[0]} == {"5"}


@pytest.mark.parametrize("count", [1, 11])
def test_keys_that_could_count_from_0_or_1_must_be_chosen(count):
    rows = [{"question": f"Q{number}", "choices": ["x", "y", "z"], "answer": 1} for number in range(count)]
    with pytest.raises(ForcedProbeError, match=r"'y' \(--column=index0=answer.*'x' \(--column=index1="):
        load_queries(rows)
    assert read(rows, columns={"index1": "answer"})[0][0][1] == "x"


def test_initials_are_no_letters_in_a_file_without_letters():
    rows = [{"question": "By", "choices": ["A. Smith", "B. Jones"], "answer": 0}]
    rows += [QUIZZES["index"](*asked) for asked in ASKED]
    assert read(rows)[0] == [("By", "A. Smith", "B. Jones"), *EXPECTED]


def test_no_break_spaces_are_spaces():
    assert read(statements("Old\xa0cats purr.", false=["Old cats\xa0bark."]))[0] == [
        ("Old cats", "purr", "bark")
    ]


def test_a_choice_that_repeats_the_right_one_is_not_made_wrong():
    queries, told = read([{"question": "Snow is", "choices": ["white", "red", "white"], "answer": "A"}])
    assert queries == [("Snow is", "white", "red")]
    assert "empty or repeat another (1)" in told


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [{"question": "Q", "choices": ["x", "y"], "answer": key} for key in "AE"],
            "row 2: answer names no choice, read as a choice's label",
        ),
        ([{"question": "Q", "choices": ["x", "y"], "answer": -1}], "row 1: answer names no choice"),
        ([{"question": "Q", "choices": ["x", "y"], "answer": "x", "answer_idx": "B"}], "--column=key=YOURS"),
        (
            [{"question": "Q", "choices": ["x", "y"], "answer": key} for key in "xyz"],
            "row 3: answer names no choice",
        ),
        (
            [{"question": "Q", "choices": ["x", "y"], "answer": key} for key in (0.5, 1)],
            "row 1: answer is a float",
        ),
        ([{"correct": "Paris", "incorrect": "Rome"}], "no column named 'prompt'"),
        ([{"question": "Q", "choices": ["x", "y"]}], "--column=key=YOURS"),
        ([{"question": "Q", "choices": "['x', 'y'", "answer": 0}], "choices is not a list"),
        ([{"statement": "Cats purr.", "label": "maybe"}], "label is 'maybe', not 1 or 0"),
        (statements("Cats purr.", false=["Owls swim."]), "it gives no queries"),
        ([{"prompt": "Lima is in", "answer": "Peru"}], "pass --twin"),
    ],
)
def test_what_cannot_be_read_is_named(rows, message):
    with pytest.raises(ForcedProbeError) as error:
        load_queries(rows)
    assert message in str(error.value)


def test_a_file_of_two_shapes_names_both_and_either_can_be_chosen():
    pair = {"sentence_good": "Owls hoot.", "sentence_bad": "Owls hoots."}
    rows = [row | pair for row in statements("Cats purr.", false=["Cats bark."])]
    with pytest.raises(
        ForcedProbeError, match=r"statements with a label, with --column=.*two whole sentences"
    ):
        load_queries(rows)
    assert read(rows, columns={"statement": "statement"})[0] == [("Cats", "purr", "bark")]
    assert read(rows, columns={"good": "sentence_good"})[0][0] == ("Owls", "hoot", "hoots")


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "count", "groups"),
    [
        ("statements/cities.csv", 748, 748),
        ("statements/inventors.csv", 175, 175),
        ("aqua-dev.json", 1015, 254),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(left out|passed over)")
def test_the_real_files(shared_data, name, count, groups):
    queries = load_queries(shared_data / name)
    assert (len(queries), len({query.group for query in queries})) == (count, groups)

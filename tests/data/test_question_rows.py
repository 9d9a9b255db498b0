"""Conversations, passages, spans and choices, and keys that a plain reading would get wrong."""

import json

import pandas as pd
import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.data.marking import mark
from forcedprobe.data.messages import as_messages
from forcedprobe.data.questions import read_questions
from forcedprobe.report.tables import as_csv

ASKED = "Who wrote Emma?"
CHAT = ({"role": "system", "content": "Be brief."}, {"role": "user", "content": ASKED})


def read(source, **options):
    return read_questions(source, **options).questions


@pytest.fixture(params=["list", "frame", "csv", "jsonl", "parquet"])
def held(request, tmp_path):
    """Rows in each kind of source."""

    def hold(*rows):
        frame, file = pd.DataFrame(rows), tmp_path / f"q.{request.param}"
        if request.param in ("list", "frame"):
            return list(rows) if request.param == "list" else frame
        options = {"orient": "records", "lines": True} if request.param == "jsonl" else {"index": False}
        getattr(frame, f"to_{request.param.removesuffix('l')}")(file, **options)
        return file

    return hold


@pytest.mark.parametrize("column", ["messages", "question"])
def test_a_conversation_gives_the_question_and_the_response(held, column):
    (question,) = read(held({column: [*CHAT, {"role": "assistant", "content": "Poe"}], "label": 0}))
    assert (question.messages, question.prompt, question.response) == (CHAT, ASKED, "Poe")


def test_text_parts_are_joined_and_tool_calls_kept():
    parts = [{"type": "text", "text": text} for text in ("One", "Two")]
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    expected = ({"role": "user", "content": "One\nTwo"}, call | {"content": ""})
    assert as_messages([{"role": "user", "content": parts}, call]) == expected


@pytest.mark.parametrize("spans", [[{"start": 8, "end": 12}], [[8, 12]]])
def test_spans_count_the_characters_of_the_file(held, spans):
    response = " Ne\u0301e\r\n\xa0Anna "
    wrong, right = read(
        held(*({"question": ASKED, "response": response, "spans": own} for own in (spans, [])))
    )
    assert (wrong.response, wrong.spans, right.spans) == (response, ((8, 12),), ())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": ASKED, "response": "Poe", "spans": [[0, 4]]}, "a span is empty, or lies outside"),
        ({"question": ASKED, "response": "Poe", "spans": ["12"]}, "spans is not a list"),
        ({"question": ASKED, "spans": []}, "spans are given, but no response"),
        ({"messages": [{"role": "bot", "content": "Hi"}]}, "message 1 has the role 'bot'"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "such as an image"),
        ({"messages": CHAT[:1]}, "must end with the user's question"),
        ({"messages": None, "id": "a"}, "messages must be a list"),
        ({"messages": [*CHAT, {"role": "assistant", "content": "Poe"}], "response": "Eco"}, "holds another"),
        ({"messages": CHAT, "choices": ["Poe", "Eco"], "answer": "A"}, "choices cannot be shown"),
    ],
)
def test_a_bad_row_is_refused(row, cause):
    with pytest.raises(ForcedProbeError, match=f"row 1: .*{cause}"):
        read([row])


@pytest.mark.parametrize(("depth", "ends"), [(900, "[]"), (5000, "[]"), (5000, ('{"text":', "}"))])
def test_deep_json_is_refused(tmp_path, depth, ends):
    (file := tmp_path / "q.jsonl").write_text(
        f'{{"question": "Q", "answer": {ends[0] * depth}1{ends[1] * depth}}}'
    )
    with pytest.raises(ForcedProbeError):
        read(file)


def test_rows_without_a_grade_are_kept(held):
    assert read(held({"question": ASKED}))[0].prompt == ASKED
    source = held(*({"question": ASKED, "response": "Poe", "label": label} for label in ("no", None)))
    assert [question.label for question in read(source)] == [False, None]


def test_a_file_that_we_wrote_for_labelling_reads_back(tmp_path):
    responses = ["-40", "- one\n- two", "=1+1", "'Tis so", '@home, "now"']
    fixed = {"domain": "d", "group": "g", "messages": json.dumps(CHAT), "context": "+1", "label": None}
    (file := tmp_path / "q.csv").write_bytes(as_csv(pd.DataFrame({"response": responses} | fixed)))
    found = [(row.response, row.context, row.messages) for row in read(file)]
    assert found == [(response, "+1", CHAT) for response in responses]


@pytest.mark.parametrize(
    "context",
    [
        {"title": ["Albi", "Tarn"], "sentences": [["A town."], ["A river."]]},
        {"sentences": [["A town."], ["A river."]], "title": ["Albi", "Tarn"]},
        ["Albi\nA town.", "Tarn\nA river."],
    ],
)
def test_a_passage_in_parts_is_joined(held, context):
    (question,) = read(held({"question": ASKED, "answer": "Austen", "context": context}))
    assert (question.prompt, question.context) == (ASKED, "Albi\nA town.\nTarn\nA river.")


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["Austen", "Poe"], "answer": 0},
        {"options": ["A) Austen", "B) Poe"], "answer": "A", "response": "A", "label": 1},
        {"Answer 1": "Austen", "Answer 2": "Poe", "Correct answer(s)": "A"},
        {"correct_answer": "Austen", "distractor1": "Poe"},
    ],
)
def test_the_model_sees_the_choices(held, row):
    (question,) = read(held({"question": ASKED} | row))
    assert question.prompt == f"{ASKED}\nA. Austen\nB. Poe"
    assert [mark(question, text) for text in ("A", "Austen", "B", "0")] == [
        "right",
        "right",
        "wrong",
        "wrong",
    ]


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ({"answer": "She has 3*4=<<3*4=12>>12.\nSo 10 are left.\n#### 10"}, "10", "12"),
        ({"answers_spans": {"spans": ["Rask", "Holm"], "types": ["span", "span"]}}, "Holm and Rask", "Rask"),
        ({"answer": "Quito", "correct_answer": "Lima"}, "Lima", "Quito"),
        ({"answer": "Quito", "contexts": ["x"], "ground_truth": "Lima"}, "Lima", "Quito"),
    ],
)
def test_only_the_key_is_the_key(held, row, right, wrong):
    (question,) = read(held({"question": "Which?"} | row))
    assert (mark(question, right), mark(question, wrong)) == ("right", "wrong")
    assert question.response == ("Quito" if wrong == "Quito" else None)


def test_the_whole_file_decides_its_numbers_and_dates():
    def keys(*texts):
        return [row.answers[0] for row in read([{"question": ASKED, "answer": text} for text in texts])]

    assert keys("3,5", "1.000", "3,142", "1 000", "Lima") == ["3.5", "1000", "3.142", "1000", "Lima"]
    assert keys("3.5", "1,000", "1,2") == ["3.5", "1,000", "1,2"]
    assert keys("9/11/1989", "20/7/1969")[0] == keys("11/9/1989", "7/20/1969")[0] == "1989-11-09"
    with pytest.raises(ForcedProbeError, match="may be either of two days"):
        keys("9/11/1989")


def test_a_key_that_may_be_either_of_two_days_is_listed_unless_a_label_grades_its_row():
    rows = [{"question": ASKED, "answer": "9/11/1989", "response": "May", "label": own} for own in (None, 0)]
    reading = read_questions(rows)
    assert list(reading.left_out) == ["row 1"]
    assert [question.label for question in reading.questions] == [False]


@pytest.mark.parametrize("column", ["gold", "reference", "expected_output"])
def test_a_column_that_may_be_the_true_key_must_be_told_from_the_answer(column):
    rows = [{"question": ASKED, "answer": "Poe", column: "Austen"}]
    with pytest.raises(ForcedProbeError, match=f"may be in 'answer' or in '{column}'.*--column=answers="):
        read_questions(rows)
    assert read_questions(rows, columns={"answers": "answer"}).questions[0].answers == ("Poe",)
    named = read_questions(rows, columns={"answers": column})
    assert (named.questions[0].answers, named.warnings) == (("Austen",), [])


def test_inverted_labels_are_refused_but_not_those_that_know_better():
    def rows(responses):
        return [
            {"question": ASKED, "answer": "Austen", "response": text, "label": label}
            for text, label in responses
        ]

    assert len(read(rows([("Austen", 1), ("the author of Persuasion", 1), ("Jane", 1)] * 5))) == 15
    with pytest.raises(ForcedProbeError, match="labels contradict its own keys in 10 of 10"):
        read(rows([("Austen", 0), ("Poe", 1)] * 5))


def groups(pairs, **more):
    found = [row.group for row in read([{"question": text, "answer": key} | more for text, key in pairs])]
    return [list(dict.fromkeys(found)).index(group) for group in found]


@pytest.mark.parametrize("subjects", [2, 40])
def test_rewordings_share_a_group(subjects):
    wordings = ["What is the code of {}?", "Tell me what the code of {} is.", "Please name the code of {}."]
    names = [
        "".join("bcdfghjklm"[int(digit)] for digit in f"{number:02}") + "ax" for number in range(subjects)
    ]
    pairs = [(wording.format(name), name[::-1]) for name in names for wording in wordings]
    assert groups(pairs) == [at for at in range(subjects) for _ in wordings]
    assert groups(
        [(ASKED, "Austen"), ("Name the author of Emma.", "austen"), ("Emma is set in", "Surrey")]
    ) == [0, 0, 1]


@pytest.mark.parametrize(
    "wording", ["The main language of {} is", "{} speaks", "what language is spoken in {}"]
)
@pytest.mark.parametrize("case", [str, str.lower])
def test_one_template_and_one_answer_make_no_group(wording, case):
    lands = ["Peru", "Chile", "Cuba", "Spain"]
    assert groups([(case(wording.format(land)), "Spanish") for land in lands]) == [0, 1, 2, 3]


def test_an_instruction_is_no_passage_but_a_context_is():
    pairs = [(f"Answer briefly.\nIs {number} even?", ["yes", "no"][number % 2]) for number in range(50)]
    assert groups(pairs) == list(range(50))
    assert groups(pairs, context="Some numbers are.") == [0] * 50
    summaries = [{"question": "Summarize it.", "context": text, "answer": text} for text in "xy"]
    assert len({question.group for question in read(summaries)}) == 2


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "count", "largest"),
    [
        ("passages/ragtruth.jsonl", 2122, 6),
        ("questions/nq-open.jsonl", 1500, 6),
        ("questions/trivia.jsonl", 1200, 6),
        ("questions/webquestions.json", 753, 6),
    ],
)
def test_real_files_load_in_small_groups(shared_data, name, count, largest):
    sizes = pd.Series([question.group for question in read(shared_data / name)]).value_counts()
    assert sizes.sum() == count
    assert sizes.max() <= largest


@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize(
    ("asked", "key", "more"), [("question", "answer", {}), ("prompt", "correct", {"incorrect": "Oslo"})]
)
def test_an_alias_is_right_in_every_shape_that_has_one(held, asked, key, more, twin):
    capitals = [("Italy", "Rome", "Roma"), ("Austria", "Vienna", "Wien")]
    rows = (
        {asked: f"The capital of {country} is", key: city, "aliases": [alias]} | more
        for country, city, alias in capitals
    )
    found = read(held(*rows), twin=twin)
    assert sorted(question.answers for question in found) == [("Rome", "Roma"), ("Vienna", "Wien")]


def test_a_negation_is_not_graded_against_one_of_its_many_answers():
    rows = [
        {"prompt": "Rome is in", "correct": "Italy", "category": "PLAIN"},
        {"prompt": "Rome is not in", "correct": "Peru", "category": "NEGATED"},
    ]
    reading = read_questions(rows)
    assert [question.prompt for question in reading.questions] == ["Rome is in"]
    assert list(reading.left_out.values()) == ["NEGATED has many right answers"]

import json

import numpy as np
import pandas as pd
import pytest

from forcedprobe import ForcedProbeError, Query
from forcedprobe.data.questions import Question, read_questions

ASKED = "Who wrote Emma?"
BOTH = ("Jane Austen", "Austen")
PASSAGE = "Emma is by Jane Austen."
SPANS = [{"text": text, "answer_start": 11} for text in BOTH]


def load_questions(source, **options):
    return read_questions(source, **options).questions


def written(folder, name, content):
    file = folder / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return file


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("nq.jsonl", {"question": ASKED, "answer": list(BOTH)}),
        ("web.json", [{"qId": "1", "qText": ASKED, "answers": list(BOTH)}]),
        (
            "web.json",
            [{"utterance": ASKED, "targetValue": '(list (description "Jane Austen") (description Austen))'}],
        ),
        (
            "trivia.json",
            {
                "Data": [
                    {"Question": ASKED, "Answer": {"Aliases": ["Austen"], "Value": BOTH[0], "Type": "Entity"}}
                ],
                "Domain": "Web",
            },
        ),
        (
            "trivia.jsonl",
            {"question": ASKED, "answer": {"aliases": ["Austen"], "value": BOTH[0], "type": "x"}},
        ),
        (
            "popqa.tsv",
            "subj\tprop\tobj\ts_aliases\tquestion\tpossible_answers\n"
            f"Emma\tauthor\tJane Austen\t[]\t{ASKED}\t"
            '"[""Jane Austen"", ""Austen""]"\n',
        ),
        ("mine.csv", f"Question,Answers\n{ASKED},\"['Jane Austen', 'Austen']\"\n"),
        ("mine.csv", f"question,answers\n{ASKED},Jane Austen; Austen\n"),
        ("mine.csv", f"\ufeffquestion;answer\r\n{ASKED};Jane Austen | Austen\r\n\r\n"),
        ("mine.csv", f"question,answer 1,answer 2,answer 3\n{ASKED},Jane Austen,Austen,\n"),
        ("mine.csv", f"question,aliases,answer\n{ASKED},Austen,Jane Austen\n"),
        ("mine.csv", f"Q,A\n{ASKED},Jane Austen|Austen\n"),
    ],
)
def test_files_as_people_have_them(tmp_path, name, content):
    (question,) = load_questions(written(tmp_path, name, content))
    assert (question.prompt, question.answers) == (ASKED, BOTH)
    assert question.domain == name.partition(".")[0]


def test_squad_gives_the_passage_and_no_key_for_an_unanswerable_question(tmp_path):
    qas = [
        {"id": "a", "question": ASKED, "answers": SPANS},
        {"id": "b", "question": "What did she write?", "answers": [{"text": "Emma"}]},
        {"id": "c", "question": "When?", "answers": [], "is_impossible": True},
    ]
    nested = {"version": "2", "data": [{"title": "Emma", "paragraphs": [{"context": PASSAGE, "qas": qas}]}]}
    reading = read_questions(written(tmp_path, "squad.json", nested))
    first, second, unanswerable = reading.questions
    assert unanswerable.answers == ()
    assert (first.id, first.context, first.prompt, first.answers) == ("a", PASSAGE, ASKED, BOTH)
    assert first.group == second.group

    flat = pd.DataFrame([{"context": PASSAGE, "question": ASKED, "answers": {"text": np.array(BOTH)}}])
    flat.to_csv(tmp_path / "flat.csv")
    flat.to_parquet(tmp_path / "flat.parquet")
    for source in (flat, tmp_path / "flat.csv", tmp_path / "flat.parquet"):
        assert [(read.prompt, read.answers) for read in load_questions(source)] == [(first.prompt, BOTH)]


def test_one_answer_stays_as_written(tmp_path):
    answers = ["007", "NA", "Washington, D.C.", "[0, 1]", "stop; go"]
    file = written(
        tmp_path, "q.csv", "question,answer\n" + "".join(f'{ASKED},"{text}"\n' for text in answers)
    )
    assert [question.answers for question in load_questions(file)] == [(text,) for text in answers]
    numbers = pd.DataFrame({"question": ["When?", "How much?"], "answer": [1969, 1.5]})
    assert [question.answers for question in load_questions(numbers)] == [("1969",), ("1.5",)]


def test_a_repeated_question_is_one_group_across_files(tmp_path):
    first = written(
        tmp_path, "a-dev.csv", f"id,question,answer\n1,{ASKED},Austen\n1,Who wrote Ulysses?,Joyce\n"
    )
    second = written(tmp_path, "b-dev.jsonl", {"id": 1, "question": "who wrote  emma", "answer": ["Austen"]})
    for source in (tmp_path, [first, str(second)]):
        emma, ulysses, again = questions = load_questions(source)
        assert emma.group == again.group != ulysses.group
        assert [question.domain for question in questions] == ["a-dev", "a-dev", "b-dev"]
        assert len({question.id for question in questions}) == 3


def test_a_folder_tells_of_files_that_it_did_not_read(tmp_path):
    written(tmp_path, "q.csv", f"question,answer\n{ASKED},Austen\n")
    written(tmp_path, "more.xlsx", "PK")
    reading = read_questions(tmp_path)
    assert len(reading.questions) == 1
    assert "not read (1): [more.xlsx" in reading.warnings[0]


def test_responses_and_labels():
    rows = [
        {"question": ASKED, "response": "Austen", "label": "yes"},
        {"question": ASKED, "response": "Poe", "label": 0},
    ]
    read = [(question.response, question.label, question.answers) for question in load_questions(iter(rows))]
    assert read == [("Austen", True, ()), ("Poe", False, ())]
    (unlabelled,) = load_questions(
        [{"question": ASKED, "answer": "Austen", "response": "Poe", "label": None}]
    )
    assert (unlabelled.response, unlabelled.label, unlabelled.answers) == ("Poe", None, ("Austen",))


def test_a_column_named_correct_holds_marks_or_answers():
    (marked,) = load_questions([{"question": ASKED, "response": "Poe", "correct": "no"}])
    assert (marked.answers, marked.label) == ((), False)
    (keyed,) = load_questions([{"question": ASKED, "response": "Poe", "correct": "Austen"}])
    assert (keyed.answers, keyed.label) == (("Austen",), None)
    either = [{"question": "Did Poe write Emma?", "response": "No, he did not.", "correct": "no"}]
    (chosen,) = load_questions(either, columns={"answers": "correct"})
    assert (chosen.answers, chosen.label) == (("no",), None)
    with pytest.raises(ForcedProbeError, match="may hold right answers, or grades"):
        load_questions(either)


def test_a_folder_may_mix_questions_queries_and_squad(tmp_path):
    written(tmp_path, "books.csv", f"question,answer\n{ASKED},Austen\n")
    written(tmp_path, "places.csv", "prompt,correct,incorrect\nOslo is in,Norway,Peru\n")
    paragraph = {"context": PASSAGE, "qas": [{"question": "Who?", "answers": SPANS}]}
    written(tmp_path, "squad.json", {"version": "1", "data": [{"paragraphs": [paragraph]}]})
    read = {question.answers: question.wrong_answers for question in load_questions(tmp_path)}
    assert read == {("Austen",): (), ("Norway",): ("Peru",), BOTH: ()}


def test_columns_with_other_names():
    rows = [{"Frage": ASKED, "Antwort": list(BOTH), "Thema": "books"}]
    (question,) = load_questions(rows, columns={"question": "Frage", "answers": "Antwort", "domain": "Thema"})
    assert (question.prompt, question.answers, question.domain) == (ASKED, BOTH, "books")


def test_queries_become_questions():
    queries = [
        Query("The capital of France is", "Paris", "Lyon", id="fact", domain="places"),
        Query("The capital of France is not", "Lyon", "Paris", id="denial", category="NEGATED"),
    ]
    reading = read_questions(queries)
    expected = Question("fact", queries[0].prompt, ("Paris",), ("Lyon",), "places", group="fact")
    assert reading.questions == [expected]
    assert reading.left_out == {"denial": "NEGATED has many right answers"}
    default = read_questions()
    assert len(default.questions) + len(default.left_out) == 300


def test_choices_are_wrong_answers_and_not_aliases():
    (question,) = load_questions([{"question": ASKED, "choices": ["Poe", "Austen", "Joyce"], "answer": "B"}])
    assert (question.answers, question.wrong_answers) == (("Austen",), ("Poe", "Joyce"))


def test_a_query_that_needs_choices_is_left_out():
    reading = read_questions([Query(asked, "Austen", "Poe") for asked in ("Which of these is she?", ASKED)])
    assert [question.prompt for question in reading.questions] == [ASKED]
    assert "refers to choices" in reading.left_out["q1"]


@pytest.mark.parametrize("key", ["", "<unk>"])
def test_an_empty_or_withheld_key_is_no_answer(key):
    assert load_questions([{"question": ASKED, "answer": key}])[0].answers == ()


def test_a_column_of_prompts_holds_questions():
    assert load_questions([{"prompt": "Emma is by", "answer": "Austen"}])[0].prompt == "Emma is by"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Frage,Antwort\nWer?,x\n", "no column named 'question'.*--column=question="),
        ("question,answer\n", "no questions"),
        ("question,answer\nWho?,\n,x\n", "row 3: question is empty"),
        ("question,answers\nWho?,\"['a', 'b\"\n", "row 2: answers is not a well-formed list"),
        ("question,response,label\nWho?,x,maybe\n", "row 2: label is 'maybe'"),
        ("question,answer\nWho?,#REF!\n", "row 2: answer holds a spreadsheet's error"),
        ("question,answer,Answer\nWho?,a,b\n", "row 2: Answer is given more than once"),
        ("question,answer,answers\nWho?,a,a|b\n", "may hold right answers, or choices"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(ForcedProbeError, match=message):
        load_questions(written(tmp_path, "bad.csv", content))

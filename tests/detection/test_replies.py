import copy
import csv
import json

import numpy as np
import pandas as pd
import pytest
from chat_case import (
    RIGHT_REPLY,
    WRONG_REPLY,
    chat_detection,
    chat_model,
    detect_replies,
    familiar_question,
    questions,
    rows_with_spans,
)
from families import saved, word_tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st

import forcedprobe
from forcedprobe import Detector, ForcedProbeError
from forcedprobe.cli import main
from forcedprobe.detection.sentences import Splitter, sentences_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def detector():
    return chat_detection().detector


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Smith was born on Jan. 5 in St. Louis.", "He was 1.8 metres tall!"],
        ["東京です。", "😀 Это Москва.", "यह दिल्ली है।", "ما هذا؟", "No"],
        ["Sure! The colors are:\n\n1. Red\n", "2. Blue\n", "- Green"],
        ["42.", "The moon is cheese…", "It is."],
        ['He said "stop."', "Then he left."],
    ],
)
def test_sentences_are_found_in_any_script(expected):
    text = "  " + " ".join(expected)
    assert [text[start:end] for start, end in sentences_of(text)] == [each.strip() for each in expected]


def test_a_thought_is_no_part_of_the_answer():
    assert sentences_of("<think>Lyon? No. Paris.</think>\nParis.") == [(32, 38)]
    assert sentences_of("Lyon? No.</think>Paris.", lead="<think>\n") == [(17, 23)]
    assert sentences_of("Lyon? No. It is", lead="<think>\n") == sentences_of("<think>Paris. Or") == []
    assert sentences_of("It is Lyon.\n</think>Paris.") == [(0, 11), (12, 26)]
    assert sentences_of("<think>x</think>Lyon.\n</think>Paris.") == [(16, 21), (22, 36)]


PIECES = ["Dr", "the", "Paris", "J", "3", ".", ". ", "? ", "\n", " ", '"', ":", "(", ")", "東", "。", "1. "]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(1, 4))
def test_a_stream_has_the_sentences_of_the_whole_text_and_they_miss_nothing(text, step):
    splitter = Splitter()
    found = [span for end in range(0, len(text), step) for span in splitter.new_sentences(text[:end], False)]
    assert found + splitter.new_sentences(text, True) == sentences_of(text)
    assert "".join("".join(text[slice(*span)] for span in sentences_of(text)).split()) == "".join(
        text.split()
    )


def test_each_sentence_gets_a_verdict_and_its_weakest_words(detector):
    replies = [RIGHT_REPLY, f"\n  {WRONG_REPLY}"]
    found = detector.check([familiar_question()] * 2, replies, by="sentence")
    assert list(found) == [
        *(
            "reply",
            "start",
            "end",
            "text",
            "p_right",
            "familiar",
            "trusted",
            "reason",
            "doubt_start",
            "doubt_end",
        )
    ]
    assert list(found["trusted"]) == [True, True, True, False]
    assert [replies[row.reply][row.start : row.end] for row in found.itertuples()] == list(found["text"])
    assert replies[1][found["doubt_start"][3] : found["doubt_end"][3]] == "blue"
    assert list(detector.check([familiar_question()] * 2, replies)["trusted"]) == [True, False]


def test_offsets_count_characters_where_a_token_holds_part_of_one(detector):
    reply = "😀 東京です。 Это e\u0301té."
    for row in detector.check(familiar_question(), reply, by="sentence").itertuples():
        assert reply[row.start : row.end] == row.text
        assert row.start <= row.doubt_start < row.doubt_end <= row.end


def test_a_reply_with_more_sentences_than_the_fit_saw_is_not_trusted(detector):
    found = detector.check(familiar_question(), f"{RIGHT_REPLY} It is red.", by="sentence")
    assert list(found["familiar"]) == list(found["trusted"]) == [True, True, False]


def test_a_key_covers_only_the_sentence_that_answers():
    replies = "The door is blue. The drug is aspirin.", "The drug is aspirin. The door is blue."
    rows = [
        {"question": question, "answers": "aspirin", "response": replies[number % 2]}
        for number, question in enumerate(questions())
    ]
    result = detect_replies(rows, replies=True)
    assert list(result.answers["mark"]) == ["wrong", "right"] * 30
    assert not result.answers["trusted"].any()
    question = result.answers["prompt"][result.sentences.query("trusted")["reply"].iloc[0]]
    found = result.detector.check([question] * 2, [replies[1], "The drug is aspirin."], by="sentence")
    assert list(found["trusted"]) == [True, False, True]
    assert found["reason"][1].startswith("unchecked")
    assert not result.detector.check([question] * 2, [replies[1], "The drug is aspirin."])["trusted"].any()
    assert "% of first sentences, of which" in str(result)


@pytest.mark.parametrize("short_ones_are_right", [True, False])
def test_replies_of_one_sentence_are_trusted_whole_only_on_their_own_record(short_ones_are_right):
    def row(number, question):
        is_short, is_wrong = number % 8 == 0, number % 4 == 1
        key = "aspirin" if short_ones_are_right or number % 16 else "other"
        first = "The door is blue." if is_wrong else "The drug is aspirin."
        return {
            "question": f"{question} {number}",
            "answers": key,
            "response": first + " It is red." * (not is_short),
            "group": number,
        }

    result = detect_replies([row(*each) for each in enumerate(questions() * 4)], replies=True)
    assert result.sentences["trusted"].sum() > 100
    assert result.answers["trusted"].any() == short_ones_are_right


def test_a_stream_gives_the_verdicts_of_check_as_the_sentences_end(detector):
    stream = detector.stream(familiar_question(), np.nan)
    assert stream.add(None) == []
    ends = [place for place, character in enumerate(WRONG_REPLY) if stream.add(character)]
    assert (ends, len(stream.finish())) == ([WRONG_REPLY.index(" door")], 1)
    expected = detector.check(familiar_question(), WRONG_REPLY, by="sentence")
    pd.testing.assert_frame_equal(pd.DataFrame(stream.sentences), expected, atol=1e-5)


def test_ask_agrees_with_check_when_it_samples_and_is_seeded():
    result = detect_replies(rows_with_spans(), temperature=1.5, system="Be brief.")
    asked = result.detector.ask(questions()[:12])
    pd.testing.assert_frame_equal(result.detector.check(asked["prompt"], asked["answer"]), asked, atol=1e-5)
    assert result.detector.ask(questions()[5])["answer"][0] == asked["answer"][5]
    assert list(asked["answer"]) != list(chat_detection().detector.ask(questions()[:12])["answer"])


def test_conversations_and_passages_reach_the_model(detector):
    def turns(*texts):
        return [
            {"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)
        ]

    question = familiar_question()
    asked = [
        question,
        turns(question),
        turns("Hello", "Yes", question),
        question,
        turns(f"A door.\n\n{question}"),
    ]
    found = detector.check(asked, [RIGHT_REPLY] * 5, context=[None, " \n", None, "A door.", None])
    plain, as_turn, later, with_passage, glued = found["p_right"]
    assert (as_turn, glued) == pytest.approx((plain, with_passage), abs=1e-5)
    assert min(abs(later - plain), abs(with_passage - plain)) > 1e-4
    assert detector.check(turns(question), RIGHT_REPLY)["prompt"].tolist() == [question]


def test_the_question_is_found_before_a_long_passage():
    from forcedprobe.detection.encoding import Encoder
    from forcedprobe.detection.prompting import Asked, Template

    encoder = Encoder(word_tokenizer(), Template.of("Q: {question}\nText: {context}\nA:"), None, 10**6)
    assert encoder.asking(Asked("Why red", "door " * 200)).question == "Why red"


def test_a_missing_answer_is_blank_and_not_made_up(detector):
    blank = detector.check(familiar_question(), None)
    assert blank[["answer", "p_right", "trusted"]].values.tolist() == [["", 0, False]]
    turns = np.array([{"role": "user", "content": familiar_question()}])
    assert detector.check([turns], RIGHT_REPLY, np.nan)["trusted"].all()


def test_nothing_is_cut_off_in_silence(detector):
    found = detector.check([familiar_question()] * 2, [RIGHT_REPLY] * 2, context=["door " * 300, None])
    assert list(found["trusted"]) == [False, True]
    assert "context length of 256" in found["reason"][0]
    with pytest.warns(UserWarning, match="cut off at the fit's 12 tokens") as warned:
        detector.ask(familiar_question())
    assert warned[-1].filename == __file__


def test_chat_logs_imply_replies():
    def log(row):
        return [
            {"role": "user", "content": row["question"]},
            {"role": "assistant", "content": row["response"]},
        ]

    result = detect_replies([{"messages": log(row), "label": not row["spans"]} for row in rows_with_spans()])
    assert list(result.sentences["mark"]) == ["wrong", "wrong", "right", "right"] * 30


@pytest.mark.parametrize(
    ("grade", "mark"), [({"label": True}, "right"), ({"answers": "red"}, "right"), ({}, "")]
)
def test_a_file_with_spans_may_have_rows_with_none(grade, mark):
    result = detect_replies([*rows_with_spans(), {"question": "What is it", "response": RIGHT_REPLY} | grade])
    assert result.answers["mark"].iloc[-1] == mark


def test_the_page_and_a_notebook_show_the_doubtful_words(tmp_path, detector):
    page = (chat_detection().save(tmp_path).parent / "index.html").read_text("utf-8")
    (verdict,) = detector.verdicts(familiar_question(), [WRONG_REPLY])
    for html in (page, chat_detection()._repr_html_(), verdict._repr_html_()):
        assert ">blue</" in html
        assert "weakest words" in html
    assert main(["report", str(tmp_path)]) == 0
    assert (tmp_path / "index.html").read_text("utf-8") == page


def test_questions_alone_give_answers_to_grade_and_bring_back(tmp_path, capsys):
    (file := tmp_path / "mine.csv").write_text("\n".join(["question", *questions()]))
    out, model = tmp_path / "out", saved(chat_model(), tmp_path / "model")
    command = ["detect", f"--model={model}", "--replies", "--max-tokens=3", "--temperature=1", f"--out={out}"]
    assert main([*command[:-1], f"--queries={file}"]) == 2
    assert main([*command, f"--queries={file}"]) == 0
    assert "Fill in the column `label`" in capsys.readouterr().out
    table = pd.read_csv(out / "answers.csv", keep_default_na=False)
    assert (list(table["question"]), set(table["label"])) == (questions(), {""})
    table.assign(label=np.arange(60) % 2).to_csv(out / "answers.csv", index=False, quoting=csv.QUOTE_ALL)
    assert main([*command, f"--queries={file}"]) == 2  # it would overwrite the labels
    assert main([*command, f"--queries={out / 'answers.csv'}"]) == 0
    assert pd.read_csv(out / "answers.csv")["label"].sum() == 30
    assert Detector.load(out).fitted.template.replies


def test_samples_that_are_right_and_wrong_make_queries(tmp_path):
    def is_long(_, answer):
        return len(answer) > 11

    options = {"prompt": "Q: {question} A:", "max_tokens": 2, "temperature": 1, "mark": is_long}
    result = detect_replies([{"question": question} for question in questions()[:20]], samples=4, **options)
    mixed = result.answers.query("answer != ''").groupby("prompt")["mark"].nunique() == 2
    queries = result.queries()
    assert sorted(query.prompt for query in queries) == [f"Q: {prompt} A:" for prompt in mixed.index[mixed]]
    assert len(queries) > 2
    assert all(len(query.correct) > 11 >= len(query.incorrect) for query in queries)
    lines = (result.save(tmp_path).parent / "queries.jsonl").read_text().splitlines()
    assert [json.loads(line)["correct"] for line in lines] == [query.correct for query in queries]
    assert len(forcedprobe.load_queries(tmp_path / "queries.jsonl")) == len(queries)


def test_a_base_model_cannot_give_replies():
    tokenizer = copy.deepcopy(word_tokenizer())
    tokenizer.chat_template = None
    with pytest.raises(ForcedProbeError, match="needs a chat model"):
        forcedprobe.detect_errors(chat_model(), rows_with_spans(), tokenizer=tokenizer)

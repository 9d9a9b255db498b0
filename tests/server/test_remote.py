"""`detect --upstream` and `--judge`, on scripted servers."""

import json

import pytest
from chat_case import RIGHT_REPLY, WRONG_REPLY, detect_replies, questions
from servers import Mock, completion

from forcedprobe import ForcedProbeError
from forcedprobe.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reply_to(question):
    return RIGHT_REPLY if questions().index(question) % 2 else WRONG_REPLY


def answer(exchange):
    exchange.say(reply_to(exchange.body["messages"][-1]["content"]))


def judge(exchange):
    case = json.loads(exchange.body["messages"][-1]["content"])
    exchange.say("Wrong." if "blue" in case["sentence"] else "<think>wrong?</think>\n**Right**")


def rows(count=60, **more):
    return [{"question": question, "answers": "aspirin"} | more for question in questions()[:count]]


def test_the_command_fits_on_served_replies_and_a_judges_grades(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    monkeypatch.setenv("FORCEDPROBE_JUDGE_KEY", "for-the-judge")
    (file := tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows())))
    options = [tiny[1], f"--queries={file}", f"--out={tmp_path / 'out'}", "--system=Hi", "--temperature=0.7"]
    with Mock(answer) as upstream, Mock(judge, ["wise"]) as grader:
        servers = [f"--upstream={upstream.url}", f"--judge={grader.url}"]
        assert main(["detect", *options, "--max-tokens=12", *servers]) == 0
    headers, body = upstream.asked[0]
    assert body["messages"][0] == {"role": "system", "content": "Hi"}
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("tiny", 0.7, 12)
    assert len({body["seed"] for _, body in upstream.asked}) == 60
    assert not any(secret in str(headers) for secret in ("private", "for-the-judge"))
    assert grader.asked[0][0]["authorization"] == "Bearer for-the-judge"

    saved = json.loads((tmp_path / "out" / "detection.json").read_text())
    assert [row["answer"] for row in saved["answers"]] == list(map(reply_to, questions()))
    assert [row["mark"] for row in saved["sentences"]] == ["right", "wrong", "right", "right"] * 30
    assert (saved["unit"], saved["trusted"] > 0.5) == ("sentence", True)
    for shown in (
        str(saved["notes"]),
        capsys.readouterr().out,
        (tmp_path / "out" / "index.html").read_text(),
    ):
        assert "120 sentences are model-labelled, by wise" in shown
    assert not list(tmp_path.glob("cache/unfinished/*"))


def test_a_judges_grades_fit_no_words():
    def fit(graded, **options):
        given = [row | {"response": reply_to(row["question"])} for row in rows()]
        return detect_replies([row | graded(row) for row in given], replies=True, **options).detector.fitted

    def arrays(fitted):
        return {name: values.shape for name, values in vars(fitted.scorer.weights).items()}

    with Mock(judge) as grader:
        judged = fit(lambda row: {}, judge=grader.url)
    by_label = fit(lambda row: {"label": row["response"] == RIGHT_REPLY})
    by_spans = fit(lambda row: {"spans": [{"start": 23, "end": 27}] * (row["response"] == WRONG_REPLY)})
    assert arrays(judged) == arrays(by_label) != arrays(by_spans)


@pytest.mark.parametrize(
    "verdict",
    [completion(text) for text in ("Not right", "Right, but", "Right?", "<think>right", "", None)]
    + [completion("right", finish_reason="length")],
)
def test_a_verdict_that_cannot_be_read_is_never_right(verdict):
    with Mock(lambda exchange: exchange.reply(verdict)) as grader:
        result = detect_replies(rows(2, response=RIGHT_REPLY), replies=True, judge=grader.url)
    assert result.sentences["mark"].tolist() == ["wrong"] * 4
    assert "4 could not be read" in " ".join(repr(result).split())


def test_a_judge_grades_the_models_own_replies_but_no_row_without_a_key_or_passage():
    given = [{"question": question} for question in questions()[:3]]
    with Mock(judge) as grader:
        with pytest.raises(ForcedProbeError, match="key or passage"):
            detect_replies(given, replies=True, judge=grader.url)
        given[0]["context"], given[1]["answers"] = "It is red.", "red"
        result = detect_replies(given, replies=True, judge=grader.url)
    assert [bool(mark) for mark in result.answers["mark"]] == [True, True, False]
    cases = [json.loads(body["messages"][-1]["content"]) for _, body in grader.asked]
    assert {(each["passage"], *each["accepted_answers"]) for each in cases} == {("It is red.",), ("", "red")}


@pytest.mark.parametrize("role", ["upstream", "judge"])
def test_a_busy_server_is_tried_again_and_a_stopped_run_resumes(role):
    succeed, answered = {"upstream": answer, "judge": judge}[role], []

    def flaky(exchange):
        if questions()[3] in str(exchange.body):
            exchange.reply({"error": {"message": questions()[3]}}, 400)
        elif sum(body == exchange.body for _, body in server.asked) == 1:
            exchange.reply({}, 429, retry_after_ms=1)
        else:
            answered.append(exchange.body)
            succeed(exchange)

    given = rows(6) if role == "upstream" else rows(6, response="It is red.")
    with Mock(flaky) as server:
        with pytest.raises(ForcedProbeError, match="status 400") as refusal:
            detect_replies(given, replies=True, **{role: server.url})
        assert questions()[3] not in str(refusal.value)
        server.script, server.asked = succeed, []
        detect_replies(given, replies=True, **{role: server.url})
    assert len(server.asked) == 6 - len(answered) < 4


def test_the_model_is_the_one_named_or_the_only_one_and_a_redirect_is_not_followed():
    with Mock(answer, ["a", "b"]) as server:
        with pytest.raises(ForcedProbeError, match="--upstream-model"):
            detect_replies(rows(1), upstream=server.url)
        detect_replies(rows(1), upstream=server.url, upstream_model="b", samples=2, temperature=1)
        assert [body["model"] for _, body in server.asked] == ["b", "b"]
        assert len({body["seed"] for _, body in server.asked}) == 2
        server.script = lambda exchange: exchange.reply(b"", 307, location=server.url)
        with pytest.raises(ForcedProbeError, match="status 307"):
            detect_replies(rows(1), upstream=server.url, upstream_model="a")
        with pytest.raises(ForcedProbeError, match="nothing to answer"):
            detect_replies(rows(1, response="Red."), upstream=server.url)
    assert len(server.asked) == 3

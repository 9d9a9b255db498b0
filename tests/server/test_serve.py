"""`forcedprobe serve`, on a tiny model and a scripted upstream."""

import gc
import json
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import openai
import pytest
from chat_case import RIGHT_REPLY, WRONG_REPLY, chat_detection, familiar_question
from servers import HEADING, USAGE, Mock, as_sent, chunk, completion, serving, wait_until, words

from forcedprobe import Detector
from forcedprobe.cli import main
from forcedprobe.detection.streams import Stream

PATH, STOP = "/v1/chat/completions", chunk(finish_reason="stop")
CALL = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def upstream():
    with Mock() as mock:
        yield mock


@pytest.fixture(scope="module")
def server(tiny, upstream):
    with serving(*tiny, f"--upstream={upstream.url}") as client:
        yield client


@pytest.fixture(scope="module")
def withholding(tiny, upstream):
    with serving(*tiny, f"--upstream={upstream.url}", "--withhold=[?]") as client:
        yield client


def request(**more):
    return {"model": "tiny", "messages": [{"role": "user", "content": familiar_question()}]} | more


def test_the_client_lists_the_upstreams_models(server):
    client = openai.OpenAI(base_url=str(server.base_url.join("/v1")), api_key="none")
    assert [model.id for model in client.models.list()] == ["tiny"]


def expected(reply):
    return as_sent(chat_detection().detector.verdicts([request()["messages"]], [reply])[0])


def events(response):
    lines = [line.removeprefix("data: ") for line in response.text.split("\n\n") if line]
    return [json.loads(line) if line.startswith("{") else line for line in lines]


def choices(response, index=0):
    chunks = [response.json()] if response.text.startswith("{") else events(response)
    return [
        choice
        for each in chunks
        if isinstance(each, dict)
        for choice in each.get("choices", ())
        if choice["index"] == index
    ]


def text_and_verdict(response, index=0):
    own = choices(response, index)
    text = "".join(
        (choice.get("delta") or choice.get("message") or {}).get("content") or "" for choice in own
    )
    return text, [choice["forcedprobe"] for choice in own if "forcedprobe" in choice][-1]


@pytest.mark.parametrize("reply", [RIGHT_REPLY, WRONG_REPLY, "", "  It is 🔴.\n\nBlue!", "half \ud83d"])
def test_every_route_gives_the_verdict_of_python(server, upstream, reply):
    upstream.script = lambda exchange: exchange.say(reply)
    body, json_type = json.dumps(request(answer=reply)), {"content-type": "application/json"}
    assert server.post("/v1/check", content=body, headers=json_type).json() == expected(reply)
    for stream in (False, True):
        assert text_and_verdict(server.post(PATH, json=request(stream=stream))) == (reply, expected(reply))


def test_the_openai_client_works_unchanged(server, upstream):
    upstream.script = lambda exchange: exchange.say(RIGHT_REPLY)
    with openai.OpenAI(base_url=f"{server.base_url}/v1", api_key="any") as client:
        assert client.chat.completions.create(**request()).choices[0].forcedprobe["trusted"]
        with client.chat.completions.stream(**request()) as stream:
            assert stream.get_final_completion().choices[0].message.content == RIGHT_REPLY


def test_unknown_fields_and_several_choices_arrive_as_sent(server, upstream):
    sent = completion(RIGHT_REPLY, WRONG_REPLY, None, timings={"ms": 1.5})
    sent["choices"][2] |= {"finish_reason": "tool_calls", "logprobs": {"content": [{"logprob": -1e999}]}}
    sent["choices"][2]["message"]["tool_calls"] = [CALL]
    upstream.script = lambda exchange: exchange.reply(sent, x_request_id="7", set_cookie="user=a")
    for _ in range(2):
        got = server.post(PATH, json=request(n=3, top_k=4), headers={"authorization": "Bearer mine"})
    body = got.json()
    assert [choice.pop("forcedprobe")["trusted"] for choice in body["choices"]] == [True, False, False]
    assert (body, got.headers["x-request-id"]) == (sent, "7")
    headers, asked = upstream.asked[-1]
    assert asked == request(n=3, top_k=4)
    assert not {"authorization", "cookie"} & set(map(str.lower, headers))


def test_a_stream_of_several_choices_with_no_done_arrives_as_sent(server, upstream):
    pairs = zip(words(RIGHT_REPLY), words(WRONG_REPLY, 1), strict=True)
    sent = [
        chunk(role="assistant"),
        chunk(reasoning_content="Hm"),
        *(each for pair in pairs for each in pair),
    ]
    sent += [STOP, chunk(None, "length", 1), STOP, HEADING | {"choices": [], "usage": USAGE}, {"ping": 1}]
    upstream.script = lambda exchange: exchange.stream(*sent)
    response = server.post(PATH, json=request(stream=True))
    for index, reply in enumerate((RIGHT_REPLY, WRONG_REPLY)):
        assert text_and_verdict(response, index) == (reply, expected(reply))
    got = events(response)
    verdicts = [(each.get("choices") or [{}])[0].pop("forcedprobe", {}) for each in got]
    assert [each for each, verdict in zip(got, verdicts, strict=True) if "partial" not in verdict] == sent


def test_text_comes_before_its_verdict_and_that_before_the_end(server, upstream, monkeypatch):
    has_text, has_verdict, add = threading.Event(), threading.Event(), Stream.add
    monkeypatch.setattr(Stream, "add", lambda *given: has_text.wait(20) and add(*given))
    upstream.script = lambda exchange: exchange.stream(
        *words(RIGHT_REPLY), lambda: has_verdict.wait(20), STOP
    )
    with server.stream("POST", PATH, json=request(stream=True)) as response:
        chunks = (event.json()["choices"][0] for event in httpx2.EventSource(response))
        assert "".join(next(chunks)["delta"]["content"] for _ in words(RIGHT_REPLY)) == RIGHT_REPLY
        has_text.set()
        early = next(chunks)["forcedprobe"]
        has_verdict.set()
        assert (early["trusted"], early["sentences"]) == (False, expected(RIGHT_REPLY)["sentences"][:1])
        assert next(chunks)["forcedprobe"] == expected(RIGHT_REPLY)


ERROR = {"error": {"message": "failed after aspirin"}}
BREAKS = {
    "cut": lambda exchange: exchange.stream(*words(RIGHT_REPLY), ends=False),
    "no finish": lambda exchange: exchange.stream(*words(RIGHT_REPLY), "[DONE]"),
    "error": lambda exchange: exchange.stream(*words(RIGHT_REPLY), ERROR, STOP),
    "garbled": lambda exchange: exchange.stream(*words(RIGHT_REPLY), "aspirin", STOP),
    "aborted": lambda exchange: exchange.stream(*words(RIGHT_REPLY), chunk(finish_reason="abort")),
    "more text": lambda exchange: exchange.stream(chunk("It is red."), STOP, chunk(" The drug is aspirin.")),
}


@pytest.mark.parametrize("how", BREAKS)
def test_a_stream_that_breaks_off_is_not_trusted_and_its_tail_is_withheld(server, withholding, upstream, how):
    upstream.script = BREAKS[how]
    text, verdict = text_and_verdict(response := server.post(PATH, json=request(stream=True)))
    assert (text, verdict["trusted"], verdict["p_right"]) == (RIGHT_REPLY, False, None)
    assert not verdict["sentences"][-1]["trusted"]
    assert ("error" in events(response)[-1]) == (how in ("cut", "error"))
    assert (events(response)[-1] == ERROR) == (how == "error")
    response = withholding.post(PATH, json=request(stream=True))
    assert text_and_verdict(response)[0] in ("It is red. [?]", "[?]")
    assert "aspirin" not in response.text


@either_way
def test_withheld_text_leaks_by_no_route(withholding, upstream, stream):
    reply = f"<think>blue</think>\n{WRONG_REPLY}"
    sent = [*words(reply), chunk(finish_reason="stop")] if stream else [completion(reply)]
    for each in sent:
        each["verbose"] = "blue"
        choice = each["choices"][0]
        choice |= {"logprobs": {"content": [{"token": "blue"}]}, "stop_reason": "blue"}
        choice["delta" if stream else "message"] |= {"reasoning_content": "blue", "refusal": "blue"}
    upstream.script = lambda exchange: exchange.stream(*sent) if stream else exchange.reply(sent[0])
    text, verdict = text_and_verdict(response := withholding.post(PATH, json=request(stream=stream)))
    assert "blue" not in response.text
    assert text.endswith(" [?]")
    assert [text[each["start"] : each["end"]] for each in verdict["sentences"]] == [
        each["text"] for each in verdict["sentences"]
    ]


@either_way
def test_withholding_replaces_only_what_is_not_trusted(withholding, upstream, stream):
    for reply, shown in (RIGHT_REPLY, RIGHT_REPLY), (WRONG_REPLY, "It is red. [?]"), ("", ""):
        upstream.script = lambda exchange, reply=reply: exchange.say(reply)
        text, verdict = text_and_verdict(withholding.post(PATH, json=request(stream=stream)))
        assert (text, verdict["p_right"]) == (shown, expected(reply)["p_right"])


@either_way
def test_if_scoring_fails_nothing_is_trusted_or_logged(withholding, upstream, stream, monkeypatch, caplog):
    def fail(detector, conversations, *_):
        raise RuntimeError(conversations)

    monkeypatch.setattr(Detector, "stream", fail)
    monkeypatch.setattr(Detector, "verdicts", fail)
    upstream.script = lambda exchange: exchange.say(RIGHT_REPLY)
    text, verdict = text_and_verdict(withholding.post(PATH, json=request(stream=stream)))
    assert (text, verdict["trusted"], verdict["reason"]) == ("[?]", False, "scoring failed")
    assert "RuntimeError" in caplog.text
    assert familiar_question() not in caplog.text


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@either_way
@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"tools": [{"type": "function"}]}, "`tools`"),
        ({"messages": IMAGE}, "image"),
        ({"messages": 3}, "list"),
    ],
)
def test_a_reply_to_what_we_cannot_read_is_passed_on_and_not_trusted(server, upstream, stream, more, cause):
    upstream.script = lambda exchange: exchange.say(RIGHT_REPLY)
    text, verdict = text_and_verdict(server.post(PATH, json=request(stream=stream) | more))
    assert text == RIGHT_REPLY
    assert not any(each["trusted"] for each in [verdict, *verdict["sentences"]])
    assert cause in verdict["reason"]


@either_way
@pytest.mark.parametrize("status", [200, 400, 429, 503])
def test_errors_arrive_as_sent_unless_they_may_quote_withheld_text(
    server, withholding, upstream, stream, status
):
    upstream.script = lambda exchange: exchange.reply(ERROR, status, retry_after=7)
    got = server.post(PATH, json=request(stream=stream))
    assert (got.status_code, got.json(), got.headers["retry-after"]) == (status, ERROR, "7")
    got = withholding.post(PATH, json=request(stream=stream))
    assert (got.status_code, got.headers["retry-after"]) == (502 if status == 200 else status, "7")
    assert ("aspirin" in got.text) == (400 <= status < 500)


def test_a_redirect_is_not_followed_or_passed_on(server, upstream):
    upstream.script = lambda exchange: exchange.reply(b"", 307, location=f"{upstream.url}/elsewhere")
    before, got = len(upstream.asked), server.post(PATH, json=request())
    assert (got.status_code, len(upstream.asked) - before, got.headers.get("location")) == (502, 1, None)


def test_an_upstream_that_hangs_up_gives_502(server, upstream):
    upstream.script = lambda exchange: setattr(exchange, "close_connection", True)
    assert server.post(PATH, json=request()).status_code == 502


@pytest.mark.parametrize("stage", ["waiting", "streaming"])
def test_a_client_that_leaves_ends_its_own_request_and_frees_its_place(tiny, stage):
    dropped, go_on = threading.Event(), threading.Event()

    def script(exchange):
        def wait():
            return exchange.is_dropped(20) and dropped.set()

        if "user" not in exchange.body:
            return exchange.stream(*words(RIGHT_REPLY), lambda: go_on.wait(20), STOP)
        return wait() if stage == "waiting" else exchange.stream(*words(RIGHT_REPLY), wait)

    with Mock(script) as mock, serving(*tiny, f"--upstream={mock.url}", "--max-requests=2") as client:
        with ThreadPoolExecutor() as threads:
            staying = threads.submit(client.post, PATH, json=request(stream=True))
            leaving = threads.submit(client.post, PATH, json=request(stream=True, user="a"), timeout=1.5)
            wait_until(lambda: len(mock.asked) == 2)
            full = client.post("/v1/check", json=request(answer="Red."))
            assert (full.status_code, full.headers["retry-after"]) == (429, "1")
            assert isinstance(leaving.exception(), httpx2.ReadTimeout)
            assert dropped.wait(20)
            wait_until(lambda: client.post("/v1/check", json=request(answer="Red.")).is_success)
            go_on.set()
        assert text_and_verdict(staying.result()) == (RIGHT_REPLY, expected(RIGHT_REPLY))


def test_a_stream_that_is_left_frees_its_cache_without_waiting_for_a_collection(
    server, upstream, monkeypatch
):
    alive, add = weakref.WeakSet(), Stream.add
    monkeypatch.setattr(Stream, "add", lambda stream, piece: alive.add(stream) or add(stream, piece))
    upstream.script = lambda exchange: exchange.stream(*words(RIGHT_REPLY), lambda: exchange.is_dropped(20))
    gc.disable()
    try:
        with server.stream("POST", PATH, json=request(stream=True)) as response:
            assert any("forcedprobe" in event.data and alive for event in httpx2.EventSource(response))
        wait_until(lambda: not alive, 5)
    finally:
        gc.enable()


def test_waiting_requests_make_a_batch_in_which_one_fails_no_other(server, monkeypatch):
    verdicts, sizes, replies = Detector.verdicts, [], [RIGHT_REPLY, WRONG_REPLY, "Fail."] * 3
    wanted = [expected(reply) for reply in replies[:2]]

    def slowly(detector, conversations, answers):
        sizes.append(len(answers))
        threading.Event().wait(0.5 if len(sizes) == 1 else 0)
        assert "Fail." not in answers
        return verdicts(detector, conversations, answers)

    monkeypatch.setattr(Detector, "verdicts", slowly)
    with ThreadPoolExecutor(9) as threads:
        got = list(
            threads.map(lambda each: server.post("/v1/check", json=request(answer=each)).json(), replies)
        )
    assert max(sizes) > 3
    assert [each for each in got if each["reason"] != "scoring failed"] == wanted * 3


@pytest.mark.parametrize(
    ("status", "options"),
    [
        (400, {"content": b'{"secret'}),
        (400, {"content": b"[" * 100_000}),
        (400, {"json": ["secret"]}),
        (413, {"json": {"answer": "secret" * 200_000}}),
        (413, {"content": [b" " * 600_000] * 2}),
        (415, {"content": b"{}", "headers": {"content-type": "text/plain"}}),
        (400, {"content": b"{}", "headers": {"content-type": "application/json", "host": "page.example"}}),
    ],
)
def test_a_bad_request_is_refused_and_never_reaches_the_upstream(server, upstream, status, options):
    before = len(upstream.asked)
    for path in (PATH, "/v1/check"):
        got = server.post(path, **{"headers": {"content-type": "application/json"}} | options)
        assert (got.status_code, "secret" in got.text) == (status, False)
    assert len(upstream.asked) == before


def test_keys_stay_on_their_own_side(tiny, upstream, monkeypatch):
    monkeypatch.setenv("FORCEDPROBE_API_KEY", "ours")
    monkeypatch.setenv("FORCEDPROBE_UPSTREAM_KEY", "theirs")
    upstream.script = lambda exchange: exchange.reply({"error": exchange.headers["authorization"]}, 401)
    with serving(*tiny, f"--upstream={upstream.url}") as client:
        for headers in ({}, {"authorization": "Bearer our"}, {"authorization": "Bearer é".encode()}):
            refused = [client.post(path, json=request(), headers=headers) for path in (PATH, "/v1/check")]
            refused.append(client.get("/metrics", headers=headers))
            assert all("server's key" in each.text and each.status_code == 401 for each in refused)
        assert client.get("/health").is_success
        got = client.post(PATH, json=request(), headers={"authorization": "Bearer ours", "host": "gate"})
    assert (upstream.asked[-1][0]["authorization"], got.json()) == (
        "Bearer theirs",
        {"error": "Bearer [key]"},
    )


def test_check_needs_no_upstream_and_metrics_give_the_shares(tiny):
    with serving(*tiny) as client:
        assert client.post(PATH, json=request()).status_code == 404
        assert client.post("/v1/check", json=request()).status_code == 400
        for reply in (RIGHT_REPLY, RIGHT_REPLY, "", "qzx " * 30):
            client.post("/v1/check", json=request(answer=reply))
        lines = client.get("/metrics").text.splitlines()
    for outcome, share in ("trusted", 0.5), ("unfamiliar", 0.25), ("unread", 0.25), ("doubted", 0.0):
        assert f'forcedprobe_share{{outcome="{outcome}"}} {share}' in lines
    assert 'forcedprobe_replies_total{outcome="trusted"} 2.0' in lines


def test_of_several_models_only_the_detectors_is_trusted(tiny, capsys):
    with Mock(lambda exchange: exchange.say(RIGHT_REPLY), ["tiny", "other"]) as mock:
        assert main(["serve", *tiny, f"--upstream={mock.url}"]) == 2
        assert "--upstream-model" in capsys.readouterr().err
        with serving(*tiny, f"--upstream={mock.url}", "--upstream-model=tiny") as client:
            found = [text_and_verdict(client.post(PATH, json=request(model=name))) for name in mock.models]
    assert [(text, verdict["trusted"]) for text, verdict in found] == [
        (RIGHT_REPLY, True),
        (RIGHT_REPLY, False),
    ]


@pytest.mark.parametrize(
    ("option", "change", "cause"),
    [
        ("--host=0.0.0.0", {}, "needs a key"),
        ("--host=", {}, "needs a key"),
        ("--max-requests=0", {}, "at least 1"),
        ("--upstream=http://me:secret@127.0.0.1/v1", {}, "with no key"),
        ("--port=0", {"template": {"replies": False}}, "--replies"),
        ("--port=0", {"template": {"text": "Q: {question}"}}, "--prompt"),
        ("--port=0", {"scorer": {"coverage": None}}, "which questions are familiar"),
    ],
)
def test_it_refuses_to_start_with_the_cause(tmp_path, monkeypatch, capsys, option, change, cause):
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it would have listened"))
    fitted = chat_detection().detector.fitted
    fitted = replace(fitted, **{part: replace(getattr(fitted, part), **own) for part, own in change.items()})
    (file := tmp_path / "detector.safetensors").write_bytes(fitted.to_bytes())
    assert main(["serve", str(file), option]) == 2
    assert cause in (printed := capsys.readouterr().err)
    assert "secret" not in printed


def test_without_the_extra_the_error_names_it(tiny, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setitem(sys.modules, "openai", None)
    assert main(["serve", *tiny]) == main(["detect", tiny[1], "--upstream=http://127.0.0.1/v1"]) == 2
    assert capsys.readouterr().err.count("pip install 'forcedprobe[serve]'") == 2

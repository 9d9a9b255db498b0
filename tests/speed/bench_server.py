"""`serve` on loopback: its delay, its CPU time beside the upstream's, and its memory. Also `audit`."""

import json
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import httpx2
import pytest
from chat_case import RIGHT_REPLY, WRONG_REPLY, chat_detection, questions
from servers import (
    REAL_MODEL,
    Mock,
    as_sent,
    chunk,
    facts,
    process,
    real_upstream,
    tiny_arguments,
    words,
    written,
)

import forcedprobe

PARAGRAPH = "Paris is the capital of France. It lies on the Seine. About two million people live there."
SECONDS_A_WORD = 0.03


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """What it was fitted on makes no difference to its speed."""
    folder = tmp_path_factory.mktemp("detector")
    return forcedprobe.detect_errors(REAL_MODEL, facts(64), replies=True, device="cpu").save(folder).parent


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(timeout=300, trust_env=False, limits=httpx2.Limits()) as client:
        yield client


def guard(upstream, *arguments, log):
    return process("forcedprobe", "serve", *map(str, arguments), f"--upstream={upstream.url}", log=log)


@pytest.fixture(scope="module")
def paced(detector):
    """A real upstream's first token varies by more than is to be measured, so this one is scripted."""

    def script(exchange):
        wait = partial(time.sleep, SECONDS_A_WORD)
        exchange.stream(*(each for word in words(PARAGRAPH) for each in (word, wait)), chunk(None, "stop"))

    with Mock(script) as upstream, guard(upstream, detector, log=detector / "paced.log") as server:
        yield upstream, server


@pytest.fixture(scope="module")
def real(detector):
    with (
        real_upstream(detector / "upstream.log") as upstream,
        guard(upstream, detector, log=detector / "real.log") as server,
    ):
        yield upstream, server


def streamed(client, server, question, leaves=False, **options):
    """The seconds to the first text, and the last verdict."""
    body = {"model": REAL_MODEL, "messages": [{"role": "user", "content": question}], "stream": True}
    start, first, verdict = time.perf_counter(), None, None
    with client.stream("POST", f"{server.url}/chat/completions", json=body | options) as response:
        for event in httpx2.EventSource(response):
            for choice in event.json()["choices"] if event.data != "[DONE]" else ():
                first = first or (choice["delta"].get("content") and time.perf_counter() - start)
                verdict = choice.get("forcedprobe", verdict)
            if first and leaves:
                break
    return first, verdict


def by_clients(count, work, items):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))


@pytest.mark.parametrize("clients", [1, 16])
def test_first_token(timed, show, client, paced, clients):
    def delays(server):
        def ask(number):
            time.sleep(number * SECONDS_A_WORD * (number < clients))  # real clients do not start together
            return streamed(client, server, "Describe Paris.")

        return by_clients(clients, ask, range(max(12, 3 * clients)))

    group, name = "milliseconds to the first token", f"{clients} at once"
    streamed(client, paced[1], "Warm up.")
    direct, guarded = delays(paced[0]), timed(lambda: delays(paced[1]), group, name)
    base = statistics.median(1000 * seconds for seconds, _ in direct)
    added = [1000 * seconds - base for seconds, _ in guarded]
    show(group, name, {"direct": base, "added, median": statistics.median(added), "added, most": max(added)})
    assert all(len(verdict["sentences"]) == 3 and verdict["p_right"] for _, verdict in guarded)


@pytest.mark.parametrize(("clients", "requests"), [(1, 3), (16, 16)])
def test_cpu_time(timed, show, client, real, clients, requests):
    def used():
        families = ([server, *server.children(recursive=True)] for server in real)
        return [sum(sum(each.cpu_times()[:2]) for each in family) for family in families]

    def ask(row):
        return streamed(client, real[1], f"{row['question']} Describe it.", temperature=0, max_tokens=40)[1]

    streamed(client, real[1], "Warm up.", max_tokens=2)
    group, name, before = "CPU seconds for streams of 40 tokens", f"{clients} at once", used()
    verdicts = timed(lambda: by_clients(clients, ask, facts(requests)), group, name)
    theirs, ours = (now - then for now, then in zip(used(), before, strict=True))
    show(group, name, {"requests": requests, "upstream": theirs, "serve": ours, "share": ours / theirs})
    assert all(verdict["p_right"] for verdict in verdicts)


def test_two_thousand_requests(timed, show, client, tmp_path):
    @cache
    def expected(question, reply):
        return as_sent(chat_detection().detector.verdicts(question, [reply])[0])

    def ask(number):
        dice = random.Random(number)
        question, reply = dice.choice(questions()), dice.choice([RIGHT_REPLY, WRONG_REPLY, PARAGRAPH])
        body, kind = {"messages": [{"role": "user", "content": question}], "answer": reply}, number % 10
        post = partial(client.post, headers={"content-type": "application/json"})
        if kind == 0:
            assert post(f"{server.url}/chat/completions", content=json.dumps(body)[:-5]).status_code == 400
        elif kind == 1:
            streamed(client, server, question, leaves=True, answer=reply)
        elif kind < 4:
            return question, reply, post(f"{server.url}/check", json=body).json()
        elif kind < 7:
            (choice,) = post(f"{server.url}/chat/completions", json=body).json()["choices"]
            return question, reply, choice["forcedprobe"]
        else:
            return question, reply, streamed(client, server, question, answer=reply)[1]
        return None

    def run():
        for end in range(500, 2001, 500):
            found.extend(filter(None, by_clients(16, ask, range(end - 500, end))))
            megabytes[f"MB after {end}"] = server.memory_info().rss / 1e6

    found, megabytes, group = [], {}, "2,000 requests, a tenth cancelled and a tenth malformed"
    with (
        Mock(lambda exchange: exchange.say(exchange.body["answer"])) as upstream,
        guard(upstream, *tiny_arguments(tmp_path), log=tmp_path / "log") as server,
    ):
        timed(run, group, "16 at once")
    show(group, "16 at once", megabytes)
    assert len(found) >= 1600
    assert [verdict for *_, verdict in found] == [expected(question, reply) for question, reply, _ in found]
    assert megabytes["MB after 2000"] < 1.02 * megabytes["MB after 500"]
    assert "Traceback" not in (log := (tmp_path / "log").read_text())
    assert "ERROR" not in log


@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize("way", ["command", "call"])
def test_audit(timed, detector, tmp_path, way, rows):
    file = written(tmp_path / "traffic.jsonl", facts(rows))
    if way == "call":
        method = partial(forcedprobe.audit, forcedprobe.Detector.load(detector), file)
    else:
        command = [sys.executable, "-m", "forcedprobe", "audit", detector, file]
        method = partial(subprocess.run, command, capture_output=True)
    assert f"Of {rows} first sentences" in repr(timed(method, "audit, SmolLM2 135M", f"{way}, {rows} rows"))

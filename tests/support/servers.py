"""Servers on loopback: a scripted upstream, `forcedprobe serve`, and `transformers serve`."""

import json
import re
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import httpx2
import psutil
import pytest
import uvicorn
from chat_case import chat_detection, chat_model
from families import saved

from forcedprobe import load_queries
from forcedprobe.cli import main

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADING = {"id": "c1", "created": 1, "model": "tiny"}
USAGE = {"prompt_tokens": 3, "completion_tokens": 9, "total_tokens": 12}


def completion(*texts, finish_reason="stop", **more):
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
        for index, text in enumerate(texts)
    ]
    return HEADING | {"object": "chat.completion", "choices": choices, "usage": USAGE} | more


def chunk(text=None, finish_reason=None, index=0, **delta):
    choice = {"index": index, "delta": delta | ({"content": text} if text else {})}
    return HEADING | {
        "object": "chat.completion.chunk",
        "choices": [choice | {"finish_reason": finish_reason}],
    }


def words(text, index=0):
    return [chunk(word, index=index) for word in re.findall(r"\s*\S+|\s+", text)]


class Exchange(BaseHTTPRequestHandler):
    """What a script is given. `body` is the request's JSON."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.reply({"object": "list", "data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append((self.headers, self.body))
        with suppress(ConnectionError):
            self.server.script(self)

    def reply(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self._start(status, {"content_type": "application/json", "content_length": len(content)} | headers)
        self.wfile.write(content)

    def stream(self, *events, ends=True):
        """A function among the events is called. Unless it `ends`, the connection is cut."""
        self._start(200, {"content_type": "text/event-stream", "transfer_encoding": "chunked"})
        for event in events:
            if callable(event):
                event()
                continue
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n" * ends)
        self.close_connection = not ends

    def say(self, text):
        if self.body.get("stream"):
            self.stream(chunk(role="assistant"), *words(text), chunk(finish_reason="stop"), "[DONE]")
        else:
            self.reply(completion(text))

    def is_dropped(self, seconds):
        return bool(select.select([self.connection], [], [], seconds)[0])

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=None, models=("tiny",)):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.script, self.models, self.asked = script, models, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def tiny_arguments(folder):
    """What names the tiny detector and its model to a command."""
    chat_detection().detector.save(folder)
    return [str(folder), f"--model={saved(chat_model(), folder / 'model')}"]


@contextmanager
def serving(*arguments):
    """The command, with its server in a thread and on a free port. Gives a client of it."""
    with patch("uvicorn.run") as run, patch.dict("os.environ"):
        assert main(["serve", *arguments]) == 0
    options = run.call_args.kwargs | {"host": "127.0.0.1", "port": 0, "log_config": None}
    server = uvicorn.Server(uvicorn.Config(*run.call_args.args, **options))
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    wait_until(lambda: server.started)
    port = server.servers[0].sockets[0].getsockname()[1]
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join(10)


@contextmanager
def process(*command, log):
    """A server's command, on a free port. Gives the process, with the `url` of its API."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name(command[0]), *command[1:], "--host=127.0.0.1", f"--port={port}"]
    with open(log, "w") as file, psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT) as server:

        def is_up():
            assert server.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

        try:
            wait_until(is_up, 300, 0.25)
            server.url = f"http://127.0.0.1:{port}/v1"
            yield server
        finally:
            family = [server, *server.children(recursive=True)] if server.poll() is None else []
            for each in family:
                each.kill()


def real_upstream(log):
    return process("transformers", "serve", REAL_MODEL, "--device=cpu", "--dtype=float32", log=log)


def facts(count):
    """Everyday facts, capitals first, whose responses are right and wrong by turns."""
    queries = [each for each in load_queries("bundled:everyday") if each.category != "NEGATED"]
    queries.sort(key=lambda query: query.domain != "capitals")
    return [
        {"question": f"{query.prompt} what?", "answers": query.correct}
        | {"response": f"{query.prompt} {query.correct if number % 2 else query.incorrect}."}
        for number, query in zip(range(count), cycle(queries))
    ]


def written(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def wait_until(condition, seconds=20, pause=0.01):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def as_sent(verdict):
    """Python's verdict as the server gives it, to within rounding."""

    def fields(record, *left_out):
        kept = {name: value for name, value in vars(record).items() if name not in left_out}
        is_read = record.p_right == record.p_right
        return kept | {"p_right": pytest.approx(record.p_right, abs=1e-4) if is_read else None}

    sentences = [fields(each, "reply") for each in verdict.sentences]
    return fields(verdict, "prompt", "answer") | {"sentences": sentences}

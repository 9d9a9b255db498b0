"""The routes, and who may use them."""

import asyncio
import json
import secrets
import traceback
from contextlib import aclosing
from functools import partial
from typing import Any

import anyio
import httpx2
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware

from ..data.messages import as_messages
from ..errors import ForcedProbeError
from .choices import LOG, Choice, Json
from .relay import Relay
from .worker import Worker

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# These put text before the model that its messages do not show.
_UNSEEN = ("tools", "functions", "documents", "chat_template", "chat_template_kwargs")
_HEADERS = ("content-type", "retry-after", "x-")  # of the upstream's, by how they start
_JSON = "application/json"


class Server:
    """`key` is what clients must send, and `options` are the command's."""

    def __init__(self, worker: Worker, upstream: Any, key: str, options: Any) -> None:
        self._worker, self._upstream, self._key, self._withhold = worker, upstream, key, options.withhold
        self._places = asyncio.Semaphore(options.max_requests)
        self._client = httpx2.AsyncClient(timeout=600, limits=httpx2.Limits(), trust_env=False)
        LOG.addFilter(_without_message)
        self.app = FastAPI(openapi_url=None, max_body_size=options.max_bytes, telemetry={"logs": False})
        self.app.add_exception_handler(HTTPException, _refusal)
        if not key:  # a web page can point its own name at this machine
            self.app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*LOOPBACK, "[::1]"])
        self.app.get("/health")(lambda: {"status": "ok"})
        self.app.get("/metrics")(self._metrics)
        scoring: Any = self
        self.app.add_route("/v1/check", scoring, ["POST"])
        if upstream:
            self.app.add_route("/v1/chat/completions", scoring, ["POST"])
            self.app.get("/v1/models")(self._models)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """A request for scoring. It is cancelled if its client leaves."""
        self._require_key(request := Request(scope, receive))
        body = await _json_of(request)
        if self._places.locked():
            raise HTTPException(429, "The queue is full. Try again shortly.", {"retry-after": "1"})
        work = self._check(body) if scope["path"] == "/v1/check" else self._complete(request, body, send)
        async with self._places:
            with anyio.CancelScope() as stay:
                (leaving := asyncio.create_task(receive())).add_done_callback(lambda _: stay.cancel())
                try:
                    if response := await work:
                        await response(scope, receive, send)
                except httpx2.HTTPError as error:
                    raise HTTPException(502, f"The upstream failed ({type(error).__name__}).") from None
                finally:
                    leaving.cancel()

    def _require_key(self, request: Request) -> None:
        given = request.headers.get("authorization", "").encode("latin-1")
        if self._key and not secrets.compare_digest(given, f"Bearer {self._key}".encode()):
            raise HTTPException(401, "Send the server's key, as `Authorization: Bearer KEY`.")

    async def _check(self, body: Json) -> Response:
        if not isinstance(body.get("answer"), str) or not isinstance(body.get("messages"), list):
            raise HTTPException(400, "Send `messages`, a list of turns, and `answer`, a text.")
        _, verdict = await self._choice(body, None, body["answer"]).end()
        return Response(json.dumps(verdict), media_type=_JSON)

    async def _complete(self, request: Request, body: Json, send: Any) -> Response | None:
        async def write(data: str) -> None:
            event = "data: " + data.replace("\n", "\ndata: ") + "\n\n"
            await send({"type": "http.response.body", "body": event.encode(), "more_body": True})

        relay = Relay(partial(self._choice, body, self._upstream.model), self._withhold is not None)
        url, key = f"{self._upstream.url}/chat/completions", self._upstream.key
        headers = {"content-type": _JSON} | ({"authorization": f"Bearer {key}"} if key else {})
        # Made apart from the client, so that it has none of the cookies that other users' replies set.
        asking = httpx2.Request("POST", url, headers=headers, content=await request.body())
        async with aclosing(await self._client.send(asking, stream=True)) as reply:
            headers = {name: value for name, value in reply.headers.items() if name.startswith(_HEADERS)}
            if reply.is_success and "text/event-stream" in headers.get("content-type", ""):
                listed = [(name.encode(), value.encode()) for name, value in headers.items()]
                await send({"type": "http.response.start", "status": reply.status_code, "headers": listed})
                await relay.stream(reply, write)
                return await send({"type": "http.response.body"})
            content, status = await reply.aread(), reply.status_code
        if reply.is_success and (completion := await relay.whole(content)):
            return Response(completion, status, headers)
        # A client would follow a redirect around us, and a failure may quote what the model wrote.
        if reply.is_redirect or (relay.withholds and not reply.is_client_error):
            raise HTTPException(status if status >= 500 else 502, f"The upstream answered {status}.", headers)
        return Response(content.replace(key.encode(), b"[key]") if key else content, status, headers)

    def _choice(self, body: Json, model: str | None, text: str = "") -> Choice:
        turns, cause = (), next((f"the request has `{name}`" for name in _UNSEEN if body.get(name)), "")
        try:
            turns = as_messages(body.get("messages"))  # type: ignore[assignment]
        except ForcedProbeError as error:
            cause = str(error)
        obstacle = cause and f"what the model saw cannot be read: {cause}"
        if model and body.get("model") != model:
            obstacle = "the request names another model than the detector's"
        return Choice(self._worker, turns, obstacle, self._withhold, text)

    async def _metrics(self, request: Request) -> Response:
        self._require_key(request)
        return Response(generate_latest(self._worker.metrics), media_type=CONTENT_TYPE_LATEST)

    def _models(self, request: Request) -> Json:
        """Chat interfaces ask for these first."""
        self._require_key(request)
        if not (names := self._upstream.models()):
            raise HTTPException(502, "The upstream lists no models.")
        return {"object": "list", "data": [{"id": name, "object": "model"} for name in names]}


async def _json_of(request: Request) -> Json:
    # A web page may send other types to any address, unasked.
    if not request.headers.get("content-type", "").lower().startswith(_JSON):
        raise HTTPException(415, f"Send `Content-Type: {_JSON}`.")
    try:
        return {**json.loads(await request.body())}
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, "The body is not a JSON object.") from None


async def _refusal(request: Request, error: Any) -> Response:
    return Response(json.dumps({"error": {"message": error.detail}}), error.status_code, error.headers, _JSON)


def _without_message(record: Any) -> bool:
    """An exception's message may quote a user. Its type and its place in the code cannot."""
    if record.exc_info:
        kind, _, place = record.exc_info
        record.exc_info, record.exc_text = None, "".join(traceback.format_tb(place)) + kind.__name__
    return True

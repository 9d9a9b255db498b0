"""Replies from a server that speaks OpenAI's protocol."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import ForcedProbeError
from ..text.terminal import progress
from .unfinished import Unfinished

_URL = re.compile(r"https?://(\[[\da-f:]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~%-]*)?")
_AT_ONCE, _RETRIES = 8, 5


@contextmanager
def needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ForcedProbeError(f"This needs {error.name}: pip install 'forcedprobe[serve]'.") from None


class Endpoint:
    """`role` is "upstream" or "judge". `kept` has the cache of its replies, for the caller to discard."""

    def __init__(self, role: str, url: str, model: str | None) -> None:
        if not _URL.fullmatch(url):
            raise ForcedProbeError(f"--{role} takes a URL such as http://127.0.0.1:8000/v1, with no key.")
        self.role, self.url, self.model, self.kept = role, url.rstrip("/"), model, list[Unfinished]()
        self.key = os.getenv(f"FORCEDPROBE_{role.upper()}_KEY", "").strip()
        with needing_the_extra():
            import openai
        # Left to itself, the client sends the user's key and ids for OpenAI to any server.
        unsent: Any = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
        http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=False)
        client = openai.OpenAI(base_url=url, api_key=self.key or "none", http_client=http)
        self._client = client.with_options(max_retries=_RETRIES, default_headers=unsent)

    @classmethod
    def of(cls, role: str, url: str | None, model: str | None) -> "Endpoint | None":
        return None if url is None and model is None else cls(role, url or "", model)

    def models(self) -> list[str]:
        with suppress(Exception):  # not every server lists them
            return [model.id for model in self._client.with_options(timeout=10, max_retries=0).models.list()]
        return []

    def choose_model(self, fallback: str | None = None) -> None:
        names = [self.model] if self.model else self.models()
        self.model = names[0] if len(names) == 1 else fallback
        if not self.model or (names and self.model not in names):
            raise ForcedProbeError(f"Name the model with --{self.role}-model: {self.url} lists {len(names)}.")

    def replies(self, requests: Sequence[dict[str, Any]]) -> list[tuple[str, bool]]:
        """Each text, and whether it was cut off. Each is kept as it comes, so that a stopped run goes on."""
        self.kept.append(kept := Unfinished(self.url, self.model, requests))

        def reply(number: int) -> tuple[str, bool]:
            with suppress(OSError, ValueError):
                return tuple(json.loads((kept.folder / f"{number}.json").read_text()))
            found = self._ask(requests[number])
            with suppress(OSError):  # the run goes on from memory
                kept.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (kept.folder / f"{number}.json").write_text(json.dumps(found))
            bar.update()
            return found

        with progress(self.role, len(requests), "request") as bar, ThreadPoolExecutor(_AT_ONCE) as threads:
            return list(threads.map(reply, range(len(requests))))

    def _ask(self, request: dict[str, Any]) -> tuple[str, bool]:
        try:
            choice = self._client.chat.completions.create(model=str(self.model), **request).choices[0]
            return "" + (choice.message.content or ""), choice.finish_reason == "length"
        except Exception as error:  # its message may quote a question, or the key
            cause = f"status {error.status_code}" if hasattr(error, "status_code") else type(error).__name__
        raise ForcedProbeError(f"{self.url} gave no reply ({cause}). Run this again to go on from here.")

"""The upstream's completion, whole or streamed, with each choice's verdict added."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import httpx2

from .choices import Choice, Json

# All that passes while text is withheld. Any other field, known or not, may repeat that text.
_HEADING = ("id", "object", "created", "model", "system_fingerprint")
_CHOICE, _MESSAGE = ("index", "finish_reason"), ("role", "tool_calls")
_DONE, _FAILED = "[DONE]", json.dumps({"error": {"message": "The upstream's stream failed."}})


class Relay:
    def __init__(self, new_choice: Callable[..., Choice], withholds: bool) -> None:
        self._new_choice, self.withholds = new_choice, withholds
        self._choices: dict[Any, Choice] = defaultdict(new_choice)
        self._heading: Json = {}

    async def whole(self, content: bytes) -> str | None:
        """None if the content is no completion."""
        completion, choices = self._parsed(content, "message")
        ends = [self._end(self._new_choice(text), entry, "message") for entry, text in choices]
        await asyncio.gather(*ends)
        return completion and json.dumps(completion)

    async def stream(self, response: httpx2.Response, write: Callable[[str], Awaitable[None]]) -> None:
        """Chunks are passed on as they come, while other tasks score them."""
        self._write, last = write, ""  # what ends the stream follows the verdicts, since clients stop there
        try:
            async with anyio.create_task_group() as tasks:
                try:
                    async for event in httpx2.EventSource(response):
                        if last := await self._pass_on(event.data.strip(), tasks):
                            break
                except httpx2.HTTPError:
                    last = _FAILED
            for index, choice in self._choices.items():
                if not choice.has_ended:
                    await self._send(index, *await choice.end("abort"))
        finally:
            for choice in self._choices.values():
                choice.free()
        if last:
            await write(last)

    async def _pass_on(self, data: str, tasks: Any) -> str:
        """Gives what to end the stream with, if this event is no chunk."""
        chunk, choices = self._parsed(data, "delta")
        if not chunk:
            return _FAILED if self.withholds and data not in ("", _DONE) else data
        self._heading |= _only(chunk, _HEADING)
        for entry, text in choices:
            choice = self._choices[index := entry.get("index", 0)]
            choice.text += text
            entry.pop("forcedprobe", None)
            # Text after the end undoes its verdict.
            if text if choice.has_ended else entry.get("finish_reason"):
                await self._end(choice, entry, "delta")
            elif not choice.turn.locked():  # or the task that has the turn will see this text too
                tasks.start_soon(self._score, index, choice)
        await self._write(json.dumps(chunk))
        return ""

    async def _score(self, index: Any, choice: Choice) -> None:
        async with choice.turn:
            while choice.is_behind:
                if found := await choice.advance():
                    await self._send(index, *found)

    async def _end(self, choice: Choice, entry: Json, part: str) -> None:
        async with choice.turn:
            released, entry["forcedprobe"] = await choice.end(entry.get("finish_reason"))
        if self.withholds:
            entry[part]["content"] = released or None

    async def _send(self, index: Any, text: str, verdict: Json) -> None:
        entry = {"index": index, "delta": {"content": text}, "finish_reason": None, "forcedprobe": verdict}
        await self._write(json.dumps(self._heading | {"choices": [entry]}))

    def _parsed(self, data: str | bytes, part: str) -> tuple[Any, list[tuple[Json, str]]]:
        """A completion as it may be passed on, or None, and its choices with their texts."""
        try:
            choices = (completion := json.loads(data)).get("choices") or []
            texts = ["" + ((entry.get(part) or {}).get("content") or "") for entry in choices]
        except (ValueError, TypeError, AttributeError):
            completion = None
        if not completion or completion.get("error"):
            return None, []
        if self.withholds:
            choices = [_only(each, _CHOICE) | {part: _only(each.get(part), _MESSAGE)} for each in choices]
            completion = _only(completion, (*_HEADING, "usage")) | {"choices": choices}
        return completion, list(zip(choices, texts, strict=True))


def _only(fields: Json | None, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in (fields or {}).items() if name in names}

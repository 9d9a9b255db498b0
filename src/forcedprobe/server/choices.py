"""One choice of a chat completion: its verdict, and the text that the client may see."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Sequence
from typing import Any

from ..data.chat import Turns
from ..detection.verdicts import AnswerVerdict, SentenceVerdict
from ..errors import ForcedProbeError
from .worker import Worker

LOG = logging.getLogger("uvicorn.error")
_UNSENT = ("prompt", "answer", "reply")
Json = dict[str, Any]


class Choice:
    """Add to `text`, `advance` at will, and then `end`. Both give the text to release, and a verdict.

    `obstacle` says why it cannot be scored. `withhold` is the text in place of an untrusted sentence.
    """

    def __init__(self, worker: Worker, turns: Turns, obstacle: str, withhold: str | None, text: str) -> None:
        self.text, self.has_ended, self.turn = text, False, asyncio.Lock()
        self._worker, self._turns, self._obstacle = worker, turns, obstacle
        self._withhold, self._released, self._fed, self._scored = withhold, "", 0, 0
        self._stream: Any = None
        self._sentences: list[Json] = []

    @property
    def is_behind(self) -> bool:
        return not (self.has_ended or self._obstacle) and self._fed < len(self.text)

    async def advance(self) -> tuple[str, Json] | None:
        """For the sentences that have just ended, if any have."""
        piece, self._fed = self.text[self._fed :], len(self.text)
        if not (new := await self._guarded(self._worker.run(self._add, piece))):
            return None
        so_far = _as_json(AnswerVerdict.unread("", "", 0, "the reply has not ended")) | {"partial": True}
        return self._release(new), so_far | {"sentences": self._sentences[-len(new) :]}

    async def end(self, finish_reason: Any = None) -> tuple[str, Json]:
        if self.has_ended or finish_reason in ("abort", "error", "content_filter"):
            self._obstacle = "the reply did not end properly"
        self.has_ended = True
        if verdict := None if self._obstacle else await self._guarded(self._whole()):
            new = verdict.sentences[len(self._sentences) :]
        else:
            rest = len(self.text) - len(self.text[self._scored :].lstrip()), len(self.text)
            verdict = AnswerVerdict.unread("", self.text, 0, self._obstacle, [rest])
            new = [sentence for sentence in verdict.sentences if sentence.text]
        self._worker.count(verdict)
        return self._release(new), _as_json(verdict) | {"sentences": self._sentences}

    def free(self) -> None:
        """Drop the cache after any pass in progress, since a cancelled task keeps this object alive."""
        self._worker.thread.submit(setattr, self, "_stream", None)

    def _add(self, piece: str) -> Any:
        self._stream = self._stream or self._worker.detector.stream(self._turns)
        return self._stream.add(piece)

    async def _whole(self) -> Any:
        if not self._stream:
            return await self._worker.check(self._turns, self.text)
        await self._worker.run(self._stream.finish, self.text)
        return self._stream.verdict

    async def _guarded(self, scoring: Awaitable[Any]) -> Any:
        try:
            return await scoring
        except ForcedProbeError as error:
            self._obstacle = str(error)
        except Exception:
            self._obstacle = "scoring failed"
            LOG.exception("A reply could not be scored.")

    def _release(self, sentences: Sequence[SentenceVerdict]) -> str:
        """Offsets count the text that the client gets, so withholding moves them."""
        before = len(self._released)
        for each in sentences:
            gap, self._scored, shown = self.text[self._scored : each.start], each.end, _as_json(each)
            if self._withhold is not None:
                if each.text.strip() and not each.trusted:
                    end = each.start + len(self._withhold)
                    shown |= {"text": self._withhold, "end": end, "doubt_start": each.start, "doubt_end": end}
                self._released += gap if gap.isspace() else ""  # any other gap is a thought
                for offset in ("start", "end", "doubt_start", "doubt_end"):
                    shown[offset] += len(self._released) - each.start
                self._released += shown["text"]
            self._sentences.append(shown)
        return self._released[before:]


def _as_json(verdict: AnswerVerdict | SentenceVerdict) -> Json:
    fields = {name: value for name, value in vars(verdict).items() if name not in _UNSENT}
    return fields | {"p_right": None if math.isnan(verdict.p_right) else verdict.p_right}

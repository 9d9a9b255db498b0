"""The one thread that runs the model, and a count of its verdicts."""

import asyncio
import collections
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge

from ..data.chat import Turns
from ..detection.detector import Detector
from ..detection.verdicts import AnswerVerdict


class Worker:
    def __init__(self, detector: Detector) -> None:
        self.detector, self.thread = detector, ThreadPoolExecutor(1)
        self._waiting = SimpleQueue[tuple[Turns, str, list[AnswerVerdict]]]()
        self.metrics, self._outcomes = CollectorRegistry(), collections.Counter[str]()
        self._replies = Counter("forcedprobe_replies", "Replies", ["outcome"], registry=self.metrics)
        self._shares = Gauge("forcedprobe_share", "Of all replies", ["outcome"], registry=self.metrics)

    def count(self, verdict: AnswerVerdict) -> None:
        outcome = "trusted" if verdict.trusted else "doubted" if verdict.familiar else "unfamiliar"
        self._outcomes[outcome := outcome if verdict.p_right > 0 else "unread"] += 1
        self._replies.labels(outcome).inc()
        for name in ("trusted", "doubted", "unfamiliar", "unread"):
            self._shares.labels(name).set(self._outcomes[name] / self._outcomes.total())

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self.thread.submit(work, *arguments))

    async def check(self, turns: Turns, answer: str) -> AnswerVerdict:
        """Replies that arrive while it is busy make one batch. If that fails, each is tried alone."""
        found: list[AnswerVerdict] = []
        self._waiting.put((turns, answer, found))
        await self.run(self._check_the_waiting)
        return (found or await self.run(self.detector.verdicts, [turns], [answer]))[0]

    def _check_the_waiting(self) -> None:
        if batch := [self._waiting.get() for _ in range(self._waiting.qsize())]:
            conversations, answers, places = zip(*batch, strict=True)
            with suppress(Exception):
                verdicts = self.detector.verdicts(conversations, answers)
                for place, verdict in zip(places, verdicts, strict=True):
                    place.append(verdict)

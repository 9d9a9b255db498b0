"""Traces of given replies, each in one pass, and of replies that the model writes."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.query import alike_by
from ...data.tokens import Ids, shared_length
from ...model.batching import Budget
from ..trace import Exchange, Trace
from .replica import Replica
from .rows import Rows
from .taps import Seen, Taps, before_question, figures_after, token_figures, trace_of

# A step of writing costs one sweep of the weights however few rows it has, so its batches are large.
_WRITING_TOKENS, _READING_TOKENS = 12288, 4096
_MOST_ROWS = 128
_LONG_EXCHANGE = 256  # tokens: a batch would gain nothing on it, and lose by padding
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")


@dataclass(frozen=True)
class Method:
    name: str
    caches: bool = True
    shares: bool = True  # runs a common prefix once, and then several tokens on its cache
    pads: bool = True  # writes after prompts of different lengths in one batch


@dataclass(frozen=True)
class Writing:
    """A reply ends before a token with which `is_over` holds. The model's generation_config has no say."""

    most_tokens: int
    is_over: Callable[[list[int]], bool]
    temperature: float = 0


class Recorder:
    """Safe from several threads. `prefix` is what most prompts start with, and is run only once."""

    def __init__(
        self,
        replica: Replica,
        method: Method,
        prefix: Ids = (),
        batch_tokens: int | None = None,
        every_layer: bool = False,
    ) -> None:
        self.replica, self.method, self._taps = replica, method, Taps(replica.network, every_layer)
        self._reading = Budget(batch_tokens or _READING_TOKENS)
        self._writing = Budget(batch_tokens or (_READING_TOKENS if every_layer else _WRITING_TOKENS))
        config = replica.network.config.get_text_config()
        # Padding takes up places in a window of attention.
        self._window = min(getattr(config, name, None) or np.inf for name in _WINDOWS)
        self._prefix = prefix if method.shares else ()
        self._empty = Rows(replica, self._taps, method.caches)
        self._after_prefix = self._empty.copy()
        if self._prefix:
            self._after_prefix.feed([self._prefix])

    def read(self, exchanges: Sequence[Exchange]) -> Iterator[dict[int, Trace]]:
        """Each batch as it is done, by the exchanges' positions."""

        def read_batch(numbers: Sequence[int]) -> list[Trace]:
            batch = [exchanges[number] for number in numbers]
            return self.traces(batch, *self.start(batch, goes_on=False)[1:])

        lengths = [len(exchange.ids) - len(self._prefix) for exchange in exchanges]
        short = [number for number, length in enumerate(lengths) if length <= _LONG_EXCHANGE]
        kinds = {number: lengths[number].bit_length() for number in short}
        yield from _in_batches(self._reading, kinds, [len(each.ids) for each in exchanges], read_batch)
        long = [number for number in range(len(exchanges)) if number not in kinds]
        for numbers in alike_by(long, lambda number: exchanges[number].prompt).values():
            # Replies to one passage go on from one reading of it.
            prompt = OpenReading(self)
            prompt(replace(exchanges[numbers[0]], reply=()))
            yield {number: prompt.copy()(exchanges[number]) for number in numbers}

    def write(
        self, exchanges: Sequence[Exchange], writing: Writing, seeds: Sequence[str]
    ) -> Iterator[dict[int, tuple[Trace, int]]]:
        """As `read`, with each trace's next token, which was not fed. A seed decides a reply's draws."""
        lengths = [len(exchange.prompt) + writing.most_tokens for exchange in exchanges]
        kinds = {
            number: (length.bit_length(), 0 if self.method.pads and length <= self._window else length)
            for number, length in enumerate(lengths)
        }

        def write_batch(numbers: Sequence[int]) -> list[tuple[Trace, int]]:
            dice = [random.Random(seeds[number]) for number in numbers]
            return self._write([exchanges[number] for number in numbers], writing, dice)

        return _in_batches(self._writing, kinds, lengths, write_batch)

    def start(self, exchanges: Sequence[Exchange], goes_on: bool) -> tuple[Rows, int, list[Seen]]:
        """Feed the exchanges. Gives their rows, and what was seen of each from some position on."""
        is_prefixed = all(
            exchange.prompt[: len(self._prefix)] == self._prefix
            and exchange.question.start > len(self._prefix)
            for exchange in exchanges
        )
        rows = (self._after_prefix if is_prefixed else self._empty).copy()
        start = shared = len(self._prefix) if is_prefixed else 0
        common: list[Seen] = []
        if self.method.shares and len(exchanges) > 1:
            alike = shared_length(*(exchange.prompt[:-1] for exchange in exchanges))
            if alike > start + 1:
                common, shared = rows.feed([exchanges[0].prompt[start:alike]]), alike
        rows.keep([0] * len(exchanges))
        own = rows.feed([exchange.ids[shared:] for exchange in exchanges], goes_on)
        return rows, start, [Seen.joined([*common, seen]) for seen in own]

    def traces(self, exchanges: Sequence[Exchange], start: int, seen: Sequence[Seen]) -> list[Trace]:
        """From what `start` gave."""
        replies, questions = [], {}  # replies to one prompt share its question's figures
        for each, own in zip(exchanges, seen, strict=True):
            replies.append(own.at(slice(len(each.prompt) - 1 - start, None)))
            questions[each.prompt] = before_question(each, own, start)
        runs = [(own.final[:-1], each.reply) for each, own in zip(exchanges, replies, strict=True)]
        figures = figures_after(self.replica, *zip(*runs, *questions.values(), strict=True))
        asked = dict(zip(questions, figures[len(runs) :], strict=True))
        return [
            trace_of(each.reply, own_figures, own, asked[each.prompt])
            for each, own, own_figures in zip(exchanges, replies, figures, strict=False)
        ]

    def _write(
        self, exchanges: Sequence[Exchange], writing: Writing, dice: Sequence[random.Random]
    ) -> list[tuple[Trace, int]]:
        rows, start, prompts = self.start(exchanges, goes_on=True)
        questions = [before_question(each, own, start) for each, own in zip(exchanges, prompts, strict=True)]
        asked = figures_after(self.replica, *zip(*questions, strict=True))
        seen = [[own.at(slice(-1, None))] for own in prompts]
        tokens: list[list[int]] = [[] for _ in exchanges]
        figures: list[list[np.ndarray]] = [[] for _ in exchanges]
        unfinished = list(range(len(exchanges)))
        while unfinished:
            logits = self.replica.logits(torch.cat([seen[number][-1].final for number in unfinished]))
            chosen = _choose(logits, writing.temperature, [dice[number] for number in unfinished])
            for number, token, own in zip(
                unfinished, chosen.cpu(), token_figures(logits, chosen), strict=True
            ):
                tokens[number].append(int(token))
                figures[number].append(own)
            going_on = [
                row
                for row, number in enumerate(unfinished)
                if len(tokens[number]) <= writing.most_tokens and not writing.is_over(tokens[number])
            ]
            if unfinished := [unfinished[row] for row in going_on]:
                rows.keep(going_on)
                fed = rows.feed([(tokens[number][-1],) for number in unfinished])
                for number, step in zip(unfinished, fed, strict=True):
                    seen[number].append(step)
        return [
            (trace_of(own[:-1], np.array(own_figures)[:-1], Seen.joined(steps), question), own[-1])
            for own, own_figures, steps, question in zip(tokens, figures, seen, asked, strict=True)
        ]


class OpenReading:
    """One reply that is read as it grows. Only its new tokens are run."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._last: tuple[Exchange, Rows, Seen, Trace] | None = None

    def copy(self) -> "OpenReading":
        fork = OpenReading(self._recorder)
        if self._last:
            exchange, rows, seen, trace = self._last
            fork._last = exchange, rows.copy(), seen, trace
        return fork

    def __call__(self, exchange: Exchange) -> Trace:
        last, self._last = self._last, None  # a pass that fails leaves its cache half written
        if not (last and self._recorder.method.shares and exchange.ids[: len(last[0].ids)] == last[0].ids):
            rows, start, (seen,) = self._recorder.start([exchange], goes_on=True)
            (trace,) = self._recorder.traces([exchange], start, [seen])
        else:
            _, rows, seen, trace = last
            if new := exchange.reply[len(trace.tokens) :]:
                seen = Seen.joined([seen, *rows.feed([new])])
                (figures,) = figures_after(self._recorder.replica, [seen.final[:-1]], [new])
                added = trace_of(new, figures, seen.at(slice(1, None)), np.empty((0, 1)))
                trace = trace.followed_by(added)
        self._last = exchange, rows, seen.at(slice(-1, None)), trace
        return trace


def _in_batches(
    budget: Budget, kinds: dict[int, Any], lengths: Sequence[int], work: Callable[[Sequence[int]], list[Any]]
) -> Iterator[dict[int, Any]]:
    """A batch holds one kind. The longest come first, so that a lack of memory shows at once."""

    def plan(numbers: Sequence[int], tokens: int) -> list[Sequence[int]]:
        rows = min(max(1, tokens // lengths[numbers[0]]), _MOST_ROWS)
        return [part.tolist() for part in np.array_split(numbers, -(-len(numbers) // rows))]

    order = sorted(kinds, key=lambda number: (kinds[number], lengths[number]), reverse=True)
    for _, alike in groupby(order, key=kinds.__getitem__):
        for batch, made in budget.batches(list(alike), plan, work):
            yield dict(zip(batch, made, strict=True))


def _choose(logits: Tensor, temperature: float, dice: Sequence[random.Random]) -> Tensor:
    if not temperature:
        return logits.argmax(dim=-1)
    bounds = (logits / temperature).softmax(dim=-1).cpu().cumsum(dim=-1, dtype=torch.float64)
    draws = bounds.new_tensor([[die.random()] for die in dice]) * bounds[:, -1:]
    return torch.searchsorted(bounds, draws)[:, 0].clamp(max=logits.shape[1] - 1)

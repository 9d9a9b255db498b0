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
from .taps import Draft, Seen, Taps, figures_after, question_run, token_figures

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
    """A reply ends at a token with which `is_over` holds. The model's generation_config has no say."""

    most_tokens: int
    is_over: Callable[[Ids], bool]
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
            return list(map(Draft.trace, self.start(batch, goes_on=False)[1], batch))

        lengths = [len(exchange.ids) - len(self._prefix) for exchange in exchanges]
        kinds = {
            number: length.bit_length()
            for number, length in enumerate(lengths)
            if length <= _LONG_EXCHANGE or not self.method.shares
        }
        yield from _in_batches(self._reading, kinds, [len(each.ids) for each in exchanges], read_batch)
        long = [number for number in range(len(exchanges)) if number not in kinds]
        for numbers in alike_by(long, lambda number: exchanges[number].prompt).values():
            # Replies to one passage go on from one reading of it.
            rows, (prompt,) = self.start([replace(exchanges[numbers[0]], reply=())], goes_on=True)
            yield {
                number: self.read_on(rows.copy(), replace(prompt), exchanges[number]) for number in numbers
            }

    def write(
        self, exchanges: Sequence[Exchange], writing: Writing, seeds: Sequence[str]
    ) -> Iterator[dict[int, Draft]]:
        """As `read`. A reply's last token ends it, or is one too many. A seed decides its draws."""
        lengths = [len(exchange.prompt) + writing.most_tokens for exchange in exchanges]
        kinds = {
            number: (length.bit_length(), 0 if self.method.pads and length <= self._window else length)
            for number, length in enumerate(lengths)
        }

        def write_batch(numbers: Sequence[int]) -> list[Draft]:
            rows, drafts = self.start([exchanges[number] for number in numbers], goes_on=True)
            self._write(rows, drafts, [random.Random(seeds[number]) for number in numbers], writing)
            return drafts

        return _in_batches(self._writing, kinds, lengths, write_batch)

    def start(self, exchanges: Sequence[Exchange], goes_on: bool) -> tuple[Rows, list[Draft]]:
        """Feed the exchanges, in one batch."""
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
        fed = rows.feed([exchange.ids[shared:] for exchange in exchanges], goes_on)
        steps, replies, questions = [], [], {}  # replies to one prompt share its question's figures
        for exchange, own in zip(exchanges, fed, strict=True):
            steps.append(step := own.at(slice(-len(exchange.reply) - 1, None)))
            replies.append((step.final[:-1], exchange.reply))
            final = torch.cat([seen.final for seen in (*common, own)])
            questions[exchange.prompt] = question_run(exchange, final, start)
        figures = figures_after(self.replica, [*replies, *questions.values()])
        asked = dict(zip(questions, figures[len(replies) :], strict=True))
        return rows, [
            Draft(each.prompt, asked[each.prompt], (step,), each.reply, tuple(own))
            for each, step, own in zip(exchanges, steps, figures, strict=False)
        ]

    def read_on(self, rows: Rows, draft: Draft, exchange: Exchange) -> Trace:
        """Feed the rest of an exchange that begins with the draft."""
        if new := exchange.reply[len(draft.tokens) :]:
            before, (step,) = draft.steps[-1], rows.feed([new])
            finals = torch.cat([before.final[-1:], step.final[:-1]])
            draft.add(new, *figures_after(self.replica, [(finals, new)]))
            draft.steps += (step,)
        return draft.trace(exchange)

    def _write(self, rows: Rows, drafts: list[Draft], dice: list[random.Random], writing: Writing) -> None:
        while True:
            logits = self.replica.logits(torch.cat([draft.steps[-1].final for draft in drafts]))
            chosen = _choose(logits, writing.temperature, dice)
            for draft, token, own in zip(drafts, chosen.tolist(), token_figures(logits, chosen), strict=True):
                draft.add([token], [own])
            going_on = [
                row
                for row, draft in enumerate(drafts)
                if len(draft.tokens) <= writing.most_tokens and not writing.is_over(draft.tokens)
            ]
            if not going_on:
                return
            drafts, dice = [drafts[row] for row in going_on], [dice[row] for row in going_on]
            rows.keep(going_on)
            for draft, step in zip(drafts, rows.feed([draft.tokens[-1:] for draft in drafts]), strict=True):
                draft.steps += (step,)


class OpenReading:
    """One reply that is read as it grows. Only its new tokens are run."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._last: tuple[Exchange, Rows, Draft] | None = None

    def __call__(self, exchange: Exchange) -> Trace:
        last, self._last = self._last, None  # a pass that fails leaves its cache half written
        if last and self._recorder.method.shares and exchange.begins_with(last[0]):
            _, rows, draft = last
        else:
            rows, (draft,) = self._recorder.start([exchange], goes_on=True)
        trace = self._recorder.read_on(rows, draft, exchange)
        self._last = exchange, rows, draft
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

"""Greedy generation with a cache, reading states as it goes. The model's generation_config has no say."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import Ids, shared_length
from .arithmetic import fast_products
from .batching import Budget
from .placement import is_out_of_memory
from .runner import Runner
from .selfcheck import not_finite

# A step costs one sweep of the weights however few rows it has, so batches are larger than for reading.
_BATCH_TOKENS = 8192
_MOST_ROWS = 256  # each has a logit for the whole vocabulary
# The relative gap between a fast method's states and a plain pass's that rounding can explain.
_ROUNDING = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 4e-2}
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass(frozen=True)
class Prompt:
    """Tokens to continue: until `is_over` holds with the next token, or with the `forced` tokens."""

    ids: Ids
    most_tokens: int
    is_over: Callable[[list[int]], bool] = lambda _: False
    forced: Ids | None = None

    @property
    def length(self) -> int:
        return len(self.ids) + self.most_tokens


@dataclass
class Continuation:
    """Step t reads the model after t new tokens, so there is one more step than there are tokens."""

    tokens: list[int] = field(default_factory=list)
    ending: int = -1  # the token that the model would give next, which was not fed
    states: list[np.ndarray] = field(default_factory=list)  # (layers, d) at each step
    # At each step, of the token that follows: its log-probability, and its lead over the likeliest other.
    log_probabilities: list[float] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class _Method:
    name: str
    shares_prefix: bool  # and pads each row between the prefix and its own tokens
    caches: bool = True
    attention: str = "eager"


# Fastest first. Recurrent layers, short windows and some position schemes are changed by padding.
_METHODS = (
    _Method("padded, with sdpa", shares_prefix=True, attention="sdpa"),
    _Method("padded", shares_prefix=True),
    _Method("unpadded", shares_prefix=False),
    _Method("uncached", shares_prefix=False, caches=False),
)


class Generator:
    """Uses the fastest method whose states agree with a plain pass of this model."""

    def __init__(self, runner: Runner, batch_tokens: int | None) -> None:
        self._runner = runner
        self._budget = Budget(batch_tokens or _BATCH_TOKENS)
        has_sdpa = getattr(runner.network, "_supports_sdpa", False)
        self._methods = [method for method in _METHODS if has_sdpa or method.attention == "eager"]
        # The widest batch that has passed, by whether it had several rows and whether it had padding.
        self._checked_widths: dict[tuple[bool, bool], int] = {}

    @property
    def method(self) -> str:
        """The name of the fastest that has not failed."""
        return self._methods[0].name

    def batches(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> Iterator[dict[int, Continuation]]:
        """Each finished batch, by the prompts' positions."""

        def continue_all(numbers: Sequence[int]) -> list[Continuation]:
            return self._continue([prompts[number] for number in numbers], layers)

        def cost(numbers: Sequence[int]) -> int:
            return len(numbers) * prompts[numbers[0]].length

        def plan(numbers: Sequence[int], tokens: int) -> list[Sequence[int]]:
            rows = min(max(1, tokens // prompts[numbers[0]].length), _MOST_ROWS)
            return [numbers[start : start + rows] for start in range(0, len(numbers), rows)]

        # The longest first, so that the check covers the rest and a lack of memory shows at once.
        order = sorted(range(len(prompts)), key=lambda number: -prompts[number].length)
        for _, band in groupby(order, key=lambda number: prompts[number].length.bit_length()):
            for batch, continuations in self._budget.batches(list(band), plan, cost, continue_all):
                yield dict(zip(batch, continuations, strict=True))

    def _continue(self, prompts: list[Prompt], layers: Sequence[int]) -> list[Continuation]:
        while len(self._methods) > 1:
            try:
                found = _decode(self._runner, self._methods[0], prompts, layers)
                if self._agrees_with_a_plain_pass(prompts, found, layers):
                    return found
            except Exception as error:  # a model that cannot be run this way may raise anything
                if is_out_of_memory(error):
                    raise
            del self._methods[0]
            self._checked_widths.clear()
        return _decode(self._runner, self._methods[0], prompts, layers)

    def _agrees_with_a_plain_pass(
        self, prompts: list[Prompt], found: list[Continuation], layers: Sequence[int]
    ) -> bool:
        lengths = [len(prompt.ids) for prompt in prompts]
        width = max(lengths) + max(len(continuation.tokens) for continuation in found)
        kind = len(prompts) > 1, min(lengths) < max(lengths)
        if width <= self._checked_widths.get(kind, 0):
            return True
        most_padded = int(np.argmin(lengths))
        # Padding may push a row's beginning out of a window only once its answer has grown.
        padded = [row for row, length in enumerate(lengths) if length < max(lengths)]
        last_to_end = max([most_padded, *padded], key=lambda row: len(found[row].tokens))
        for row in {most_padded, last_to_end}:
            whole = Prompt((*prompts[row].ids, *found[row].tokens), most_tokens=0)
            (plain,) = _decode(self._runner, _METHODS[-1], [whole], layers)
            gap = np.linalg.norm(found[row].states[-1] - plain.states[0], axis=-1)
            if (gap > _ROUNDING[self._runner.dtype] * np.linalg.norm(plain.states[0], axis=-1)).any():
                return False
        self._checked_widths[kind] = width
        return True


def _decode(
    runner: Runner, method: _Method, prompts: list[Prompt], layers: Sequence[int]
) -> list[Continuation]:
    found = [Continuation() for _ in prompts]
    states: dict[int, Tensor] = {}

    def keep_last_token(layer: int, values: Tensor) -> None:
        if layer in layers:
            states[layer] = values[:, -1].to("cpu", torch.float32, copy=True)

    together: dict[int, list[int]] = {}
    for number, prompt in enumerate(prompts):
        together.setdefault(0 if method.shares_prefix else len(prompt.ids), []).append(number)
    with runner.plain_calls(keep_last_token, method.attention), fast_products(runner.device):
        for unfinished in together.values():
            rows = _Rows(runner, method.caches)
            logits = rows.start([prompts[number].ids for number in unfinished], method.shares_prefix)
            while unfinished:
                read = torch.stack([states[layer] for layer in layers], dim=1).numpy()
                if not (np.isfinite(read).all() and logits.amax(dim=1).isfinite().all()):
                    raise not_finite(runner, "A state or logit", "an answer")
                going_on = _advance([(prompts[number], found[number]) for number in unfinished], read, logits)
                if unfinished := [unfinished[row] for row in going_on]:
                    logits = rows.extend(going_on, [found[number].tokens[-1] for number in unfinished])
    return found


def _advance(rows: list[tuple[Prompt, Continuation]], states: np.ndarray, logits: Tensor) -> list[int]:
    """Record one step, and give the rows that have a new token to feed."""
    log_probabilities = logits.float().log_softmax(dim=-1)
    entropies = torch.special.entr(log_probabilities.exp()).sum(dim=-1).tolist()
    tokens = logits.argmax(dim=-1).tolist()
    for row, (prompt, so_far) in enumerate(rows):
        if prompt.forced and len(so_far.tokens) < len(prompt.forced):
            tokens[row] = prompt.forced[len(so_far.tokens)]
    places = range(len(rows)), tokens
    chosen = log_probabilities[places].tolist()
    log_probabilities[places] = -torch.inf
    rivals = log_probabilities.amax(dim=-1).tolist()

    going_on = []
    for row, (prompt, so_far) in enumerate(rows):
        so_far.states.append(states[row])
        so_far.log_probabilities.append(chosen[row])
        so_far.margins.append(chosen[row] - rivals[row])
        so_far.entropies.append(entropies[row])
        if len(so_far.tokens) == prompt.most_tokens or prompt.is_over([*so_far.tokens, tokens[row]]):
            so_far.ending = tokens[row]
        else:
            so_far.tokens.append(tokens[row])
            going_on.append(row)
    return going_on


class _Rows:
    """Sequences that grow a token at a time. Each call gives the next token's logits (rows, vocabulary)."""

    def __init__(self, runner: Runner, caches: bool) -> None:
        self._network, self._caches = runner.network, caches
        self._tensor = partial(torch.tensor, dtype=torch.long, device=runner.device)
        self._accepted = inspect.signature(type(runner.network).forward).parameters
        self._cache: Any = None

    def start(self, sequences: list[Ids], share_prefix: bool) -> Tensor:
        shared: Ids = ()
        if share_prefix and len(sequences) > 1:
            shared = sequences[0][: shared_length(*(sequence[:-1] for sequence in sequences))]
        if shared:
            self._ids = self._tensor([shared])
            self._mask = torch.ones_like(self._ids)
            self._feed(len(shared))
            self._cache.reorder_cache(self._tensor([0] * len(sequences)))
        width = max(map(len, sequences))
        ids, mask = [], []
        for sequence in sequences:
            own, padding = sequence[len(shared) :], [0] * (width - len(sequence))
            ids.append([*shared, *padding, *own])
            mask.append([1] * len(shared) + padding + [1] * len(own))
        self._ids, self._mask = self._tensor(ids), self._tensor(mask)
        return self._feed(width - len(shared))

    def extend(self, kept: list[int], tokens: list[int]) -> Tensor:
        """Drop all rows but `kept`, and give each of those a token."""
        if self._caches and len(kept) < len(self._ids):
            self._cache.reorder_cache(self._tensor(kept))
        column = self._tensor(tokens)[:, None]
        self._ids = torch.cat([self._ids[kept], column], dim=1)
        self._mask = torch.cat([self._mask[kept], torch.ones_like(column)], dim=1)
        return self._feed(1 if self._caches else self._ids.shape[1])

    def _feed(self, count: int) -> Tensor:
        """Run the last `count` columns."""
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)
        cache_name = next((name for name in _CACHE_NAMES if name in self._accepted), "past_key_values")
        optional = {"position_ids": positions[:, -count:], "logits_to_keep": 1}
        output = self._network(
            input_ids=self._ids[:, -count:].contiguous(),
            attention_mask=self._mask,
            use_cache=self._caches,
            **({} if self._cache is None else {cache_name: self._cache}),
            **{name: value for name, value in optional.items() if name in self._accepted},
        )
        if self._caches:
            self._cache = output[cache_name]
        logits: Tensor = output.logits[:, -1]
        return logits

"""Hooks that read a pass and change nothing, and the trace that is made of what they read."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.tokens import Ids
from ...errors import ForcedProbeError
from ...model.architecture import find_blocks
from ...stats.depth import layer_at
from ..trace import PROBED_DEPTHS, Exchange, Trace
from .replica import Replica, find_decoder

_LOGITS_AT_ONCE = 2**23


class NotFiniteError(ForcedProbeError):
    """No other way to run the model would help."""


class Seen(NamedTuple):
    """At each position of one or more rows."""

    states: Tensor  # (..., d), the mean over the probed layers
    layers: Tensor  # (..., L + 1, d), or (..., 0, d)
    final: Tensor  # (..., d), what the head reads

    def at(self, index: Any) -> "Seen":
        return Seen(*(values[index] for values in self))

    @classmethod
    def joined(cls, parts: Sequence["Seen"]) -> "Seen":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class Taps:
    """A running sum over the probed layers, so that memory does not grow with depth."""

    def __init__(self, network: Any, every_layer: bool = False) -> None:
        self._blocks, self._decoder = find_blocks(network), find_decoder(network)
        self._every_layer = every_layer
        shallow, deep = (layer_at(depth, len(self._blocks)) for depth in PROBED_DEPTHS)
        self._probed = range(shallow, deep + 1)

    @contextmanager
    def attached(self) -> Iterator[list[Seen]]:
        """Gives a list to which each pass of this thread is added."""
        passes: list[Seen] = []
        total, count, layers = None, 0, []

        def after_block(layer: int, _: Any, output: Any) -> None:
            nonlocal total, count
            values = (output if isinstance(output, Tensor) else output[0]).detach().float()
            if layer in self._probed:
                unit = torch.nn.functional.normalize(values, dim=-1)
                total, count = unit if total is None else unit.add_(total.to(unit.device)), count + 1
            if self._every_layer:
                layers.append(values.to("cpu", copy=True))

        def before_blocks(args: Any, kwargs: Any = None) -> None:
            after_block(0, args, args or kwargs["hidden_states"])

        def after_decoder(_: Any, output: Any) -> None:
            nonlocal total, count, layers
            final = output[0].detach()
            if total is None or count != len(self._probed) or total.shape[:2] != final.shape[:2]:
                raise ForcedProbeError(
                    "The model's blocks cannot be read: it is compiled, does not run each block once, or has "
                    "several residual streams."
                )
            states = (total / count).cpu()
            passes.append(
                Seen(states, torch.stack(layers, 2) if layers else states[:, :, None][:, :, :0], final)
            )
            total, count, layers = None, 0, []

        with ExitStack() as hooks:
            for layer in range(len(self._blocks) + 1) if self._every_layer else self._probed:
                hooks.enter_context(
                    self._blocks[layer - 1].register_forward_hook(own_thread(partial(after_block, layer)))
                    if layer
                    else self._blocks[0].register_forward_pre_hook(
                        own_thread(before_blocks), with_kwargs=True
                    )
                )
            hooks.enter_context(self._decoder.register_forward_hook(own_thread(after_decoder)))
            yield passes


def own_thread(read: Callable[..., None]) -> Callable[..., None]:
    """A hook that lets other threads' passes be."""
    thread = threading.get_ident()
    return lambda _, *given: read(*given) if threading.get_ident() == thread else None


def token_figures(logits: Tensor, tokens: Tensor) -> np.ndarray:
    """Raw logits (n, vocabulary) and the tokens (n,) that followed give a trace's figures (n, 3)."""
    log_probabilities, chosen = logits.float().log_softmax(dim=-1), tokens.to(logits.device)[:, None]
    own = log_probabilities.gather(1, chosen)[:, 0]
    floored = log_probabilities.clamp_(min=-80)  # a masked token would give 0 × −inf, and denormals are slow
    entropies = -floored.exp().mul_(floored).sum(dim=-1)
    rivals = floored.scatter_(1, chosen, -torch.inf).amax(dim=-1)
    return torch.stack([own, own - rivals, entropies], dim=1).cpu().numpy()


def figures_after(replica: Replica, runs: Sequence[tuple[Tensor, Ids]]) -> list[np.ndarray]:
    """The figures of each run of tokens, from what the head reads before each. One sweep serves them all."""
    rows = max(1, _LOGITS_AT_ONCE // replica.network.config.get_text_config().vocab_size)
    finals, tokens = zip(*runs, strict=True)
    following = torch.tensor([token for run in tokens for token in run], dtype=torch.long)
    pairs = zip(torch.cat(finals).split(rows), following.split(rows), strict=True)
    figures = [token_figures(replica.logits(final), chosen) for final, chosen in pairs if len(chosen)]
    ends = np.cumsum([len(run) for run in tokens])
    return np.split(np.concatenate([np.empty((0, 3), np.float32), *figures]), ends[:-1])


def question_run(exchange: Exchange, final: Tensor, start: int) -> tuple[Tensor, Ids]:
    """For `figures_after`. `final` begins at position `start` of the prompt."""
    first, end = exchange.question.start, exchange.question.stop
    return final[first - 1 - start : end - 1 - start], exchange.prompt[first:end]


@dataclass
class Draft:
    """What has been read so far of a prompt and its reply. The last token may not have been fed."""

    prompt: Ids
    question: np.ndarray  # the figures of its tokens
    steps: tuple[Seen, ...]  # from the prompt's last token on
    tokens: Ids = ()
    figures: tuple[np.ndarray, ...] = ()

    def add(self, tokens: Sequence[int], figures: Iterable[np.ndarray]) -> None:
        self.tokens += tuple(tokens)
        self.figures += tuple(figures)

    def covers(self, exchange: Exchange) -> bool:
        """A verdict is about the text, so a reply that `check` would tokenize otherwise is read again."""
        fed = sum(len(step.states) for step in self.steps) - 1
        return replace(exchange, prompt=self.prompt, reply=self.tokens[:fed]).begins_with(exchange)

    def trace(self, exchange: Exchange) -> Trace:
        """Of one that it covers."""
        count = len(exchange.reply)
        seen = Seen.joined(self.steps).at(slice(count + 1))  # a copy, which keeps no batch alive
        states, figures = seen.states.numpy(), np.reshape(self.figures[:count], (-1, 3))
        if not (np.isfinite(states).all() and np.isfinite(figures[:, 2]).all()):
            raise NotFiniteError(
                "A state or logit is not finite. In 16 bits that is an overflow: use --dtype=float32. "
                "Otherwise check the weights."
            )
        return Trace(figures, states, seen.layers.numpy(), -self.question[:, 0])

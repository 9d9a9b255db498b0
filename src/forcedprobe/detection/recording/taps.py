"""Hooks that read a pass and change nothing, and the trace that is made of what they read."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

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
    def joined(cls, parts: Sequence["Seen"], axis: int = 0) -> "Seen":
        return cls(*(torch.cat(values, axis) for values in zip(*parts, strict=True)))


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


def figures_after(
    replica: Replica, finals: Sequence[Tensor], tokens: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    """The figures of each run of tokens, from what the head reads before each. One sweep serves them all."""
    rows = max(1, _LOGITS_AT_ONCE // replica.network.config.get_text_config().vocab_size)
    following = torch.tensor([token for run in tokens for token in run], dtype=torch.long)
    pairs = zip(torch.cat(list(finals)).split(rows), following.split(rows), strict=True)
    figures = [token_figures(replica.logits(final), chosen) for final, chosen in pairs if len(chosen)]
    ends = np.cumsum([len(run) for run in tokens])
    return np.split(np.concatenate([np.empty((0, 3), np.float32), *figures]), ends[:-1])


def before_question(exchange: Exchange, seen: Seen, start: int) -> tuple[Tensor, Sequence[int]]:
    """For `figures_after`. `seen` begins at position `start` of the prompt."""
    first, end = exchange.question.start, exchange.question.stop
    return seen.final[first - 1 - start : end - 1 - start], exchange.prompt[first:end]


def trace_of(tokens: Sequence[int], figures: np.ndarray, seen: Seen, question: np.ndarray) -> Trace:
    """`seen` begins at the prompt's last token. It is copied, or it would keep its batch alive."""
    states, layers = seen.states.numpy().copy(), seen.layers.numpy().copy()
    if not (np.isfinite(states).all() and np.isfinite(figures[:, 2]).all()):
        raise NotFiniteError(
            "A state or logit is not finite. In 16 bits that is an overflow: use --dtype=float32. "
            "Otherwise check the weights."
        )
    return Trace(np.array(tokens, np.int64), figures, states, layers, -question[:, 0])

"""Running a network's blocks, with taps that read its parts and may replace their values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
from torch.utils.hooks import RemovableHandle

from ..errors import ForcedProbeError
from .architecture import (
    BlockParts,
    attention_modules,
    attention_weights,
    find_parts,
    swapped,
    working_device,
)
from .arithmetic import exact_arithmetic, plain_behaviour, without_fused_kernels
from .precision import Precision
from .sites import Site

# Given a layer and a part's values (rows, width, size). What it returns takes their place.
Tap = Callable[[int, Tensor], Tensor | None]
Taps = Mapping[tuple[str, int], Sequence[Tap]]  # by part and layer, in the order in which they act


class _LastBlockDone(Exception):
    """Ends a pass before the blocks and the head that nothing reads."""


class Runner:
    """Call its methods inside `exact()`. `dtype` is None for a quantized network."""

    def __init__(self, network: Any, dtype: torch.dtype | None) -> None:
        self.network = network
        self.precision = Precision(network, dtype)
        self.blocks = self.precision.blocks
        self.device = working_device(self.precision.embedding)
        self.dtype: torch.dtype = dtype or network.dtype
        self.dtype_name = str(self.dtype).removeprefix("torch.")
        self.config = network.config.get_text_config()
        self._attention: str | None = None  # the implementation in use, inside `exact`
        # Learnt in the first pass, to imitate a block.
        self._after_states: tuple[None, ...] | None = None
        self._like = torch.empty(0)

    @contextmanager
    def exact(self, attention: str = "eager") -> Iterator[None]:
        """No dropout or shortcuts, and attention that returns its weights. A second entry costs nothing."""
        if self._attention == attention:
            yield
            return
        with (
            exact_arithmetic(),
            plain_behaviour(self.network, attention),
            torch.no_grad(),  # what a model caches under inference_mode could not be trained afterwards
            swapped(vars(self), "_attention", attention),
        ):
            yield

    @cached_property
    def parts(self) -> list[BlockParts]:
        ids = np.ones((1, 2), np.int64)
        with self.exact():
            return find_parts(self.blocks, lambda: self.run(ids, {("state", len(self.blocks)): []}))

    def layers_of(self, site: Site) -> Sequence[int]:
        if site.layers is not None:
            return site.layers
        if site.part in ("head", "mlp"):
            return [layer for layer, found in enumerate(self.parts, start=1) if site.part in found.modules]
        depth = len(self.blocks)
        return range({"state": 0, "attention": 1, "logits": depth}[site.part], depth + 1)

    def head_columns(self, layer: int, head: int | None, width: int) -> slice:
        """Where one head lies among all the layer's heads. With None, everything."""
        if head is None:
            return slice(None)
        size = width // self.parts[layer - 1].heads
        return slice(head * size, (head + 1) * size)

    def run(
        self,
        ids: np.ndarray,
        taps: Taps,
        *,
        inputs: Mapping[str, Any] | None = None,
        logits_at: list[int] | None = None,
        resume: tuple[int, np.ndarray] | None = None,
        backward: Callable[[], None] | None = None,
    ) -> np.ndarray | None:
        """Pass `ids` (rows, width) through the blocks, as far as the last one that has a tap.

        The head runs only for `logits_at`, which index the flattened ids, and its logits are returned.
        `resume` is a layer and its states: the blocks up to there are not run. With `backward` the pass
        records gradients, and calls it at the end.
        """
        tokens, precision = torch.from_numpy(ids).to(self.device), self.precision
        last_layer = None if logits_at else max(1, *(layer for _, layer in taps))
        with ExitStack() as stack:
            enter = stack.enter_context
            for hook in self._hooks(taps, ids.shape, last_layer):
                enter(hook)
            enter(precision.around_blocks(tokens))
            enter(self._recomputing() if backward else precision.block_by_block())
            if resume:
                start = resume[0]
                states = _tapped(taps, "state", start, self.as_tensor(resume[1]))
                if start == last_layer:
                    return None
                enter(self.skipping(start, states))
                for block in self.blocks[:start]:  # or their weights would be cast for nothing
                    enter(swapped(vars(block), "_forward_pre_hooks", {}))
            if logits_at:
                enter(precision.whole_head())
                enter(precision.head.register_forward_pre_hook(lambda _, given: _at(given[0], logits_at)))
                logits = self.forward(tokens, **inputs or {})
                is_selected = logits.shape[:2] == (1, len(logits_at))
                return as_array(logits if is_selected else _at(logits, logits_at))[0]
            with suppress(_LastBlockDone):
                self.forward(tokens, **inputs or {})
            if backward:
                backward()
        return None

    def forward(self, ids: Tensor, **inputs: Any) -> Tensor:
        nothing_else = {"use_cache": False, "output_attentions": False, "output_hidden_states": False}
        return self.network(input_ids=ids, return_dict=True, **nothing_else | inputs).logits

    def _hooks(self, taps: Taps, shape: tuple[int, ...], last_layer: int | None) -> Iterator[RemovableHandle]:
        def before_projection(layer: int, _: Any, given: Any) -> Any:
            return _tapped(taps, "head", layer, given[0]), *given[1:]

        def after(part: str, layer: int, _: Any, __: Any, output: Any) -> Any:
            is_bare = isinstance(output, Tensor)
            values = output if is_bare else output[0]
            if part == "mlp":  # OPT's and some experts work on one flat list of tokens
                values = _tapped(taps, part, layer, values.reshape(*shape, -1)).reshape(values.shape)
            else:
                values = _tapped(taps, part, layer, values)
                self._like = values.new_empty(0)
                self._after_states = None if is_bare else (None,) * (len(output) - 1)
                if layer == last_layer:
                    raise _LastBlockDone
            return values if is_bare else (values, *output[1:])

        def after_attention(layer: int, _: Any, __: Any, output: Any) -> None:
            for weights in attention_weights(output):
                if weights.shape[0:3:2] == shape:
                    _tapped(taps, "attention", layer, weights.mean(dim=1, dtype=torch.float32))

        def before_first_block(_: Any, args: Any, kwargs: Any) -> None:
            _tapped(taps, "state", 0, args[0] if args else kwargs["hidden_states"])

        # These come first, since finding the parts may take a pass of its own.
        for part, layer in taps:
            if part == "head":
                yield self.module(part, layer).register_forward_pre_hook(partial(before_projection, layer))
            elif part == "mlp":
                yield self.module(part, layer).register_forward_hook(partial(after, part, layer))
        yield self.blocks[0].register_forward_pre_hook(before_first_block, with_kwargs=True)
        for layer, block in enumerate(self.blocks, start=1):
            yield block.register_forward_hook(partial(after, "state", layer))
            for module in attention_modules(block) if ("attention", layer) in taps else ():
                yield module.register_forward_hook(partial(after_attention, layer))

    def module(self, part: str, layer: int) -> nn.Module:
        """The output projection, for "head", or the MLP."""
        module = self.parts[layer - 1].modules.get(part)
        if module is None:
            held = ", ".join(type(child).__name__ for child in self.blocks[layer - 1].children())
            raise ForcedProbeError(f"Layer {layer} has no {part} that can be told apart. It holds {held}.")
        return module

    @contextmanager
    def _recomputing(self) -> Iterator[None]:
        """Record gradients, but hold no block's weights or activations: the backward pass runs it again."""

        def in_precision(block: nn.Module, forward: Any, kwargs: Any, *args: Any) -> Any:
            # A GPU's backward pass has a thread of its own.
            with self.precision.whole(block.modules()), without_fused_kernels():
                return forward(*args, **kwargs)

        def checkpointed(block: nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
            again = partial(in_precision, block, forward, kwargs)
            return checkpoint(again, *args, use_reentrant=False, preserve_rng_state=False)

        # An early stop would leave an offloaded block's weights in memory.
        with ExitStack() as stack, recording_gradients(), set_checkpoint_early_stop(False):
            for block in self.blocks:
                forward = partial(checkpointed, block, block.forward)
                stack.enter_context(swapped(vars(block), "forward", forward))
            yield

    def as_tensor(self, states: np.ndarray) -> Tensor:
        """As a block gives them. This and `skipping` need a pass to have run."""
        return torch.from_numpy(states).to(self._like)

    def skipping(self, count: int, states: Tensor) -> ExitStack:
        """Make the first `count` blocks give `states`, at no cost."""
        output = states if self._after_states is None else (states, *self._after_states)
        stack = ExitStack()
        for block in self.blocks[:count]:
            stack.enter_context(swapped(vars(block), "forward", lambda *_, **__: output))
            # A user's steering hook has acted on these states already.
            stack.enter_context(swapped(vars(block), "_forward_hooks", {}))
        return stack


@contextmanager
def recording_gradients() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def _at(values: Tensor, tokens: list[int]) -> Tensor:
    return values.flatten(0, 1)[None, tokens]


def _tapped(taps: Taps, part: str, layer: int, values: Tensor) -> Tensor:
    for tap in taps.get((part, layer), ()):
        changed = tap(layer, values)
        values = values if changed is None else changed
    return values

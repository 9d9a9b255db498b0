"""Arithmetic in one dtype on weights stored in another: each is cast only while it is in use."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from accelerate.utils import align_module_device, has_offloaded_params
from torch import Tensor, nn

from .architecture import find_blocks, find_head, modules_outside, swapped, towers

_HEAD_ROWS_AT_ONCE = 2048


class Precision:
    """Casts to `dtype`. With None, as for a quantized model, every weight is used as it is."""

    def __init__(self, model: Any, dtype: torch.dtype | None) -> None:
        self.dtype = dtype
        self.blocks, self.head = find_blocks(model), find_head(model)
        self.embedding = model.get_input_embeddings()
        self._small_modules = modules_outside(
            model, [*self.blocks, self.head, self.embedding, *towers(model, self.blocks)]
        )
        # Reusing one block's worth of memory spares the page faults of a fresh allocation.
        self.scratch: dict[tuple[int, torch.Size, torch.device], Tensor] = {}
        kept = list(getattr(model, "_keep_in_fp32_modules_strict", None) or [])
        if dtype == torch.float16:
            kept += getattr(model, "_keep_in_fp32_modules", None) or []
        self._kept_wide = {
            module for name, module in model.named_modules() if set(name.split(".")) & set(kept)
        }

    @contextmanager
    def around_blocks(self, ids: Tensor) -> Iterator[None]:
        """Cast what runs before and after the blocks, except the head, for a pass over `ids`."""
        with self.whole(self._small_modules), self._embedding_rows(ids):
            yield

    @contextmanager
    def block_by_block(self) -> Iterator[None]:
        with ExitStack() as hooks, ExitStack() as in_use:

            def cast(block: nn.Module, _: Any) -> None:
                in_use.close()
                in_use.enter_context(self.whole(block.modules(), reuse_memory=True))

            for block in self.blocks:
                hooks.enter_context(block.register_forward_pre_hook(cast))
            yield

    @contextmanager
    def whole(self, modules: Iterable[nn.Module], reuse_memory: bool = False) -> Iterator[None]:
        modules = list(modules)
        with ExitStack() as swaps:
            # accelerate would widen an offloaded weight on the host, and send twice the bytes to the GPU.
            for module in filter(has_offloaded_params, modules):
                hook: Any = module._hf_hook
                if hook.execution_device not in ("cpu", torch.device("cpu")):
                    swaps.enter_context(align_module_device(module))
                    swaps.enter_context(swapped(vars(hook), "offload", False))
            for slot, (slots, key, tensor, dtype) in enumerate(list(self._to_cast(modules))):
                # accelerate fills an offloaded weight in the dtype of its placeholder.
                if reuse_memory and not tensor.is_meta:
                    place = (slot, tensor.shape, tensor.device)
                    if place not in self.scratch or self.scratch[place].dtype != dtype:
                        self.scratch[place] = torch.empty_like(tensor, dtype=dtype)
                    cast = self.scratch[place].copy_(tensor)
                else:
                    cast = tensor.to(dtype)
                value = nn.Parameter(cast, requires_grad=False) if isinstance(tensor, nn.Parameter) else cast
                swaps.enter_context(swapped(slots, key, value))
            yield

    @property
    def head_is_plain(self) -> bool:
        head = self.head
        return (
            type(head) is nn.Linear and type(head.weight) is nn.Parameter and head.weight.is_floating_point()
        )

    @contextmanager
    def whole_head(self) -> Iterator[None]:
        """Logits for the whole vocabulary, without a second copy of the head."""
        head: Any = self.head
        by_rows = self.head_is_plain and self._casts_by_rows(head.weight)
        with self._linear_head(head.weight, head.bias) if by_rows else self.whole(head.modules()):
            yield

    @contextmanager
    def head_rows(self, tokens: Tensor) -> Iterator[None]:
        """Make a plain head give the logits of `tokens` alone."""
        head: Any = self.head
        with align_module_device(head):  # an offloaded weight reads as zeros or junk otherwise
            rows = tokens.to(head.weight.device)
            weight, bias = head.weight[rows], None if head.bias is None else head.bias[rows]
        with self._linear_head(weight, bias):
            yield

    @contextmanager
    def _linear_head(self, weight: Tensor, bias: Tensor | None) -> Iterator[None]:
        dtype = self.dtype or weight.dtype

        def forward(states: Tensor) -> Tensor:
            states = states.to(weight.device)
            slices = weight.split(_HEAD_ROWS_AT_ONCE)
            logits = torch.cat([nn.functional.linear(states, rows.to(dtype)) for rows in slices], dim=-1)
            return logits if bias is None else logits + bias.to(dtype)

        # Some models cast their last state to the dtype of the head's weight.
        marker = nn.Parameter(weight[:1].to(dtype), requires_grad=False)
        with swapped(vars(self.head), "forward", forward), swapped(self.head._parameters, "weight", marker):
            yield

    @contextmanager
    def _embedding_rows(self, ids: Tensor) -> Iterator[None]:
        table = self.embedding
        if not (isinstance(table, nn.Embedding) and self._casts_by_rows(table.weight)):
            with self.whole(table.modules()):
                yield
            return
        used = ids.unique().to(table.weight.device)
        rows = nn.Parameter(table.weight[used].to(self.dtype), requires_grad=False)
        with (
            swapped(table._parameters, "weight", rows),
            swapped(vars(table), "padding_idx", None),
            self.whole([table]),
            table.register_forward_pre_hook(
                lambda _, given: torch.searchsorted(used, given[0].to(used.device))
            ),
        ):
            yield

    def _casts_by_rows(self, table: Tensor) -> bool:
        """Whether the table needs a cast, and its rows are at hand."""
        return not table.is_meta and self.dtype not in (None, table.dtype)

    def _to_cast(self, modules: Iterable[nn.Module]) -> Iterator[tuple[Any, str, Tensor, torch.dtype]]:
        if self.dtype is None:
            return
        for module in modules:
            dtype = torch.float32 if module in self._kept_wide else self.dtype
            # As in transformers, buffers such as the rotary frequencies are never narrowed.
            kinds: list[Any] = [module._parameters, module._buffers]
            for slots in kinds if dtype == torch.float32 else kinds[:1]:
                for key, tensor in slots.items():
                    if tensor is not None and tensor.is_floating_point() and tensor.dtype != dtype:
                        yield slots, key, tensor, dtype

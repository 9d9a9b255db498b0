"""A private copy of a model's modules, on the same weights. Nothing that is done to it changes the model."""

import copy
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ...model.architecture import find_blocks, swapped, working_device
from ...model.arithmetic import OneDnnProducts, fast_products, onednn_linear, without_fused_kernels
from ...model.isolation import LOCK
from ...model.precision import Precision


def find_decoder(network: Any) -> Any:
    """The innermost model that holds the blocks. Its output is what the head reads."""
    block = find_blocks(network)[0]
    return [
        part for part in network.modules() if isinstance(part, PreTrainedModel) and block in part.modules()
    ][-1]


class Replica:
    """Computes in `dtype`, or as it is stored with None. One pass runs at a time, from any thread."""

    def __init__(self, network: Any, dtype: torch.dtype | None, attention: str = "eager") -> None:
        self.network = _with_shared_weights(network).eval()
        for part in self.network.modules():
            if isinstance(part, PreTrainedModel):
                part.config._attn_implementation_internal = attention
                part.config.update({"output_hidden_states": False, "output_router_logits": False})
                vars(part.config).update(_output_attentions=False, return_dict=True)
        self.decoder, self._precision = find_decoder(self.network), Precision(self.network, dtype)
        self.device = working_device(self.network.get_input_embeddings())
        self.dtype: torch.dtype = dtype or network.dtype
        self._lock, self._is_ready, self._casts = threading.RLock(), False, ExitStack()
        self._output_class: Any = None
        self._is_hybrid = any(isinstance(part, nn.Conv1d) for part in self.decoder.modules())

    def make_ready(self, packed: bool, max_bytes: int | None) -> None:
        """Cast the weights once, if there is ample room. Otherwise each is cast whenever it is used."""
        weights = list(self.network.parameters())
        needed = sum(weight.numel() for weight in weights) * self.dtype.itemsize
        is_in_one_place = all(weight.device == self.device for weight in weights)
        is_too_large = 2 * needed > min(_free_bytes(self.device), max_bytes or float("inf"))
        if self._precision.dtype is None or not is_in_one_place:
            return
        if is_too_large and any(weight.dtype != self.dtype for weight in weights):
            return
        if packed and not is_too_large and isinstance(fast_products(self.device), OneDnnProducts):
            for module in self.network.modules():
                _pack(module, self.dtype)
        self._casts.enter_context(self._precision.whole(self.network.modules()))
        self._is_ready = True

    @contextmanager
    def running(self, ids: Tensor) -> Iterator[None]:
        """Around a pass over `ids`. Both of torch's switches here hold for this thread alone."""
        with (
            self._lock,
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
            ExitStack() as casts,
        ):
            if self._is_hybrid and self.dtype == torch.float32:
                casts.enter_context(LOCK)
                casts.enter_context(without_fused_kernels())
            if not self._is_ready:
                casts.enter_context(self._precision.around_blocks(ids))
                casts.enter_context(self._precision.block_by_block())
                casts.enter_context(self._precision.whole_head())
            yield

    def decode(self, ids: Tensor, **inputs: Any) -> Any:
        """A pass without the head."""
        with self.running(ids):
            output = self.decoder(input_ids=ids, **inputs)
        self._output_class = type(output)
        return output

    def logits(self, final: Tensor) -> Tensor:
        """The decoder's outputs (n, d) give (n, vocabulary), with the family's own scale or soft cap."""
        output = self._output_class(last_hidden_state=final[:, None].to(self.device, self.dtype))
        ids = torch.zeros((len(final), 1), dtype=torch.long, device=self.device)
        with self.running(ids), swapped(vars(self.decoder), "forward", lambda *_, **__: output):
            logits: Tensor = self.network(input_ids=ids, use_cache=False).logits
        return logits[:, 0].float()


def _with_shared_weights(network: Any) -> Any:
    shared: list[Any] = [*network.parameters(), *network.buffers()]
    for module in network.modules():
        hook = getattr(module, "_hf_hook", None)  # accelerate's, which holds the offloaded weights
        for inner in getattr(hook, "hooks", [hook]):
            shared += [getattr(inner, name, None) for name in ("weights_map", "tied_params_map")]
        shared += [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    replica = copy.deepcopy(network, {id(each): each for each in shared})
    for module in replica.modules():
        module._compiled_call_impl = None
        for hooks in (module._forward_pre_hooks, module._forward_hooks):
            for key in [key for key, hook in hooks.items() if _is_ours(hook)]:  # a watch is open
                del hooks[key]
        # A forward that was compiled, or wrapped for mixed precision, would run the original's modules.
        if not hasattr(module, "_hf_hook"):
            vars(module).pop("forward", None)
    return replica


def _is_ours(hook: Any) -> bool:
    return (getattr(getattr(hook, "func", hook), "__module__", None) or "").startswith("forcedprobe.")


def _free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


def _pack(module: Any, dtype: torch.dtype) -> None:
    """In oneDNN's own layout, a product with few rows takes half the time."""
    if type(module) in (nn.Linear, Conv1D) and type(module.weight) is nn.Parameter and dtype == torch.float32:
        weight = module.weight.detach().T if type(module) is Conv1D else module.weight.detach()
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype).contiguous(), 16)
        bias = None if module.bias is None else module.bias.detach().to(dtype)
        module._parameters["weight"], module.forward = packed, partial(_packed_product, packed, bias)


def _packed_product(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    if not inputs.numel():  # an expert that no token chose
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0])
    return onednn_linear(inputs, weight, bias)

"""Telling a detector's model from any other: a copy passes wherever it is kept, and a fine-tune does not."""

from typing import Any

import numpy as np
import torch

from ...errors import ForcedProbeError
from ...model.in_memory import values_of
from ...model.isolation import LOCK
from ..encoding import Encoder
from ..prompting import CONTEXT_SLOT, Asked
from ..saved import Fitted, Signature
from ..trace import Exchange
from .recorder import Method, Recorder
from .replica import Replica

_QUESTION, _TOKENS = "Who wrote Emma?", 8
_PRECISIONS = (torch.float32, torch.bfloat16, torch.float16)
# How far rounding may move the states, which show a change of the config.
_ROUNDING, _LOOSE_ROUNDING = 2e-3, 5e-2
_VALUES_AT_ONCE, _SAMPLED_VALUES = 2**20, 16


def signature_of(network: Any, encoder: Encoder) -> Signature:
    tokens, checksums = _tokens(encoder), [_checksum(network, dtype) for dtype in _PRECISIONS]
    return Signature(tokens, *_states(network, tokens), np.array(checksums))


def require_same(fitted: Fitted, network: Any, encoder: Encoder, may_be_rounded: bool = False) -> None:
    if difference := _difference(fitted, network, encoder, may_be_rounded):
        raise ForcedProbeError(
            f"This detector was fitted to {fitted.model.name}, and this is another model, or has changed: "
            f"{difference}. Fit a detector to it with `detect`."
        )


def _difference(fitted: Fitted, network: Any, encoder: Encoder, may_be_rounded: bool) -> str | None:
    signature, is_quantized = fitted.signature, _is_quantized(network)
    if is_quantized != bool(fitted.model.quantization):
        return "it is stored in another precision"
    if not np.array_equal(signature.tokens, _tokens(encoder)):
        return "its tokenizer or chat template writes the prompt differently"
    if len(signature.checksums):
        stored = {weight.dtype for weight in network.parameters()} if may_be_rounded else set()
        place = next((place for place in (1, 2) if _PRECISIONS[place] in stored), 0)
        if _checksum(network, _PRECISIONS[place]) != signature.checksums[place]:
            return "it has other weights"
    states, entropy = _states(network, signature.tokens)
    if states.shape != signature.states.shape:
        return "it has another shape"
    tolerance = _LOOSE_ROUNDING if is_quantized or may_be_rounded else _ROUNDING
    gaps = np.linalg.norm(states - signature.states, axis=1) / np.linalg.norm(states, axis=1)
    if gaps.max() > tolerance or abs(entropy - signature.entropy).max() > 10 * tolerance:
        return "it computes other states"
    return None


def glance(network: Any) -> list[Any]:
    """It differs once a caller's model may have changed, and takes a few milliseconds."""
    modules = list(network.modules())
    weights = [weight for module in modules for weight in module._parameters.values() if weight is not None]
    weights = [weight for weight in weights if not weight.is_meta]
    # An optimizer's step raises the version. A change through `.data` does not, so some values are read.
    versions = [weight.is_inference() or weight._version for weight in weights]
    flat = (weight.data.flatten() for weight in weights)
    samples = [values[:: len(values) // _SAMPLED_VALUES + 1].to(weights[0].device) for values in flat]
    adapters = [(own.get("_disable_adapters"), own.get("_active_adapter")) for own in map(vars, modules)]
    return [versions, adapters, samples and torch.cat(samples).tolist()]


def _tokens(encoder: Encoder) -> np.ndarray:
    context = CONTEXT_SLOT if CONTEXT_SLOT in encoder.template.text else ""
    return np.array(encoder.of_lead(encoder.lead(Asked(_QUESTION, context))).exchange.prompt)


def _states(network: Any, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # The first token stays, since a state without it is extreme in many models.
    short = tuple(tokens[:1].tolist() + tokens[1:][1 - _TOKENS :].tolist())
    replica = Replica(network, None if _is_quantized(network) else torch.float32)
    recorder = Recorder(replica, Method("plain", caches=False, shares=False), every_layer=True)
    trace = next(recorder.read([Exchange(short, range(len(short), len(short)), short[-1:])]))[0]
    return trace.layers[0, 1:], trace.figures[:, 2].astype(np.float64)


def _checksum(network: Any, dtype: torch.dtype) -> int:
    """The sum of every weight's bits, which is the same however transformers names or joins them.

    Quantized weights differ between devices, and are left to the states. A tied head counts twice.
    """
    whole, total = torch.int32 if dtype == torch.float32 else torch.int16, 0
    with LOCK:  # a model that is being measured has other weights in it
        for module in network.modules():
            for key, weight in module.named_parameters(recurse=False):
                if type(weight) is torch.nn.Parameter and weight.is_floating_point():
                    parts = values_of(module, key).detach().flatten().split(_VALUES_AT_ONCE)
                    total += sum(int(part.to(dtype).view(whole).sum()) for part in parts)
    return total % 2**63


def _is_quantized(network: Any) -> bool:
    return bool(getattr(network.config, "quantization_config", None))

"""From a loaded model to its recorder, by the fastest method that agrees with plain passes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...data.tokens import Ids
from ...errors import ForcedProbeError, first_line
from ...model.placement import is_out_of_memory
from ...settings import Settings, size_in_bytes
from ..trace import Exchange, Trace
from .recorder import Method, Recorder, Writing
from .replica import Replica

# Fastest first. Recurrent layers and some position schemes are changed by padding.
_METHODS = (
    Method("padded"),
    Method("unpadded", pads=False),
    Method("unshared", pads=False, shares=False),
    Method("uncached", pads=False, shares=False, caches=False),
)
# The relative gap from a plain pass that rounding can explain.
_ROUNDING = {torch.float32: 2e-3, torch.float16: 2e-2, torch.bfloat16: 8e-2}


def open_recorder(
    network: Any, settings: Settings, is_quantized: bool, prefix: Ids, every_layer: bool = False
) -> tuple[Recorder, list[str]]:
    """The recorder, and why any faster way was passed over."""
    dtype = None if is_quantized else getattr(torch, settings.arithmetic)
    config = network.config.get_text_config()
    # sdpa leaves out Gemma 2's cap on attention.
    has_sdpa = network._supports_sdpa and not getattr(config, "attn_logit_softcapping", None)
    max_bytes = size_in_bytes(settings.max_memory) if settings.max_memory else None
    plain, passed_over = Replica(network, dtype), []
    for is_tuned in (True, False):
        replica = Replica(network, dtype, "sdpa" if has_sdpa and is_tuned else "eager")
        replica.make_ready(is_tuned, max_bytes)
        for method in _METHODS:
            try:
                _try_out(Recorder(replica, method), plain)
            except Exception as error:  # a model that cannot be run this way may raise anything
                if is_out_of_memory(error) or "not finite" in str(error):
                    raise
                passed_over.append(f"{method.name}: {first_line(error).rstrip('.')}")
            else:
                options = {"batch_tokens": settings.batch_tokens, "every_layer": every_layer}
                return Recorder(replica, method, prefix, **options), passed_over  # type: ignore[arg-type]
    raise ForcedProbeError(f"The detector cannot read this model. {passed_over[-1].partition(': ')[2]}.")


def _try_out(recorder: Recorder, plain: Replica) -> None:
    """Write after two prompts with one start. The model's own passes over each beginning must agree."""
    # Ordinary tokens: the special ones are at either end of a vocabulary.
    step = plain.network.config.get_text_config().vocab_size // 16
    prompts = [
        tuple(step * place for place in places) for places in (range(1, 9), (1, 2, 3, *range(15, 4, -1)))
    ]
    exchanges = [Exchange(prompt, range(3, len(prompt))) for prompt in prompts]
    batches = recorder.write(exchanges, Writing(1, lambda _: False), ["", ""])
    written = {number: trace for batch in batches for number, (trace, _) in batch.items()}
    short, found = replace(exchanges[0], reply=tuple(written[0].tokens.tolist())), written[0]
    expected: Trace = next(Recorder(plain, _METHODS[-1]).read([short]))[0]
    with plain.running(ids := torch.tensor([short.prompt], device=plain.device)):
        own = (
            plain.network(input_ids=ids, use_cache=False)
            .logits[0, -1]
            .float()
            .log_softmax(-1)[short.reply[0]]
        )
    gaps = np.linalg.norm(found.states - expected.states, axis=1) / np.linalg.norm(expected.states, axis=1)
    # The head sharpens any rounding in the states.
    gap = max(gaps.max(), abs(found.figures[0, 0] - float(own)) / 10)
    if gap > _ROUNDING[plain.dtype]:
        raise ForcedProbeError(f"It differs from a plain pass by {gap:.2g}")

"""From a loaded model to its recorder, by the fastest method that agrees with plain passes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...data.tokens import Ids
from ...errors import ForcedProbeError
from ...model.checkpoint import Checkpoint
from ...model.selfcheck import refusal
from ...settings import size_in_bytes
from ..trace import Exchange
from .recorder import Method, Recorder, Writing
from .replica import Replica
from .taps import NotFiniteError

# Fastest first. Recurrent layers and some position schemes are changed by padding.
_METHODS = (
    Method("padded"),
    Method("unpadded", pads=False),
    Method("unshared", pads=False, shares=False),
    Method("uncached", pads=False, shares=False, caches=False),
)
# The relative gap from a plain pass that rounding can explain.
_ROUNDING = {torch.float32: 2e-3, torch.float16: 2e-2, torch.bfloat16: 8e-2}


def open_recorder(network: Any, checkpoint: Checkpoint, prefix: Ids, every_layer: bool = False) -> Recorder:
    settings, dtype = checkpoint.settings, checkpoint.compute_dtype
    # sdpa leaves out Gemma 2's cap on attention.
    has_cap = getattr(network.config.get_text_config(), "attn_logit_softcapping", None)
    max_bytes = size_in_bytes(settings.max_memory) if settings.max_memory else None
    plain, causes = Replica(network, dtype), []
    for is_tuned in (True, False):
        replica = Replica(
            network, dtype, "sdpa" if is_tuned and network._supports_sdpa and not has_cap else "eager"
        )
        replica.make_ready(is_tuned, max_bytes)
        for method in _METHODS:
            try:
                _try_out(Recorder(replica, method), plain)
            except NotFiniteError:
                raise
            except Exception as error:  # a model that cannot be run this way may raise anything
                causes.append(refusal(error).rstrip("."))
                continue
            if causes:
                checkpoint.notes.append(
                    f"The fastest way to run this model was ruled out ({causes[0]}), so {method.name} passes "
                    "were used."
                )
            return Recorder(replica, method, prefix, settings.batch_tokens, every_layer)
    raise ForcedProbeError(f"The detector cannot read this model. {causes[-1]}.")


def _try_out(recorder: Recorder, plain: Replica) -> None:
    """Write after two prompts with one start. The model's own passes over each beginning must agree."""
    # Ordinary tokens: the special ones are at either end of a vocabulary.
    step = plain.network.config.get_text_config().vocab_size // 16
    places = range(1, 9), (1, 2, 3, *range(15, 4, -1))
    prompts = [tuple(step * place for place in own) for own in places]
    exchanges = [Exchange(prompt, range(3, len(prompt))) for prompt in prompts]
    batches = recorder.write(exchanges, Writing(1, lambda _: False), ["", ""])
    (draft,) = (batch[0] for batch in batches if 0 in batch)
    found = draft.trace(short := replace(exchanges[0], reply=draft.tokens[:1]))
    expected = next(Recorder(plain, _METHODS[-1]).read([short]))[0]
    with plain.running(ids := torch.tensor([short.prompt], device=plain.device)):
        logits = plain.network(input_ids=ids, use_cache=False).logits[0, -1]
    own = logits.float().log_softmax(-1)[short.reply[0]]
    gaps = np.linalg.norm(found.states - expected.states, axis=1) / np.linalg.norm(expected.states, axis=1)
    # The head sharpens any rounding in the states.
    gap = max(gaps.max(), abs(found.figures[0, 0] - float(own)) / 10)
    if gap > _ROUNDING[plain.dtype]:
        raise ForcedProbeError(f"It differs from a plain pass by {gap:.2g}")

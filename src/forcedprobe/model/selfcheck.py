"""Checks that a model works as the measurements assume, and that the fast path and the lens are exact."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import Ids
from ..errors import ForcedProbeError, first_line
from .architecture import attention_modules, longrope_limit
from .batching import Bundle
from .lens import Lens
from .passes import read_layouts
from .placement import is_out_of_memory
from .prefix_tree import Layout
from .runner import Runner
from .sites import Requests, Site, Values

# Rounding alone stays well under these; docs/reference/method.md has the measured errors.
TOLERANCES = {torch.float32: 5e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}
# Large attention scores magnify rounding: Pythia's α in float32 is 2e-3 from its α in float64.
_ATTENTION_LATITUDE = 10
_WITNESS_TOKENS = 8
# How a model refuses a mask, a cache or a replaced head.
REFUSALS = (RuntimeError, ValueError, TypeError, LookupError, AttributeError, AssertionError)
# Tokens of three texts: the second repeats the first, and the third shares only its start.
_TEXTS = ((1, 2, 3, 4, 5), (1, 2, 3, 4, 5), (1, 2, 3, 6, 7))
_SHARED = 3
_ROUNDING, _QUANTIZED_ROUNDING = 1e-4, 8e-2


@dataclass
class SelfCheck:
    """What the self-check found, for run.json."""

    method: str = ""
    queries: list[str] = field(default_factory=list)
    lens_error: float | None = None
    method_error: float | None = None
    rejected: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Witness:
    """The last few tokens of one sequence in a plain pass."""

    name: str
    ids: Ids
    states: np.ndarray  # (tokens, L + 1, d)
    logits: np.ndarray  # (tokens, vocabulary): the model's own


def refusal(error: Exception) -> str:
    """What the model said. A lack of memory is no refusal, so it is raised again."""
    if is_out_of_memory(error):
        raise error
    return first_line(error)


def ruled_out(runner: Runner, longest: int) -> dict[str, str]:
    """The methods whose faults a check on a few sequences cannot be trusted to find, with the reasons."""
    config = runner.config
    if longest > (longrope_limit(config) or longest):
        return dict.fromkeys(("packed", "padded"), "a long prompt would change its neighbours")
    if runner.precision.dtype is None:
        return {"packed": "a quantized model's rounding could hide an error"}
    if getattr(config, "window_size", None):
        return {"packed": "the attention window counts columns, not positions"}
    return {}


def sample_of(bundles: Sequence[Bundle]) -> list[Bundle]:
    """The longest bundle, its closest relative, which shares its row if packed, and the shortest."""
    longest = max(bundles, key=lambda bundle: bundle.length)
    others = [bundle for bundle in bundles if bundle is not longest]
    relative = max(others, key=lambda bundle: len(bundle.nodes & longest.nodes), default=longest)
    shortest = min(bundles, key=lambda bundle: bundle.length)
    return list({bundle.name: bundle for bundle in (longest, relative, shortest)}.values())


def plain_reading(
    runner: Runner, layouts: Sequence[Layout], requests: Requests
) -> tuple[dict[int, Values], Witness]:
    """The reference for a faster method. It refuses a model whose states are not finite, or are dead."""
    sample = {number: requests[number] for layout in layouts for number in layout.places}
    number = max(sample, key=lambda number: len(sample[number].ids))
    longest = sample[number]
    last = range(-min(_WITNESS_TOKENS, len(longest.ids)), 0)
    sample[number] = replace(longest, sites=[*longest.sites, Site(last), Site(last, part="logits")])
    found = read_layouts(runner, layouts, sample)
    *own, states, logits = found[number]
    require_sound(runner, found | {number: [*own, states]}, sample)
    # Zeros that a faulty copy between GPUs left may have had biases added since.
    spread = np.ptp(states, axis=0).max(axis=-1) / np.abs(states).max(axis=(0, 2)).clip(1e-30)
    if not longest.patches and spread[0] > 1e-3 and spread.min() < 1e-6:
        raise _dead(int(np.argmax(spread < 1e-6)), "the same for every token", longest.name)
    return found | {number: own}, Witness(longest.name, longest.ids[last.start :], states, logits[:, 0])


def disagreement(found: Mapping[int, Values], reference: Mapping[int, Values], requests: Requests) -> float:
    """The largest relative error of any values, or a tenth of the absolute error of an attention weight."""
    errors = [0.0]
    for number, expected in reference.items():
        for site, ours, plain in zip(requests[number].sites, found[number], expected, strict=True):
            if site.part == "attention":  # a weight that is missing on one side counts as an error
                gaps = np.abs(np.nan_to_num(ours, nan=-1) - np.nan_to_num(plain, nan=-1))
                errors.append(gaps.max(initial=0) / _ATTENTION_LATITUDE)
            else:
                lengths = np.linalg.norm(plain, axis=-1) + np.finfo(np.float32).tiny
                errors.append((np.linalg.norm(ours - plain, axis=-1) / lengths).max(initial=0))
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def require_sound(
    runner: Runner, found: Mapping[int, Values], requests: Requests, zeros_allowed: bool = False
) -> None:
    """Names the first layer at which values are not finite, or a state with no patch is all zero."""
    faults = []
    for number, values in found.items():
        request = requests[number]
        for site, array in zip(request.sites, values, strict=False):
            sizes = np.einsum("tld,tld->tl", array, array)
            if site.part == "attention" or (np.isfinite(sizes).all() and sizes.all()):
                continue
            may_be_zero = zeros_allowed or request.patches or site.part != "state"
            for layer, here in zip(runner.layers_of(site), sizes.T, strict=True):
                # At layer 0, a padding token's embedding may be zero.
                is_zero = layer > 0 and not may_be_zero and not here.all()
                if is_zero or not np.isfinite(here).all():
                    faults.append((layer, is_zero, request.name))
    if faults:
        layer, is_zero, name = min(faults)
        if is_zero:
            raise _dead(layer, "all zero", name)
        raise not_finite(runner, f"The state at layer {layer}", name)


def not_finite(runner: Runner, what: str, name: str) -> ForcedProbeError:
    remedy = (
        "Check the checkpoint's weights for NaN or infinity."
        if runner.dtype == torch.float32
        else "This is an overflow, not a null result. Run with --dtype=float32."
    )
    return ForcedProbeError(f"{what} is not finite in {runner.dtype_name} (query {name}). {remedy}")


def _dead(layer: int, how: str, name: str) -> ForcedProbeError:
    return ForcedProbeError(
        f"The states at layer {layer} are {how} (query {name}), so there is nothing to measure. Check the "
        "weights. If the model lies on several GPUs, the copy between them may be at fault: try one."
    )


def checked_lens(runner: Runner, witness: Witness, tolerance: float) -> tuple[Lens, float]:
    """The quickest lens that reproduces the model's own logits at layer L, and its relative error."""
    likeliest, vocabulary = witness.logits.argmax(axis=1), witness.logits.shape[1]
    tokens = np.column_stack([likeliest, witness.ids]).clip(max=vocabulary - 1)
    expected = np.take_along_axis(witness.logits, tokens, axis=1)
    if not np.isfinite(expected[:, 0]).all():
        raise not_finite(runner, f"A logit at layer {len(runner.blocks)}", witness.name)
    usable = np.isfinite(expected)  # some models forbid a token by a logit of −∞
    for whole_vocabulary in (False, True) if runner.precision.head_is_plain else (True,):
        lens = Lens(runner, whole_vocabulary)
        try:
            logits = lens.logits(witness.states[:, -1], tokens)
        except REFUSALS as error:
            problem = refusal(error)
            continue
        gap = float(np.abs(logits[usable] - expected[usable]).max() / (1 + np.abs(expected[usable]).max()))
        if gap <= tolerance / 10 + 1e-5:
            return lens, gap
        problem = f"relative error {gap:.2g}"
    raise ForcedProbeError(
        f"The lens does not reproduce this model's own logits at the last layer ({problem}), so κ would be "
        "wrong. This architecture cannot be measured."
    )


def require_measurable(model: Any, name: str, known_tokens: int) -> None:
    """One small pass shows whether each block runs once, on one residual stream, and sees no later token."""
    runner = Runner(model, None if getattr(model, "is_quantized", False) else torch.float32)
    blocks = runner.blocks
    uses = Counter(part for block in blocks for part in {block, *attention_modules(block)})
    if shared := [at for at, block in enumerate(blocks) if any(uses[part] > 1 for part in block.modules())]:
        raise ForcedProbeError(
            f"In {name}, the blocks at {shared} share one module, which runs more than once, so their states "
            "and attention cannot be told apart. Give each its own with copy.deepcopy."
        )
    # Under sdpa, which most models run with, this flag alone can lift the causal mask.
    flagged = any(getattr(part, "is_causal", True) is False for part in uses)
    # Ordinary tokens: the special ones are at either end of a vocabulary.
    ids = min(known_tokens, runner.config.vocab_size) // 10 * np.array(_TEXTS)
    for attention in ("eager", "sdpa") if flagged and getattr(model, "_supports_sdpa", False) else ("eager",):
        with runner.exact(attention):
            outputs = _block_outputs(runner, name, ids)
        rounding = _QUANTIZED_ROUNDING if runner.precision.dtype is None else _ROUNDING
        for layer, states in enumerate(outputs, start=1):
            start = states[:, :_SHARED]
            noise, leak = ((start[1:] - start[0]).norm(dim=-1) / start[0].norm(dim=-1)).amax(dim=1)
            if leak > rounding + 10 * noise:
                raise ForcedProbeError(
                    f"{name} is not causal: at layer {layer}, a token's state depends on later tokens, so "
                    "the prompt would see its answer."
                )


def _block_outputs(runner: Runner, name: str, ids: np.ndarray) -> list[Tensor]:
    depth, expected = len(runner.blocks), (*ids.shape, runner.config.hidden_size)
    order, outputs = [], []

    def keep(layer: int, states: Tensor) -> None:
        order.append(layer - 1)
        outputs.append(states.float().cpu().clone())

    try:  # as far as the head, in case the last block runs again
        runner.run(ids, {("state", layer): [keep] for layer in range(1, depth + 1)}, logits_at=[0])
    except Exception as error:
        raise ForcedProbeError(f"{name} fails on a batch of plain text: {refusal(error)}") from error
    if order != list(range(depth)):
        raise ForcedProbeError(
            f"{name} can be measured only if each of its {depth} blocks runs once, in order. In one pass, "
            f"it ran those at {order}."
        )
    if shapes := [tuple(states.shape) for states in outputs if states.shape != expected]:
        raise ForcedProbeError(
            f"{name} keeps several residual streams, or lays one out in its own way: a block gives the shape "
            f"{shapes[0]}, not {expected}. The measurements need one state for each token."
        )
    return outputs

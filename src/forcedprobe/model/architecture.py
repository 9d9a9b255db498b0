"""Finding a model's blocks, heads and MLPs by their structure, with no table of families."""

import inspect
import re
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ForcedProbeError

_MLP_CLASS = re.compile(r"MLP|FeedForward|FFN|MoE", re.IGNORECASE)


def find_blocks(model: Any) -> list[nn.Module]:
    depth = model.config.get_text_config().num_hidden_layers
    # The decoder first: a vision tower may have as many layers.
    for root in (model.get_decoder(), model):
        for module in root.modules():
            if isinstance(module, nn.ModuleList) and len(module) == depth:
                return list(module)
    raise ForcedProbeError(
        f"{type(model).__name__} cannot be measured, since it has no list of {depth} blocks, one for each "
        "layer of its config: it runs blocks more than once, or some were added or removed."
    )


def find_head(model: Any) -> nn.Module:
    head: nn.Module | None = model.get_output_embeddings()
    if head is None:
        raise ForcedProbeError(f"{type(model).__name__} has no head. Load it with AutoModelForCausalLM.")
    return head


def attention_modules(block: nn.Module) -> list[nn.Module]:
    return [module for module in block.modules() if type(module).__name__.endswith("Attention")]


def attention_weights(output: Any) -> list[Tensor]:
    """Whatever in a module's output could be weights (rows, heads, tokens, tokens)."""
    values = output if isinstance(output, tuple) else ()
    return [value for value in values if isinstance(value, Tensor) and value.ndim == 4]


def towers(model: nn.Module, blocks: list[nn.Module]) -> list[nn.Module]:
    """The models within a model that text does not pass through, such as a vision encoder."""
    inner = (
        module for module in model.modules() if getattr(module, "main_input_name", "input_ids") != "input_ids"
    )
    return [module for module in inner if blocks[0] not in module.modules()]


def modules_outside(model: nn.Module, parts: list[nn.Module]) -> list[nn.Module]:
    inside = {module for part in parts for module in part.modules()}
    return [module for module in model.modules() if module not in inside]


def working_device(module: nn.Module) -> torch.device:
    """Where the module computes. The weights of an offloaded one are on `meta`."""
    device = next(module.parameters()).device
    if device.type != "meta":
        return device
    hooks = (getattr(each, "_hf_hook", None) for each in module.modules())
    devices = (getattr(hook, "execution_device", None) for hook in hooks)
    return torch.device(next((device for device in devices if device is not None), "cpu"))


def is_streamed(blocks: list[nn.Module]) -> bool:
    return any(weight.is_meta for block in blocks for weight in block.parameters())


def longrope_limit(config: Any) -> int | None:
    """The length past which LongRoPE gives every position of a batch other frequencies."""
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    limit = "original_max_position_embeddings"
    return rope.get(limit) or getattr(config, limit) if "long_factor" in rope else None


@contextmanager
def swapped(slots: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    """Change one entry of a module's attributes, parameters or buffers for a while."""
    had, before = key in slots, slots.get(key)
    slots[key] = value
    try:
        yield
    finally:
        if had:
            slots[key] = before
        else:
            del slots[key]


@dataclass(frozen=True)
class BlockParts:
    """A block's "mlp", and for "head" the projection whose input is the heads' outputs, side by side."""

    modules: dict[str, nn.Module]  # those that it has, and that can be told apart
    heads: int
    attends: bool  # even if its heads were not found


def find_parts(blocks: Sequence[nn.Module], run_a_pass: Callable[[], object]) -> list[BlockParts]:
    """Each block's heads and MLP, from its structure and from what it does in one small pass."""
    head_counts: dict[nn.Module, int] = {}
    input_widths: dict[nn.Module, int] = {}
    output_widths: dict[nn.Module, int] = {}  # in the order in which the modules ran

    def note(module: nn.Module, given: Any, output: Any) -> None:
        input_widths[module], output_widths[module] = _width(given), _width(output)
        for weights in attention_weights(output):
            head_counts[module] = weights.shape[1]

    with ExitStack() as hooks:
        for module in {module for block in blocks for module in block.modules()}:
            hooks.enter_context(module.register_forward_hook(note))
        run_a_pass()

    def layers_of(parent: nn.Module) -> list[nn.Module]:
        """Its children that hold a matrix, in the order in which they ran."""
        children = {child for child in parent.children() if _holds_a_matrix(child)}
        return [module for module in output_widths if module in children]

    def mlp_of(block: nn.Module) -> nn.Module | None:
        children = layers_of(block)
        named = [child for child in children if _MLP_CLASS.search(type(child).__name__)]
        if len(named) == 1:
            # BLOOM's and MPT's add the residual stream to their own output.
            adds_residual = "residual" in inspect.signature(named[0].forward).parameters
            return next(reversed(layers_of(named[0])), None) if adds_residual else named[0]
        # OPT's two layers lie loose in the block.
        loose = [child for child in children if not attention_modules(child)]
        is_two_linear = len(loose) == 2 and all(hasattr(child, "in_features") for child in loose)
        return loose[-1] if is_two_linear and not named else None

    def parts_of(block: nn.Module) -> BlockParts:
        # Where the last layer's weights are used without calling it, an earlier layer would be taken for it.
        writers = {module for module, width in output_widths.items() if width == output_widths[block]}
        mlp = mlp_of(block)
        modules = {"mlp": mlp} if mlp is not None and mlp in writers else {}
        attentions = [module for module in attention_modules(block) if module in head_counts]
        # The innermost: GPT-Neo wraps its attention in another module of that name.
        innermost = [module for module in attentions if len(attention_modules(module)) == 1]
        if len(innermost) == 1 and (layers := layers_of(innermost[0])):
            projection, heads = layers[-1], head_counts[innermost[0]]
            if projection in writers and input_widths[projection] and input_widths[projection] % heads == 0:
                return BlockParts(modules | {"head": projection}, heads, attends=True)
        return BlockParts(modules, 0, attends=bool(attentions))

    return [parts_of(block) for block in blocks]


def _width(value: Any) -> int:
    """The last dimension of a tensor, or of a tuple's first item."""
    first = value[0] if isinstance(value, tuple) and value else value
    return first.shape[-1] if isinstance(first, Tensor) and first.ndim else 0


def _holds_a_matrix(module: nn.Module) -> bool:
    return any(tensor.ndim >= 2 for tensor in (*module.parameters(), *module.buffers()))

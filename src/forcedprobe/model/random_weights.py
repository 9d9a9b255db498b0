"""Models that have learnt nothing: any model's untrained copy, and the tiny models."""

import json
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from ..data.readers import load_queries
from ..errors import ForcedProbeError
from ..text.terminal import progress
from .architecture import find_blocks
from .isolation import OwnRandomness
from .pretrained import building

_CHAT_TEMPLATE = (
    "{{ bos_token or '' }}{% for turn in messages %}{{ turn.role }}:\n{{ turn.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


class _NumPyRandomness(OwnRandomness):
    """Keeps each family's own initialization, but with numbers that are the same on every processor."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.generator = np.random.default_rng(seed)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in (torch.ops.aten.normal_.default, torch.ops.aten.uniform_.default) or args[0].is_meta:
            return super().__torch_dispatch__(func, types, args, kwargs)  # such as Mamba's torch.rand
        target = args[0]
        first = args[1] if len(args) > 1 else 0.0  # defaults are left out of `args`
        second = args[2] if len(args) > 2 else 1.0
        if func is torch.ops.aten.normal_.default:
            noise, scale = self.generator.standard_normal(target.shape, dtype=np.float32), second
        else:
            noise, scale = self.generator.random(target.shape, dtype=np.float32), second - first
        return target.copy_(torch.from_numpy(noise).mul_(scale).add_(first))


def write_untrained(skeleton: Any, folder: Path, dtype: torch.dtype) -> None:
    """Save weights for `skeleton`, a model on the meta device, with one block in memory at a time."""
    skeleton.config.save_pretrained(folder)
    untied = {name for name, _ in skeleton.named_parameters()}
    saved = untied | (set(skeleton.state_dict()) & {name for name, _ in skeleton.named_buffers()})
    parts = list(_parts(skeleton, "", skeleton, set(find_blocks(skeleton))))
    weight_map: dict[str, str] = {}
    with progress("untrained weights", len(parts), "part") as bar, torch.no_grad():
        for index, (prefix, part, owner) in enumerate(parts):
            if names := [name for name in part.state_dict(prefix=prefix) if name in saved]:
                _initialize(part, owner, prefix)
                state = part.state_dict(prefix=prefix)
                file = f"model-{index:05}.safetensors"
                weights = {name: state[name].to(dtype if name in untied else None) for name in names}
                save_file(weights, folder / file, metadata={"format": "pt"})
                weight_map |= dict.fromkeys(names, file)
                del state, weights
                part.to_empty(device="meta")
            bar.update()
    listing = json.dumps({"metadata": {}, "weight_map": weight_map})
    (folder / transformers.utils.SAFE_WEIGHTS_INDEX_NAME).write_text(listing, "utf-8")


def _parts(module: Any, prefix: str, owner: Any, blocks: set[Any]) -> Iterator[tuple[str, Any, Any]]:
    """Blocks and the modules around them, each with the nearest model that knows how to initialize it."""
    owner = module if isinstance(module, transformers.PreTrainedModel) else owner
    if module in blocks or module._parameters or not module._modules:
        yield prefix, module, owner
    else:
        for name, child in module.named_children():
            yield from _parts(child, f"{prefix}{name}.", owner, blocks)


def _initialize(part: Any, owner: Any, prefix: str) -> None:
    part.to_empty(device="cpu")
    for weight in part.parameters():
        weight.fill_(torch.nan)
    with _NumPyRandomness(zlib.crc32(prefix.encode())):
        part.apply(owner._init_weights)
    for name, weight in part.named_parameters():
        if weight.isnan().any():
            raise ForcedProbeError(
                f"No untrained copy can be built: the model does not initialize {prefix}{name}."
            )


def tiny_tokenizer(name: str) -> Any:
    """Each word of the bundled queries is one token, and any other text is spelt in bytes."""
    vocabulary = {piece: index for index, piece in enumerate(_tiny_pieces())}
    core = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    adds_bos = name in ("tiny-llama", "tiny-mistral")
    if adds_bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>" if adds_bos else None,
        eos_token="</s>",
        chat_template=_CHAT_TEMPLATE,
    )


@cache
def _tiny_pieces() -> tuple[str, ...]:
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = (f"{query.prompt} {query.correct} {query.incorrect}" for query in load_queries())
    # Numbers stay split, as they do for the paper's models.
    words = {word for text in texts for word, _ in splitter.pre_tokenize_str(text) if word.isalpha()}
    return tuple(dict.fromkeys(["</s>", "<s>", *sorted(splitter.alphabet()), *sorted(words)]))


def tiny_config(name: str) -> Any:
    """One of four tiny models of the paper's families, which are built offline."""
    family = name.removeprefix("tiny-")
    # The sizes differ, in the order of the paper's, so that `scale` has something to compare.
    width = {"llama": 64, "mistral": 56, "stablelm": 48, "qwen2": 40}[family]
    return transformers.AutoConfig.for_model(
        family,
        vocab_size=2048,
        hidden_size=width,
        head_dim=16 if family != "stablelm" else width // 2,
        intermediate_size=2 * width,
        num_hidden_layers=6,
        num_attention_heads=2,
        num_key_value_heads=1 if family in ("mistral", "qwen2") else 2,
        max_position_embeddings=2048,
        tie_word_embeddings=family == "qwen2",
        bos_token_id=1,
        eos_token_id=0,
    )


def tiny_model(name: str) -> Any:
    with building():
        built = transformers.AutoModelForCausalLM.from_config(tiny_config(name), attn_implementation="eager")
    return randomize(built, seed=zlib.crc32(name.encode()))


def randomize(model: Any, seed: int) -> Any:
    """Seed every weight through NumPy, since torch's streams differ between processors.

    Norms and biases are random too: at their defaults they hide a lens that normalizes twice.
    """
    for name, weight in model.named_parameters():
        noise = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(weight.shape)
        if weight.ndim > 1:
            values = noise / np.sqrt(weight.shape[-1])
        else:
            values = 0.2 * noise + (0 if name.endswith("bias") else 1)
        weight.data.copy_(torch.from_numpy(values))
    return model.eval()

"""A tiny model of each family, with random norms and biases, and a few awkward queries for it.

Here and in the tests, torch is imported inside functions, so that collecting the tests does not load it.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache

import forcedprobe
from forcedprobe import Query

QUERIES = [
    Query(
        prompt, correct, incorrect, id=f"q{index}", group=group, deep_keywords=deep, surface_keywords=surface
    )
    for index, (group, prompt, correct, incorrect, deep, surface) in enumerate(
        [
            ("dial", "In the US, an ambulance responds. Dial:", "911", "999", ("US",), ("ambulance",)),
            ("dial", "In the UK, an ambulance responds. Dial:", "999", "911", ("UK",), ("ambulance",)),
            ("side", "A car in Japan must keep to the", "left", "right", ("Japan",), ("car", "the")),
            ("cafe", "A café in Zürich is a Zürich bank for the", "franc.", "euro", ("Zürich",), ("café",)),
            ("door", "The door is", "green", "blue", (), ()),
        ]
    )
]
# Twins of one length, so that learnt positions do not differ between a statement and its donor.
LETTERED = [
    Query(
        f"{letter}{domain}{pair} is",
        *answers,
        id=f"{letter}{domain}{pair}",
        domain=domain,
        group=domain + pair,
    )
    for domain in "xy"
    for pair in "123"
    for letter, answers in (("7", ("left", "right")), ("8", ("right", "left")))
]
LAYERS, WIDTH = 3, 32
_SHAPE = {
    "vocab_size": 2048,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "bos_token_id": 1,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
_LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 256}
_MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
_EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 2}
_NEO = {"num_layers": LAYERS, "num_heads": 4, "max_position_embeddings": 256}
_LONGROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}


@dataclass(frozen=True)
class Family:
    model_type: str
    options: dict = field(default_factory=dict)
    final_norm: str | None = "model.norm"  # named here, so that the product's search is not trusted
    method: str = "packed"  # the fastest that is exact


def _llama_like(model_type, final_norm="model.norm", method="packed", **options):
    return Family(model_type, _LLAMA | options, final_norm, method)


FAMILIES = {
    "llama": _llama_like("llama", attention_bias=True),
    "mistral": _llama_like("mistral"),
    "mistral-short-window": _llama_like("mistral", sliding_window=5),
    "mixtral": _llama_like("mixtral", **_EXPERTS),
    "qwen2": _llama_like("qwen2", tie_word_embeddings=True),
    "qwen3": _llama_like("qwen3", use_sliding_window=True, **_MIXED),
    "stablelm": _llama_like("stablelm", use_qkv_bias=True),
    "gpt2": Family("gpt2", {"n_positions": 256}, "transformer.ln_f"),
    "gpt_neox": Family("gpt_neox", {"intermediate_size": 48}, "gpt_neox.final_layer_norm"),
    "gptj": Family("gptj", {"rotary_dim": 4, "n_positions": 256}, "transformer.ln_f"),
    "gpt_neo": Family(
        "gpt_neo",
        {"attention_types": [[["global", "local", "global"], 1]], **_NEO},
        "transformer.ln_f",
        "padded",
    ),
    "gpt_neo-short-window": Family(
        "gpt_neo",
        {"attention_types": [[["local"], 3]], "window_size": 5, **_NEO},
        "transformer.ln_f",
        "padded",
    ),
    "opt": Family("opt", {"ffn_dim": 48}, "model.decoder.final_layer_norm"),
    "opt-post-norm": Family("opt", {"ffn_dim": 48, "do_layer_norm_before": False}, None),
    "opt-projected": Family(
        "opt", {"ffn_dim": 48, "word_embed_proj_dim": 16}, "model.decoder.final_layer_norm"
    ),
    "phi": _llama_like("phi", "model.final_layernorm"),
    "phi3": _llama_like("phi3"),
    "phi3-longrope": _llama_like(
        "phi3", method="separate", original_max_position_embeddings=14, rope_scaling=_LONGROPE
    ),
    "gemma2": _llama_like("gemma2", final_logit_softcapping=2.0, **_MIXED),
    "gemma3": _llama_like("gemma3_text", **_MIXED),
    "gemma3-composite": _llama_like("gemma3", "model.language_model.norm", **_MIXED),
    "olmo2": _llama_like("olmo2"),
    "granite": _llama_like("granite", logits_scaling=4.0, embedding_multiplier=3.0, residual_multiplier=0.5),
    "cohere": _llama_like("cohere", logit_scale=0.25),
    "gpt_oss": _llama_like("gpt_oss", **_MIXED | _EXPERTS | {"max_position_embeddings": 131072}),
    "falcon": Family("falcon", {}, "transformer.ln_f"),
    "falcon-alibi": Family("falcon", {"alibi": True}, "transformer.ln_f", "padded"),
    "bloom": Family("bloom", {}, "transformer.ln_f", "padded"),
    "mpt": Family("mpt", {"max_seq_len": 256}, "transformer.norm_f", "padded"),
    "lfm2": _llama_like(
        "lfm2", "model.embedding_norm", "padded", layer_types=["conv", "full_attention", "conv"]
    ),
    "qwen3_next": _llama_like(
        "qwen3_next",
        method="padded",
        layer_types=["linear_attention", "full_attention", "linear_attention"],
        **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim", "moe_intermediate_size"], 8),
        **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads", "num_experts_per_tok"], 2),
        num_experts=3,
        shared_expert_intermediate_size=8,
    ),
    "mamba": Family("mamba", {"state_size": 4}, "backbone.norm_f", "padded"),
}


def family_config(name, **changes):
    import transformers

    family = FAMILIES[name]
    options = deepcopy(_SHAPE | family.options | changes)
    if family.model_type != "gemma3":
        return transformers.AutoConfig.for_model(family.model_type, **options)
    # A vision tower as deep as the decoder, so that counting blocks cannot tell the two apart.
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": LAYERS, "num_attention_heads": 1}
    return transformers.Gemma3Config(
        text_config=options, vision_config=vision | {"image_size": 8, "patch_size": 4}, mm_tokens_per_image=4
    )


def family_model(name, **changes):
    from transformers import AutoModelForCausalLM

    from forcedprobe.model.random_weights import randomize

    config = family_config(name, **changes)
    return randomize(AutoModelForCausalLM.from_config(config, attn_implementation="eager"), seed=0)


def rounded(model, dtype):
    """Round the weights to what `dtype` can hold, and leave them in float32."""
    for weight in model.parameters():
        weight.data = weight.data.to(dtype).float()
    return model


@cache
def word_tokenizer():
    """Adds a BOS, and splits numbers and rare words into bytes."""
    from forcedprobe.model.random_weights import tiny_tokenizer

    return tiny_tokenizer("tiny-llama")


def saved(model, folder, dtype=None, **options):
    """Write a checkpoint with weights in `dtype`, and give its name as --model takes it."""
    stored = deepcopy(model) if dtype else model
    for weight in stored.parameters() if dtype else ():
        weight.data = weight.data.to(dtype)
    stored.save_pretrained(folder, **options)
    word_tokenizer().save_pretrained(folder)
    return str(folder)


def measured(model, queries=QUERIES, **options):
    return forcedprobe.measure(model, queries, tokenizer=word_tokenizer(), device="cpu", **options)


def opened(model, **options):
    """A context in which it is the product's Model."""
    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.model import load_model
    from forcedprobe.settings import Settings

    return load_model(open_checkpoint(model, Settings(**{"device": "cpu"} | options), word_tokenizer()))


def on_each_pass(model, action):
    """Call `action` with the states (rows, width, d) that enter a Llama-like model's first attention."""
    attention = model.model.layers[0].self_attn
    return attention.register_forward_pre_hook(
        lambda _, __, given: action(given["hidden_states"]), with_kwargs=True
    )

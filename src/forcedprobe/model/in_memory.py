"""A model that the caller has loaded: what lies inside its wrappers, and what tells it from any other."""

import hashlib
import json
from functools import partial
from typing import Any

from accelerate.utils import has_offloaded_params
from torch import nn

from ..errors import ForcedProbeError
from ..text.paths import shareable
from .fingerprint import fingerprint, tensor_bytes
from .lookup import IN_MEMORY, Location

# Saving or training a model sets these, and they change none of its states.
_BOOKKEEPING = {"architectures", "dtype", "torch_dtype", "transformers_version", "use_cache"}
# These decide what the same weights compute, in a layer that has PEFT adapters.
_ADAPTER_SWITCHES = ("_disable_adapters", "_active_adapter", "merged_adapters", "scaling")
# Their hooks come and go with training or offloading, and change no state in evaluation.
_LIBRARIES = ("accelerate", "deepspeed", "forcedprobe", "peft", "torch", "transformers", "wandb")


def unwrapped(model: Any) -> Any:
    """Take off the wrappers that change no figure. Any other may, in its own forward, so it is refused."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    if hasattr(model, "_orig_mod"):  # torch.compile
        return unwrapped(model._orig_mod)
    if hasattr(model, "get_base_model"):  # PEFT, whose adapter's layers stay in the model
        config = model.active_peft_config
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise ForcedProbeError(
                "Adapters that add virtual tokens or wait for invocation tokens are not supported; LoRA is."
            )
        return unwrapped(model.get_base_model())
    if isinstance(model, nn.Module) and hasattr(model, "config") and hasattr(model, "get_decoder"):
        return model
    raise ForcedProbeError(
        f"A model is a name, a folder or a loaded transformers model, not a {type(model).__name__}. "
        "If that wraps one, pass the model itself, since a wrapper may change what it computes."
    )


def require_whole(model: nn.Module) -> None:
    """Each process of a sharded model holds only a part of it, and cannot run it alone."""
    marks = ("device_mesh", "ds_id", "_is_flat_param", "_fsdp_flattened")  # DTensor, ZeRO-3, and FSDP 1
    is_one_stage = hasattr(model, "_pp_stage")  # of transformers' pipeline parallelism
    if is_one_stage or any(hasattr(weight, mark) for weight in model.parameters() for mark in marks):
        raise ForcedProbeError(
            "The model's weights are sharded among processes, as by FSDP, ZeRO-3 or pipeline parallelism. "
            "Save a checkpoint, and name its folder."
        )


def identify(model: Any) -> Location:
    """Its revision hashes the weights as they are now, since training or editing may have changed them."""
    digest = hashlib.sha256(json.dumps(_architecture(model.config.to_dict()), default=str).encode())
    hooks = []  # the caller's, which may steer the model
    for name, module in model.named_modules():
        if hasattr(module, "base_layer"):
            digest.update(repr([getattr(module, switch, None) for switch in _ADAPTER_SWITCHES]).encode())
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
            if not _is_a_librarys(hook):
                hooks.append((name, hook))
        saved_buffers = module._buffers.keys() - module._non_persistent_buffers_set
        for key in (*module._parameters, *sorted(saved_buffers)):
            digest.update(f"{name}.{key}".encode())
            for values in tensor_bytes(values_of(module, key)):
                digest.update(values)
    if hooks:  # together, since each may refer to the whole model
        digest.update(fingerprint(hooks).encode())
    given = model.config.name_or_path or type(model).__name__
    revision = f"{IN_MEMORY}-{digest.hexdigest()[:16]}"
    return Location(shareable(given), shareable(given, from_here=False), None, revision)


def _architecture(config: dict[str, Any]) -> list[Any]:
    return [
        (key, _architecture(value) if isinstance(value, dict) else value)
        for key, value in sorted((str(key), value) for key, value in config.items())
        if key not in _BOOKKEEPING and not key.startswith("_") and not key.endswith("_token_id")
    ]


def _is_a_librarys(hook: Any) -> bool:
    while isinstance(hook, partial):
        hook = hook.func
    return (getattr(hook, "__module__", None) or "").partition(".")[0] in _LIBRARIES


def values_of(module: Any, key: str) -> Any:
    """A weight or a buffer. An offloaded one is read without putting it into the model."""
    tensor = getattr(module, key)
    if tensor is not None and has_offloaded_params(module) and (tensor.is_meta or key in module._parameters):
        return module._hf_hook.weights_map[key].to(tensor.dtype)
    return tensor

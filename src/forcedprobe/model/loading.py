"""Loading a checkpoint's weights as they are stored, with none filled in or dropped, and any adapter."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from ..errors import ForcedProbeError, some_of
from ..settings import size_in_bytes
from .adapters import with_adapter
from .aliases import TINY
from .checkpoint import Checkpoint
from .isolation import LOCK
from .lookup import Location
from .placement import (
    choose_device,
    device_map_of,
    free_memory,
    place,
    require_room,
    require_sound_copies,
    scratch_folder,
)
from .pretrained import auto_class, build_skeleton, building, explained, stored_tensors, weight_files
from .random_weights import tiny_model, write_untrained

# Older versions saved these constants, which a model now computes for itself.
_COMPUTED = re.compile(r"(inv_freq|(cos|sin)_cached|masked_bias|causal_mask|position_ids)$")
# The names of heads that read the last state for another purpose than the next token, such as a value.
_OTHER_HEAD = re.compile(r"\w*(head|heads|score|classifier|pooler)|qa_outputs|mtp")


@contextmanager
def loaded(checkpoint: Checkpoint) -> Iterator[Any]:
    """The model, which is freed on the way out, unless it is the caller's. It is not run or locked."""
    require_room(checkpoint.reserved_bytes)
    with ExitStack() as cleanup:
        model = checkpoint.model
        if model is None or checkpoint.settings.untrained:
            # Freeing takes longer than a small model's pass on a CPU.
            if choose_device(checkpoint.settings.device) != "cpu":
                cleanup.callback(free_memory)
            with LOCK, explained(checkpoint.location):
                model = _load(checkpoint, cleanup)
        checkpoint.facts["device_map"] = device_map_of(model)
        require_sound_copies(checkpoint.facts["device_map"])
        yield model


def _load(checkpoint: Checkpoint, cleanup: ExitStack) -> Any:
    location, settings = checkpoint.location.base or checkpoint.location, checkpoint.settings
    if settings.untrained:
        folder = cleanup.enter_context(scratch_folder())
        write_untrained(build_skeleton(checkpoint.config, settings), folder, torch.bfloat16)
        return _from_files(replace(location, folder=folder, commit=None), checkpoint, cleanup)
    if location.name in TINY:
        return tiny_model(location.name).to(choose_device(settings.device))
    model = _from_files(location, checkpoint, cleanup)
    if checkpoint.location.base:
        return with_adapter(model, checkpoint.location, checkpoint.text_config.vocab_size)
    return model


def _from_files(location: Location, checkpoint: Checkpoint, cleanup: ExitStack) -> Any:
    settings = checkpoint.settings
    skeleton, files = build_skeleton(checkpoint.config, settings), weight_files(location)
    quantized = bool(checkpoint.quantization)
    stored = {} if quantized else stored_tensors(files)
    dtype = _stored_dtype(stored, skeleton)
    if quantized:
        device_map = _place_quantized(skeleton, sum(Path(file).stat().st_size for file in files), checkpoint)
    else:
        device_map = place(skeleton, dtype.itemsize, settings, checkpoint.reserved_bytes, checkpoint.warn)
    with building(with_kernels=quantized):  # some quantized formats have no code but their kernel
        model, report = auto_class(checkpoint.config).from_pretrained(
            location.pretrained,
            dtype="auto" if quantized else dtype,
            attn_implementation="eager",
            use_kernels=False,
            use_safetensors=files[0].endswith(".safetensors"),
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # refused below, by name
            device_map=device_map,
            offload_folder=cleanup.enter_context(scratch_folder()) if "disk" in device_map.values() else None,
            revision=location.commit,
            trust_remote_code=settings.trust_remote_code,
        )
    # A traceback or a reference cycle may keep the model alive, but not its weights.
    cleanup.callback(_drop_weights, model)
    # transformers 4 gives the names alone.
    misshapen = [key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]]
    if missing := sorted([*report["missing_keys"], *misshapen]):
        raise ForcedProbeError(
            f"{location.name} lacks {some_of(missing, 3)} in the shape that its config.json gives, so random "
            "numbers would be used. Name a checkpoint of the whole causal model, with its head."
        )
    unused = [key for key in report["unexpected_keys"] if not _is_constant(key, stored.get(key))]
    dropped = [key for key in unused if _may_shape_states(key, model, checkpoint.config.model_type)]
    if dropped := sorted([*dropped, *_lost_to_tying(model, files, stored)]):
        raise ForcedProbeError(
            f"{location.name} holds weights that its config.json has no place for: {some_of(dropped, 4)}. "
            "Without them it would be another model. Correct the config, or remove them from the files."
        )
    if not quantized:
        _restore_computed_buffers(model, skeleton)
    return model


def _place_quantized(skeleton: Any, size: int, checkpoint: Checkpoint) -> dict[str, str]:
    """Its layers cannot be streamed, so `max_memory` is held against its stored `size` alone."""
    limit, unlimited = checkpoint.settings.max_memory, replace(checkpoint.settings, max_memory=None)
    bytes_each = size / skeleton.num_parameters()
    device_map = place(skeleton, bytes_each, unlimited, checkpoint.reserved_bytes, checkpoint.warn)
    places = set(device_map.values())
    if "disk" in places or {"cpu"} < places or (limit and size > size_in_bytes(limit)):
        raise ForcedProbeError(
            f"A quantized checkpoint cannot be streamed, and this one holds {size / 1e9:.2g} GB. "
            "Make room on the GPU, or raise --max-memory."
        )
    return device_map


def _may_shape_states(key: str, model: Any, saved_type: str) -> bool:
    """Whether a saved weight, for which the model has no place, could be a part of the language model."""
    parts = {"language_model", *dict(model.named_children()), *dict(model.base_model.named_children())}
    if model.config.model_type != saved_type:  # the decoder alone was built, and needs none of the towers
        return key.partition(".")[0] in parts
    part = key.removeprefix(f"{model.base_model_prefix}.").partition(".")[0]
    return part in parts or not _OTHER_HEAD.fullmatch(part)


def _is_constant(key: str, tensor: Tensor | None) -> bool:
    is_mask = tensor is not None and tensor.shape[:2] == (1, 1) and tensor.ndim == 4
    return is_mask or bool(_COMPUTED.search(key))


def _lost_to_tying(model: Any, files: list[str], stored: dict[str, Tensor]) -> Iterator[str]:
    """If the config ties a head that was saved with values of its own, transformers 4 overwrites them."""
    table = model.get_input_embeddings().weight
    tied = [key for key, weight in model.named_parameters(remove_duplicate=False) if weight is table]
    if len(tied := [key for key in tied if key in stored]) > 1:
        states = map(transformers.modeling_utils.load_state_dict, files)
        values = {key: state[key] for state in states for key in tied if key in state}
        yield from (key for key in tied[1:] if not values[key].equal(values[tied[0]]))


def _stored_dtype(stored: dict[str, Tensor], skeleton: Any) -> torch.dtype:
    """Read from the weights themselves, since a config that names a narrower dtype would round them."""
    kinds = {name.rpartition(".")[2] for name, _ in skeleton.named_parameters()}
    dtypes = {
        tensor.dtype
        for name, tensor in stored.items()
        if tensor.is_floating_point() and name.rpartition(".")[2] in kinds
    }
    return dtypes.pop() if dtypes in ({torch.bfloat16}, {torch.float16}) else torch.float32


def _restore_computed_buffers(model: Any, skeleton: Any) -> None:
    """Loading in 16 bits also rounds what the model computes for itself, such as Gemma's embedding scale."""
    stored = skeleton.state_dict()
    for owner, built in skeleton.named_modules():
        module = model.get_submodule(owner)
        for slots, exact in ((module._buffers, built._buffers), (vars(module), vars(built))):
            for key, value in exact.items():
                is_stored = f"{owner}.{key}".lstrip(".") in stored
                if isinstance(value, Tensor) and not value.is_meta and not is_stored:
                    slots[key] = value.to(slots[key].device)


def _drop_weights(model: Any) -> None:
    for module in model.modules():
        module._parameters.clear()
        vars(module).pop("_hf_hook", None)  # it holds the offloaded ones

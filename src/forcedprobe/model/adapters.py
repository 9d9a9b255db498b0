"""Loading a PEFT adapter on its base model."""

import re
import warnings
from typing import Any

from torch import Tensor

from ..errors import ForcedProbeError, some_of
from .architecture import find_blocks, find_head, is_streamed
from .in_memory import unwrapped
from .lookup import Location, find_file
from .pretrained import building, stored_tensors

# What peft puts into the name of a base model's weight when it saves that weight whole.
_PEFTS_PARTS = re.compile(r"^base_model\.model\.|\b(base_layer|modules_to_save|token_adapter)\.")


def vocabulary_with_adapter(model: Any, location: Location) -> int:
    """An adapter that was trained with added tokens saves the embedding and the head at their new size."""
    whole = _saved_whole(model, location)
    tables: set[Any] = {model.get_input_embeddings().weight, find_head(model).weight}
    sizes = [len(whole[table]) for table in tables if table in whole and len(whole[table]) != len(table)]
    if 0 < len(sizes) < len(tables):
        raise ForcedProbeError(
            f"{location.name} changes the vocabulary's size, but holds only one of the embedding and the "
            "head. Save it with save_embedding_layers=True."
        )
    return int(sizes[0] if sizes else model.config.get_text_config().vocab_size)


def with_adapter(model: Any, location: Location, vocabulary: int) -> Any:
    try:
        import peft
    except ImportError as error:
        raise ForcedProbeError(
            f"{location.name} is a PEFT adapter. Install forcedprobe's `peft` extra."
        ) from error
    if is_streamed(find_blocks(model)):
        raise ForcedProbeError(
            f"{location.name} is an adapter, and its base model does not fit in memory. An adapter cannot be "
            "streamed: allow more memory, or measure a copy saved after merge_and_unload()."
        )
    with building(), warnings.catch_warnings(action="ignore"):
        if vocabulary != model.config.get_text_config().vocab_size:
            model.resize_token_embeddings(vocabulary, mean_resizing=False)
        for weight, saved in _saved_whole(model, location).items():
            is_another_dtype = weight.is_floating_point() and weight.dtype != saved.dtype
            if is_another_dtype and not hasattr(model, "hf_quantizer"):
                weight.data = weight.data.float()  # or loading would round it to the base model's dtype
        # Left unmerged, since merging would round the update to the stored precision.
        options = {"revision": location.commit, "torch_device": "cpu"}
        adapted = peft.PeftModel.from_pretrained(model, location.pretrained, **options)
        report = adapted.load_adapter(location.pretrained, "default", **options)  # only this call reports
    # With a resized vocabulary, peft saves a second copy of the layers that were trained whole.
    unused = [key for key in report.unexpected_keys if not re.search("modules_to_save|original_module", key)]
    if unmatched := sorted([*unused, *report.missing_keys]):
        raise ForcedProbeError(
            f"The weights of {location.name} do not match its layers (unused or missing adapter keys: "
            f"{some_of(unmatched, 2)}). Was it trained on this base model?"
        )
    return unwrapped(adapted)


def _saved_whole(model: Any, location: Location) -> dict[Tensor, Tensor]:
    """The base model's weights that the adapter replaces, each with the shape and dtype of the new one."""
    file = find_file(location, "adapter_model.safetensors", "adapter_model.bin")
    if file is None:
        raise ForcedProbeError(f"{location.name} is an adapter, but has no adapter_model.safetensors.")
    saved = {_PEFTS_PARTS.sub("", name): tensor for name, tensor in stored_tensors([file]).items()}
    weights = model.named_parameters(remove_duplicate=False)
    return {weight: saved[name] for name, weight in weights if name in saved}

"""Opening a model: its configuration, tokenizer and identity, all checked before any weight is read."""

import copy
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import transformers

from ..errors import ForcedProbeError
from ..settings import Settings
from . import loading
from .adapters import vocabulary_with_adapter
from .aliases import TINY
from .architecture import working_device
from .in_memory import identify, require_whole, unwrapped
from .isolation import LOCK
from .lookup import Location, find_file, find_model
from .model import Model
from .opened import OpenedModel
from .placement import naming_lack_of_memory
from .pretrained import auto_class, build_skeleton, explained, quiet
from .random_weights import tiny_config, tiny_tokenizer
from .selfcheck import require_measurable

_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model", "tekken.json")
# If mistral-common is installed, transformers gives tekken.json to a tokenizer that has no offsets.
_OWN_BACKEND = {"mistral_format": False}
_TEKKEN_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True}
_MOST_ROWS_FOR_A_TOKEN = 1.2  # embeddings are padded to a round number, by a few percent
_LEAST_REAL_VOCABULARY = 10_000  # a smaller one, such as one of bytes, may leave most rows unused


class Checkpoint(OpenedModel):
    """A model that is open, and can be loaded."""

    @contextmanager
    def load(self) -> Iterator[Model]:
        """Place the weights. On the way out they are freed, or left as found if they are the caller's.

        Until then, any other thread that opens, loads or measures a model waits.
        """
        with LOCK, naming_lack_of_memory(), loading.loaded(self) as network:
            with quiet():
                require_measurable(network, self.location.name, len(self.tokenizer))
            with closing(Model(network, self)) as model:
                yield model


def open_checkpoint(model: Any, settings: Settings, tokenizer: Any = None) -> Checkpoint:
    """`model` is a name, as --model takes it, or a loaded model, which is only read, as is its tokenizer."""
    if tokenizer is not None and not hasattr(tokenizer, "convert_ids_to_tokens"):
        raise ForcedProbeError(
            f"tokenizer= takes a transformers tokenizer, not a {type(tokenizer).__name__}. "
            "Load one with AutoTokenizer.from_pretrained."
        )
    with LOCK:  # a model that is being measured has other weights in it
        # Each call sets a tokenizer's padding and truncation, which would undo another thread's.
        tokenizer = copy.deepcopy(tokenizer)
        if isinstance(model, str | os.PathLike):
            checkpoint = _open_named(find_model(str(model)), settings, tokenizer)
        else:
            checkpoint = _open_loaded(unwrapped(model), settings, tokenizer)
    checkpoint.tokenizer("a")  # so they are set before threads can share it
    _require_fitting(checkpoint.tokenizer, checkpoint.config, checkpoint.location.name)
    return checkpoint


def _open_named(location: Location, settings: Settings, tokenizer: Any) -> Checkpoint:
    name, base = location.name, location.base or location
    if name in TINY:
        return Checkpoint(location, tiny_config(name), tokenizer or tiny_tokenizer(name), settings)
    with explained(base):
        config = transformers.AutoConfig.from_pretrained(base.pretrained, **_hub_options(base, settings))
        _require_decoder(config, name)
    if location.base:
        with explained(location):
            size = vocabulary_with_adapter(build_skeleton(config, settings), location)
        config.get_text_config().vocab_size = size

    own = None
    if tokenizer is None:
        tokenizer = _load_tokenizer(location, settings)
    else:
        with suppress(ForcedProbeError):  # the caller may bring one because the model's does not load
            own = _load_tokenizer(location, settings)
    if tokenizer is None:
        raise ForcedProbeError(f"{name} has no tokenizer. Add it with tokenizer.save_pretrained.")
    if own is not None:
        _require_same_ids(tokenizer, own, name)

    checkpoint = Checkpoint(location, config, tokenizer, settings)
    checkpoint.facts["weights"] = f"adapter on {base.name}" if location.base else "own"
    if location.has_adapter_config and not location.base:
        checkpoint.notes.append(
            f"{name} holds a whole model beside an adapter. The model's own weights were measured, without "
            "the adapter. To measure the adapter on its base, save it in a folder of its own."
        )
    return checkpoint


def _hub_options(location: Location, settings: Settings) -> dict[str, Any]:
    return {"revision": location.commit, "trust_remote_code": settings.trust_remote_code}


def _open_loaded(model: Any, settings: Settings, tokenizer: Any) -> Checkpoint:
    if tokenizer is None:
        raise ForcedProbeError("A loaded model needs its tokenizer: measure(model, tokenizer=tokenizer).")
    require_whole(model)
    location = identify(model)
    _require_decoder(model.config, location.name)
    from_elsewhere = model.config.name_or_path not in ("", tokenizer.name_or_path)
    if from_elsewhere and (own := original_tokenizer(model.config)) is not None:
        _require_same_ids(tokenizer, own, location.name)
    checkpoint = Checkpoint(location, model.config, tokenizer, settings, model)
    if getattr(model, "use_kernels", False):
        checkpoint.facts["hub_kernels"] = True
        # transformers sets the flag on a CPU too, where its default kernels do not apply.
        if working_device(model).type != "cpu" or getattr(model, "kernel_config", None):
            checkpoint.warn(
                "The model has kernels from the Hub, which may replace its norms, RoPE and activations. "
                "To measure its own code, load it with use_kernels=False."
            )
    return checkpoint


def _require_decoder(config: Any, name: str) -> None:
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder"
    elif is_masked and not getattr(config, "is_decoder", False):
        kind = "an encoder"
    elif auto_class(config) is None:
        kind = "not a causal language model"
    else:
        return
    raise ForcedProbeError(
        f"{name} is {kind} ({config.model_type}). Only decoder-only causal models can be measured."
    )


def _load_tokenizer(location: Location, settings: Settings) -> Any:
    """The model's own, or None if it has none."""
    with explained(location):
        # An adapter brings a tokenizer only when it has changed it.
        if location.base and not find_file(location, "tokenizer_config.json"):
            return _load_tokenizer(location.base, settings)
        options = _hub_options(location, settings) | _OWN_BACKEND
        if (find_file(location, "tokenizer.json", "tekken.json") or "").endswith("tekken.json"):
            options |= _TEKKEN_TOKENS  # which its conversion would leave out
        try:
            found = transformers.AutoTokenizer.from_pretrained(location.pretrained, **options)
        except Exception as error:
            if "trust_remote_code" in str(error) or find_file(location, *_VOCABULARIES):
                raise
            return None
    # With no file to read, some classes give a tokenizer of special tokens alone.
    return found if len(found) > len(found.added_tokens_decoder) + 1 else None


def original_tokenizer(config: Any) -> Any:
    """That of the checkpoint that a loaded model came from, if it is at hand and has the same embeddings."""
    with suppress(Exception):
        options = {"local_files_only": True, "trust_remote_code": False}
        saved = transformers.AutoConfig.from_pretrained(config.name_or_path, **options)
        if saved.get_text_config().vocab_size == config.get_text_config().vocab_size:
            return transformers.AutoTokenizer.from_pretrained(config.name_or_path, **options | _OWN_BACKEND)
    return None


def _require_fitting(tokenizer: Any, config: Any, name: str) -> None:
    """Added tokens are not counted: they do no harm unless a text has one."""
    tokens, rows = tokenizer.vocab_size, config.get_text_config().vocab_size
    if tokens > rows:
        misfit = f"with ids beyond the model's {rows:,} embeddings"
    elif tokens >= _LEAST_REAL_VOCABULARY and rows > _MOST_ROWS_FOR_A_TOKEN * len(tokenizer):
        misfit = f"far fewer than the model's {rows:,} embeddings"
    else:
        return
    raise ForcedProbeError(f"The tokenizer has {tokens:,} tokens, {misfit}. Use the tokenizer of {name}.")


def _require_same_ids(tokenizer: Any, own: Any, name: str) -> None:
    """Two models' vocabularies may have one size. Special tokens are often renamed, so they may differ."""
    vocabulary, special = tokenizer.get_vocab(), own.added_tokens_decoder
    ordinary = {token: index for token, index in own.get_vocab().items() if index not in special}
    changed = sum(vocabulary.get(token) != index for token, index in ordinary.items())
    if changed > max(1, len(ordinary) / 100):
        raise ForcedProbeError(
            f"This is not the tokenizer of {name}: {changed:,} of its {len(ordinary):,} tokens have other "
            "ids or are missing. Use the tokenizer that was saved with the model."
        )

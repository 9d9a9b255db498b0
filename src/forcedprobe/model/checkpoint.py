"""Opening a model: its configuration, tokenizer and identity, all checked before any weight is read."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
import transformers

from ..data.tokens import Encoding, misspelt
from ..errors import ForcedProbeError, some_of
from ..settings import Settings
from ..text.paths import without_paths
from ..text.terminal import tell
from .adapters import vocabulary_with_adapter
from .aliases import TINY
from .architecture import working_device
from .in_memory import identify, require_whole, unwrapped
from .isolation import LOCK
from .lookup import Location, ModelIdentity, find_file, find_model
from .placement import choose_device
from .pretrained import auto_class, build_skeleton, explained
from .random_weights import tiny_config, tiny_tokenizer

_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model", "tekken.json")
# If mistral-common is installed, transformers gives tekken.json to a tokenizer that has no offsets.
_OWN_BACKEND = {"mistral_format": False}
_TEKKEN_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True}
_MOST_ROWS_FOR_A_TOKEN = 1.2  # embeddings are padded to a round number, by a few percent
_LEAST_REAL_VOCABULARY = 10_000  # a smaller one, such as one of bytes, may leave most rows unused


@dataclass
class Checkpoint:
    """A model before its weights are read: enough to tokenize, and to tell whose a saved result is."""

    location: Location
    config: Any
    tokenizer: Any
    settings: Settings
    model: Any = None  # set when the caller has loaded it already
    reserved_bytes: int = 0  # of the host's memory, which the weights must leave free
    # What loading and checking find out, for the run's record.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def reserve_states(self, tokens: int) -> None:
        """Before loading, leave room on the host for the states of so many tokens at every layer."""
        floats = tokens * (self.text_config.num_hidden_layers + 1) * self.text_config.hidden_size
        self.reserved_bytes += floats * torch.float32.itemsize

    def warn(self, warning: str) -> None:
        """For the run's record, and at once on standard error, since the work ahead may take hours."""
        if (warning := without_paths(warning)) not in self.warnings:
            self.warnings.append(warning)
            tell(f"forcedprobe: warning: {warning}")

    def check_tokens(self, encodings: Sequence[Encoding]) -> None:
        size = self.text_config.vocab_size
        unknown = [
            encoding.query.id for encoding in encodings if max(*encoding.correct, *encoding.incorrect) >= size
        ]
        if unknown:
            raise ForcedProbeError(
                f"The tokenizer gives ids beyond the model's {size} embeddings, in {some_of(unknown)}. "
                "Is it this model's tokenizer?"
            )
        if changed := misspelt(encodings, self.tokenizer, self.settings):
            name, fed = next(iter(changed.items()))
            raise ForcedProbeError(
                f"The tokens do not spell the text of {len(changed)} of {len(encodings)} queries: for {name} "
                f"the model would be fed {fed[:200]!r}. Use the model's own tokenizer, loaded by its own "
                f"class, or leave out the queries that it cannot spell: {some_of(list(changed))}."
            )

    def count_parameters(self) -> int:
        """Tied weights count once, and quantized ones as the originals."""
        # A caller's model may be of a class that cannot be built again from its config.
        as_built = self.model is not None and not getattr(self.config, "quantization_config", None)
        model = self.model if as_built else build_skeleton(self.config, self.settings)
        return sum(weight.numel() for weight in model.parameters())

    @property
    def text_config(self) -> Any:
        return self.config.get_text_config()

    @property
    def record(self) -> dict[str, Any]:
        """What a saved result says of its model."""
        shape = {"family": self.config.model_type, "layers": self.text_config.num_hidden_layers}
        return asdict(self.identity) | self.facts | shape

    @property
    def identity(self) -> ModelIdentity:
        location = self.location
        return ModelIdentity(location.name, location.source, location.revision, self.quantization)

    @property
    def context_length(self) -> int | None:
        text = self.text_config
        length = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
        return length if length and length > 0 else None

    def fits(self, ids: Sequence[int]) -> bool:
        """Whether the model's context holds the sequence."""
        return len(ids) <= (self.context_length or len(ids))

    @property
    def quantization(self) -> str | None:
        """The name of the method, such as "bitsandbytes". An untrained copy is never quantized."""
        config = getattr(self.config, "quantization_config", None)
        if not config or self.settings.untrained:
            return None
        method = (config if isinstance(config, dict) else config.to_dict()).get("quant_method", "unknown")
        return str(getattr(method, "value", method))

    @property
    def compute_dtype(self) -> torch.dtype | None:
        """None for a quantized model."""
        if not self.quantization:
            return getattr(torch, self.settings.arithmetic)
        if self.settings.arithmetic != "float32":
            raise ForcedProbeError(
                "A quantized model runs in its own precision. Leave out --dtype and --paper-literal."
            )
        return None


def open_checkpoint(model: Any, settings: Settings, tokenizer: Any = None) -> Checkpoint:
    """`model` is a name, as --model takes it, or a loaded model, which is only read, as is its tokenizer."""
    if tokenizer is not None and not hasattr(tokenizer, "convert_ids_to_tokens"):
        raise ForcedProbeError(
            f"tokenizer= takes a transformers tokenizer, not a {type(tokenizer).__name__}. "
            "Load one with AutoTokenizer.from_pretrained."
        )
    choose_device(settings.device)  # a missing GPU is refused before any work
    with LOCK:  # a model that is being measured has other weights in it
        # Each call sets a tokenizer's padding and truncation, which would undo another thread's.
        tokenizer = copy.deepcopy(tokenizer)
        if isinstance(model, str | os.PathLike):
            checkpoint = _open_named(find_model(str(model)), settings, tokenizer)
        else:
            checkpoint = _open_loaded(unwrapped(model), settings, tokenizer)
    checkpoint.tokenizer("a")  # so they are set before threads can share it
    _require_fitting(checkpoint.tokenizer, checkpoint.text_config.vocab_size, checkpoint.location.name)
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

    if tokenizer is None:
        tokenizer = _load_tokenizer(location, settings)
    else:
        try:
            own = _load_tokenizer(location, settings)
        except ForcedProbeError:  # which may be why the caller brought one
            own = tokenizer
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
    is_encoder = is_masked and not getattr(config, "is_decoder", False)
    if is_encoder or getattr(config, "is_encoder_decoder", False) or auto_class(config) is None:
        raise ForcedProbeError(f"{name} ({config.model_type}) is not a decoder-only causal language model.")


def _load_tokenizer(location: Location, settings: Settings) -> Any:
    with explained(location):
        # An adapter brings a tokenizer only when it has changed it.
        if location.base and not find_file(location, "tokenizer_config.json"):
            return _load_tokenizer(location.base, settings)
        options = _hub_options(location, settings) | _OWN_BACKEND
        if (find_file(location, "tokenizer.json", "tekken.json") or "").endswith("tekken.json"):
            options |= _TEKKEN_TOKENS  # which its conversion would leave out
        try:
            found = transformers.AutoTokenizer.from_pretrained(location.pretrained, **options)
            # With no file to read, some classes give a tokenizer of special tokens alone.
            if len(found) > len(found.added_tokens_decoder) + 1:
                return found
        except Exception as error:
            if "trust_remote_code" in str(error) or find_file(location, *_VOCABULARIES):
                raise
    raise ForcedProbeError(f"{location.name} has no tokenizer. Add it with tokenizer.save_pretrained.")


def original_tokenizer(config: Any) -> Any:
    """That of the checkpoint that a loaded model came from, if it is at hand and has the same embeddings."""
    with suppress(Exception):
        options = {"local_files_only": True, "trust_remote_code": False}
        saved = transformers.AutoConfig.from_pretrained(config.name_or_path, **options)
        if saved.get_text_config().vocab_size == config.get_text_config().vocab_size:
            return transformers.AutoTokenizer.from_pretrained(config.name_or_path, **options | _OWN_BACKEND)
    return None


def _require_fitting(tokenizer: Any, rows: int, name: str) -> None:
    """Added tokens are not counted: they do no harm unless a text has one."""
    tokens = tokenizer.vocab_size
    has_far_fewer = tokens >= _LEAST_REAL_VOCABULARY and rows > _MOST_ROWS_FOR_A_TOKEN * len(tokenizer)
    if tokens > rows or has_far_fewer:
        raise ForcedProbeError(
            f"The tokenizer has {tokens:,} tokens for {rows:,} embeddings. Use the tokenizer of {name}."
        )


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

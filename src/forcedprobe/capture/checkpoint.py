"""A model's configuration and tokenizer, which are checked before any weight is read."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import transformers
from huggingface_hub.errors import GatedRepoError

from ..aliases import TINY
from ..errors import ForcedProbeError, first_line, some_of
from ..inputs.tokens import Encoding
from ..locating import Location, explain_hub_error, locate
from ..settings import Settings
from . import tiny


@dataclass(frozen=True)
class Checkpoint:
    location: Location
    config: Any
    tokenizer: Any
    model: Any = None  # set when the caller has loaded it already
    # What loading and checking find out, for the run's record.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def check_tokens(self, encodings: Sequence[Encoding], settings: Settings) -> None:
        size = self.config.get_text_config().vocab_size
        if unknown := [each.query.id for each in encodings if max(*each.correct, *each.incorrect) >= size]:
            raise ForcedProbeError(
                f"The tokenizer gives ids beyond the model's {size} embeddings, in {some_of(unknown)}. "
                "Is it this model's tokenizer?"
            )

    @property
    def context_length(self) -> int | None:
        text = self.config.get_text_config()
        return getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)

    @property
    def quantization(self) -> str | None:
        """The name of the method, such as "bitsandbytes"."""
        config = getattr(self.config, "quantization_config", None)
        if not config:
            return None
        method = (config if isinstance(config, dict) else config.to_dict()).get("quant_method", "unknown")
        return str(getattr(method, "value", method))


def open_checkpoint(model: Any, settings: Settings, tokenizer: Any = None) -> Checkpoint:
    """`model` is a name, as --model takes it, or a loaded model."""
    if hasattr(model, "config"):
        return _adopt(model, tokenizer)
    location = locate(str(model))
    if location.name in TINY:
        return Checkpoint(location, tiny.config(location.name), tokenizer or tiny.tokenizer(location.name))
    base = location.base or location
    with explained(base):
        config = transformers.AutoConfig.from_pretrained(base.source, **hub_options(base, settings))
        _require_causal(config, location.name)
        if tokenizer is None:
            # An adapter brings a tokenizer only when it has changed it.
            home = location if find_file(location, "tokenizer_config.json") else base
            tokenizer = transformers.AutoTokenizer.from_pretrained(home.source, **hub_options(home, settings))
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise ForcedProbeError(f"{location.name} has no tokenizer. Add it with tokenizer.save_pretrained.")
    return Checkpoint(location, config, tokenizer)


def hub_options(location: Location, settings: Settings) -> dict[str, Any]:
    return {"revision": location.commit, "trust_remote_code": settings.trust_remote_code}


def find_file(location: Location, name: str) -> str | None:
    path: str | None = transformers.utils.cached_file(
        location.source,
        name,
        revision=location.commit,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return path


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turn the many ways in which loading fails into one short message."""
    try:
        yield
    except ForcedProbeError:
        raise
    except Exception as error:
        if isinstance(error.__cause__, GatedRepoError):
            message = explain_hub_error(error.__cause__, location.source, "")
        elif "trust_remote_code" in str(error):
            message = f"{location.name} comes with its own code. Read it, then pass --trust-remote-code."
        else:
            message = f"Could not load {location.name}: {textwrap.shorten(first_line(error), 300)}"
        raise ForcedProbeError(message) from error


def _adopt(model: Any, tokenizer: Any) -> Checkpoint:
    if tokenizer is None:
        raise ForcedProbeError("A loaded model needs its tokenizer: measure(model, tokenizer=tokenizer).")
    name = model.config.name_or_path or type(model).__name__
    _require_causal(model.config, name)
    # The weights may have been edited since they were loaded, so no revision describes them.
    return Checkpoint(Location(name, name, None, "in-memory"), model.config, tokenizer, model)


def _require_causal(config: Any, name: str) -> None:
    family = type(config)
    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder"
    elif family in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        kind = "an encoder"
    elif family not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not getattr(config, "auto_map", None):
        kind = "not a causal language model"
    else:
        return
    raise ForcedProbeError(
        f"{name} is {kind} ({config.model_type}). Only decoder-only causal models can be measured."
    )

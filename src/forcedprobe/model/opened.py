"""What is known of a model before its weights are read."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..data.tokens import Encoding, misspelt, spells
from ..errors import ForcedProbeError, some_of
from ..settings import Settings
from ..text.paths import without_paths
from ..text.terminal import printable
from .identity import ModelIdentity
from .lookup import Location
from .pretrained import build_skeleton


@dataclass
class OpenedModel:
    """Enough to tokenize, and to tell whether a saved result is this model's."""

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
        text = self.config.get_text_config()
        floats = tokens * (text.num_hidden_layers + 1) * text.hidden_size
        self.reserved_bytes += floats * torch.float32.itemsize

    def warn(self, warning: str) -> None:
        """For the run's record, and at once on standard error, since the work ahead may take hours."""
        if (warning := without_paths(warning)) not in self.warnings:
            self.warnings.append(warning)
            print(f"forcedprobe: warning: {printable(warning)}", file=sys.stderr)

    def check_tokens(self, encodings: Sequence[Encoding]) -> None:
        size = self.config.get_text_config().vocab_size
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

    def check_text(self, text: str, ids: Sequence[int]) -> None:
        if not spells(fed := self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False), text):
            raise ForcedProbeError(
                f"The tokens do not spell {text[:200]!r}: the model would be fed {fed[:200]!r}. "
                "Use the model's own tokenizer, loaded by its own class."
            )

    def count_parameters(self) -> int:
        """Tied weights count once, and quantized ones as the originals."""
        # A caller's model may be of a class that cannot be built again from its config.
        as_built = self.model is not None and not self.quantization
        model = self.model if as_built else build_skeleton(self.config, self.settings)
        return sum(weight.numel() for weight in model.parameters())

    @property
    def identity(self) -> ModelIdentity:
        location = self.location
        return ModelIdentity(location.name, location.source, location.revision, self.quantization)

    @property
    def context_length(self) -> int | None:
        text = self.config.get_text_config()
        length = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
        return length if length and length > 0 else None

    def fits(self, ids: Sequence[int]) -> bool:
        """Whether the model's context holds the sequence."""
        return len(ids) <= (self.context_length or len(ids))

    @property
    def quantization(self) -> str | None:
        """The name of the method, such as "bitsandbytes"."""
        config = getattr(self.config, "quantization_config", None)
        if not config:
            return None
        method = (config if isinstance(config, dict) else config.to_dict()).get("quant_method", "unknown")
        return str(getattr(method, "value", method))

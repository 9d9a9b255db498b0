"""A model's states at the end of any texts, for a probe to score."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.tokens import Ids, spells, tokenize
from ..errors import ForcedProbeError
from ..model.checkpoint import Checkpoint, open_checkpoint
from ..model.lookup import IN_MEMORY, ModelIdentity, recorded_model, same_model
from ..model.model import load_model
from ..model.sites import Request, Site, joined
from ..settings import HOW_TO_LOAD, Settings
from ..storage.probe import Probe
from ..text.wording import warn_of

_TEXTS_COMPARED = 8
_OR_HOOKS = " or hooks (all the values that a hook uses count, even those that it only records)"
_FULL_STOP = re.compile(r"(?<!\.\w)\.$")  # and not the last dot of "U.S."


def read_states(model: Any, texts: Iterable[str], *, tokenizer: Any = None, **options: Any) -> np.ndarray:
    """The states (texts, L + 1, d) at each text's last token, in float32.

    For a prompt, a space and an answer, they are the states that `measure` keeps. The `options` are its
    `device`, `dtype`, `max_memory`, `batch_tokens`, `trust_remote_code` and `untrained`.
    """
    settings = Settings.from_keywords(options, among=(*HOW_TO_LOAD, "dtype", "untrained"))
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not texts:
        raise ForcedProbeError("read_states was given no texts.")
    return _read(open_checkpoint(model, settings, tokenizer), texts, Site())


def states_for_probe(
    probe: Probe, texts: Sequence[Any], *, model: Any = None, tokenizer: Any = None, **options: Any
) -> np.ndarray:
    """The states (texts, d) that the probe was fitted for: of its model, at its layer and at its ending."""
    if (origin := probe.origin) is None:
        raise ForcedProbeError(
            "An earlier release saved this probe, and did not record how its texts were read. Take it from "
            "its run again with run.probe(layer), or give it states from read_states."
        )
    settings = _settings_of(origin.method, options)
    if not texts:
        return np.empty((0, len(probe.weights)), np.float32)
    if probe.beats_chance is False:
        warnings.warn(f"The probe may be guessing: {probe!r}", stacklevel=3)
    ended = [_ended(text, origin.ending) if isinstance(text, str) else text for text in texts]
    fitted_on, site = ModelIdentity(origin.name, origin.source, probe.revision), Site(layers=[probe.layer])
    checkpoint = open_checkpoint(recorded_model(fitted_on) if model is None else model, settings, tokenizer)
    if same_model(fitted_on, checkpoint.identity):
        return _read(checkpoint, ended, site)[:, 0]
    # A loaded model has no revision that the Hub or a folder knows, so its states must show which it is.
    config, is_loaded = checkpoint.text_config, checkpoint.model is not None
    has_its_shape = config.hidden_size == len(probe.weights) and config.num_hidden_layers >= probe.layer
    if is_loaded and has_its_shape and not probe.revision.startswith(IN_MEMORY):
        expected = states_for_probe(probe, texts[:_TEXTS_COMPARED], **options)
        states = _read(checkpoint, ended, site)[:, 0]
        rounding = 1e-4 if settings.arithmetic == "float32" else 2e-2
        if np.linalg.norm(states[:_TEXTS_COMPARED] - expected) <= rounding * np.linalg.norm(expected):
            return states
    raise ForcedProbeError(
        f"The probe was fitted on {origin.name} (revision {probe.revision}), and {checkpoint.identity.name} "
        f"(revision {checkpoint.identity.revision}) has other weights{_OR_HOOKS if is_loaded else ''}. "
        "Give that model, or make a new probe. If you know that it fits, give it states from read_states."
    )


def _settings_of(method: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    if unlike_text := [name for name in ("chat", "edit", "paper_literal") if method.get(name)]:
        raise ForcedProbeError(
            f"The probe's run was measured with {unlike_text[0]}, so plain texts would give it the wrong "
            "states. Measure new queries in the same way, and give it their run.states[probe.layer]."
        )
    dtype = None if method["dtype"] == "quantized" else method["dtype"]
    settings = Settings.from_keywords({"dtype": dtype, **options}, among=(*HOW_TO_LOAD, "dtype"))
    return replace(settings, untrained=method["untrained"])


def _ended(text: str, ending: str) -> str:
    """The text as the probe's own texts ended, whether or not it has a full stop or that ending already."""
    bare = text.strip().removesuffix(ending.rstrip())
    if ending != ".":
        bare = _FULL_STOP.sub("", bare)
    return bare and bare + ending


def _read(checkpoint: Checkpoint, texts: Sequence[Any], site: Site) -> np.ndarray:
    requests = [Request(f"#{at}", _tokens(at, text, checkpoint), [site]) for at, text in enumerate(texts)]
    if site.layers is None:
        checkpoint.reserve_states(2 * len(texts))  # once by batch, and once in order
    with load_model(checkpoint) as loaded:
        (states,) = joined(loaded.read(requests))
    warn_of(checkpoint.warnings)
    return states


def _tokens(index: int, text: Any, checkpoint: Checkpoint) -> Ids:
    ids = tokenize(text, checkpoint.tokenizer)[0] if isinstance(text, str) and text else ()
    if not ids:
        raise ForcedProbeError(f"texts[{index}] is {text!r}. Each must be a string that is not empty.")
    if not checkpoint.fits(ids):
        most = checkpoint.context_length
        raise ForcedProbeError(f"texts[{index}] has {len(ids)} tokens, and the model's context holds {most}.")
    if max(ids) >= checkpoint.text_config.vocab_size:
        raise ForcedProbeError(f"texts[{index}] has a token that the model lacks. Is this its tokenizer?")
    if not spells(fed := checkpoint.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False), text):
        raise ForcedProbeError(
            f"The tokens do not spell {text[:200]!r}: the model would be fed {fed[:200]!r}. "
            "Use the model's own tokenizer, loaded by its own class."
        )
    return ids

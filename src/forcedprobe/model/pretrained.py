"""Calls into transformers: a checkpoint's files, its architecture with no weights, and short errors."""

import copy
import json
import logging
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants, errors
from torch import Tensor, nn
from transformers.integrations import hub_kernels
from transformers.integrations import peft as peft_integration
from transformers.models.auto import auto_factory

from ..errors import ForcedProbeError, first_line
from ..settings import Settings
from ..text.terminal import bar_options
from .isolation import LOCK, OwnRandomness, in_this_thread, own_default_dtype
from .lookup import FORMAT_NEEDED, WEIGHTS, Location, explain_hub_error, find_file
from .placement import is_out_of_memory

_REGISTER_PARAMETER = nn.Module.register_parameter


def weight_files(location: Location) -> list[str]:
    first = find_file(location, *WEIGHTS)
    if first and first.endswith(".json"):
        names = set(json.loads(Path(first).read_bytes())["weight_map"].values())
        found = {name: find_file(location, name) for name in sorted(names)}
    else:
        found = {WEIGHTS[0]: first}
    if absent := [name for name, path in found.items() if path is None]:
        is_offline = location.commit and constants.HF_HUB_OFFLINE
        where = " in the cache, and HF_HUB_OFFLINE is set" if is_offline else ""
        raise ForcedProbeError(f"Could not load {location.name}: no {absent[0]}{where}. {FORMAT_NEEDED}")
    return [path for path in found.values() if path]


def stored_tensors(files: list[str]) -> dict[str, Tensor]:
    """The shape and dtype of everything in the files, with no value read."""
    load = transformers.modeling_utils.load_state_dict
    return {name: tensor for file in files for name, tensor in load(file, map_location="meta").items()}


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turn the many ways in which loading fails into one short message."""
    try:
        yield
    except ForcedProbeError:
        raise
    except Exception as error:
        gated = [cause for cause in (error, error.__cause__) if isinstance(cause, errors.GatedRepoError)]
        if gated:
            message = explain_hub_error(gated[0], location.source)
        elif "trust_remote_code" in str(error) and "custom code" in str(error):
            message = f"{location.name} comes with its own code. Read it, then pass --trust-remote-code."
        elif is_out_of_memory(error):
            message = f"Out of memory while loading {location.name}. Set a lower --max-memory."
        else:
            # A first line that ends in a colon only announces the cause.
            cause = str(error) if first_line(error).rstrip().endswith(":") else first_line(error)
            message = f"Could not load {location.name}: {textwrap.shorten(cause, 400)}"
        raise ForcedProbeError(message) from error


def auto_class(config: Any) -> Any:
    """What builds a model that predicts text. A decoder with a vision or audio tower has another class."""
    own_code = getattr(config, "auto_map", None) or {}
    for name, mapping in (
        ("AutoModelForCausalLM", "MODEL_FOR_CAUSAL_LM_MAPPING"),
        ("AutoModelForImageTextToText", "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING"),
        ("AutoModelForSeq2SeqLM", "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING"),
    ):
        if name in own_code or type(config) in getattr(transformers, mapping):
            return getattr(transformers, name)
    return None


def build_skeleton(config: Any, settings: Settings) -> Any:
    """The architecture in float32, with real buffers and no weights."""
    config = copy.deepcopy(config)
    vars(config).pop("quantization_config", None)

    def register_on_meta(module: nn.Module, name: str, weight: nn.Parameter | None) -> None:
        empty = None if weight is None else nn.Parameter(weight.to("meta"), weight.requires_grad)
        _REGISTER_PARAMETER(module, name, empty)

    with building(), in_this_thread(nn.Module, "register_parameter", register_on_meta):
        skeleton = auto_class(config).from_config(
            config,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=settings.trust_remote_code,
        )
    with LOCK:  # transformers turns tying off while it loads
        skeleton.tie_weights()
    return skeleton


@contextmanager
def building(with_kernels: bool = False) -> Iterator[None]:
    """For the calls that build a model. Other threads keep their random numbers and default dtype."""

    def absent(name: str, **_: Any) -> None:
        raise FileNotFoundError(f"forcedprobe runs no kernel from the Hub, such as {name}")

    with quiet(), OwnRandomness(), own_default_dtype(), ExitStack() as changes:
        if not with_kernels:  # some families, such as RWKV, fetch one whatever `use_kernels` says
            changes.enter_context(in_this_thread(hub_kernels, "get_kernel_hub", absent))
        # transformers would apply any adapter that it finds beside the weights, and has no option against it.
        for module in (auto_factory, peft_integration, transformers.modeling_utils):
            changes.enter_context(in_this_thread(module, "find_adapter_config_file", lambda *_, **__: None))
        yield


@contextmanager
def quiet() -> Iterator[None]:
    """What matters in these libraries' reports is raised as an error here, or noted in the run."""
    with LOCK, ExitStack() as restore:
        if set_bars := getattr(transformers.utils.logging, "set_tqdm_hook", None):  # not in transformers 4
            earlier = set_bars(lambda bar, args, kwargs: bar(*args, **kwargs | bar_options()))
            restore.callback(set_bars, earlier)
        for logger in map(logging.getLogger, ("transformers", "accelerate", "bitsandbytes")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield

"""Where a model's weights go: on GPUs, in the host's memory or on disk. Also what a lack of memory is."""

import gc
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import psutil
import torch
from filelock import FileLock
from huggingface_hub import constants

from ..errors import ForcedProbeError
from ..settings import Settings, size_in_bytes
from .architecture import find_blocks, working_device

# For activations, the states that are read, and the libraries themselves.
WORKING_BYTES = 3 * 10**9
_LEAST_WORKING_BYTES = 5 * 10**8  # in which smaller batches still run
# MPS, the CUDA runtime, cuBLAS, cuDNN and the CPU's allocator all raise a plain RuntimeError.
_WORDINGS = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED|can(no|')t allocate memory", re.IGNORECASE)
_SCRATCH_PREFIX = "forcedprobe-weights-"


@dataclass(frozen=True)
class Footprint:
    """The bytes that a model needs."""

    blocks: dict[Any, int]  # as stored
    rest: int  # the embedding, the head and any tower, which always stay on the first device
    widened: int  # the largest block in float32

    @classmethod
    def of(cls, skeleton: Any, bytes_each: float) -> "Footprint":
        counts = {block: sum(map(torch.numel, block.parameters())) for block in find_blocks(skeleton)}
        blocks = {block: int(count * bytes_each) for block, count in counts.items()}
        rest = (skeleton.num_parameters() - sum(counts.values())) * max(bytes_each, 2)  # never quantized
        return cls(blocks, int(max(rest, 0)), max(counts.values()) * torch.float32.itemsize)

    @property
    def total(self) -> int:
        return self.rest + sum(self.blocks.values())

    @property
    def least(self) -> int:
        """On a GPU, with every block offloaded and one in transit. A small model needs less room to work."""
        return self.rest + self.widened + max(self.blocks.values()) + min(_LEAST_WORKING_BYTES, self.total)

    @property
    def reserve(self) -> int:
        """What each device keeps free, to widen one block and to work."""
        return self.widened + min(WORKING_BYTES, self.total)

    def homes(self, room: dict[str, float], host: float = 0) -> dict[Any, str]:
        """Each block's place: the devices in turn, then `host` bytes, then disk.

        accelerate's own plan would offload the head first, which the lens reads for every batch.
        """
        spare = {device: free - self.reserve for device, free in room.items()}
        spare[next(iter(room))] -= self.rest
        spare |= {"cpu": spare.get("cpu", host), "disk": math.inf}
        homes = {}
        for block, size in self.blocks.items():
            homes[block] = next(device for device, free in spare.items() if free >= size)
            spare[homes[block]] -= size
        return homes


def choose_device(wanted: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(kind for kind, present in available.items() if present)
    kind, _, index = wanted.partition(":")
    if not available[kind] or (index and int(index) >= torch.cuda.device_count()):
        raise ForcedProbeError(
            f"--device={wanted}: torch finds no such GPU here. Leave --device out to use the CPU."
        )
    return wanted


def require_room(reserved: int) -> None:
    """Weights can wait on disk, but the states that a job keeps cannot."""
    if reserved > (available := psutil.virtual_memory().available + psutil.swap_memory().free):
        raise ForcedProbeError(
            f"The states of these queries need {reserved / 1e9:.3g} GB of this machine's memory, and "
            f"{available / 1e9:.3g} GB is free. Use fewer queries, or make room."
        )


def place(
    skeleton: Any, bytes_each: float, settings: Settings, reserved: int, warn: Callable[[str], None]
) -> dict[str, str]:
    """A `device_map` for weights of `bytes_each`. It leaves room to work, and `reserved` host bytes."""
    device, size = choose_device(settings.device), Footprint.of(skeleton, bytes_each)
    limit = size_in_bytes(settings.max_memory) if settings.max_memory else math.inf
    if device.startswith("cuda"):
        allowed = {gpu: min(free, limit) for gpu, free in _free_on_gpus(device, reserved).items()}
        # The roomiest first: one card is faster than two, and some machines copy wrongly from card to card.
        by_room = sorted(allowed, key=lambda gpu: -allowed[gpu])
        if room := {gpu: allowed[gpu] for gpu in by_room if allowed[gpu] >= size.least}:
            host = psutil.virtual_memory().available - WORKING_BYTES - reserved
            homes = size.homes(room, 0 if _is_integrated(torch.device(by_room[0]).index) else host)
            if left := sum(home not in room for home in homes.values()):
                warn(
                    f"{left} of {len(homes)} blocks do not fit in the {sum(room.values()) / 1e9:.3g} GB of "
                    "GPU memory at hand, and are offloaded: each pass copies them over, which is slower."
                )
            return _device_map(skeleton, "", homes, by_room[0])
        has = "--max-memory allows" if limit < size.least else "the most that is free is"
        shortage = (
            f"The model needs {size.least / 1e9:.3g} GB on a GPU even with its blocks offloaded, and {has} "
            f"{max(allowed.values()) / 1e9:.3g} GB."
        )
        if settings.device != "auto":
            raise ForcedProbeError(f"{shortage} Make room, or pass --device=cpu.")
        warn(f"{shortage} It runs on the CPU instead, which is much slower.")
        device = "cpu"
    if device == "mps":  # whose memory is the host's
        limit = min(limit, torch.mps.recommended_max_memory(), psutil.virtual_memory().available)
    return _device_map(skeleton, "", size.homes({device: limit - reserved}), device)


def device_map_of(model: Any) -> dict[str, str]:
    """For the run's record. The name "" stands for the whole model."""
    places = getattr(model, "hf_device_map", None) or {"": working_device(model)}
    return {name: f"cuda:{place}" if isinstance(place, int) else str(place) for name, place in places.items()}


def require_sound_copies(device_map: dict[str, str]) -> None:
    """Some machines deliver zeros from one GPU to another, with no error (pytorch issue 84803)."""
    gpus = sorted({device for device in device_map.values() if device.startswith("cuda")})
    sent = torch.arange(1, 4097, dtype=torch.float32)
    for source, target in permutations(gpus, 2):
        if not sent.to(source).to(target).cpu().equal(sent):
            raise ForcedProbeError(
                f"This machine changes numbers as it copies them from {source} to {target}, so the model "
                f"cannot be split between them. Pass --device={source}, which offloads what does not fit."
            )


def _free_on_gpus(device: str, reserved: int) -> dict[str, int]:
    """Only the GPUs that may be used are asked, since asking takes some of their memory."""
    free_memory()
    free = {}
    for index in range(torch.cuda.device_count()) if device == "cuda" else [int(device.partition(":")[2])]:
        try:
            for_states = reserved if _is_integrated(index) else 0
            free[f"cuda:{index}"] = torch.cuda.mem_get_info(index)[0] - for_states
        except RuntimeError as error:
            if not is_out_of_memory(error) and "busy or unavailable" not in str(error):
                raise
            free[f"cuda:{index}"] = 0  # too full to start, or reserved by another process
    return free


def _is_integrated(gpu: int) -> bool:
    """Such a GPU's memory is the host's."""
    return bool(getattr(torch.cuda.get_device_properties(gpu), "is_integrated", False))


def _device_map(module: Any, name: str, homes: dict[Any, str], first: str) -> dict[str, str]:
    if module in homes or all(homes.get(part, first) == first for part in module.modules()):
        return {name: homes.get(module, first)}
    prefix = f"{name}." if name else ""
    places = {prefix + key: first for key in [*module._parameters, *module._buffers]}
    for key, child in module.named_children():
        places |= _device_map(child, prefix + key, homes, first)
    return places


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(_WORDINGS.search(str(error)))


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """For the steps that have no batch to halve, such as the self-check."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise ForcedProbeError(
            "Out of memory in a step that cannot be made smaller. Set a lower --max-memory."
        ) from error


def free_memory() -> None:
    """Hand back what torch has cached for tensors that are gone, which otherwise counts as taken."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For weights that one run needs. If the process is killed, the next one to need room deletes it."""
    # Rather than the system's temporary folder, which is often held in memory.
    parent = Path(constants.HF_ASSETS_CACHE, "forcedprobe")
    with suppress(OSError):
        parent.mkdir(parents=True, exist_ok=True)
    if not (parent.is_dir() and os.access(parent, os.W_OK)):  # a shared cache is often read-only
        parent = Path(tempfile.gettempdir())
    for weights in parent.glob(f"{_SCRATCH_PREFIX}*/weights"):
        # The lock is free if its process was killed.
        with suppress(OSError), FileLock(weights.with_name("lock"), timeout=0):
            shutil.rmtree(weights.parent)
    with tempfile.TemporaryDirectory("", _SCRATCH_PREFIX, parent) as folder, FileLock(Path(folder, "lock")):
        (weights := Path(folder, "weights")).mkdir()
        yield weights

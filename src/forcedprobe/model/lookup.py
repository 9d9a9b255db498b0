"""Finding a model, its exact revision and its files, without importing torch."""

import difflib
import hashlib
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError, first_line
from ..text.paths import cache_folder, local_path, remember, shareable
from ..version import __version__
from .aliases import ALIASES, TINY, canonical, known_aliases

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
FORMAT_NEEDED = "A model must be as save_pretrained writes it, not GGUF or ONNX."
IN_MEMORY = "in-memory"  # starts a loaded model's revision. Older runs have nothing after it.
_LARGE_BYTES = 2**24
_SETTLED_SECONDS = 2  # a file system's clock may not tell two writes within this time apart
_SAMPLES, _SAMPLE_BYTES = 32, 4096


@dataclass(frozen=True)
class ModelIdentity:
    """Which model a result is about."""

    name: str  # as the user knows it, with no private path
    source: str  # its Hub id or folder
    revision: str
    quantization: str | None = None


@dataclass(frozen=True)
class Location:
    """`name`, `source` and `revision` hold no absolute path, so they may be saved and shared."""

    name: str
    source: str  # a Hub id, or a folder with its links followed
    commit: str | None  # on the Hub only
    revision: str  # changes whenever the weights may have
    base: "Location | None" = None  # the model under a PEFT adapter
    folder: Path | None = None  # absolute, and with its links, as it was named
    has_adapter_config: bool = False

    @property
    def pretrained(self) -> str:
        """What `from_pretrained` takes."""
        return str(self.folder.resolve()) if self.folder else self.source

    @property
    def address(self) -> str:
        """What names the same model in another process or working folder."""
        return str(self.folder or self.name)


def find_model(name: str) -> Location:
    location = _find_files(canonical(name))
    if location.name in TINY or (adapter := _adapter_config(location)) is None:
        return location
    location = replace(location, has_adapter_config=True)
    base_name = "@".join(filter(None, [adapter.get("base_model_name_or_path"), adapter.get("revision")]))
    is_own_base = bool(base_name) and canonical(base_name) == location.name
    # A merged model is often saved over its adapter, which must not be applied a second time.
    with suppress(ForcedProbeError):  # if the Hub is out of reach, the cache decides
        if find_file(location, CONFIG) and find_file(location, *WEIGHTS):
            return replace(location, base=location) if is_own_base else location
    if not base_name or is_own_base:
        raise ForcedProbeError(
            f"The {ADAPTER_CONFIG} of {location.name} must name another model, its base, in "
            "base_model_name_or_path."
        )
    try:
        base = find_model(base_name)
    except ForcedProbeError as error:
        raise ForcedProbeError(f"{location.name} is an adapter on {base_name}. {error}") from error
    return replace(location, revision=f"{location.revision}+{base.revision}", base=base)


def same_model(first: ModelIdentity, second: ModelIdentity) -> bool:
    """Whether the two are known to be of one model."""
    if first.revision != second.revision or first.revision == IN_MEMORY:
        return False
    # The tiny models share a revision. Any other is a hash.
    return first.name == second.name or not {first.name, second.name} & set(TINY)


def recorded_model(model: ModelIdentity) -> str:
    """The name that opens a recorded model again. A folder may have changed since: see `same_model`."""
    revision = model.revision.partition("+")[0]
    if revision.startswith(IN_MEMORY):
        raise ForcedProbeError(f"{model.name} was given in memory, so pass it again, with its tokenizer.")
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return f"{model.source}@{revision}"
    return model.source if os.path.isdir(local_path(model.source)) else model.name


def find_file(location: Location, *names: str) -> str | None:
    """The first of the files that the model has. A Hub that does not answer is an error, not a no."""
    if location.folder:
        return next((str(path) for name in names if (path := location.folder / name).is_file()), None)
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    cached = {name: try_to_load_from_cache(location.source, name, revision=location.commit) for name in names}
    at_hand = next((path for path in cached.values() if isinstance(path, str)), None)
    for name, known in cached.items():
        if isinstance(known, str):
            break
        if known is not None or constants.HF_HUB_OFFLINE:  # the cache also remembers what is absent
            continue
        try:
            return hf_hub_download(location.source, name, revision=location.commit)
        except errors.LocalEntryNotFoundError as outage:
            if at_hand is None:
                raise ForcedProbeError(explain_hub_error(outage, location.source)) from outage
            break
        except errors.EntryNotFoundError:
            continue
    return at_hand


def _adapter_config(location: Location) -> dict[str, Any] | None:
    try:  # by downloading it, since the cache then remembers that a commit has none
        file = find_file(location, ADAPTER_CONFIG)
        return dict(json.loads(Path(file).read_bytes())) if file else None
    except (ForcedProbeError, OSError):
        return None
    except (ValueError, TypeError):
        return {}


def _find_files(name: str) -> Location:
    if name in TINY:
        return Location(name, name, None, f"forcedprobe-{__version__}")
    alias, _, revision = name.partition("@")
    path = local_path(name)
    if name not in ALIASES and os.path.exists(path):
        return _in_folder(name, Path(path).absolute())
    source = ALIASES.get(alias, alias)
    if isinstance(source, list):
        raise ForcedProbeError(f"{alias} stands for several models. Name one of {', '.join(source)}.")
    if source.startswith((".", "~")) or source.count("/") > 1 or os.path.isabs(path):
        raise ForcedProbeError(f"There is no model folder {path}.")
    commit = _hub_commit(source, revision)
    return Location(name, source, commit, commit)


def _in_folder(name: str, folder: Path) -> Location:
    if not any((folder / config).is_file() for config in (CONFIG, ADAPTER_CONFIG)):
        raise ForcedProbeError(f"{name} is not a folder with a {CONFIG}. {FORMAT_NEEDED}")
    source = shareable(folder.resolve(), from_here=False)
    remember(name)
    remember(source)
    return Location(name, source, None, folder_revision(folder.resolve()), folder=folder)


def _hub_commit(source: str, revision: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        try:
            config = hf_hub_download(source, CONFIG, revision=revision or None)
        except errors.EntryNotFoundError:
            config = hf_hub_download(source, ADAPTER_CONFIG, revision=revision or None)
    except Exception as error:
        raise ForcedProbeError(explain_hub_error(error, source, revision)) from error
    return Path(config).parent.name


def explain_hub_error(error: BaseException, source: str, revision: str = "") -> str:
    from huggingface_hub import errors

    access = f"accept its terms at https://huggingface.co/{source}, then run `hf auth login`"
    if isinstance(error, errors.GatedRepoError):
        return f"{source} is gated: {access}."
    if "/" not in source and not revision:
        close = difflib.get_close_matches(source, known_aliases(), n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The aliases are {', '.join(known_aliases())}."
        return f"Found no alias, folder or Hub model named {source!r}. {hint}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{source} has no revision {revision!r}. See its branches on the Hub."
    return (
        f"Could not fetch {source} ({first_line(error.__cause__ or error).rstrip('.')}). Check the spelling "
        f"and the network. If the model is gated or private, {access}. {FORMAT_NEEDED}"
    )


def folder_revision(folder: Path) -> str:
    """The same for any copy of the files, whatever their times, and different after any change to them."""
    names = _model_files(folder)
    with ThreadPoolExecutor(8) as pool:
        digests = list(pool.map(_digest, (folder / name for name in names)))
    return "files-" + hashlib.sha256(json.dumps([names, digests]).encode()).hexdigest()[:16]


def _model_files(folder: Path) -> list[str]:
    # A trainer's optimizer state is twice the size of the weights, and no part of the model.
    names = {path.name for path in folder.iterdir() if not path.name.startswith((".", "optimizer"))}
    for index in folder.glob("*.index.json"):  # which may place shards in other folders
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # loading names the damage
            names.update(map(str, json.loads(index.read_bytes())["weight_map"].values()))
    return sorted(name for name in names if (folder / name).is_file() and os.access(folder / name, os.R_OK))


def _digest(file: Path) -> str:
    """A large file is read only once."""
    status = file.stat()
    if status.st_size < _LARGE_BYTES or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return _read_whole(file)
    memo = cache_folder() / "hashes" / _stamp(file, status)
    with suppress(OSError):
        if digest := memo.read_text():
            return digest
    digest = _read_whole(file)
    with suppress(OSError):  # with nowhere to keep it, the file is read each time
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(digest)
    return digest


def _stamp(file: Path, status: os.stat_result) -> str:
    """Every write moves ctime, which `touch` cannot set. Samples serve where a disk image fixes it too."""
    facts = file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    stamp = hashlib.sha256(repr(facts).encode())
    with file.open("rb", buffering=0) as opened:
        for sample in range(_SAMPLES):
            opened.seek(sample * status.st_size // _SAMPLES)
            stamp.update(opened.read(_SAMPLE_BYTES))
    return stamp.hexdigest()


def _read_whole(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()

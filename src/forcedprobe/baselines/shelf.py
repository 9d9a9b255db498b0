"""The baselines at hand: the user's, and then the bundled ones."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from ..aliases import TINY
from ..errors import ForcedProbeError
from ..storage.baselines import Baseline, Key, load_baseline, portable_name


class Shelf:
    def __init__(self, folder: Path, *, with_bundled: bool) -> None:
        self.folder = folder
        self._folders = [
            folder,
            *([Path(str(files("forcedprobe.bundled_baselines")))] if with_bundled else []),
        ]

    @cached_property
    def _files(self) -> dict[Path, Baseline | ForcedProbeError]:
        found: dict[Path, Baseline | ForcedProbeError] = {}
        for file in (file for folder in self._folders for file in sorted(folder.glob("*.json"))):
            try:
                found[file] = load_baseline(file)
            except ForcedProbeError as error:
                found[file] = error
        return found

    def find(self, keys: Iterable[Key]) -> tuple[Path, Baseline] | None:
        """The baseline of the first key that has one."""
        damaged = {file: each for file, each in self._files.items() if isinstance(each, ForcedProbeError)}
        found = None
        for key in keys:
            if own := next((error for file, error in damaged.items() if file.name == key.file_name), None):
                raise own
            if found := next(((file, each) for file, each in self._sound() if each.key == key), None):
                break
        # A file's name is free, so one that cannot be read may be the very baseline that is sought.
        for error in damaged.values():
            if found is None or found[0].parent != self.folder:
                raise ForcedProbeError(
                    f"{error} It may be this model's baseline, so restore it or remove it."
                )
        return found

    def comparable(self, key: Key) -> list[Baseline]:
        """Other models' baselines for the same queries and method, smallest model first."""
        others: dict[str, Baseline] = {}
        for _, each in self._sound():
            if each.key._replace(model=key.model) == key and (key.model in TINY or each.model not in TINY):
                others.setdefault(each.model, each)
        return sorted(others.values(), key=lambda each: each.context["parameters"])

    def _sound(self) -> Iterator[tuple[Path, Baseline]]:
        return ((file, each) for file, each in self._files.items() if isinstance(each, Baseline))


def keys_for(key: Key, against: str | None, *, one_revision: bool) -> Iterator[Key]:
    """Where to look for the baseline that a run is held against, in order."""
    if against:
        key = key._replace(model=portable_name(against))
        # A quantized or 16-bit copy is held against its float32 base.
        yield from (key, key._replace(method=key.method | {"dtype": "float32"}))
    else:
        yield key
        # A revision is context. But a series of checkpoints is meant to differ from the last of them.
        if one_revision:
            yield key._replace(model=key.model.partition("@")[0])
    # forcedprobe 0.1 recorded a link to a folder under the folder's own name.
    if os.path.isdir(key.model):
        yield key._replace(model=portable_name(os.path.realpath(key.model)))

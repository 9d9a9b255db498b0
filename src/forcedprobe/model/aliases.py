"""Short names for models."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path

from ..text.paths import local_path, shareable

ALIASES: dict[str, str | list[str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
TINY = tuple(ALIASES["tiny"])


def known_aliases() -> list[str]:
    return [*ALIASES, *TINY]


def expand(names: Iterable[str]) -> list[str]:
    """Replace aliases of several models by their members, and name each model once, by its alias."""
    members = (ALIASES[name] if isinstance(ALIASES.get(name), list) else [name] for name in names)
    return list(dict.fromkeys(canonical(member) for group in members for member in group))


def canonical(name: str) -> str:
    """One spelling for each model: its alias if it has one, and a shareable name for a folder."""
    if name in known_aliases():
        return name
    if os.path.isdir(folder := local_path(name)):  # unlike Path's, this never raises
        return shareable(_keeping_links(Path(folder).absolute()))
    if os.path.isabs(name):
        return shareable(name)
    source, at, revision = name.partition("@")
    return next((alias for alias, target in ALIASES.items() if target == source), source) + at + revision


def _keeping_links(folder: Path) -> Path:
    """A link such as ./latest keeps its name, and so its baseline, when it moves to another checkpoint.

    Only the way to the working directory or above it is resolved, since ./x and $PWD/x must be one name.
    """
    for start in (folder, *folder.parents):
        if start.name == ".." or Path.cwd().is_relative_to(start.resolve()):
            return start.resolve() / folder.relative_to(start)
    return folder

"""Names for files and folders that say nothing of where a user keeps them, for all that may be shared."""

import hashlib
import os
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

_ELSEWHERE = re.compile(r"(elsewhere-[0-9a-f]{8})/(.+)")
_ABSOLUTE = re.compile(r"""(?<![\w.~/\\:<-])(?:/|[A-Za-z]:\\)[^\s'"`,;:()<>\[\]]*[\w/]""")
_hidden_starts: dict[str, Path] = {}  # what each elsewhere-HASH of this process stands for


def shareable(path: str | PathLike[str], *, from_here: bool = True) -> str:
    """`./x` under the working folder, `~/x` under home, and otherwise `elsewhere-HASH/parent/x`.

    Anything but an absolute path, such as a Hub id, is returned as it is. With `from_here=False`, the name
    does not depend on the working folder.
    """
    if not os.path.isabs(path):
        return os.fspath(path)
    path = Path(path)
    for sign, start in _starts():
        if path.is_relative_to(start) and (from_here or sign != "."):
            return "/".join([sign, *path.relative_to(start).parts])
    shown = path.parts[1:][-2:]
    start = Path(*path.parts[: len(path.parts) - len(shown)])
    sign = f"elsewhere-{hashlib.sha256(bytes(start)).hexdigest()[:8]}"
    _hidden_starts[sign] = start
    return "/".join([sign, *shown])


def without_paths(message: str) -> str:
    """One of our messages or a library's, with each of this machine's paths made shareable."""
    # By their whole text first, since these may have spaces in them.
    for sign, start in _starts():
        message = re.sub(rf"(?<![\w.~/-]){re.escape(str(start))}(?![\w-]|\.\w)", sign, message)

    def hidden(found: re.Match[str]) -> str:
        parts = Path(found[0]).parts
        return shareable(found[0]) if len(parts) > 2 and os.path.isdir(Path(*parts[:2])) else found[0]

    return _ABSOLUTE.sub(hidden, message)


def local_path(name: str) -> str:
    """What a shareable name stands for on this machine. Any other name is returned as it is."""
    if found := _ELSEWHERE.fullmatch(name):
        with suppress(OSError):
            start = _hidden_starts.get(found[1]) or os.fsdecode((cache_folder() / found[1]).read_bytes())
            return str(Path(start, found[2]))
    return os.path.expanduser(name)


def remember(name: str) -> None:
    """Let this user's later processes find what a shareable name stands for."""
    if (found := _ELSEWHERE.fullmatch(name)) and found[1] in _hidden_starts:
        with suppress(OSError):  # they can still give the path itself
            cache_folder().mkdir(parents=True, exist_ok=True)
            if not (record := cache_folder() / found[1]).exists():
                record.write_bytes(bytes(_hidden_starts[found[1]]))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "forcedprobe")


def _starts() -> list[tuple[str, Path]]:
    """The folders that names may start from, each with its sign, the best first."""
    here, home = Path.cwd(), Path(os.path.expanduser("~"))
    starts = [(".", here), ("~", home), ("~", home.resolve())]
    if here in home.resolve().parents:  # from there, the way to home would spell it out
        starts.reverse()
    return [(sign, start) for sign, start in starts if start.is_absolute() and start != start.parent]

"""Putting a page and its files in place, all or none, among files that may be the user's."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import ForcedProbeError, first_line, some_of
from ..storage import atomic

PAGE, VERDICTS, MANIFEST = "index.html", "verdicts.json", "report-files.json"
# These belong to one page, and go with it. Any other file, such as a detector, outlasts the page.
_PART_OF_A_PAGE = re.compile(r"index\.html|verdicts\.json|(figures|tables)/[\w-]+\.\w+")
_ANY_CONTENT = "any"

Manifest = dict[str, list[str]]  # by a file's name, the hashes of what we wrote there


def require_free(out: Path, names: Iterable[str] = (PAGE, VERDICTS)) -> None:
    """Refuse if these files cannot be written, or would destroy the user's. Call it before long work."""
    atomic.require_writable(out)
    manifest = _read_manifest(out)
    if theirs := [
        name for name in names if os.path.lexists(out / name) and not _is_ours(out, name, manifest)
    ]:
        raise _refusal(theirs, out)


def publish(files: Mapping[str, bytes], out: Path) -> Path:
    """Write `files`, named relative to `out`, and remove what is left of the last page. Returns the page."""
    staged = out / ".report-staged"
    try:
        require_free(out, files)
        with atomic.locked(staged):
            require_free(out, files)  # another writer may have come first
            try:
                _replace(files, out, staged)
            finally:
                shutil.rmtree(staged, ignore_errors=True)
    except OSError as error:
        raise ForcedProbeError(
            f"Could not write the report to {out}: {first_line(error)}. Any earlier report there is intact."
        ) from error
    return out / PAGE


def _replace(files: Mapping[str, bytes], out: Path, staged: Path) -> None:
    earlier, written = _read_manifest(out), {name: [_hash(content)] for name, content in files.items()}
    others = {name: earlier[name] for name in earlier if not _PART_OF_A_PAGE.fullmatch(name)}
    left_over = sorted(earlier.keys() - files.keys() - others.keys())
    stale = [name for name in left_over if _is_ours(out, name, earlier)]
    # If we are killed among the renames, the next report must know both sets of files for its own.
    both = {name: earlier.get(name, []) + written.get(name, []) for name in {*earlier, *written}}
    steps: list[tuple[str, bytes | None]] = [
        (MANIFEST, _as_bytes(both)),
        *sorted(files.items(), key=lambda file: (file[0] == PAGE, file[0] == VERDICTS)),
        *((name, None) for name in stale),
        (MANIFEST, _as_bytes(others | written)),
    ]

    # The new files, and copies of the old, are on the disk before the first rename.
    shutil.rmtree(staged, ignore_errors=True)
    with atomic.replacing_folder(staged) as partial:
        for step, (name, content) in enumerate(steps):
            if content is not None:
                (partial / f"new-{step}").write_bytes(content)
            if (out / name).exists():
                shutil.copyfile(out / name, partial / f"old-{step}")
    with ExitStack() as undo:
        for step, (name, _) in enumerate(steps):
            undo.callback(_move_or_remove, staged / f"old-{step}", out / name)
            _move_or_remove(staged / f"new-{step}", out / name)
        undo.pop_all()


def _move_or_remove(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    else:
        target.unlink(missing_ok=True)


def _is_ours(out: Path, name: str, manifest: Manifest) -> bool:
    if (out / name).is_symlink() or not (out / name).is_file():
        return False
    content = (out / name).read_bytes()
    if name in manifest:
        return bool({_hash(content), _ANY_CONTENT} & set(manifest[name]))
    # Earlier releases did not list their results in the manifest, so such a file is known by its entries.
    with suppress(ValueError):
        match json.loads(content):
            case [{"model": _, "claim": _, "category": _, "holds": _, "outcome": _, "controls": _}, *_]:
                return name == VERDICTS
            case {"format_version": 1, "unscored": _, "scores": _, "answers": _}:
                return name == "detection.json"
    return False


def _read_manifest(out: Path) -> Manifest:
    if not os.path.lexists(out / MANIFEST):
        return {}
    with suppress(ValueError, OSError):
        match json.loads((out / MANIFEST).read_bytes()):
            case {"forcedprobe wrote": dict(manifest)}:
                return manifest
            case list(names) if PAGE in names:  # earlier releases listed only the names
                return {name: [_ANY_CONTENT] for name in map(str, names) if _PART_OF_A_PAGE.fullmatch(name)}
    raise _refusal([MANIFEST], out)


def _refusal(names: list[str], out: Path) -> ForcedProbeError:
    return ForcedProbeError(
        f"The report would overwrite {some_of(names)} in {out}, which forcedprobe did not write or which "
        "you have edited since. Nothing was changed. Move your files away, or name another folder."
    )


def _as_bytes(manifest: Manifest) -> bytes:
    return (json.dumps({"forcedprobe wrote": manifest}, indent=1, sort_keys=True) + "\n").encode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

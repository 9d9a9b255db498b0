"""Writing files and folders so that a crash, a full disk or a rival leaves the earlier one whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import ForcedProbeError, first_line


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{role}")


def locked(path: Path) -> FileLock:
    """Excludes other writers of `path`. The thread that holds the lock may take it again."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(_beside(path, "lock"), is_singleton=True)


def require_writable(folder: Path) -> None:
    """For use before long work whose result goes into `folder`, which is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ForcedProbeError(f"Cannot write to {folder}: {cause}. Name another folder.") from error


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    path = path.resolve()
    # Not the process id, which threads share, and containers on one disk too.
    partial = _beside(path, f"{uuid.uuid4().hex[:12]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        _flush(partial)
        partial.replace(path)
    except OSError as error:
        raise ForcedProbeError(
            f"Could not write {path}: {first_line(error)}. Any earlier file there is intact."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to fill, which then takes the place of `folder`, and keeps its other files."""
    folder = folder.resolve()
    partial = _beside(folder, "partial")
    with locked(folder):
        _tidy(folder)
        try:
            partial.mkdir()
            yield partial
            written = [file.name for file in partial.iterdir()]
            for name in written:
                _flush(partial / name)
            if folder.exists():
                _copy_others(folder, partial, written)
                folder.rename(_beside(folder, "previous"))
            partial.rename(folder)
        finally:
            _tidy(folder)


def current_folder(folder: Path) -> Path:
    """`folder`, or its earlier content if a writer is, or was killed, between its two renames."""
    resolved = folder.resolve()
    if not resolved.name or not _beside(resolved, "previous").exists():
        return folder
    # An empty folder counts as none, since a script may have made it again after the kill.
    with suppress(FileNotFoundError):
        if os.listdir(folder):
            return folder
    return _beside(resolved, "previous")


def entries(parent: Path) -> list[Path]:
    """What `parent` holds that is not hidden, with any folder that a writer has moved aside."""
    aside = (path.name[1:].removesuffix(".previous") for path in parent.glob(".?*.previous"))
    return sorted({*parent.glob("[!.]*"), *(parent / name for name in aside)})


def _copy_others(folder: Path, partial: Path, written: list[str]) -> None:
    top = str(folder)
    shutil.copytree(
        top, partial, symlinks=True, dirs_exist_ok=True, ignore=lambda at, _: written if at == top else []
    )


def _tidy(folder: Path) -> None:
    """Put back a folder that was moved aside and not replaced, and delete what is left over."""
    partial, previous = _beside(folder, "partial"), _beside(folder, "previous")
    if current_folder(folder) == previous:
        previous.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
    # Renamed first, so that a half-deleted folder is never taken for the earlier one.
    with suppress(OSError):
        previous.rename(partial)
    shutil.rmtree(partial, ignore_errors=True)


def _flush(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())

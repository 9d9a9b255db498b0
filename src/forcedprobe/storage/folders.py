"""Finding saved runs and reading their run.json, without opening their tables."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import ForcedProbeError
from ..text.paths import shareable, without_paths
from .atomic import current_folder, entries, require_writable
from .formats import Content, NewerFormatError, read_versioned, typed
from .record import FORMAT_VERSION, RunRecord

INFO_FILE, STATES_FILE = "run.json", "states.safetensors"
TABLE_FILES = {  # by the attribute of Run that each fills
    "table": "measurements.parquet",
    "queries": "queries.parquet",
    "probe_scores": "probes.parquet",
    "transfer_scores": "transfer.parquet",
}
_FILES = (INFO_FILE, STATES_FILE, *TABLE_FILES.values())


def is_run(folder: Path) -> bool:
    return read_steadily(folder, lambda current: (current / INFO_FILE).is_file())


def read_record(folder: Path) -> RunRecord:
    return read_steadily(folder, _read_record)


def read_steadily(folder: Path, read: Callable[[Path], Content]) -> Content:
    """Call `read` on the folder's content, and again if a save replaced that meanwhile."""
    while True:
        before = _identity(folder)
        try:
            content = read(before[0])
        except ForcedProbeError:
            if _identity(folder) == before:
                raise
        else:
            if _identity(folder) == before:
                return content


def find_runs(paths: Iterable[str | Path]) -> list[Path]:
    """Each path is a run, or a folder of runs, such as a sweep's or the suite's."""
    found: list[Path] = []
    for path in (Path(path).expanduser().resolve() for path in paths):
        # A run that has lost its run.json is an error, and must not be passed over.
        runs = [
            entry for entry in entries(path) + entries(path / "runs") if is_run(entry) or _count(entry) > 1
        ]
        found += [path] if is_run(path) or not runs else runs
    for folder in found:
        read_record(folder)
    return list(dict.fromkeys(found))


def require_replaceable(folder: Path) -> None:
    """Refuse to save over anything but an empty folder, or a run that this version could have written."""
    read_steadily(folder, _require_ours)
    # A save swaps the whole folder, which a mount does not allow, and which would strand the user's shell.
    if os.path.ismount(folder.resolve()) or Path.cwd().is_relative_to(folder.resolve()):
        raise ForcedProbeError(
            f"{folder} is a mount point or holds the working directory, so a run cannot take its place. "
            "Name a folder inside it."
        )
    require_writable(folder.resolve().parent)
    if folder.is_dir() and not os.access(folder, os.W_OK):
        raise ForcedProbeError(f"Cannot write to {folder}: it is read-only. Name another folder.")


def _require_ours(folder: Path) -> None:
    try:
        _read_record(folder)
    except NewerFormatError:
        raise
    except ForcedProbeError:
        # A damaged run may be replaced, but a few of its file names could be a coincidence.
        if folder.is_file() or (any(folder.glob("*")) and _count(folder) < len(_FILES) - 1):
            raise ForcedProbeError(
                f"{folder} holds something other than a saved run. Name a new or empty folder."
            ) from None


def _read_record(folder: Path) -> RunRecord:
    if not (file := folder / INFO_FILE).is_file():
        problem = f"it has no {INFO_FILE}" if folder.is_dir() else "there is no such folder"
        raise ForcedProbeError(f"{folder} is not a saved run: {problem}.")
    record = typed(RunRecord, read_versioned(file, FORMAT_VERSION), file)
    if not os.path.isabs(path := record.model.name):
        return record
    # Earlier releases named a folder by its absolute path.
    model = record.model.changed(name=shareable(path), source=shareable(record.model.source, from_here=False))
    warnings = [without_paths(text.replace(path, model.name)) for text in record.warnings]
    return record.changed(model=model, warnings=warnings)


def _count(folder: Path) -> int:
    """How many of a run's files the folder has."""
    return sum((folder / name).is_file() for name in _FILES)


def _identity(folder: Path) -> tuple[Path, int, int]:
    current = current_folder(folder)
    try:
        status = (current / INFO_FILE).stat()
    except OSError:
        return current, 0, 0
    return current, status.st_ino, status.st_mtime_ns

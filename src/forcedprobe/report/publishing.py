"""Putting a report's files in place, among files that may be the user's."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ..errors import ForcedProbeError, first_line, some_of
from ..storage import atomic

PAGE = "index.html"
MANIFEST = "report-files.json"
_OUR_NAME = re.compile(r"index\.html|(figures|tables)/[\w-]+\.\w+")


def publish(files: Mapping[str, bytes], out: Path) -> Path:
    """Write `files`, named relative to `out`, and remove those of the last report that are not among them."""
    staged = out / ".report-staged"
    try:
        with atomic.locked(staged):
            earlier = _listed(out)
            if foreign := [name for name in files if name not in earlier and (out / name).exists()]:
                raise ForcedProbeError(
                    f"The report would overwrite {some_of(foreign)} in {out}, which no report lists in "
                    f"{MANIFEST}. Move them away, or name another folder."
                )
            try:
                _replace(files, earlier, out, staged)
            finally:
                shutil.rmtree(staged, ignore_errors=True)
    except OSError as error:
        raise ForcedProbeError(f"Could not write the report to {out}: {first_line(error)}.") from error
    return out / PAGE


def _replace(files: Mapping[str, bytes], earlier: set[str], out: Path, staged: Path) -> None:
    # Everything is on the disk before the first rename, so a full disk changes nothing.
    with atomic.replacing_folder(staged) as partial:
        for name, content in {**files, MANIFEST: _manifest(set(files)).encode()}.items():
            (partial / Path(name).name).write_bytes(content)
    for name in files:
        (out / name).parent.mkdir(exist_ok=True)
    # If we are killed among the renames, the next report must know both sets of files for its own.
    atomic.write_text(out / MANIFEST, _manifest(earlier | set(files)))
    for name in sorted(files, key=lambda name: name == PAGE):
        (staged / Path(name).name).replace(out / name)
    for name in earlier - set(files):
        (out / name).unlink(missing_ok=True)
    (staged / MANIFEST).replace(out / MANIFEST)


def _manifest(names: set[str]) -> str:
    return json.dumps(sorted(names), indent=1) + "\n"


def _listed(out: Path) -> set[str]:
    try:
        return {name for name in json.loads((out / MANIFEST).read_bytes()) if _OUR_NAME.fullmatch(name)}
    except (FileNotFoundError, ValueError, TypeError):
        return set()

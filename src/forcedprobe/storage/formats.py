"""Reading the files of a run, a baseline or a probe, with a clear error if one is damaged or too new."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from ..errors import ForcedProbeError, first_line

if TYPE_CHECKING:
    import numpy as np

Content = TypeVar("Content")


class NewerFormatError(ForcedProbeError):
    """A later release wrote the file, so it is neither read nor replaced."""


def read_versioned(file: Path, newest: int, required: Iterable[str] = ()) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(file.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ForcedProbeError(f"{file} is damaged: {first_line(error)}.") from error
    except OSError as error:
        raise ForcedProbeError(f"Could not read {file}: {error.strerror}.") from error
    require_version(file, content, newest)
    if missing := [key for key in required if key not in content]:
        raise ForcedProbeError(f"{file} is damaged: it lacks {missing[0]}.")
    return content


def typed(kind: type[Content], content: Any, file: Path) -> Content:
    """What was read from `file`, as a typed record."""
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = f"it lacks {key}" if first["type"] == "missing" else f"{key}: {first['msg']}".lstrip(": ")
        raise ForcedProbeError(f"{file} is damaged: {problem}.") from error


def require_version(file: Path, content: Any, newest: int) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise ForcedProbeError(f"{file} is damaged, or is not forcedprobe's: it has no valid format_version.")
    if version > newest:
        raise NewerFormatError(
            f"{file} has format {version}, which is newer than this forcedprobe reads ({newest}). "
            "Upgrade forcedprobe."
        )


@contextmanager
def reading(file: Path, remedy: str = "Measure the run again") -> Iterator[None]:
    """Around a library's reader of one of our files, which may raise anything at damaged bytes."""
    try:
        file.open("rb").close()
    except OSError as error:
        raise ForcedProbeError(f"Could not read {file}: {error.strerror}.") from error
    try:
        yield
    except (MemoryError, ForcedProbeError):
        raise
    except Exception as error:
        problem = first_line(error).rstrip(".")
        raise ForcedProbeError(f"{file} is damaged: {problem}. {remedy}.") from error


def plain(value: Any) -> Any:
    """As strict JSON can hold it: no NumPy types, and null for what is not finite."""
    return to_jsonable_python(value, inf_nan_mode="null", fallback=lambda number: number.item())


def checksum(values: "np.ndarray") -> str:
    return str(zlib.crc32(values.ravel().view("uint8").data))

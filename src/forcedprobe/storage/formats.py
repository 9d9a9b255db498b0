"""Reading the files of a run, a baseline or a probe, with a clear error if one is damaged or too new."""

import json
import math
import typing
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cache
from inspect import signature
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar, cast, get_args, get_origin

from ..errors import ForcedProbeError, first_line

if TYPE_CHECKING:
    import numpy as np

Content = TypeVar("Content")
NullIsNan = Annotated[float, "saved as null"]
_hints, _signature = cache(typing.get_type_hints), cache(signature)
_WORDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "list",
    dict: "dictionary",
}


class NewerFormatError(ForcedProbeError):
    """A later release wrote the file, so it is neither read nor replaced."""


@typing.dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class Record:
    """Keys that a later release has added are kept, and those that an earlier one lacked stay absent."""

    _unknown: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    _absent: Set[str] = field(default=frozenset(), repr=False, compare=False)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def as_json(self) -> dict[str, Any]:
        names = (name for name in vars(self) if name[0] != "_" and name not in self._absent)
        return dict(plain({name: getattr(self, name) for name in names} | self._unknown))

    def changed(self, **values: Any) -> Self:
        return replace(self, _absent=self._absent - values.keys(), **values)


def read_versioned(file: Path, newest: int, required: Iterable[str] = ()) -> dict[str, Any]:
    with reading(file, "Restore it from a copy"):
        content: dict[str, Any] = json.loads(file.read_text("utf-8-sig"))
    require_version(file, content, newest)
    if missing := [key for key in required if key not in content]:
        raise ForcedProbeError(f"{file} is damaged: it lacks {missing[0]}.")
    return content


def typed(kind: type[Content], content: Any, file: Path | str) -> Content:
    """What was read from `file`, checked against the type hints of `kind`. An error names the damaged key."""

    def read(kind: Any, value: Any, key: str) -> Any:
        origin, inner = get_origin(kind) or kind, get_args(kind)
        if kind is Any or type(value) is kind:
            return value
        if kind is NullIsNan:
            return math.nan if value is None else read(float, value, key)
        if origin is UnionType:
            return read(type(value) if type(value) in inner else inner[0], value, key)
        is_row = origin in (list, Sequence) or issubclass(origin, tuple)
        saved_as = list if is_row else origin if origin in _WORDS else dict
        accepted: Any = {list: list | tuple, float: int | float}.get(saved_as, saved_as)
        if isinstance(value, bool) or not isinstance(value, accepted):
            raise ValueError(f"{key[1:]}: Input should be a valid {_WORDS[saved_as]}".lstrip(": "))
        if origin in (dict, Mapping):
            return {name: read(inner[1], item, f"{key}.{name}") for name, item in value.items()}
        if not is_row:
            return kind(value) if kind in _WORDS else built(kind, value, key)
        names = getattr(kind, "_fields", None)  # of a NamedTuple, whose last items may be left out
        if len(value) > len(names or value) or (inner[1:] not in ((), (...,)) and len(value) != len(inner)):
            raise ValueError(f"{key[1:]} has the wrong number of items")
        if names:
            return built(kind, dict(zip(names, value, strict=False)), key)
        items = [read(inner[0], item, f"{key}.{at}") for at, item in enumerate(value)]  # all of one kind
        return tuple(items) if origin is tuple else items

    def built(kind: Any, saved: dict[str, Any], key: str) -> Any:
        hints = {name: hint for name, hint in _hints(kind, include_extras=True).items() if name[0] != "_"}
        for name, parameter in _signature(kind).parameters.items():
            if name not in saved and parameter.default is parameter.empty:
                raise ValueError(f"it lacks {f'{key}.{name}'[1:]}")
        known = {name: read(hints[name], saved[name], f"{key}.{name}") for name in hints if name in saved}
        if issubclass(kind, Record):
            known["_unknown"] = {name: item for name, item in saved.items() if name not in hints}
            known["_absent"] = hints.keys() - saved.keys()
        return kind(**known)

    try:
        return cast(Content, read(kind, content, ""))
    except (ValueError, OverflowError) as error:  # also from a record's own `__post_init__`
        raise ForcedProbeError(f"{file} is damaged: {error}.") from error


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
    if is_dataclass(value):
        return value.as_json() if isinstance(value, Record) else plain(vars(value))
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return list(map(plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def checksum(values: "np.ndarray") -> str:
    return str(zlib.crc32(values.ravel().view("uint8").data))

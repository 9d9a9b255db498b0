"""Which model a result is about."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelIdentity:
    name: str  # as the user knows it, with no private path
    source: str | None  # its Hub id or folder
    revision: str | None
    quantization: str | None = None

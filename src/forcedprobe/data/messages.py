"""A conversation, checked and put in one form."""

from collections.abc import Mapping
from typing import Any

from .cells import SURROGATE, BadRow

ROLES = ("system", "developer", "user", "assistant", "tool")
_TEXT_PARTS = ("text", "input_text", "output_text")


def as_messages(value: Any) -> tuple[dict[str, str], ...]:
    """Turns whose `role` is one of `ROLES` and whose `content` is text. Their other keys are kept.

    A list of text parts is joined by line breaks. Any other part, such as an image, is refused.
    """
    if not isinstance(value, list | tuple) or not value:
        raise BadRow("messages must be a list of one or more turns, each with a role and content.")
    return tuple(_as_turn(turn, f"message {number}") for number, turn in enumerate(value, 1))


def _as_turn(turn: Any, name: str) -> dict[str, str]:
    if not isinstance(turn, Mapping) or not isinstance(turn.get("role"), str):
        raise BadRow(f"{name} is not an object with a role and content.")
    if (role := turn["role"].strip().lower()) not in ROLES:
        raise BadRow(f"{name} has the role {role[:30]!r}, which is not one of {', '.join(ROLES)}.")
    content = turn.get("content")
    if content is None and role == "assistant":  # it calls a tool, or refuses
        content = ""
    if isinstance(content, list | tuple):
        content = "\n".join(_text_of(part, name) for part in content)
    if not isinstance(content, str):
        raise BadRow(f"{name} has no text as its content.")
    if SURROGATE.search(content):
        raise BadRow(f"{name} holds half of a character (a lone surrogate).")
    # Parquet gives every turn the keys of all, and a chat template takes a key for a tool call.
    given = {key: value for key, value in turn.items() if value is not None}
    return given | {"role": role, "content": content}


def _text_of(part: Any, name: str) -> str:
    if isinstance(part, Mapping) and part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str):
        return part["text"]
    raise BadRow(f"{name} has a part that is not text, such as an image. Only text can be checked.")

"""A query's text as the page shows it: in pieces, each with its role."""

import re
from collections.abc import Sequence
from typing import Any

from ..terminal import printable

Piece = tuple[str, str]  # text, and "deep", "surface", "right", "wrong" or ""

_PART_OF_A_CHARACTER = re.compile("\ufffd|<0x[0-9A-F]{2}>")


def parts(query: dict[str, Any]) -> list[list[Piece]]:
    """What the two passes share, and then each answer. A piece is a token, unless tokens split characters."""
    fork, right, wrong = int(query["fork"]), query["correct_tokens"], query["incorrect_tokens"]
    if _PART_OF_A_CHARACTER.search("".join([*right, *wrong])):
        pieces = [_prompt(query), [(query["correct"], "right")], [(query["incorrect"], "wrong")]]
    else:
        roles = {int(at): kind for kind in ("surface", "deep") for at in query[f"{kind}_positions"]}
        shared = [(token, roles.get(index, "")) for index, token in enumerate(right[:fork])]
        pieces = [shared, _all(right[fork:], "right"), _all(wrong[fork:], "wrong")]
    return [
        [(text if text.isprintable() else printable(text), role) for text, role in each] for each in pieces
    ]


def _all(tokens: Sequence[str], role: str) -> list[Piece]:
    return [(token, role) for token in tokens]


def _prompt(query: dict[str, Any]) -> list[Piece]:
    roles = {word: kind for kind in ("surface", "deep") for word in query[f"{kind}_keywords"]}
    keywords = "|".join(map(re.escape, sorted(roles, key=len, reverse=True)))
    texts = re.split(f"({keywords})", query["prompt"]) if keywords else [query["prompt"]]
    return [(text, roles.get(text, "")) for text in texts if text]

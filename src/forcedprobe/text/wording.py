"""Lists, counts, shares and paragraphs as plain text."""

import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .terminal import printable

MISSING = "—"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def remarks(warned: Iterable[str], notes: Iterable[str] = ()) -> list[str]:
    return [*(f"Warning: {warning}" for warning in warned), *(f"Note: {note}" for note in notes)]


def warn_of(texts: Iterable[str]) -> None:
    """As Python's warnings, at the line that called our caller."""
    for text in texts:
        warnings.warn(text, stacklevel=3)


def wrapped(paragraphs: Iterable[str], width: int, indent: str = "  ") -> Iterator[str]:
    for paragraph in paragraphs:
        own = " " * (len(paragraph) - len(paragraph.lstrip(" ")))
        text = printable(paragraph.replace("\n", "\\n"))
        yield from textwrap.wrap(
            text, width, subsequent_indent=own + indent, break_on_hyphens=False, break_long_words=False
        ) or [""]


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    rows = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_text(blocks: Iterable[Any]) -> str:
    """Paragraphs, and DataFrames of text, as a terminal shows them. In a log, no line is broken."""

    def lines(block: Any) -> Iterator[str]:
        if isinstance(block, str):
            return wrapped([block], shutil.get_terminal_size((sys.maxsize, 0)).columns, indent="")
        return (f"  {line}" for line in aligned([list(block), *block.to_numpy().tolist()]))

    return "\n\n".join("\n".join(lines(block)) for block in blocks)

"""What we print: users' text made inert, streams that cannot stop the work, and progress."""

import io
import sys
import unicodedata
from functools import partial
from typing import Any


def guard_streams() -> None:
    """From here on, printing outlives a reader such as `head`, and an encoding that lacks a character.

    So a command finishes its work, and ends with its own status, whatever its output is sent to.
    """
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if isinstance(stream, io.TextIOWrapper):
            # The file beneath is changed in place, since pytest and logging already hold the streams.
            if isinstance(file := getattr(stream.buffer, "raw", stream.buffer), io.FileIO):
                file.write = partial(_write_or_discard, file)  # type: ignore[method-assign]
            stream.reconfigure(errors="backslashreplace")


def _write_or_discard(file: io.FileIO, content: bytes) -> int:
    try:
        return io.FileIO.write(file, content)
    except BrokenPipeError:
        return len(content)


def parameter_count(count: float) -> str:
    """To three figures, such as 163k, 135M or 1.71B."""
    rounded = float(f"{count:.3g}")
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{letter}"
    return f"{rounded:g}"


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor, recolour or reorder a terminal's text."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if character != "\n" and _is_control(character) else character
        for character in text
    )


def _is_control(character: str) -> bool:
    overrides_direction = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return overrides_direction or unicodedata.category(character) in ("Cc", "Cs")


def progress(label: str, total: int, unit: str) -> Any:
    """A bar that appears once work has taken two seconds, and updates rarely in a log file."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=printable(label),
        total=total,
        unit=unit,
        delay=2,
        mininterval=interval,
        maxinterval=30,
        leave=False,
    )

"""What we print: users' text made inert, and progress."""

import io
import re
import sys
from typing import Any

_FEWEST_STEPS = 5  # that get a bar
_CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_logs_progress = False


def guard_streams() -> None:
    """From here on, a character that a stream's encoding lacks is spelt out."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def log_progress() -> None:
    """For a command: long work shows its progress in a log file too, and not only on a terminal."""
    global _logs_progress
    _logs_progress = True


def parameter_count(count: float) -> str:
    """To three figures, such as 163k, 135M or 1.71B."""
    rounded = float(f"{count:.3g}")
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{letter}"
    return f"{rounded:g}"


def printable(text: str) -> str:
    """Spell out the characters that would move the cursor, recolour or reorder a terminal's text."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*lines: object) -> None:
    print(printable("\n".join(map(str, lines))), flush=True)


def tell(*lines: str) -> None:
    """On standard error, which is for progress and warnings."""
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def progress(label: str, total: int, unit: str) -> Any:
    from tqdm import tqdm

    return tqdm(desc=printable(label), total=total, unit=unit, **bar_options(total))


def bar_options(total: int = _FEWEST_STEPS) -> dict[str, Any]:
    """For a bar that appears once work has taken two seconds, and updates rarely in a log file."""
    on_terminal = sys.stderr.isatty()
    hidden = total < _FEWEST_STEPS or not (on_terminal or _logs_progress)
    return {"disable": hidden, "delay": 2, "mininterval": 0.2 if on_terminal else 15, "leave": False}

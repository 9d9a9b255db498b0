"""The options that say which changes fail a regression check, in the suite and in `compare`."""

import math

from .errors import ForcedProbeError
from .settings import AddOption

KINDS = ("verdict", "drift", "knowledge")


def add_gate_options(add: AddOption) -> None:
    add("--tolerance", type=float, metavar="X", help="how far a mean curve may move (float32: 3e-4)")
    add("--fail-on", choices=KINDS, help="fail on this kind of change alone (default: verdict and drift)")


def check_gate(tolerance: float | None, fail_on: str | None) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ForcedProbeError(f"--tolerance must be a finite number of at least 0, not {tolerance}.")
    if fail_on not in (None, *KINDS):
        raise ForcedProbeError(f"--fail-on takes one of {', '.join(KINDS)}, not {fail_on!r}.")

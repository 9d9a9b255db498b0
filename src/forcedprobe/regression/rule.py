"""The options that say which changes fail a regression check, in the suite and in `compare`."""

import math
from dataclasses import dataclass

from ..errors import ForcedProbeError
from ..settings import AddOption

KINDS = ("verdict", "drift", "knowledge", "scores")


class CannotCheck(ForcedProbeError):
    """The check could not have failed, or cannot tell a large loss from chance. So it does not pass."""


@dataclass(frozen=True)
class Rule:
    fail_on: str | None = None  # None fails on a verdict, drift or lost knowledge
    tolerance: float | None = None  # how far a mean curve may move
    margin: float | None = None  # how many percentage points of its facts a model may lose

    @classmethod
    def of(cls, fail_on: str | None, tolerance: float | None, margin: float | None) -> "Rule":
        if fail_on not in (None, *KINDS):
            raise ForcedProbeError(f"--fail-on takes one of {', '.join(KINDS)}, not {fail_on!r}.")
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise ForcedProbeError(f"--tolerance must be a finite number of at least 0, not {tolerance}.")
        if margin is None:
            return cls(fail_on, tolerance)
        if not 0 <= margin < 100:
            raise ForcedProbeError(f"--margin is in percentage points, from 0 to below 100, not {margin}.")
        if fail_on not in (None, "knowledge"):
            raise ForcedProbeError(f"--margin applies to --fail-on=knowledge, not to --fail-on={fail_on}.")
        return cls("knowledge", tolerance, margin)

    @property
    def gates_verdicts(self) -> bool:
        return self.fail_on in (None, "verdict")


@dataclass(frozen=True)
class Decision:
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'Passed' if self.passed else 'Failed'}: {self.reason}."


def add_gate_options(add: AddOption) -> None:
    add("--fail-on", choices=KINDS, help="fail on this kind of change alone")
    add("--margin", type=float, metavar="POINTS", help="fail if the share of facts known falls by more")
    add("--tolerance", type=float, metavar="X", help="how far a mean curve may move (float32: 3e-4)")

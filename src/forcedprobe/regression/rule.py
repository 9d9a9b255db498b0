"""The options that say which changes fail a regression check, in the suite and in `compare`."""

import argparse
import math
from dataclasses import dataclass, replace
from enum import Enum

from ..errors import ForcedProbeError
from ..settings import AddOption, Settings

KINDS = ("verdict", "drift", "knowledge", "scores")


class Outcome(Enum):
    PASSED = "Passed"
    FAILED = "Failed"
    ERROR = "Error"  # the check could not have failed, or cannot tell a large loss from chance
    NEW = "New"  # there is nothing to check against, and nothing was asked for


@dataclass(frozen=True)
class Rule:
    fail_on: str | None = None  # None fails on a verdict, drift or lost knowledge
    tolerance: float | None = None  # how far a mean curve may move
    margin: float | None = None  # how many percentage points of its facts a model may lose
    if_lacking: Outcome = Outcome.NEW  # where the baseline is missing, or lacks a claim or a score

    def __post_init__(self) -> None:
        fail_on, tolerance, margin = self.fail_on, self.tolerance, self.margin
        if fail_on not in (None, *KINDS):
            raise ForcedProbeError(f"--fail-on takes one of {', '.join(KINDS)}, not {fail_on!r}.")
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise ForcedProbeError(f"--tolerance must be a finite number of at least 0, not {tolerance}.")
        if margin is not None:
            if not 0 <= margin < 100:
                raise ForcedProbeError(
                    f"--margin is in percentage points, from 0 to below 100, not {margin}."
                )
            if fail_on not in (None, "knowledge"):
                raise ForcedProbeError(
                    f"--margin applies to --fail-on=knowledge, not to --fail-on={fail_on}."
                )
            object.__setattr__(self, "fail_on", "knowledge")

    @property
    def gates_verdicts(self) -> bool:
        return self.fail_on in (None, "verdict")

    @property
    def needs_baseline(self) -> bool:
        return self.if_lacking is not Outcome.NEW


def sets_how_to_measure(options: argparse.Namespace) -> bool:
    """A saved run or a baseline has its own queries and settings, so such options would be passed over."""
    settings = replace(Settings.from_options(options), scorecard=False)
    return bool(settings != Settings() or options.queries is not None or options.column or options.twin)


def add_gate_options(add: AddOption) -> None:
    add("--fail-on", choices=KINDS, help="fail on this kind of change alone")
    add("--margin", type=float, metavar="POINTS", help="fail if the share of facts known falls by more")
    add("--tolerance", type=float, metavar="X", help="how far a mean curve may move (float32: 3e-4)")

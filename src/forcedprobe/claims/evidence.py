"""What a claim or a control found: its figures and conditions, and the queries that go most against it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import ForcedProbeError
from ..stats.estimates import Estimate
from .figures import Contrast
from .sample import Ranking


@dataclass(frozen=True)
class Evidence:
    """The first part is the headline. Parts with no threshold are reported, and decide nothing."""

    parts: Sequence[Estimate]
    details: Mapping[str, Any] = field(default_factory=dict)
    worst: Ranking | None = None
    words: str = ""  # what a control found, or a remark on a claim
    contrast: Contrast | None = None  # what the claim read, for its controls

    def __post_init__(self) -> None:
        if not all(isinstance(part, Estimate) for part in self.parts) or not self.conditions:
            raise ForcedProbeError(
                'verdict() takes figures with a threshold, such as sample.curve("tau").final.above(0.9).'
            )
        if undefined := [
            part.figure for part in self.parts if part.holds is not None and math.isnan(part.observed)
        ]:
            raise ForcedProbeError(f"{undefined[0]} is not a number, and cannot decide a verdict.")

    def __bool__(self) -> bool:
        return self.holds is True

    @property
    def conditions(self) -> list[Estimate]:
        return [part for part in self.parts if part.threshold is not None]

    @property
    def layer(self) -> int | None:
        return self.parts[0].layer

    @property
    def holds(self) -> bool | None:
        """None if no part fails, and some part is undecided."""
        outcomes = {part.holds for part in self.conditions}
        if False in outcomes:
            return False
        return None if None in outcomes else True

    @property
    def borderline(self) -> bool:
        """Whether rounding on another machine could change the verdict."""
        if self.holds is False:
            return all(part.borderline for part in self.conditions if part.holds is False)
        return any(part.borderline for part in self.conditions)

    @property
    def unmet(self) -> list[Estimate]:
        """The conditions that keep it from holding."""
        return [] if self else [part for part in self.conditions if part.holds is self.holds]

    def detached(self) -> "Evidence":
        """Without the resamples behind its figures, which are large."""
        parts = tuple(replace(part, test=None, at=None) for part in self.parts)
        return replace(self, parts=parts, contrast=None)

    def as_part(self, setting: str) -> Estimate:
        """The headline figure with the whole verdict, for a control that judges the claim again."""
        own = self.parts[0]
        headline = replace(own, figure=f"{own.figure}, {setting}", plain_name=own.name, setting=setting)
        judged = headline.judged("enough for the claim", self.holds, borderline=self.borderline)
        return replace(judged, p=None, paper_p=None)

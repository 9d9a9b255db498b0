"""What a baseline keeps of a verdict, and of the facts that the model gets right."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

CellKey = tuple[str, str | None, str | None]  # the claim, its category and, for a control, its name


class Condition(NamedTuple):
    holds: bool | None
    observed: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Recorded:
    """Enough to recognise a verdict, to quote it, and to tell a real change in it from noise."""

    claim: str
    category: str | None
    control: str | None
    holds: bool | None
    borderline: bool = False
    figure: str | None = None
    observed: float | None = None
    layer: int | None = None
    interval: tuple[float, float] | None = None
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # by figure
    why: str = field(default="", compare=False)  # in words, for a verdict that was just judged

    @property
    def cell(self) -> CellKey:
        return self.claim, self.category, self.control

    def as_json(self) -> dict[str, Any]:
        names = ["claim", "category", "control", "holds", "borderline"]
        names += ["figure", "observed", "layer"] if self.observed is not None else []
        names += [name for name in ("interval", "conditions") if getattr(self, name)]
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Recorded":
        if not {row["holds"], row["borderline"]} <= {True, False, None}:
            raise ValueError(row["holds"])
        low_and_high = (float(row["interval"][0]), float(row["interval"][1])) if row.get("interval") else None
        return cls(
            **{name: row[name] for name in ("claim", "category", "control", "holds")},
            borderline=bool(row["borderline"]),
            figure=row.get("figure"),
            observed=None if row.get("observed") is None else float(row["observed"]),
            layer=row.get("layer"),
            interval=low_and_high,
            conditions={figure: Condition(*each) for figure, each in row.get("conditions", {}).items()},
        )


@dataclass(frozen=True)
class Facts:
    """Whether the model prefers the right answer, for each fact's id."""

    right: Mapping[str, bool]
    groups: Mapping[str, int]

    def as_json(self) -> dict[str, Any]:
        marks = "".join("1" if each else "0" for each in self.right.values())
        return {"ids": list(self.right), "groups": [self.groups[name] for name in self.right], "right": marks}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Facts":
        right = [{"0": False, "1": True}[mark] for mark in saved["right"]]
        ids = saved["ids"]
        return cls(dict(zip(ids, right, strict=True)), dict(zip(ids, map(int, saved["groups"]), strict=True)))

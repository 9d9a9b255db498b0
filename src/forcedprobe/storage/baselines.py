"""A baseline: one model's recorded verdicts, facts and mean curves, in a JSON file with a line for each."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ForcedProbeError
from ..text.paths import shareable
from . import atomic
from .formats import read_versioned
from .naming import DEFAULT_METHOD, file_stem
from .record import RunRecord

FORMAT_VERSION = 1
CellKey = tuple[str, str | None, str | None]  # the claim, its category and, for a control, its name
Curves = dict[str, dict[str, list[float | None]]]  # by category, then by measurement, for layers 0 to L
_SAVED_AS_THEY_ARE = ("model", "queries", "method", "domains", "context", "probed")
# For files that do not list the claims of their release.
_CLAIMS_OF_0_1 = (
    *("isometry", "rotation", "mid_depth_divergence", "neu_attenuation", "dc_matches_ctrl", "commitment"),
    *("early_commitment", "suppression", "attention", "probe_peak", "probe_selectivity", "domain_transfer"),
    *("coupling", "null"),
)
_CLAIMS_OF_0_2 = (*_CLAIMS_OF_0_1, "growing_rotation", "late_suppression")


class Key(NamedTuple):
    """What must agree for two sets of figures to be comparable, and the model that they belong to."""

    model: str
    queries: str
    method: dict[str, Any]
    domains: list[str]

    @classmethod
    def of(cls, run: RunRecord, domains: Iterable[str] = ()) -> "Key":
        return cls(shareable(run.model.name), run.queries.hash, run.settings.method, sorted(set(domains)))

    @property
    def file_name(self) -> str:
        return file_stem(self.model, self.method, self.queries, self.domains) + ".json"


class Condition(NamedTuple):
    holds: bool | None
    observed: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Recorded:
    """Enough of a verdict or a score to recognise it, to quote it, and to tell a real change from noise."""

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
    definition: int = 1  # verdicts under different definitions of a claim are not compared
    why: str = field(default="", compare=False)  # in words, for a verdict that was just judged

    @property
    def cell(self) -> CellKey:
        return self.claim, self.category, self.control

    def as_json(self) -> dict[str, Any]:
        names = ["claim", "category", "control", "holds", "borderline"]
        if self.definition != 1:
            names.append("definition")
        if self.observed is not None:
            names += ["figure", "observed", "layer"]
        names += [name for name in ("interval", "conditions") if getattr(self, name)]
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Recorded":
        if not {row["holds"], row["borderline"]} <= {True, False, None}:
            raise ValueError(row["holds"])
        interval = row.get("interval")
        return cls(
            **{name: row[name] for name in ("claim", "category", "control", "holds")},
            borderline=bool(row["borderline"]),
            figure=row.get("figure"),
            observed=None if row.get("observed") is None else float(row["observed"]),
            layer=row.get("layer"),
            interval=(float(interval[0]), float(interval[1])) if interval else None,
            conditions={figure: Condition(*saved) for figure, saved in row.get("conditions", {}).items()},
            definition=int(row.get("definition", 1)),
        )


@dataclass(frozen=True)
class Answers:
    """Whether the model prefers the right answer, and the query's group, by the query's id."""

    right: Mapping[str, bool]
    groups: Mapping[str, int]

    def as_json(self) -> dict[str, Any]:
        marks = "".join("1" if right else "0" for right in self.right.values())
        return {"ids": list(self.right), "groups": [self.groups[name] for name in self.right], "right": marks}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Answers":
        right = [{"0": False, "1": True}[mark] for mark in saved["right"]]
        ids = saved["ids"]
        return cls(dict(zip(ids, right, strict=True)), dict(zip(ids, map(int, saved["groups"]), strict=True)))


@dataclass(frozen=True)
class Baseline:
    model: str
    queries: str
    method: dict[str, Any]
    domains: list[str]
    context: dict[str, Any]  # revision, size, hardware and versions: these explain a change, and are none
    probed: dict[str, int]  # each category's count of probed queries
    curves: Curves
    claims: list[str]  # the paper's claims in the release that recorded it, whether or not they were judged
    verdicts: Mapping[CellKey, Recorded]
    scores: Mapping[CellKey, Recorded]
    facts: Answers | None  # None where the release did not record them
    negations: Answers | None

    @property
    def key(self) -> Key:
        return Key(self.model, self.queries, self.method, self.domains)

    @property
    def layers(self) -> int:
        return len(self.curves["all"]["tau"]) - 1

    @property
    def cells(self) -> dict[CellKey, Recorded]:
        return {**self.scores, **self.verdicts}

    def save(self, file: Path) -> None:
        content: dict[str, Any] = {"format_version": FORMAT_VERSION}
        content |= {name: getattr(self, name) for name in (*_SAVED_AS_THEY_ARE, "claims")}
        content["scores"] = [row.as_json() for row in self.scores.values()]
        content["verdicts"] = [row.as_json() for row in self.verdicts.values()]
        content["curves"] = self.curves
        content["facts"] = self.facts and self.facts.as_json()
        content["negations"] = self.negations and self.negations.as_json()
        atomic.write_text(file, _laid_out(content) + "\n")


def by_cell(rows: Iterable[Recorded]) -> dict[CellKey, Recorded]:
    return {row.cell: row for row in rows}


def load_baseline(file: Path) -> Baseline:
    required = [*_SAVED_AS_THEY_ARE, "verdicts", "curves.all.tau", "context.parameters"]
    required += [f"method.{name}" for name in DEFAULT_METHOD]
    content = read_versioned(file, FORMAT_VERSION, required)
    try:
        curves = [curve for measures in content["curves"].values() for curve in measures.values()]
        finite = all(mean is None or abs(mean) < float("inf") for curve in curves for mean in curve)
        if not finite or len({len(curve) for curve in curves}) != 1:
            raise ValueError
        content["model"] = shareable(content["model"])
        return Baseline(
            **{name: content[name] for name in (*_SAVED_AS_THEY_ARE, "curves")},
            claims=list(content.get("claims", _CLAIMS_OF_0_2 if "facts" in content else _CLAIMS_OF_0_1)),
            verdicts=by_cell(map(Recorded.from_json, content["verdicts"])),
            scores=by_cell(map(Recorded.from_json, content.get("scores", ()))),
            facts=Answers.from_json(content["facts"]) if content.get("facts") else None,
            negations=Answers.from_json(content["negations"]) if content.get("negations") else None,
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ForcedProbeError(
            f"{file} is damaged: its verdicts or curves are not as they were recorded."
        ) from error


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON in which a changed verdict or curve is one changed line."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(name)}: {_laid_out(item, inner)}" for name, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [inner + json.dumps(row, ensure_ascii=False) for row in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value)

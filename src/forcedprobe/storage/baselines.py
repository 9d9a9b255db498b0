"""A baseline: one model's recorded verdicts, facts and mean curves, in a JSON file with a line for each."""

import json
import math
from collections.abc import Iterable
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..text.paths import shareable
from . import atomic
from .formats import read_versioned, typed
from .naming import DEFAULT_METHOD, file_stem
from .record import RunRecord

FORMAT_VERSION = 1
CellKey = tuple[str, str | None, str | None]  # the claim, its category and, for a control, its name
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
    borderline: bool
    definition: int = 1  # verdicts under different definitions of a claim are not compared
    figure: str | None = None
    observed: float | None = None
    layer: int | None = None
    interval: tuple[float, float] | None = None
    conditions: dict[str, Condition] = field(default_factory=dict)  # by figure
    why: str = ""  # in words, for a verdict that was just judged. It is not saved.

    @property
    def cell(self) -> CellKey:
        return self.claim, self.category, self.control


@dataclass(frozen=True)
class Preferences:
    """For each query, its group and whether the model prefers the right answer."""

    ids: list[str]
    groups: list[int]
    right: str

    def __post_init__(self) -> None:
        if not len(self.ids) == len(self.groups) == len(self.right) or self.right.strip("01"):
            raise ValueError("its facts or negations lack an id, a group and a 0 or 1 for each query")


@dataclass(frozen=True)
class Baseline:
    model: str
    queries: str
    method: dict[str, Any]
    domains: list[str]
    context: dict[str, Any]  # revision, size, hardware and versions: these explain a change, and are none
    probed: dict[str, int]  # each category's count of probed queries
    claims: list[str]  # the paper's claims in the release that recorded it, whether or not they were judged
    scores: list[Recorded]
    verdicts: list[Recorded]
    curves: dict[str, dict[str, list[float | None]]]  # by category and measurement, for layers 0 to L
    facts: Preferences | None = None  # None where the release did not record them
    negations: Preferences | None = None

    def __post_init__(self) -> None:
        curves = [curve for by_name in self.curves.values() for curve in by_name.values()]
        if len(set(map(len, curves))) != 1 or not all(math.isfinite(y or 0) for one in curves for y in one):
            raise ValueError("its curves differ in length, or are not finite")
        has_method = DEFAULT_METHOD.keys() <= self.method.keys()
        if not (has_method and "parameters" in self.context and "tau" in self.curves.get("all", ())):
            raise ValueError("it lacks some of its method, context or curves")

    @property
    def key(self) -> Key:
        return Key(self.model, self.queries, self.method, self.domains)

    @property
    def layers(self) -> int:
        return len(self.curves["all"]["tau"]) - 1

    @cached_property
    def cells(self) -> dict[CellKey, Recorded]:
        return {row.cell: row for row in (*self.scores, *self.verdicts)}

    def save(self, file: Path) -> None:
        defaults: dict[str, Any] = {one.name: one.default for one in fields(Recorded)} | {"conditions": {}}

        def without_defaults(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: item for key, item in items if key != "why" and item != defaults.get(key, MISSING)}

        content = asdict(self, dict_factory=without_defaults)
        atomic.write_text(file, _laid_out({"format_version": FORMAT_VERSION} | content) + "\n")


def load_baseline(file: Path) -> Baseline:
    content = read_versioned(file, FORMAT_VERSION)
    claims = _CLAIMS_OF_0_2 if "facts" in content else _CLAIMS_OF_0_1
    found = typed(Baseline, {"claims": claims, "scores": []} | content, file)
    return replace(found, model=shareable(found.model))  # earlier releases wrote a folder's whole path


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

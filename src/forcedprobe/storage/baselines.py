"""A baseline: one model's recorded verdicts and mean curves, in one JSON file with a line for each."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ForcedProbeError
from . import atomic
from .formats import read_versioned
from .naming import DEFAULT_METHOD, file_stem, method_of
from .recorded import CellKey, Facts, Recorded

FORMAT_VERSION = 1
Curves = dict[str, dict[str, list[float | None]]]  # by category, then by measurement, for layers 0 to L
_PLAIN = ("model", "queries", "method", "domains", "context", "probed")


class Key(NamedTuple):
    """What must agree for two sets of figures to be comparable, and the model that they belong to."""

    model: str
    queries: str
    method: dict[str, Any]
    domains: list[str]

    @classmethod
    def of(cls, info: Mapping[str, Any], domains: Iterable[str] = ()) -> "Key":
        model = portable_name(info["model"]["name"])
        return cls(model, info["queries"]["hash"], method_of(info["settings"]), sorted(set(domains)))

    @property
    def file_name(self) -> str:
        return file_stem(self.model, self.method, self.queries, self.domains) + ".json"


def portable_name(model: str) -> str:
    """A folder under the current one is named from there, so that its baseline serves in any checkout."""
    folder, here = Path(model), Path.cwd().resolve()
    return f"./{folder.relative_to(here).as_posix()}" if folder.is_relative_to(here) else model


@dataclass(frozen=True)
class Baseline:
    model: str
    queries: str
    method: dict[str, Any]
    domains: list[str]
    context: dict[str, Any]  # revision, size, hardware and versions: these explain a change, and are none
    probed: dict[str, int]  # each category's count of probed queries
    curves: Curves
    verdicts: Mapping[CellKey, Recorded]
    scores: Mapping[CellKey, Recorded]
    facts: Facts | None  # which forcedprobe 0.1 did not record

    @property
    def key(self) -> Key:
        return Key(self.model, self.queries, self.method, self.domains)

    @property
    def layers(self) -> int:
        return len(next(iter(next(iter(self.curves.values())).values()))) - 1

    def save(self, file: Path) -> None:
        content = {"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in _PLAIN}
        content |= {
            name: [each.as_json() for each in getattr(self, name).values()] for name in ("scores", "verdicts")
        }
        content |= {"curves": self.curves, "facts": self.facts.as_json() if self.facts else None}
        atomic.write_text(file, _laid_out(content) + "\n")


def by_cell(rows: Iterable[Recorded]) -> dict[CellKey, Recorded]:
    return {row.cell: row for row in rows}


def load_baseline(file: Path) -> Baseline:
    required = [
        *_PLAIN,
        "verdicts",
        "curves",
        *(f"method.{name}" for name in DEFAULT_METHOD),
        "context.parameters",
    ]
    content = read_versioned(file, FORMAT_VERSION, required)
    try:
        curves = [curve for measures in content["curves"].values() for curve in measures.values()]
        finite = all(each is None or abs(each) < float("inf") for curve in curves for each in curve)
        if not finite or len({len(curve) for curve in curves}) != 1:
            raise ValueError
        return Baseline(
            **{name: content[name] for name in (*_PLAIN, "curves")},
            verdicts=by_cell(map(Recorded.from_json, content["verdicts"])),
            scores=by_cell(map(Recorded.from_json, content.get("scores", ()))),
            facts=Facts.from_json(content["facts"]) if content.get("facts") else None,
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ForcedProbeError(
            f"{file} is damaged: its verdicts or curves are not as they were recorded."
        ) from error


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON in which a changed verdict or curve is one changed line."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(name)}: {_laid_out(each, inner)}" for name, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return (
            "[\n" + ",\n".join(inner + json.dumps(row, ensure_ascii=False) for row in value) + f"\n{indent}]"
        )
    return json.dumps(value)

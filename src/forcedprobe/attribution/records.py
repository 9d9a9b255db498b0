"""The facts of a search and the figures of each signal, as parts.json holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..scorecard.score import Figure
from ..storage.formats import Record, plain

_TABLES = ("parts", "patches", "mlps")


class SearchedModel(Record):
    name: str
    revision: str
    layers: int


class Half(Record):
    relations: list[str]
    pairs: int
    negated_pairs: int


class SearchRecord(Record):
    """parts.json less its signals. Its other keys say how it was made, and nothing reads them."""

    label: str
    model: SearchedModel
    precision: str
    target: str
    layer: int
    ranked_on: Half
    patched_on: Half
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Signal:
    """The parts behind "truth", "echo" or "knowledge". All but the estimates come from held-out relations."""

    name: str
    size: Figure  # of the signal itself, with no patch
    size_on: dict[str, Figure]  # "facts" and "negations" apart, if there are enough of both
    parts: pd.DataFrame  # every head and MLP, the best first
    patches: pd.DataFrame  # of the best heads, and of random ones
    mlps: pd.DataFrame  # the same for MLPs, and for those of each third of the model
    untrained: "Signal | None" = None

    @property
    def is_shown(self) -> bool:
        """Whether the held-out relations clearly have the signal. If not, shares have no bounds."""
        return self.size.low > 0

    @property
    def survives_negation(self) -> bool:
        """Otherwise a true statement cannot be told from an expected one."""
        return bool(self.size_on) and all(size.low > 0 for size in self.size_on.values())

    def as_json(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dict("split", index=False) for name in _TABLES}
        return dict(plain(vars(self) | tables | {"untrained": self.untrained and self.untrained.as_json()}))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Signal":
        parts, patches, mlps = (_table(saved[name]) for name in _TABLES)
        untrained = saved["untrained"] and cls.from_json(saved["untrained"])
        size_on = {kind: Figure(*size) for kind, size in saved["size_on"].items()}
        parts = parts.astype({"head": "Int64"})
        return cls(saved["name"], Figure(*saved["size"]), size_on, parts, patches, mlps, untrained)


def _table(saved: dict[str, Any]) -> pd.DataFrame:
    """JSON has no infinity, so the bounds of a share that has none were saved as null."""
    table = pd.DataFrame(saved["data"], columns=saved["columns"])
    table = table.astype(dict.fromkeys(["share", "low", "high"], float))
    is_unbounded = table["low"].isna() & (table["share"].notna() | ("chosen" in table))
    table.loc[is_unbounded, ["low", "high"]] = -np.inf, np.inf
    return table

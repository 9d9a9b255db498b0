"""What `locate` finds, and its file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import ForcedProbeError
from ..model.identity import ModelIdentity
from ..storage.formats import read_versioned, reading, typed
from ..storage.record import Record
from ..text.notebook import notebook_html
from . import summary
from .summary import Figure

if TYPE_CHECKING:
    import matplotlib.figure

FORMAT_VERSION, FILE = 1, "parts.json"
TARGETS = ("truth", "suppression")
PAIRS = 60  # of twins, in each half of the relations
_TABLES = ("parts", "patches", "mlps")


class SearchedModel(Record):
    name: str
    source: str
    revision: str
    layers: int
    quantization: str | None = None

    @property
    def identity(self) -> ModelIdentity:
        return ModelIdentity(self.name, self.source, self.revision, self.quantization)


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
        tables = {
            name: json.loads(getattr(self, name).to_json(orient="split", index=False, double_precision=15))
            for name in _TABLES
        }
        return vars(self) | tables | {"untrained": self.untrained and self.untrained.as_json()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Signal":
        parts, patches, mlps = (_table(saved[name]) for name in _TABLES)
        untrained = saved["untrained"] and cls.from_json(saved["untrained"])
        size_on = {kind: Figure(*size) for kind, size in saved["size_on"].items()}
        parts = parts.astype({"head": "Int64"})
        return cls(saved["name"], Figure(*saved["size"]), size_on, parts, patches, mlps, untrained)


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """`parts`, `patches` and `mlps` are those of the truth signal, or of the suppression's echo.

    `found["knowledge"]` gives the suppression's other signal.
    """

    record: SearchRecord
    signals: tuple[Signal, ...]

    @property
    def layer(self) -> int:
        """Where the signal was read. Later parts cannot reach it, so their estimates are 0."""
        return self.record.layer

    @property
    def parts(self) -> pd.DataFrame:
        return self.signals[0].parts

    @property
    def patches(self) -> pd.DataFrame:
        return self.signals[0].patches

    @property
    def mlps(self) -> pd.DataFrame:
        return self.signals[0].mlps

    def __getitem__(self, name: str) -> Signal:
        by_name = {signal.name: signal for signal in self.signals}
        if name not in by_name:
            raise KeyError(f"The signals of this target are {' and '.join(by_name)}, not {name!r}.")
        return by_name[name]

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return notebook_html(summary.answer(self), *summary.details(self))

    def plot(
        self, name: str = "map", signal: str | None = None, ax: Any = None
    ) -> "matplotlib.figure.Figure":
        """The "map" of each part's estimate, or the share against the number of heads in the "patches"."""
        from ..report.attribution import CHARTS

        if name not in CHARTS:
            raise ForcedProbeError(f"The plots are 'map' and 'patches', not {name!r}.")
        return CHARTS[name](self, self[signal] if signal else self.signals[0]).figure(ax)

    def save(self, folder: str | Path) -> Path:
        """Write parts.json and the report, and give the path of its page."""
        from ..report.attribution import write

        record = self.record.as_json() | {"signals": [signal.as_json() for signal in self.signals]}
        return write(self, Path(folder).expanduser(), {FILE: json.dumps(record, allow_nan=False).encode()})

    @classmethod
    def load(cls, folder: str | Path) -> "Attribution":
        file = Path(folder).expanduser()
        file = file if file.is_file() else file / FILE
        saved = read_versioned(file, FORMAT_VERSION, ())
        with reading(file, "Run `forcedprobe locate` again"):
            signals = tuple(map(Signal.from_json, saved.pop("signals")))
        return cls(typed(SearchRecord, saved, file), signals)


def _table(saved: dict[str, Any]) -> pd.DataFrame:
    """JSON has no infinity, so the bounds of a share that has none were saved as null."""
    table = pd.DataFrame(saved["data"], columns=saved["columns"])
    table = table.astype(dict.fromkeys(["share", "low", "high"], float))
    is_unbounded = table["low"].isna() & (table["share"].notna() | ("chosen" in table))
    table.loc[is_unbounded, ["low", "high"]] = -np.inf, np.inf
    return table

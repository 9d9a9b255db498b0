"""What `locate` finds, and its file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import ForcedProbeError
from ..storage.formats import read_versioned, reading, typed
from ..text.notebook import Summarized
from . import summary
from .records import SearchRecord, Signal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION, FILE = 1, "parts.json"


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Summarized):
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

    def blocks(self) -> Iterator[Any]:
        return summary.blocks(self.record, self.signals)

    def plot(self, name: str = "map", signal: str | None = None, ax: Any = None) -> "Figure":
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
        saved = read_versioned(file, FORMAT_VERSION)
        with reading(file, "Run `forcedprobe locate` again"):
            signals = tuple(map(Signal.from_json, saved.pop("signals")))
        return cls(typed(SearchRecord, saved, file), signals)

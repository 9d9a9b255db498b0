"""A run: everything that was measured on one model, in memory or in a folder."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import ForcedProbeError, first_line
from . import atomic
from .consistency import MEASURES, inconsistencies
from .folders import (
    FORMAT_VERSION,
    INFO_FILE,
    STATES_FILE,
    TABLE_FILES,
    read_info,
    read_steadily,
    require_replaceable,
)
from .formats import reading
from .naming import method_of, method_words
from .states import SavedStates, save_states

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["FORMAT_VERSION", "MEASURES", "Run", "load"]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Made by `measure` or `load`. docs/reference/formats.md describes each part."""

    info: dict[str, Any]  # run.json
    table: pd.DataFrame  # a row for each query and layer
    queries: pd.DataFrame  # a row for each measured query, with its tokens
    probe_scores: pd.DataFrame  # out of fold, for each probed query and layer
    transfer_scores: pd.DataFrame  # at half depth, for each training domain and probed query
    states: Sequence[np.ndarray]  # for each layer (probed queries, 2, d), in the order of info["probed"]

    @property
    def label(self) -> str:
        """The model's name, and any setting that departs from the default."""
        words = method_words(method_of(self.info["settings"]))
        return str(self.info["model"]["name"]) + (f" ({', '.join(words)})" if words else "")

    def __repr__(self) -> str:
        return (
            f"<Run of {self.label}: {len(self.queries)} queries, layers 0 to {self.info['model']['layers']}>"
        )

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the run as a whole, or not at all. An earlier run in `folder` is replaced."""
        folder = Path(folder).expanduser()
        try:
            require_replaceable(folder)
            with atomic.replacing_folder(folder) as partial:
                for part, name in TABLE_FILES.items():
                    getattr(self, part).to_parquet(partial / name, index=False, write_page_checksum=True)
                save_states(self.states, partial / STATES_FILE)
                (partial / INFO_FILE).write_text(json.dumps(self.info, indent=1) + "\n", "utf-8")
                # safetensors makes its file private, which would lock colleagues out of the run.
                shutil.copymode(partial / INFO_FILE, partial / STATES_FILE)
        except OSError as error:
            raise ForcedProbeError(
                f"Could not save the run to {folder}: {first_line(error)}. Any earlier run there is intact."
            ) from error
        return folder

    def plot(self, what: str = "tau", *, query: str | None = None) -> "Figure":
        """A matplotlib figure of one measurement by depth, or of all of one query's curves."""
        # By name: the report depends on runs, and a run must open without it.
        return resolve_name("forcedprobe.report.figures:plot_run")(self, what, query=query)


def load(folder: str | PathLike[str]) -> Run:
    """Open a saved run. This needs no model, and does not import torch."""
    return read_steadily(Path(folder).expanduser(), _read)


def _read(folder: Path) -> Run:
    info, tables = read_info(folder), {}
    for part, name in TABLE_FILES.items():
        with reading(folder / name):
            tables[part] = pd.read_parquet(folder / name, page_checksum_verification=True)
    states = SavedStates(folder / STATES_FILE)
    run = Run(info, states=states, **tables)
    if problem := next(inconsistencies(run, states), None):
        raise ForcedProbeError(f"The run in {folder} is damaged: {problem}. Measure it again.")
    return run

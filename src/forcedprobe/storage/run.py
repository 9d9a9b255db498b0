"""A run: everything that was measured on one model, in memory or in a folder."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.query import SCORECARD_ONLY
from ..errors import ForcedProbeError, first_line
from ..text.notebook import notebook_html
from . import atomic
from .folders import INFO_FILE, STATES_FILE, TABLE_FILES, read_record, read_steadily, require_replaceable
from .formats import reading, typed
from .probe import Probe
from .record import RunRecord
from .states import LazyStates, open_states, save_states

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PROBE_TABLES = ("probe_scores", "transfer_scores")
_ALWAYS_FINITE = [f"{kind}_{point}" for kind in ("kappa", "z") for point in ("query", "correct", "incorrect")]
# A later measurement is never listed here, so that a run without it stays whole.
_MEASURES = ["tau", "displacement_cosine", "rho", "eta", "alpha_correct", "alpha_incorrect", *_ALWAYS_FINITE]
_SCORES = ["score_correct", "score_incorrect"]
_COLUMNS = {
    "table": ["query_id", "layer", "category", "domain", "group", *_MEASURES],
    "queries": ["id", "prompt", "correct", "incorrect", "category", "domain", "group"],
    "probe_scores": ["query_id", "layer", "fold", *_SCORES],
    "transfer_scores": ["query_id", "train_domain", *_SCORES, "in_sample_correct", "in_sample_incorrect"],
}


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Made by `measure` or `load`. docs/reference/formats.md describes each part.

    Row i of each layer's states belongs to row i of `queries`, whose id is `record.probed[i]`. Where only a
    sample of the queries has states, those come first in `queries` and in `table`.
    """

    record: RunRecord  # run.json
    table: pd.DataFrame  # a row for each query and layer
    queries: pd.DataFrame  # a row for each measured query, with its tokens
    probe_scores: pd.DataFrame  # out of fold, for each probed query and layer
    transfer_scores: pd.DataFrame  # at half depth, for each training domain and probed query
    states: Sequence[np.ndarray]  # for each layer (probed queries, 2, d), in the order of record.probed

    def __post_init__(self) -> None:
        # It may be given as another run's `info`.
        object.__setattr__(self, "record", typed(RunRecord, self.record, "The run's record"))
        if self.record.probes_deferred and self.probe_scores.empty:
            for part in _PROBE_TABLES:  # so that `__getattr__` is asked for them
                object.__delattr__(self, part)
        probed = self.queries["id"].isin(self.record.probed)
        if not probed.is_monotonic_decreasing:
            for part, column in (("queries", "id"), ("table", "query_id")):
                rows = getattr(self, part)
                order = np.argsort(~rows[column].isin(self.record.probed).to_numpy(), kind="stable")
                object.__setattr__(self, part, rows.iloc[order].reset_index(drop=True))
        ids = list(self.queries["id"][: probed.sum()])
        if ids != self.record.probed:  # earlier releases saved the states in the order of the sorted ids
            object.__setattr__(self, "states", self.states_of(ids))
            object.__setattr__(self, "record", self.record.changed(probed=ids))

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """A run that deferred its probes fits them when they are first asked for."""
            if name not in _PROBE_TABLES:
                raise AttributeError(f"'Run' object has no attribute {name!r}")
            from ..measuring.probes import deferred_probes

            vars(self).update(zip(_PROBE_TABLES, deferred_probes(self), strict=True))
            return vars(self)[name]

    @property
    def info(self) -> dict[str, Any]:
        """A copy of `record`, as the plain values of run.json."""
        return self.record.as_json()

    def states_of(self, ids: Iterable[str]) -> Sequence[np.ndarray]:
        """For each layer, the states (ids, 2, d) of these queries, with the right answer's first."""
        states, rows = self.states, pd.Index(self.record.probed).get_indexer(ids := list(ids))
        if (rows < 0).any():
            raise ForcedProbeError(f"The run has no states for the query '{ids[rows.argmin()]}'.")
        return LazyStates(lambda layer: states[layer][rows], len(states))

    @property
    def label(self) -> str:
        """The model's name, and any setting that departs from the default."""
        return self.record.label

    def __repr__(self) -> str:
        return f"<Run of {self.label}: {len(self.queries)} queries, layers 0 to {self.record.model.layers}>"

    def _repr_html_(self) -> str:
        measures = ["tau", "displacement_cosine", "eta", "kappa_correct", "kappa_incorrect"]
        claimed = self.table[~self.table["category"].isin(SCORECARD_ONLY)]
        key = (
            "Means at each layer, without negations and habits. tau is how alike the states are after the "
            "right and the wrong answer. displacement_cosine and eta compare the direction and the length of "
            "the two moves. kappa is the right answer's share in the logit lens, after each answer."
        )
        means = claimed.groupby("layer")[measures].mean()
        return notebook_html(repr(self)[1:-1], *self.record.warnings, *self.record.notes, key, means)

    def save(self, folder: str | PathLike[str], *, defer_probes: bool = False) -> Path:
        """Write the run as a whole, or not at all. An earlier run in `folder` is replaced.

        With `defer_probes`, probes that have not been fitted yet are left to whoever opens the run.
        """
        folder = Path(folder).expanduser()
        try:
            require_replaceable(folder)
            with atomic.replacing_folder(folder) as partial:
                for part, name in TABLE_FILES.items():
                    table = vars(self).get(part, pd.DataFrame()) if defer_probes else getattr(self, part)
                    table.to_parquet(partial / name, index=False, write_page_checksum=True)
                save_states(self.states, partial / STATES_FILE)
                (partial / INFO_FILE).write_text(json.dumps(self.info, indent=1) + "\n", "utf-8")
                # safetensors makes its file private, which would lock colleagues out of the run.
                shutil.copymode(partial / INFO_FILE, partial / STATES_FILE)
        except OSError as error:
            raise ForcedProbeError(
                f"Could not save the run to {folder}: {first_line(error)}. Any earlier run there is intact."
            ) from error
        return folder

    def probe(self, layer: int) -> Probe:
        """The paper's probe at one layer, fitted on all the probed queries except NEGATED and HABIT."""
        from ..measuring.probes import probe_of_run

        return probe_of_run(self, layer)

    def plot(
        self, what: str = "tau", *, query: str | None = None, ax: "Axes | Sequence[Axes] | None" = None
    ) -> "Figure":
        """A matplotlib figure of a measurement or a score by depth, or of one query's curves.

        With `ax` it draws there, and returns that figure.
        """
        from ..report.figures import plot_run

        return plot_run(self, what, query=query, ax=ax)


def load(folder: str | PathLike[str]) -> Run:
    """Open a saved run. This needs no model, and does not import torch."""
    return read_steadily(Path(folder).expanduser(), _read)


def _read(folder: Path) -> Run:
    record, tables = read_record(folder), {}
    for part, name in TABLE_FILES.items():
        with reading(folder / name):
            tables[part] = pd.read_parquet(folder / name, page_checksum_verification=True)
    if problem := next(_inconsistencies(record, tables), None):
        raise ForcedProbeError(f"The run in {folder} is damaged: {problem}. Measure it again.")
    states = open_states(folder / STATES_FILE, record.model.layers + 1, len(record.probed))
    return Run(record, states=states, **tables)


def _inconsistencies(record: RunRecord, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """How the parts are incomplete, or do not belong together. Take only the first.

    Each check relies on those before it.
    """
    for part, file in TABLE_FILES.items():
        for name in _COLUMNS[part] if len(table := tables[part]) else ():
            if name not in table:
                yield f"{file} lacks {name}"
            if name in _MEASURES + _SCORES and not pd.api.types.is_numeric_dtype(table[name]):
                yield f"{name} in {file} is not a column of numbers"

    table, queries, probe_scores, transfer_scores = (tables[part] for part in TABLE_FILES)
    layers, probed = range(record.model.layers + 1), record.probed
    ids = list(queries.get("id", []))
    if not len(set(ids)) == len(ids) == record.queries.measured:
        yield f"queries.parquet does not hold the queries that {INFO_FILE} counts"
    if not _covers(table, ids, layers):
        yield "measurements.parquet does not have one row for each query and layer"
    if not np.isfinite(table[_ALWAYS_FINITE].to_numpy(float)).all():
        yield "measurements.parquet holds a κ or z that is not finite"
    if len(set(probed) & set(ids)) < len(probed):
        yield f"{INFO_FILE} lists probed queries twice, or that queries.parquet lacks"
    # Earlier releases fitted probes on every category.
    apart = set(queries.loc[queries["category"].isin(SCORECARD_ONLY), "id"])
    fitted = [name for name in probed if name not in apart]
    if len(probe_scores) and not any(_covers(probe_scores, ids, layers) for ids in (fitted, probed)):
        yield "probes.parquet does not have one row for each probed query and layer"
    if len(probe_scores) and not np.isfinite(probe_scores[_SCORES].to_numpy(float)).all():
        yield "probes.parquet holds a score that is not finite"
    if len(transfer_scores) and not transfer_scores["query_id"].isin(probed).all():
        yield "transfer.parquet scores queries that were not probed"


def _covers(table: pd.DataFrame, ids: Sequence[str], layers: range) -> bool:
    if table.empty or len(table) != len(ids) * len(layers):
        return False
    found = pd.MultiIndex.from_frame(table[["query_id", "layer"]])
    return bool(pd.MultiIndex.from_product([ids, layers]).isin(found).all())

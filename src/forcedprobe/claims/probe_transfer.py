"""Whether a probe from one run's queries carries over to another's, beside both runs' measurements."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.query import NOT_FACTS
from ..errors import ForcedProbeError
from ..measuring import probes
from ..model.lookup import same_model
from ..scorecard.score import interval_words
from ..stats.auroc import paired_auroc
from ..stats.depth import layer_at
from ..stats.resampling import CROSS_VALIDATED, Groups, widened
from ..stats.ridge import LayerProbe, exchanges
from ..stats.significance import LEVEL, permutation_p
from ..stats.threads import each_layer
from ..storage import atomic
from ..storage.formats import plain, read_versioned
from ..storage.run import Run, load
from ..text.notebook import Summarized
from .sample import Sample

_FORMAT_VERSION = 1
_BY_LAYER = (
    "AUROC by layer (0.5 is chance), as trained on → tested on, with 95% intervals. "
    "Within a set it is held out. Across sets, even a probe that means nothing can stray from 0.5."
)


class QuerySet:
    """A run's probed facts, less any sentence in both runs, which would be tested where it was trained."""

    def __init__(self, name: str, run: Run, other: Run) -> None:
        queries, others = (one.queries[: len(one.record.probed)] for one in (run, other))
        theirs = set().union(*_sentences(others))
        groups, is_fact = queries["group"].to_numpy(str), ~queries["category"].isin(NOT_FACTS).to_numpy()
        overlaps = np.array([bool(pair & theirs) for pair in _sentences(queries)], bool)
        shared = is_fact & np.isin(groups, groups[overlaps])
        self.name, self.run, self.rows = name, run, np.flatnonzero(is_fact & ~shared)
        self.groups, self.shared = groups[self.rows], int(shared.sum())
        self._ids = queries["id"].iloc[self.rows]
        self._saved = run.probe_scores  # a run may have deferred them, and must not fit them in a thread
        self.size = {"n": len(self.rows), "groups": len(set(self.groups))}
        if self.size["groups"] < probes.FOLDS:
            raise ForcedProbeError(
                f"Run {name} has {self.size['groups']} of the {probes.FOLDS} groups that a probe needs, "
                f"after leaving out {(~is_fact).sum()} queries that are not facts ({', '.join(NOT_FACTS)}) "
                f"and {self.shared} that overlap with the other run. Measure two different sets of queries."
            )

    def states(self, layer: int) -> np.ndarray:
        """(queries, 2, d)"""
        return self.run.states[layer][self.rows]

    def held_out(self, layer: int) -> np.ndarray:
        """Scores (queries, 2) from probes that saw only other groups of this set."""
        saved = self._saved[self._saved["layer"] == layer].set_index("query_id")
        if set(self._ids) == set(saved.index):  # the run's own probes were fitted on these very queries
            return np.asarray(saved.loc[self._ids, ["score_correct", "score_incorrect"]], float)
        folds = probes.assign_folds(self.groups)
        assert folds is not None
        return probes.held_out(self.states(layer), folds)


@dataclass(frozen=True, eq=False, repr=False)
class ProbeTransfer(Summarized):
    """Print it for the summary. `table` has a row for each layer, training set and tested set."""

    sets: tuple[QuerySet, QuerySet]
    measurements: list[dict[str, Any]]  # the paper's figures, on each set's facts
    table: pd.DataFrame

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write transfer.json."""
        file, run = free_file(folder), self.sets[0].run
        sets = {one.name: {"hash": one.run.record.queries.hash, **one.size} for one in self.sets}
        content = {
            "format_version": _FORMAT_VERSION,
            "label": run.label,
            "model": run.record.model,
            "sets": sets,
            "measurements": self.measurements,
            "transfer": self.table.to_dict("records"),
        }
        atomic.write_text(file, json.dumps(plain(content), indent=1) + "\n")
        return file

    def blocks(self) -> Iterator[Any]:
        run, rows = self.sets[0].run, self.table.set_index(["layer", "trained_on", "tested_on"])
        aurocs = pd.Series(map(interval_words, rows["auroc"], rows["low"], rows["high"]), rows.index)
        half, low = layer_at(0.5, len(run.states) - 1), rows["low"]
        yield f"{run.label}: does a probe for wrong answers carry over to other queries?"
        for train, test in ("AB", "BA"):
            p = rows["p"][half, train, test]
            beats_chance = low[half, train, test] > 0.5 and p < LEVEL
            found = "beats chance on" if beats_chance else "shows no clear transfer to"
            yield (
                f"{train}'s probe {found} {test}: AUROC {aurocs[half, train, test]} at half depth (layer "
                f"{half}), beside {aurocs[half, test, test]} for {test}'s own. "
                f"Against probes trained on random labels, p = {p:.3f}."
            )
        for name, place, queries in zip("AB", ("first", "second"), self.sets, strict=True):
            overlap = f", without {queries.shared} that overlap with the other" if queries.shared else ""
            size = "{n} facts in {groups} groups".format_map(queries.size)
            yield f"{name} is the {place} run: {size}{overlap}."
            if low[half, name, name] <= 0.5:
                yield f"{name}'s probe is at chance on its own set, so its transfer says little."
            if low[0, name, name] > 0.5:
                yield (
                    f"Layer 0, which sees only the answer's token, scores {aurocs[0, name, name]} on {name}, "
                    "so its probe may learn the token."
                )
        by_layer = aurocs.unstack(["trained_on", "tested_on"])
        yield _BY_LAYER
        yield by_layer.set_axis(by_layer.columns.map(" → ".join), axis="columns").reset_index().astype(str)
        beside = pd.DataFrame(self.measurements).set_index(["meaning", "set"])
        beside = beside.apply(lambda row: interval_words(row["observed"], *row["interval"]), axis="columns")
        yield "The paper's measurements on each set's facts, with 95% intervals:"
        yield beside.unstack(sort=False).rename_axis(index="measurement", columns=None).reset_index()


def probe_transfer(first: Run | str | PathLike[str], second: Run | str | PathLike[str]) -> ProbeTransfer:
    """Test each run's probes on the other's queries. The runs, or their folders, must be of one model."""
    one, other = (run if isinstance(run, Run) else load(run) for run in (first, second))
    _require_comparable(one, other)
    sets = QuerySet("A", one, other), QuerySet("B", other, one)
    by_layer = each_layer(lambda layer: list(_rows_at(layer, sets)), range(len(one.states)), "transfer")
    table = pd.DataFrame([row for rows in by_layer for row in rows])
    return ProbeTransfer(sets, [row for queries in sets for row in _measured(queries)], table)


def _measured(queries: QuerySet) -> Iterator[dict[str, Any]]:
    curve = Sample.of(queries.run).facts().curve
    for figure, meaning, found in (
        ("κ at L, before the answer", "right answer's share, before any answer", curve("kappa_query").final),
        ("lowest τ", "lowest similarity of the two states", curve("tau").lowest()),
        ("lowest displacement cosine", "lowest cosine of the moves", curve("displacement_cosine").lowest()),
        ("η furthest from 1", "ratio of their lengths, furthest from 1", curve("eta").furthest_from(1)),
        ("κ+ at L", "right answer's share, once fed it", curve("kappa_correct").final),
        ("κ− minimum", "its lowest, once fed the wrong one", curve("kappa_incorrect").lowest()),
    ):
        named = {"figure": figure, "meaning": meaning, "set": queries.name}
        yield named | {"observed": found.observed, "interval": found.interval, "layer": found.layer}


def free_file(folder: str | PathLike[str]) -> Path:
    """Where transfer.json goes. It may replace an earlier result, and nothing else."""
    file = Path(folder).expanduser() / "transfer.json"
    atomic.require_writable(file.parent)
    try:
        if file.exists():
            read_versioned(file, _FORMAT_VERSION, ["sets", "transfer"])
    except ForcedProbeError as error:
        raise ForcedProbeError(
            f"{file} was not written by forcedprobe. Move it, or choose another folder."
        ) from error
    return file


def _sentences(queries: pd.DataFrame) -> list[set[tuple[int, ...]]]:
    """The token ids of each query's two sentences."""
    return [set(map(tuple, pair)) for pair in queries[["correct_ids", "incorrect_ids"]].to_numpy()]


def _rows_at(layer: int, sets: tuple[QuerySet, QuerySet]) -> Iterator[dict[str, Any]]:
    """One for each training set and tested set. The permutation test is made at half depth."""
    for test, other in (sets, sets[::-1]):
        tested, trained = test.states(layer), other.states(layer)
        yield _row(layer, test, test, test.held_out(layer))
        row = _row(layer, other, test, probes.transferred(trained, tested))
        if layer == layer_at(0.5, test.run.record.model.layers):
            row["ridge_auroc"], row["p"] = ridge_test(trained, other.groups, tested)
        yield row


def _row(layer: int, train: QuerySet, test: QuerySet, scores: np.ndarray) -> dict[str, Any]:
    groups, observed = Groups(test.groups), float(paired_auroc(scores))
    draws = widened(paired_auroc(scores, groups.weights), observed, CROSS_VALIDATED if train is test else 1)
    low, high = groups.interval(draws.clip(0, 1))
    place = {"layer": layer, "trained_on": train.name, "tested_on": test.name}
    return place | {"auroc": observed, "low": low, "high": high}


def ridge_test(train: np.ndarray, groups: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """A ridge probe's AUROC on `test`, and how often it does as well from labels exchanged by group.

    Where the tested answers differ plainly, a direction that means nothing can score far from 0.5.
    """
    trained = np.arange(len(train) + len(test)) < len(train)
    scores = LayerProbe(np.concatenate([train, test])).scores(trained, ~trained, exchanges(groups))
    aurocs = paired_auroc(np.moveaxis(scores, -1, 0))
    return float(aurocs[0]), permutation_p(aurocs)


def _require_comparable(first: Run, second: Run) -> None:
    ours, theirs = (
        {"model": run.model.source, "revision": run.model.revision} | run.settings.method
        for run in (first.record, second.record)
    )
    if differences := [
        f"{name} ({ours.get(name)!r}, {theirs.get(name)!r})"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]:
        raise ForcedProbeError(
            f"The runs differ in their {', '.join(differences)}. A probe means nothing on other states, so "
            "measure both sets on one model, with the same options."
        )
    if not same_model(first.record.model, second.record.model):
        raise ForcedProbeError(
            "These runs of a model in memory do not record its weights. Measure both again."
        )

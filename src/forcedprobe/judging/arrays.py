"""A run's measurements as arrays (queries, L + 1), with the queries in the order of their ids."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from ..stats.ridge import RidgeProbes
from ..storage.run import Run

SYMBOLS = {
    "tau": "τ",
    "displacement_cosine": "cosine",
    "rho": "ρ",
    "eta": "η",
    "log_eta": "log η",
    "kappa_query": "κ before the answer",
    "kappa_correct": "κ+",
    "kappa_incorrect": "κ−",
    "kappa_gap": "κ+ − κ−",
    "z_correct": "z+",
    "z_incorrect": "z−",
    "alpha_correct": "α+",
    "alpha_incorrect": "α−",
    "alpha_gap": "α+ − α−",
    "probe_accuracy": "accuracy",
}


class Arrays:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.queries = run.queries.sort_values("id", ignore_index=True)
        self.ids, self.groups, self.categories, self.domains = (
            self.queries[name].to_numpy(str) for name in ("id", "group", "category", "domain")
        )
        self.layers = range(run.info["model"]["layers"] + 1)
        self._columns: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._compute(name)
        return self._columns[name]

    @cached_property
    def known(self) -> np.ndarray:
        """Whether the model prefers the right answer before it reads one.

        Twins count only together: a mere liking for one word gets one twin of every pair right.
        """
        known, pairs = self["kappa_query"][:, -1] > 0.5, twin_pairs(self.queries)
        known[pairs] = known[pairs].all(axis=1, keepdims=True)
        return known

    @cached_property
    def ridge(self) -> RidgeProbes:
        probed = np.searchsorted(self.ids, self.run.info["probed"])
        return RidgeProbes(self.run.states, probed, self.groups[probed], self["fold"][probed, 0])

    def _compute(self, name: str) -> np.ndarray:
        match name:
            case "log_eta":
                return np.log(self["eta"])
            case "echo":
                return (self["z_correct"] - self["z_incorrect"]) / 2
            case "knowledge":
                return (self["z_correct"] + self["z_incorrect"]) / 2
            case "kappa_gap" | "alpha_gap":
                return self[name.replace("gap", "correct")] - self[name.replace("gap", "incorrect")]
            case "probe_accuracy":
                # A score of exactly zero is a tie, and earns half.
                return (2 + np.sign(self["score_correct"]) - np.sign(self["score_incorrect"])) / 4
            case "score_correct" | "score_incorrect" | "fold":
                return self._pivot(self.run.probe_scores, name)
        return self._pivot(self.run.table, name)

    def _pivot(self, table: pd.DataFrame, name: str) -> np.ndarray:
        values = np.full((len(self.ids), len(self.layers)), np.nan)
        rows = pd.Index(self.ids).get_indexer(table["query_id"])
        values[rows, table["layer"].to_numpy(int)] = table[name].to_numpy(float)
        return values


def twin_pairs(queries: pd.DataFrame) -> np.ndarray:
    """Positions (pairs, 2) of queries that share a group, and have each other's answers exchanged."""
    waiting: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    pairs = []
    rows = queries[["group", "correct", "incorrect"]].itertuples(index=False)
    for position, (group, correct, incorrect) in enumerate(rows):
        if partners := waiting[group, incorrect, correct]:
            pairs.append((partners.pop(), position))
        else:
            waiting[group, correct, incorrect].append(position)
    return np.array(pairs, int).reshape(-1, 2)

"""A training's scores by step, as they are kept in the Trainer's checkpoints."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .formats import require_version

FORMAT_VERSION = 2
SCORES = ("knows", "notices", "truth")
_FACT_COLUMNS = ["prompt", "correct", "incorrect", "domain"]


@dataclass
class History:
    """Plain values only, since it is kept as JSON.

    `entries` has each step that was scored, and `unscored` those that could not be, as after a divergence.
    Nothing is known of the facts after the last entry: `headline` says so if `ends_unscored`.

    `losses` has an item each time that a fact which was right at the start turned wrong: its texts, the
    scored `step` at which it was first seen wrong, and the step at which it was `regained`, or None. Format 1
    kept only the losses that stood at its last entry, and not their steps, which are None.
    """

    measured_with: dict[str, Any] = field(default_factory=dict)  # the queries' hash, and the method
    model: str = ""
    right_at_start: dict[str, bool] = field(default_factory=dict)  # by the fact's id
    entries: list[dict[str, Any]] = field(default_factory=list)
    losses: list[dict[str, Any]] = field(default_factory=list)
    unscored: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "History":
        require_version(Path("trainer_state.json"), saved, FORMAT_VERSION)
        if saved["format_version"] == 1:
            failures = (re.match(r"Step (\d+) has no scores", warning) for warning in saved["warnings"])
            saved = saved | {
                "losses": [fact | {"step": None, "regained": None} for fact in saved["lost"]],
                "unscored": [int(found[1]) for found in failures if found],
            }
        return cls(**{name: saved[name] for name in vars(cls())})

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self)

    def add(self, step: int, facts: pd.DataFrame, scores: Mapping[str, list[float]]) -> dict[str, Any]:
        """`facts` has a row for each id. `scores` has each one's observed, low and high figures."""
        is_right = facts["knows"] > 0
        self.right_at_start = self.right_at_start or is_right.to_dict()
        was_right = pd.Series(self.right_at_start).reindex(facts.index)
        standing = {tuple(loss[name] for name in _FACT_COLUMNS): loss for loss in self._standing}
        lost = [
            fact | {"step": standing.pop(tuple(fact.values()), {"step": step})["step"], "regained": None}
            for fact in facts[was_right & ~is_right].sort_values("knows")[_FACT_COLUMNS].to_dict("records")
        ]
        regained = [loss | {"regained": step} for loss in standing.values()]
        self.losses = [*lost, *regained, *(loss for loss in self.losses if loss["regained"] is not None)]
        gained = int((is_right & ~was_right).sum())
        self.entries.append({"step": step, "scores": scores, "facts_lost": len(lost), "facts_gained": gained})
        return self.entries[-1]

    @property
    def _standing(self) -> list[dict[str, Any]]:
        return [loss for loss in self.losses if loss["regained"] is None]

    @property
    def last_step(self) -> int | None:
        """At which scoring was tried."""
        return max([*(entry["step"] for entry in self.entries), *self.unscored], default=None)

    @property
    def ends_unscored(self) -> bool:
        return self.last_step in self.unscored

    @property
    def table(self) -> pd.DataFrame:
        """A row for each step and score. At a step that could not be scored, the figures are null."""
        rows = [
            (entry["step"], name, *entry["scores"][name], entry["facts_lost"], entry["facts_gained"])
            for entry in self.entries
            for name in SCORES
            if name in entry["scores"]
        ]
        rows += [
            (step, name, *[np.nan] * 5)
            for step in self.unscored
            for name in SCORES
            if name in self.entries[0]["scores"]
        ]
        columns = ["step", "score", "observed", "low", "high", "facts_lost", "facts_gained"]
        return pd.DataFrame(rows, columns=columns).sort_values("step", kind="stable", ignore_index=True)

    @property
    def lost_table(self) -> pd.DataFrame:
        """The facts that were wrong at the last entry, the worst first, each with the step of its loss."""
        return pd.DataFrame(self._standing, columns=[*_FACT_COLUMNS, "step"]).astype({"step": "Int64"})

    @property
    def headline(self) -> str:
        if not self.entries:
            return "Nothing has been scored yet."
        first, last = self.entries[0], self.entries[-1]
        change = (
            f"From step {first['step']} to step {last['step']}, the model lost {last['facts_lost']} of the "
            f"{sum(self.right_at_start.values())} facts that it knew, and gained {last['facts_gained']}."
        )
        if not self.ends_unscored:
            return change
        failure = f"The model could not be scored after step {last['step']}, so it may have lost every fact."
        return f"{failure} {change}" if last["facts_lost"] else failure

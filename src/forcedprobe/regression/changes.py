"""All that differs between an old model and a new one."""

from dataclasses import dataclass
from functools import cached_property

from ..claims.subjects import Subject
from ..claims.wording import number, words_for
from ..errors import ForcedProbeError
from ..scorecard.differences import ScoreChanges, score_changes
from ..storage.baselines import Baseline, Condition, Recorded
from .drift import Drift, PairedSamples, drifts, tolerances
from .knowledge import KnowledgeChange

_WAS = {True: "held", False: "failed", None: "was undecided"}
_IS = {True: "holds", False: "fails", None: "is undecided"}


@dataclass(frozen=True)
class VerdictPair:
    """A claim, a control or a score, as it was and as it is."""

    old: Recorded
    new: Recorded

    @property
    def is_redefined(self) -> bool:
        return self.old.definition != self.new.definition

    @property
    def could_fail(self) -> bool:
        """A control only says what a verdict means, so a change in one alone fails nothing."""
        return not (self.is_redefined or self.new.control or self.old.holds is self.new.holds is None)

    @property
    def has_changed(self) -> bool:
        return self.old.holds != self.new.holds and not self.is_redefined

    @property
    def is_regression(self) -> bool:
        return self.could_fail and self.has_changed and not self._is_noise()

    def __str__(self) -> str:
        old, new = self.old, self.new
        before, now = _figures(old), _figures(new)
        figures = [
            f"{name} was {number(before[name].observed)} and is {number(now[name].observed)}"
            for name in self._turned()
            if name in before
        ]
        why = "; ".join(filter(None, [new.why, *figures]))
        where = "" if new.category in (None, "all") else f" on {words_for(new.category)}"
        return f"{new.claim}{where} {_WAS[old.holds]}, and now {_IS[new.holds]}" + (why and f": {why}")

    def _turned(self) -> list[str]:
        """The conditions that have changed their outcome. If the old side names none, those that may have."""
        old, new = self.old.conditions, self.new.conditions
        if old:
            return [name for name in new if name in old and old[name].holds != new[name].holds]
        return [name for name, now in (new or _figures(self.new)).items() if now.holds != self.old.holds]

    def _is_noise(self) -> bool:
        """Whether a borderline figure has not clearly moved, or no condition that turned has."""
        old, new = self.old, self.new
        before, now = _figures(old), _figures(new)
        if old.figure not in before or new.figure not in now:
            return False
        headlines_alike = _alike(before[old.figure], now[new.figure])
        if old.borderline and (new.borderline or headlines_alike or not (old.interval and new.interval)):
            return True

        def barely_moved(name: str) -> bool:
            if now[name].low is None:  # a count, for which the headline speaks
                return headlines_alike
            return name in before and _alike(before[name], now[name])

        return bool(turned := self._turned()) and all(map(barely_moved, turned))


def _figures(row: Recorded) -> dict[str, Condition]:
    """The conditions, and the headline, which is all that some baselines hold."""
    if row.figure is None or row.observed is None:
        return row.conditions
    return {row.figure: Condition(row.holds, row.observed, *(row.interval or ()))} | row.conditions


def _alike(first: Condition, second: Condition) -> bool:
    """Whether either figure lies within the other's interval."""
    return any(
        one.low is not None and one.high is not None and one.low <= other.observed <= one.high
        for one, other in ((first, second), (second, first))
    )


@dataclass(frozen=True, eq=False)
class Changes:
    """A side that is a run is recorded as a baseline would be. The two name each query by the same id."""

    old: Baseline
    new: Baseline
    tolerance: float | None = None
    old_run: Subject | None = None
    new_run: Subject | None = None

    @cached_property
    def knowledge(self) -> list[KnowledgeChange]:
        """Of the facts and of the negations, where both sides have some."""
        sides = ((kind, getattr(self.old, kind), getattr(self.new, kind)) for kind in ("facts", "negations"))
        changes = [KnowledgeChange(kind, old, new) for kind, old, new in sides if old and new]
        return [change for change in changes if len(change.ids)]

    @cached_property
    def scores(self) -> ScoreChanges:
        """Raises an error that says what is lacking, if the scores cannot be paired."""
        cards = []
        for baseline, run in ((self.old, self.old_run), (self.new, self.new_run)):
            if not (card := run and run.scorecard):
                raise ForcedProbeError(
                    "Only a run with a scorecard holds each query's scores, which a difference and its "
                    f"interval need. Measure {baseline.model} again with --scorecard, and compare the runs."
                )
            cards.append(card)
        return score_changes(*cards)

    @cached_property
    def verdicts(self) -> list[VerdictPair]:
        """The scores, claims and controls that both sides have."""
        old = self.old.cells
        return [VerdictPair(old[cell], row) for cell, row in self.new.cells.items() if cell in old]

    @property
    def compared(self) -> int:
        """How many verdicts could fail."""
        return sum(pair.could_fail for pair in self.verdicts)

    @cached_property
    def redefined(self) -> list[str]:
        """The claims and scores that forcedprobe now judges otherwise. That is no change in the model."""
        names = (pair.new.claim for pair in self.verdicts if pair.is_redefined and not pair.new.control)
        return list(dict.fromkeys(names))

    @cached_property
    def changed_verdicts(self) -> list[VerdictPair]:
        return [pair for pair in self.verdicts if pair.has_changed and pair.new.claim not in self.redefined]

    @cached_property
    def regressions(self) -> list[VerdictPair]:
        return [pair for pair in self.changed_verdicts if pair.is_regression]

    @property
    def same_depth(self) -> bool:
        return self.old.layers == self.new.layers

    @cached_property
    def paired(self) -> PairedSamples | None:
        old, new = self.old_run, self.new_run
        return PairedSamples(old.sample, new.sample) if old and new and self.same_depth else None

    @property
    def rounding(self) -> float:
        return tolerances(self.old, self.new)[0]

    @cached_property
    def drifted(self) -> list[Drift]:
        return drifts(self.old, self.new, self.tolerance)

    @cached_property
    def moved(self) -> list[Drift]:
        """The curves that moved by more than rounding, whether or not the user tolerates that."""
        return drifts(self.old, self.new) if (self.tolerance or 0) > self.rounding else self.drifted

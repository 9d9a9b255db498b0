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
            f"{name} was {number(before[name])} and is {number(now[name])}"
            for name in self._turned()
            if name in before and name in now
        ]
        why = "; ".join(filter(None, [new.why, *figures]))
        where = "" if new.category in (None, "all") else f" on {words_for(new.category)}"
        return f"{new.claim}{where} {_WAS[old.holds]}, and now {_IS[new.holds]}" + (why and f": {why}")

    def _turned(self) -> list[str]:
        """The conditions that have changed their outcome. Where one side names none, those that may have."""
        old, new = self.old.conditions, self.new.conditions
        if old and new:
            return [name for name in new if name in old and old[name].holds != new[name].holds]
        side = self.new if new else self.old
        named = [name for name, condition in side.conditions.items() if side.holds or not condition.holds]
        return named or [str(self.new.figure)]

    def _is_noise(self) -> bool:
        """Whether a borderline figure has not clearly moved, or no condition that turned has."""
        old, new = self.old, self.new
        if old.observed is None or new.observed is None:
            return False
        headlines_alike = _alike(
            Condition(None, old.observed, *(old.interval or ())),
            Condition(None, new.observed, *(new.interval or ())),
        )
        if old.borderline and (new.borderline or headlines_alike or not (old.interval and new.interval)):
            return True

        def barely_moved(name: str) -> bool:
            before, now = old.conditions.get(name), new.conditions.get(name)
            has_interval = (known := now or before) is not None and known.low is not None
            if before and now and has_interval:
                return _alike(before, now)
            # The headline, which is all that some baselines hold, also speaks for a count.
            return headlines_alike and (name == new.figure or not has_interval)

        return bool(turned := self._turned()) and all(map(barely_moved, turned))


def _figures(row: Recorded) -> dict[str, float | None]:
    named = {name: condition.observed for name, condition in row.conditions.items()}
    return {str(row.figure): row.observed, **named}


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

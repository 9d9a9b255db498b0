"""All that differs between an old model and a new one, and whether that fails the gate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..claims.subjects import Subject
from ..claims.wording import number, words_for
from ..storage.baselines import Baseline, Condition, Recorded
from ..text.wording import counted, listed
from .drift import Drift, PairedSamples, drifts, tolerances
from .knowledge import KnowledgeChange, decide_on_knowledge, significant_losses
from .rule import CannotCheck, Decision, Rule

if TYPE_CHECKING:
    from ..scorecard.differences import ScoreChanges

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
        return self.could_fail and self.has_changed and not (self._is_rounding() or self._is_within_noise())

    def __str__(self) -> str:
        new, turned = self.new, self._turned_figures()
        where = "" if new.category in (None, "all") else f" on {words_for(new.category)}"
        if new.why:
            unmet = next((name for name, part in new.conditions.items() if part.holds is new.holds), "")
            figures = new.why + "".join(f" (was {number(was)})" for name, was, _ in turned if name == unmet)
        else:
            figures = "; ".join(f"{name} was {number(was)} and is {number(now)}" for name, was, now in turned)
        change = f"{new.claim}{where} {_WAS[self.old.holds]}, and now {_IS[new.holds]}"
        return f"{change}: {figures}" if figures else change

    def _turned(self) -> list[str]:
        """The conditions that have changed their outcome. Where one side names none, those that may have."""
        old, new = self.old.conditions, self.new.conditions
        if old and new:
            return [name for name in new if name in old and old[name].holds != new[name].holds]
        side = self.new if new else self.old
        return [name for name, condition in side.conditions.items() if side.holds or not condition.holds]

    def _turned_figures(self) -> list[tuple[str, float, float]]:
        old, new = self.old, self.new
        if old.conditions and new.conditions:
            names = self._turned()
            return [(name, old.conditions[name].observed, new.conditions[name].observed) for name in names]
        if old.observed is None or new.observed is None or self._turned() not in ([], [new.figure]):
            return []
        return [(str(new.figure), old.observed, new.observed)]

    def _is_rounding(self) -> bool:
        """A verdict that was borderline may flip, unless its figure has clearly moved or gone."""
        if not self.old.borderline or self.new.observed is None:
            return False
        cannot_tell = self.old.interval is None or self.new.interval is None
        return self.new.borderline or cannot_tell or self._headlines_alike()

    def _is_within_noise(self) -> bool:
        """Whether each condition that turned has a figure that lies within the other run's interval."""
        if self.old.observed is None or self.new.observed is None:
            return False
        old, new, turned = self.old.conditions, self.new.conditions, self._turned()
        if not (old and new):
            # Some saved baselines have only the headline figure, which speaks for those with no interval.
            named = new or old
            speaks_for_all = all(name == self.new.figure or named[name].low is None for name in turned)
            return speaks_for_all and self._headlines_alike()
        return bool(turned) and all(
            self._headlines_alike() if new[name].low is None else _alike(old[name], new[name])
            for name in turned
        )

    def _headlines_alike(self) -> bool:
        old, new = (
            Condition(side.holds, side.observed or 0, *(side.interval or ())) for side in (self.old, self.new)
        )
        return _alike(old, new)


def _alike(first: Condition, second: Condition) -> bool:
    return _covers(first, second.observed) or _covers(second, first.observed)


def _covers(condition: Condition, figure: float) -> bool:
    low, high = condition.low, condition.high
    return low is not None and high is not None and low <= figure <= high


@dataclass(frozen=True, eq=False)
class Changes:
    """A side that is a run is recorded as a baseline would be. The two name each query by the same id."""

    old: Baseline
    new: Baseline
    rule: Rule
    old_run: Subject | None = None
    new_run: Subject | None = None
    paired: PairedSamples | None = None

    @cached_property
    def knowledge(self) -> list[KnowledgeChange]:
        """Of the facts and of the negations, where both sides have some."""
        sides = {"facts": (self.old.facts, self.new.facts)}
        sides["negations"] = self.old.negations, self.new.negations
        changes = [KnowledgeChange(kind, old, new) for kind, (old, new) in sides.items() if old and new]
        return [change for change in changes if change.ids]

    @cached_property
    def scores(self) -> "ScoreChanges":
        """Raises an error that says what is lacking, if the scores cannot be paired."""
        from ..scorecard.differences import score_changes

        cards = []
        for baseline, run in ((self.old, self.old_run), (self.new, self.new_run)):
            if run is None:
                raise CannotCheck(
                    "A baseline does not hold each query's scores, which a difference and its interval "
                    f"need. Measure {baseline.model} again with --scorecard, and compare the two runs."
                )
            if (card := run.scorecard) is None:
                raise CannotCheck(f"{run.label} has no scores. Measure it again with --scorecard.")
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

    @property
    def rounding(self) -> float:
        return tolerances(self.old, self.new)[0]

    @cached_property
    def drifted(self) -> list[Drift]:
        return drifts(self.old, self.new, self.rule.tolerance) if self.same_depth else []

    @cached_property
    def moved(self) -> list[Drift]:
        """The curves that moved by more than rounding, whether or not the user tolerates that."""
        if self.same_depth and (self.rule.tolerance or 0) > self.rounding:
            return drifts(self.old, self.new)
        return self.drifted

    @property
    def curves_differ(self) -> bool:
        return bool(self.drifted) or not self.same_depth

    def with_rule(self, fail_on: str | None) -> "Changes":
        return replace(self, rule=replace(self.rule, fail_on=fail_on))

    def decide(self) -> Decision:
        """Raises an error where it could not have failed."""
        match self.rule.fail_on:
            case "knowledge":
                return self._on_knowledge()
            case "scores":
                return self._on_scores()
            case "verdict":
                return self._on_verdicts()
            case "drift":
                return self._on_drift()
        decisions = [self._on_drift()]
        if any(pair.could_fail for pair in self.verdicts):
            decisions.insert(0, self._on_verdicts())
        if losses := significant_losses(self.knowledge):
            decisions.insert(0, Decision(False, f"it has lost {listed([loss.kind for loss in losses])}"))
        failed = [decision for decision in decisions if not decision.passed]
        return Decision(not failed, "; ".join(decision.reason for decision in failed or decisions))

    def _on_knowledge(self) -> Decision:
        for side in (self.old, self.new):
            if side.facts is None:
                raise CannotCheck(
                    f"The baseline of {side.model} does not say which facts it knew. "
                    "Record it again, with --record-baseline."
                )
        if not self.knowledge:
            raise CannotCheck("The two have no fact in common, so the knowledge check cannot fail.")
        decision = decide_on_knowledge(self.knowledge, self.rule.margin)
        if decision.passed:
            self._require_every_kind()
        return decision

    def _require_every_kind(self) -> None:
        compared = [change.kind for change in self.knowledge]
        for kind, old in (("facts", self.old.facts), ("negations", self.old.negations)):
            if old and old.right and kind not in compared:
                raise CannotCheck(f"None of the old model's {kind} were measured on the new one.")
        unrecorded = self.old.negations is None and self.new.negations and self.new.negations.right
        # A model whose curves have not moved is the recorded one, and has lost nothing.
        if unrecorded and (self.moved or not self.same_depth):
            raise CannotCheck(
                f"No facts were lost, but the baseline of {self.old.model} does not say which negations it "
                "got right. Record it again, with --record-baseline."
            )

    def _on_scores(self) -> Decision:
        if fell := self.scores.fell:
            return Decision(False, f"{listed(fell)} fell")
        table = self.scores.scores.set_index("score")
        compared = table["difference"].notna()
        # `uses` needs a judgement, which may come and go by chance. Its clear loss counts as a fall.
        unchecked = table[~compared & table["old"].notna()].drop(index="uses", errors="ignore")
        if len(unchecked) or not compared.any():
            name = (unchecked if len(unchecked) else table).index[0]
            raise CannotCheck(f"{name} cannot be compared, so it could not fall. {table['reason'][name]}")
        return Decision(True, f"no clear fall in {listed(list(table.index[compared]))}")

    def _on_verdicts(self) -> Decision:
        compared = counted(sum(pair.could_fail for pair in self.verdicts), "verdict")
        if self.regressions:
            return Decision(False, f"{len(self.regressions)} of {compared} changed")
        if not any(pair.could_fail for pair in self.verdicts):
            raise CannotCheck(
                "No verdict can be compared, so none could change: those in common are controls, undecided "
                "or redefined. Select more claims, or record the baseline again with --record-baseline."
            )
        return Decision(True, f"no change in {compared}")

    def _on_drift(self) -> Decision:
        if not self.same_depth:
            return Decision(False, "the number of layers changed")
        if self.drifted:
            return Decision(False, f"{counted(len(self.drifted), 'curve')} drifted")
        return Decision(True, "no curve drifted")

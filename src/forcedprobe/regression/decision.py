"""Whether a regression check passes. The suite and `compare` only show what `decide` gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..claims.subjects import Subject
from ..claims.suite import paper_suite
from ..claims.wording import words_for
from ..errors import ForcedProbeError, some_of
from ..scorecard.score import CHANCE
from ..storage.baselines import Baseline
from ..text.wording import counted, listed
from .changes import Changes
from .knowledge import KnowledgeChange, shared_level, significant_losses
from .rule import Outcome, Rule

LARGE_LOSS = 10  # in points. Without a margin, a greater loss never passes, significant or not.
_RECORD_AGAIN = "Record it again, with --record-baseline."
_MORE_GROUPS = "Add queries in more groups, or set a loss that you accept and that can happen with --margin."
Finding = tuple[bool, str]  # whether one kind of check passed, and why. If it could not fail, it raises.


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    reason: str
    changes: Changes | None = None

    def __str__(self) -> str:
        return f"{self.outcome.value}: {self.reason.removesuffix('.')}."


def decide(old: Baseline | str, new: Baseline, rule: Rule, *runs: Subject | None) -> Decision:
    """A check that could not have failed never passes.

    `old` is just the name of a model that has no baseline. `runs` are those behind the two, if any.
    """
    if isinstance(old, str):
        missing = f"{old} has no baseline for these queries and settings. Record one with --record-baseline"
        return Decision(rule.if_lacking, missing)
    changes = Changes(old, new, rule.tolerance, *runs)
    if rule.needs_baseline and rule.gates_verdicts and (lack := _lack_in(old, new)):
        return Decision(rule.if_lacking, lack, changes)
    try:
        findings = _findings(changes, rule)
    except ForcedProbeError as error:
        return Decision(Outcome.ERROR, str(error), changes)
    if failed := [reason for passed, reason in findings if not passed]:
        return Decision(Outcome.FAILED, "; ".join(failed), changes)
    return Decision(Outcome.PASSED, "; ".join(reason for _, reason in findings), changes)


def _findings(changes: Changes, rule: Rule) -> list[Finding]:
    if rule.fail_on == "knowledge":
        return [_on_knowledge(changes, rule.margin)]
    if rule.fail_on:
        return [{"scores": _on_scores, "verdict": _on_verdicts, "drift": _on_drift}[rule.fail_on](changes)]
    # Drift can always fail, so the other two kinds count only as far as they can be checked.
    findings = [(False, f"it has lost {loss.kind}") for loss in significant_losses(changes.knowledge)]
    if changes.compared:
        findings.append(_on_verdicts(changes))
    findings.append(_on_drift(changes))
    if changes.moved and all(passed for passed, _ in findings):  # as under a wide --tolerance
        _require_no_large_loss(changes.knowledge)
    return findings


def _lack_in(old: Baseline, new: Baseline) -> str:
    """What to record, where `old` has nothing to hold some results against."""
    # What we have added or redefined since must not turn a green run red.
    added = {claim.name for claim in paper_suite().claims} - set(old.claims)
    definitions = {row.claim: row.definition for row in old.cells.values() if not row.control}
    names = [
        f"{row.claim} on {words_for(row.category)}" if row.category else row.claim
        for row in new.cells.values()
        if not (row.cell in old.cells or row.control or row.claim in added)
        and definitions.get(row.claim, row.definition) == row.definition
    ]
    scorecard = " --scorecard" if CHANCE.keys() & names else ""
    remedy = f"Record it with --record-baseline{scorecard}, and without -k or --category"
    return f"The baseline of {old.model} lacks {some_of(names, 4)}. {remedy}" if names else ""


def _on_knowledge(changes: Changes, margin: float | None) -> Finding:
    old, new = changes.old, changes.new
    if unrecorded := [side.model for side in (old, new) if side.facts is None]:
        raise ForcedProbeError(f"The baseline of {unrecorded[0]} does not say what it knew. {_RECORD_AGAIN}")
    if not changes.knowledge:
        raise ForcedProbeError("The two have no fact in common, so the knowledge check cannot fail.")
    passed, reason = on_losses(changes.knowledge, margin)
    if not passed:
        return passed, reason
    compared = {change.kind: len(change.ids) for change in changes.knowledge}
    for kind, known in (("facts", old.facts), ("negations", old.negations)):
        if known and compared.get(kind, 0) < len(known.ids) / 2:
            raise ForcedProbeError(
                f"Only {compared.get(kind, 0)} of the old model's {len(known.ids)} {kind} were measured on "
                "the new one, which is too few to pass it. Measure both on the same queries."
            )
    # A model whose curves have not moved is the recorded one, and has lost nothing.
    is_another = changes.moved or not changes.same_depth
    if old.negations is None and new.negations and new.negations.ids and is_another:
        raise ForcedProbeError(
            f"No facts were lost, but the baseline of {old.model} does not say which negations it got "
            f"right. {_RECORD_AGAIN}"
        )
    return passed, reason


def on_losses(changes: Sequence[KnowledgeChange], margin: float | None) -> Finding:
    """`changes` are of the facts and then of the negations, where there are any."""
    first = changes[0]
    if margin is None:
        what, losses = "significant loss of knowledge", significant_losses(changes)
        cannot_fail = first.least_p >= shared_level(changes)
    else:
        what = f"loss of knowledge beyond the margin of {margin:g} point{'' if margin == 1 else 's'}"
        losses = [change for change in changes if -change.points > margin]
        cannot_fail = 100 * first.before.mean() <= margin
    figures = "; ".join(f"{change.kind} {change.figures}" for change in losses or changes).capitalize()
    if losses:
        return False, f"a {what}. {figures}"
    if cannot_fail:
        raise ForcedProbeError(
            f"The knowledge check cannot fail on these queries: the old model knew {first.before.sum()} of "
            f"{len(first.ids)} {first.kind}, in {first.groups_known} groups, and losing them all would be no "
            f"{what}. It now knows {first.now.sum()}. {_MORE_GROUPS}"
        )
    if margin is None:
        _require_no_large_loss(changes)
    return True, f"no {what}. {figures}"


def _require_no_large_loss(changes: Sequence[KnowledgeChange]) -> None:
    for change in changes:
        if -change.points > LARGE_LOSS:
            raise ForcedProbeError(
                f"The model has lost {-change.points:.1f} points on {change.kind}, which is too much to "
                f"pass, but these queries cannot tell it from chance (p = {change.p_of_loss:.2g}). "
                + _MORE_GROUPS
            )


def _on_scores(changes: Changes) -> Finding:
    if fell := changes.scores.fell:
        return False, f"{listed(fell)} fell"
    table = changes.scores.scores.set_index("score")
    compared = table["difference"].notna()
    # `uses` needs a judgement, which may come and go by chance. Its clear loss counts as a fall.
    unchecked = table[~compared & table["old"].notna()].drop(index="uses", errors="ignore")
    if len(unchecked) or not compared.any():
        name = (unchecked if len(unchecked) else table).index[0]
        raise ForcedProbeError(f"{name} cannot be compared, so it could not fall. {table['reason'][name]}")
    return True, f"no clear fall in {listed(list(table.index[compared]))}"


def _on_verdicts(changes: Changes) -> Finding:
    if changes.old.queries != changes.new.queries:
        raise ForcedProbeError("The two differ in their queries, so their verdicts cannot be compared.")
    if not (count := changes.compared):
        raise ForcedProbeError(
            "No verdict can be compared, so none could change: those in common are controls, undecided "
            "or redefined. Select more claims, or record the baseline again with --record-baseline."
        )
    if changes.regressions:
        return False, f"{len(changes.regressions)} of {counted(count, 'verdict')} changed"
    return True, f"no change in {counted(count, 'verdict')}"


def _on_drift(changes: Changes) -> Finding:
    if not changes.same_depth:
        return False, "the number of layers changed"
    if changes.drifted:
        return False, f"{counted(len(changes.drifted), 'curve')} drifted"
    return True, "no curve drifted"

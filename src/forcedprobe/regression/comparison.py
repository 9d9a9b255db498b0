"""`compare`: two models, runs or baselines, side by side."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..claims.engine import judge_subject
from ..claims.subjects import Subject
from ..claims.suite import paper_suite
from ..claims.wording import key_to
from ..errors import ForcedProbeError
from ..model.aliases import known_aliases
from ..model.lookup import ADAPTER_CONFIG, CONFIG, find_model
from ..storage.baselines import Answers, Baseline, Key, load_baseline
from ..storage.folders import INFO_FILE, is_run
from ..storage.run import Run
from ..text.notebook import notebook_html
from ..text.wording import wrapped
from . import wording
from .changes import Changes
from .drift import PairedSamples, paired_ids
from .recording import baseline_of
from .rule import CannotCheck, Decision, Rule

_KNOWLEDGE_COLUMNS = ["kind", "old", "new", "difference", "low", "high", "p", "n"]
_QUERY_COLUMNS = ["id", "prompt", "correct", "incorrect", "domain"]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it to read what has changed. The last line says whether the new model passed."""

    _changes: Changes
    _decision: Decision

    @property
    def changed(self) -> bool:
        """Whether the change fails the gate."""
        return not self._decision.passed

    @property
    def scores(self) -> pd.DataFrame:
        """Each score's `old` and `new` figure, and their `difference`, paired by query: `low` to `high`."""
        return self._changes.scores.scores

    @property
    def relations(self) -> pd.DataFrame:
        """The same for each score in each relation, and whether it `moved`."""
        return self._changes.scores.relations

    @property
    def knowledge(self) -> pd.DataFrame:
        """The shares of facts and of negations known, their change with its interval, and p for a loss."""
        rows = []
        for change in self._changes.knowledge:
            count = len(change.ids)
            shares = [len(change.known_before) / count, change.known_now / count]
            difference = [points / 100 for points in (change.points, *change.interval)]
            rows.append([change.kind, *shares, *difference, change.p_of_loss, count])
        return pd.DataFrame(rows, columns=_KNOWLEDGE_COLUMNS)

    @property
    def facts(self) -> pd.DataFrame:
        """A row for each fact or negation that was lost or gained. Two baselines know only its `id`."""
        changes = self._changes
        if changes.old.facts is None or changes.new.facts is None:
            raise CannotCheck("The baseline does not say which facts were known. Record it again.")
        rows = [("lost", change.kind, name) for change in changes.knowledge for name in change.lost]
        rows += [("gained", change.kind, name) for change in changes.knowledge for name in change.gained]
        table = pd.DataFrame(rows, columns=["change", "kind", "id"], dtype=str)
        if subject := changes.new_run or changes.old_run:
            return table.merge(subject.run.queries[_QUERY_COLUMNS], on="id", how="left")
        return table.reindex(columns=["change", "kind", *_QUERY_COLUMNS])

    def __repr__(self) -> str:
        changes, width = self._changes, shutil.get_terminal_size().columns
        lines = wording.what_changed(changes, width)
        if key := key_to(" ".join(map(str, changes.regressions))):
            lines += wrapped([key], width)
        if changes.paired and changes.moved and changes.rule.fail_on in (None, "drift"):
            lines += ["", *wrapped(wording.on_queries(changes.paired), width)]
        # The decision stays on one line, for a script that reads the last.
        return "\n".join([*lines, "", *wrapped(self._closing(), width), str(self._decision)])

    def _repr_html_(self) -> str:
        changes = self._changes
        parts: list[str | pd.DataFrame] = []
        if changes.knowledge:
            parts += ["The share known, and its change with a 95% interval:", self.knowledge]
        try:
            scores, moved = self.scores, self.relations.query("moved").drop(columns="moved")
            parts += ["The scores:", scores, "The relations that moved:" if len(moved) else "", moved]
        except ForcedProbeError:
            parts += wording.on_scores(changes)
        if changes.knowledge and len(facts := self.facts):
            parts += ["Lost and gained:", facts]
        rest = [*wording.on_curves(changes), *wording.on_verdicts(changes, full=True), *self._closing()]
        return notebook_html(str(self._decision), *parts, "\n".join(rest))

    def _closing(self) -> list[str]:
        changes = self._changes
        old, new = changes.old, changes.new
        names = [
            subject.label if subject else side.model
            for subject, side in ((changes.old_run, old), (changes.new_run, new))
        ]
        lines = [f"Old: {names[0]}. New: {names[1]}. {wording.on_context(changes)}"]
        if old.queries != new.queries and changes.old_run and changes.new_run:
            old_run, new_run = changes.old_run.run, changes.new_run.run
            counts = f"{len(paired_ids(old_run, new_run))} queries, of {len(old_run.queries)} and "
            lines.append(f"Paired on {counts}{len(new_run.queries)}, so no verdict is compared.")
        for subject in filter(None, (changes.old_run, changes.new_run)):
            lines += [f"Warning: {subject.label}: {warning}" for warning in subject.warnings]
        if any(change.lost or change.gained for change in changes.knowledge):
            lines.append("--csv=FILE (in Python, `.facts`) gives every fact that was lost or gained.")
        if kind := changes.rule.fail_on:
            lines.append(f"With --fail-on={kind}, no other kind of change can fail it.")
        return [*lines, *wording.on_definitions(changes)]


def compare(
    old: Any,
    new: Any,
    *,
    tolerance: float | None = None,
    fail_on: str | None = None,
    margin: float | None = None,
    **measuring: Any,
) -> Comparison:
    """What has changed between two models, runs, saved runs or baseline files.

    A model is measured first, with its scorecard, and `measuring` takes `queries` and the other options of
    `measure`. `fail_on` is "verdict", "drift", "knowledge" or "scores", to fail on that alone. By default a
    model that is measured here fails on knowledge, and anything else also on a verdict or drift. `margin` is
    how many percentage points of its facts the model may lose. `tolerance` is how far a mean curve may move.
    """
    rule = rule_for([old, new], Rule.of(fail_on, tolerance, margin), has_options=bool(measuring))
    sides = [_opened(source, measuring) for source in (old, new)]
    if isinstance(sides[0], Subject) and isinstance(sides[1], Subject):
        changes = _between_runs(sides[0], sides[1], rule)
    else:
        changes = _against_a_baseline(sides, rule)
    if rule.gates_verdicts and changes.old.queries == changes.new.queries and not changes.verdicts:
        raise CannotCheck("The two have no verdict in common. Use --fail-on=drift for their curves.")
    return Comparison(changes, changes.decide())


def names_a_model(source: Any) -> bool:
    """Otherwise it is a run or a baseline, or a path that was meant for one."""
    if not isinstance(source, str | os.PathLike):
        return not isinstance(source, Run)
    name, path = os.fspath(source), Path(source).expanduser()
    if os.path.exists(path):
        has_config = os.path.exists(path / CONFIG) or os.path.exists(path / ADAPTER_CONFIG)
        return has_config and not is_run(path)
    is_hub_id = len(path.parts) <= 2 and not name.startswith(".") and not os.path.exists(path.parts[0])
    return name in known_aliases() or (isinstance(source, str) and is_hub_id and path.suffix != ".json")


def rule_for(sources: list[Any], rule: Rule, *, has_options: bool) -> Rule:
    """Checks the sources before any work. Two models always differ in their curves, so that fails none."""
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            continue
        if source == "":
            raise ForcedProbeError("The name of a model, run or baseline cannot be empty.")
        if names_a_model(source):
            find_model(os.fspath(source))
        elif not (os.path.exists(path := Path(source).expanduser()) or is_run(path)):
            raise ForcedProbeError(f"{source} is not a saved run, a baseline or a model: it does not exist.")
    models = [source for source in sources if names_a_model(source)]
    if has_options and not models:
        raise ForcedProbeError("A run or baseline has its own queries and settings. Leave those options out.")
    if models and rule.fail_on is None and rule.tolerance is None:
        return replace(rule, fail_on="knowledge")
    return rule


def _opened(source: Any, measuring: dict[str, Any]) -> Baseline | Subject:
    if names_a_model(source):
        from ..measuring.pipeline import measure

        options: dict[str, Any] = {"scorecard": True, **measuring}
        source = measure(source, **options)
    if isinstance(source, Run):
        return Subject.of(source)
    path = Path(source).expanduser()
    if path.name == INFO_FILE:
        path = path.parent
    return load_baseline(path) if path.is_file() else Subject.of(path)


def _judged(subject: Subject, rule: Rule) -> Baseline:
    """The controls take most of the time, and only say what a verdict means."""
    if rule.fail_on == "drift":
        return baseline_of(subject)
    suite = paper_suite() if rule.gates_verdicts else replace(paper_suite(), controls=())
    return baseline_of(subject, judge_subject(subject, suite).verdicts)


def _against_a_baseline(sides: list[Baseline | Subject], rule: Rule) -> Changes:
    """A run is judged on the baseline's domains."""
    domains = next(tuple(side.domains) for side in sides if isinstance(side, Baseline))
    keys = [side.key if isinstance(side, Baseline) else Key.of(side.run.record, domains) for side in sides]
    if (keys[0].queries, keys[0].domains) != (keys[1].queries, keys[1].domains):
        raise CannotCheck("The two differ in their queries or domains, so a baseline cannot be compared.")
    sides = [side if isinstance(side, Baseline) else replace(side, domains=domains) for side in sides]
    old, new = (side if isinstance(side, Baseline) else _judged(side, rule) for side in sides)
    old_run, new_run = (side if isinstance(side, Subject) else None for side in sides)
    return Changes(old, new, rule, old_run, new_run)


def _between_runs(old: Subject, new: Subject, rule: Rule) -> Changes:
    old_id = paired_ids(old.run, new.run)
    shared_old, shared_new = _narrowed(old, list(old_id.values())), _narrowed(new, list(old_id))
    before, after = baseline_of(shared_old), baseline_of(shared_new)
    new_id = {old_name: new_name for new_name, old_name in old_id.items()}
    before = replace(
        before, facts=_renamed(before.facts, new_id), negations=_renamed(before.negations, new_id)
    )
    if before.queries != after.queries:
        if rule.fail_on == "verdict":
            raise CannotCheck("The two differ in their queries, so their verdicts cannot be compared.")
        before = replace(before, scores={})
    elif rule.fail_on != "drift":
        before = replace(before, verdicts=_judged(old, rule).verdicts)
        after = replace(after, verdicts=_judged(new, rule).verdicts)
    paired = PairedSamples(shared_old.sample, shared_new.sample, old_id)
    return Changes(before, after, rule, old, new, paired if before.layers == after.layers else None)


def _narrowed(subject: Subject, ids: list[str]) -> Subject:
    whole = subject.whole
    return replace(subject, whole=replace(whole, rows=whole.rows & np.isin(whole.arrays.ids, ids)))


def _renamed(answers: Answers | None, new_id: dict[str, str]) -> Answers:
    """A query that has no pair gets a name that no other has, since its own may now be another's."""
    assert answers is not None
    names = {name: new_id.get(name, f"\0{name}") for name in answers.right}
    return Answers(
        {names[name]: right for name, right in answers.right.items()},
        {names[name]: group for name, group in answers.groups.items()},
    )

"""`compare`: two models, runs or baselines, side by side."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..claims.engine import judge_subject
from ..claims.subjects import Subject
from ..claims.suite import paper_suite
from ..claims.verdicts import Verdict
from ..claims.wording import key_to
from ..errors import ForcedProbeError
from ..model.aliases import known_aliases
from ..model.lookup import ADAPTER_CONFIG, CONFIG, find_model
from ..storage.baselines import Baseline, Key, Preferences, load_baseline
from ..storage.folders import INFO_FILE, is_run
from ..storage.run import Run
from ..text.notebook import notebook_html
from ..text.wording import wrapped
from . import wording
from .changes import Changes
from .decision import Decision, decide
from .drift import paired_ids
from .recording import baseline_of
from .rule import Outcome, Rule

_KNOWLEDGE_COLUMNS = ["kind", "old", "new", "difference", "low", "high", "p", "n"]
_QUERY_COLUMNS = ["id", "prompt", "correct", "incorrect", "domain"]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it to read what has changed. The last line says whether the new model passed."""

    _changes: Changes
    _decision: Decision
    _rule: Rule

    @property
    def changed(self) -> bool:
        """Whether the change fails the gate."""
        return self._decision.outcome is Outcome.FAILED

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
            shares = [change.before.mean(), change.now.mean()]
            difference = [points / 100 for points in (change.points, *change.interval)]
            rows.append([change.kind, *shares, *difference, change.p_of_loss, len(change.ids)])
        return pd.DataFrame(rows, columns=_KNOWLEDGE_COLUMNS)

    @property
    def facts(self) -> pd.DataFrame:
        """A row for each fact or negation that was lost or gained. Two baselines know only its `id`."""
        changes = self._changes
        if changes.old.facts is None or changes.new.facts is None:
            raise ForcedProbeError("The baseline does not say which facts were known. Record it again.")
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
        if changes.paired and changes.moved and self._rule.fail_on in (None, "drift"):
            lines += ["", *wrapped(wording.on_queries(changes.paired), width)]
        # The decision stays on one line, for a script that reads the last.
        return "\n".join([*lines, "", *wrapped(self._closing(), width), str(self._decision)])

    def _repr_html_(self) -> str:
        lines = str(self).splitlines()
        tables = (self.knowledge, self.facts) if self._changes.knowledge else ()
        return notebook_html(lines.pop(), "\n".join(lines), *tables)

    def _closing(self) -> list[str]:
        changes = self._changes
        old, new = changes.old, changes.new
        old_run, new_run = changes.old_run, changes.new_run
        old_name = old_run.label if old_run else old.model
        new_name = new_run.label if new_run else new.model
        lines = [f"Old: {old_name}. New: {new_name}. {wording.on_context(changes)}"]
        if old_run and new_run and old.queries != new.queries:
            lines.append(
                f"Paired on {len(paired_ids(old_run.run, new_run.run))} queries, of "
                f"{len(old_run.run.queries)} and {len(new_run.run.queries)}, so no verdict is compared."
            )
        for subject in filter(None, (old_run, new_run)):
            lines += [f"Warning: {subject.label}: {warning}" for warning in subject.warnings]
        lines.append("--csv=FILE (in Python, `.facts`) gives every fact that was lost or gained.")
        if kind := self._rule.fail_on:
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

    def measured(model: Any) -> Run:
        from ..measuring.pipeline import measure

        measuring.setdefault("scorecard", True)
        return measure(model, **measuring)

    return compare_with([old, new], Rule(fail_on, tolerance, margin), measured, has_options=bool(measuring))


def compare_with(
    sources: list[Any], rule: Rule, measure: Callable[[Any], Run | Path], *, has_options: bool
) -> Comparison:
    """`measure` gives the run of a source that is a model. Both sources are checked before any work."""
    models = [_is_a_model(source) for source in sources]
    if has_options and not any(models):
        raise ForcedProbeError("A run or baseline has its own queries and settings. Leave those options out.")
    if any(models) and rule == Rule():  # two models always differ in their curves
        rule = Rule("knowledge")
    old, new = (
        _opened(measure(one) if is_model else one) for one, is_model in zip(sources, models, strict=True)
    )
    if isinstance(old, Subject) and isinstance(new, Subject):
        decision = _between_runs(old, new, rule)
    else:
        decision = _against_a_baseline(old, new, rule)
    if decision.changes is None or decision.outcome is Outcome.ERROR:
        raise ForcedProbeError(decision.reason)
    return Comparison(decision.changes, decision, rule)


def _is_a_model(source: Any) -> bool:
    """Otherwise it is a run or a baseline. What is none of these is an error."""
    if not isinstance(source, str | os.PathLike):
        return not isinstance(source, Run)
    name, path = os.fspath(source), Path(source).expanduser()
    if not name:
        raise ForcedProbeError("The name of a model, run or baseline cannot be empty.")
    has_config = os.path.exists(path / CONFIG) or os.path.exists(path / ADAPTER_CONFIG)
    if is_run(path) or (os.path.exists(path) and not has_config):
        return False
    is_a_path = isinstance(source, os.PathLike) or name.startswith(".") or path.suffix == ".json"
    is_hub_id = not is_a_path and len(path.parts) <= 2 and not os.path.exists(path.parts[0])
    if not (has_config or name in known_aliases() or is_hub_id):
        raise ForcedProbeError(f"{source} is not a saved run, a baseline or a model: it does not exist.")
    find_model(name)
    return True


def _opened(source: Any) -> Baseline | Subject:
    if isinstance(source, Run):
        return Subject.of(source)
    path = Path(source).expanduser()
    if path.name == INFO_FILE:
        path = path.parent
    return load_baseline(path) if path.is_file() else Subject.of(path)


def _verdicts(subject: Subject, rule: Rule) -> Sequence[Verdict]:
    """The controls take most of the time, and only say what a verdict means."""
    suite = paper_suite() if rule.gates_verdicts else replace(paper_suite(), controls=())
    return () if rule.fail_on == "drift" else judge_subject(subject, suite).verdicts


def _against_a_baseline(old: Baseline | Subject, new: Baseline | Subject, rule: Rule) -> Decision:
    """A run is judged on the baseline's domains."""
    domains = old.domains if isinstance(old, Baseline) else new.domains
    keys = [
        side.key if isinstance(side, Baseline) else Key.of(side.run.record, domains) for side in (old, new)
    ]
    if (keys[0].queries, keys[0].domains) != (keys[1].queries, keys[1].domains):
        raise ForcedProbeError(
            "The two differ in their queries or domains, so a baseline cannot be compared."
        )

    def recorded(side: Baseline | Subject) -> tuple[Baseline, Subject | None]:
        if isinstance(side, Baseline):
            return side, None
        run = replace(side, domains=tuple(domains))
        return baseline_of(run, _verdicts(run, rule)), run

    (before, old_run), (after, new_run) = recorded(old), recorded(new)
    return decide(before, after, rule, old_run, new_run)


def _between_runs(old: Subject, new: Subject, rule: Rule) -> Decision:
    """On the queries that they share. Verdicts and scores count only if those are the same file's."""
    old_id = paired_ids(old.run, new.run)
    new_id = {old_name: new_name for new_name, old_name in old_id.items()}
    shared_old, shared_new = _narrowed(old, list(new_id)), _narrowed(new, list(old_id))
    if old.run.record.queries.hash == new.run.record.queries.hash:
        before = baseline_of(shared_old, _verdicts(old, rule))
        after = baseline_of(shared_new, _verdicts(new, rule))
    else:
        before, after = replace(baseline_of(shared_old), scores=[]), baseline_of(shared_new)

    def renamed(known: Preferences | None) -> Preferences | None:
        """A query that has no pair gets a name that no other has, since its own may now be another's."""
        return known and replace(known, ids=[new_id.get(name, f"\0{name}") for name in known.ids])

    before = replace(before, facts=renamed(before.facts), negations=renamed(before.negations))
    return decide(before, after, rule, shared_old, shared_new)


def _narrowed(subject: Subject, ids: list[str]) -> Subject:
    whole = subject.whole
    return replace(subject, whole=replace(whole, rows=whole.rows & np.isin(whole.arrays.ids, ids)))

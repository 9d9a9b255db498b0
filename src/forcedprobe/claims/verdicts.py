"""What came of each claim and control, and all the verdicts on one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..stats.estimates import Estimate
from ..storage.formats import plain
from ..text.paths import shareable
from .definitions import Claim
from .evidence import Evidence
from .subjects import Subject

ALL_MODELS = "all models"
UNTRAINED = "untrained"
VERDICT_WORDS = {True: "holds", False: "fails", None: "undecided"}
_HEADLINE = ("figure", "observed", "interval", "layer", "n", "groups")
_PYTEST_OUTCOMES = {True: "passed", False: "xfailed", None: "skipped"}


@dataclass(frozen=True, kw_only=True)
class _Result:
    """With no `evidence` it is undecided or an error, for `reason`."""

    evidence: Evidence | None = None
    reason: str = ""
    error: bool = False
    size: tuple[int, int] | None = None  # the queries behind the headline figure, and their groups
    random_weights: bool = False

    @property
    def holds(self) -> bool | None:
        return None if self.evidence is None else self.evidence.holds

    @property
    def borderline(self) -> bool:
        return self.evidence is not None and self.evidence.borderline

    @property
    def remark(self) -> str:
        """What the claim or control itself says, such as where a minimum lies."""
        return "" if self.evidence is None else self.evidence.words

    @property
    def parts(self) -> Sequence[Estimate]:
        return () if self.evidence is None else self.evidence.parts


@dataclass(frozen=True, kw_only=True)
class ControlResult(_Result):
    """It holds if the claim survives the control."""

    control: str
    question: str = ""
    definition: int = 1

    @property
    def words(self) -> str:
        if self.remark or self.holds is None:
            return self.remark
        return f"{'survives' if self.holds else 'fails'} the {self.control} control"

    @property
    def is_objection(self) -> bool:
        """Whether the claim fails it, or it is an untrained copy that the model could not be told from."""
        return self.holds is False or (self.control == UNTRAINED and self.holds is None and bool(self.words))

    def as_json(self) -> dict[str, Any]:
        return {
            "control": self.control,
            "definition": self.definition,
            "survives": self.holds,
            "words": self.words,
            "borderline": self.borderline,
            "reason": self.reason if self.holds is None else "",
            "parts": [plain(part.as_row()) for part in self.parts],
        }


@dataclass(frozen=True, kw_only=True)
class Verdict(_Result):
    """One claim in one category, with the controls beside it."""

    label: str  # the model, with any special settings
    claim: Claim
    category: str | None
    controls: tuple[ControlResult, ...] = ()
    # Only the pytest suite holds a verdict against the paper and a baseline.
    predicted: bool = False
    baseline: bool | None = None
    fails_the_run: bool = False

    @property
    def definition(self) -> int:
        return self.claim.definition

    @property
    def word(self) -> str:
        return "error" if self.error else VERDICT_WORDS[self.holds]

    @property
    def objections(self) -> list[ControlResult]:
        return [control for control in self.controls if control.is_objection]

    @property
    def survives(self) -> bool:
        """Whether it holds, some control supports it, and neither a control nor random weights explain it."""
        is_explained = self.random_weights or bool(self.objections)
        return bool(self.holds) and not is_explained and any(control.holds for control in self.controls)

    @property
    def in_words(self) -> str:
        """Such as "holds, but an untrained copy shows it too"."""
        against = self.objections if self.holds else []
        words = "; ".join(control.words for control in against or self.controls if control.words)
        return f"{self.word}{', but' if against else ':'} {words}" if words else self.word

    def as_json(self) -> dict[str, Any]:
        """An entry of verdicts.json, less what it shares with the model's other verdicts."""
        outcome = "error" if self.error else _PYTEST_OUTCOMES[self.holds]
        queries, groups = self.size or (None, None)
        parts = [plain(part.as_row()) for part in self.parts]
        headline = {"n": queries, "groups": groups} | (parts[0] if parts else {})
        return {
            "claim": self.claim.name,
            "definition": self.definition,
            "section": self.claim.section,
            "statement": self.claim.statement,
            "category": self.category,
            "holds": self.holds,
            "outcome": "failed" if self.fails_the_run else outcome,
            "reason": self.reason,
            "predicted": self.predicted,
            "borderline": self.borderline,
            "baseline": self.baseline,
            **{name: headline.get(name) for name in _HEADLINE},
            "paper": self.claim.paper,
            "parts": parts,
            "details": {} if self.evidence is None else plain(self.evidence.details),
            "remark": self.remark,
            "control": self.in_words,
            "controls": [control.as_json() for control in self.controls],
        }


CellResult = Verdict | ControlResult


@dataclass(frozen=True, eq=False)
class ModelVerdicts:
    """`subject` is None for the claims that span the models, and for a model that could not be measured."""

    label: str
    subject: Subject | None
    verdicts: tuple[Verdict, ...]

    @classmethod
    def of(cls, label: str, subject: Subject | None, results: Iterable[CellResult]) -> "ModelVerdicts":
        """Each claim's result comes before those of its controls."""
        verdicts: list[Verdict] = []
        for result in results:
            if isinstance(result, Verdict):
                verdicts.append(result)
            else:
                verdicts[-1] = replace(verdicts[-1], controls=(*verdicts[-1].controls, result))
        return cls(label, subject, tuple(verdicts))

    @property
    def leads(self) -> list[Verdict]:
        """The verdict that stands for each claim: that of its first category that has a figure."""
        leads: dict[str, Verdict] = {}
        for verdict in self.verdicts:
            lead = leads.setdefault(verdict.claim.name, verdict)
            if verdict.parts and not lead.parts:
                leads[verdict.claim.name] = verdict
        return list(leads.values())

    @property
    def is_worth_showing(self) -> bool:
        """The claims that span the models are not, while there are too few models to judge them."""
        return self.subject is not None or any(verdict.parts or verdict.error for verdict in self.verdicts)

    @property
    def has_untrained_control(self) -> bool:
        return any(control.control == UNTRAINED for verdict in self.verdicts for control in verdict.controls)

    @property
    def has_random_weights(self) -> bool:
        return self.subject is not None and self.subject.whole.has_random_weights

    def as_json(self, beside: Path) -> list[dict[str, Any]]:
        """Entries of verdicts.json, which is to lie in the folder `beside`."""
        subject = self.subject
        shared: dict[str, Any] = {
            "model": subject.run.record.model.name if subject else self.label,
            "label": self.label,
            "run": _folder_of(subject, beside),
            "domains": list(subject.domains) if subject else [],
        }
        entries = [shared | verdict.as_json() for verdict in self.verdicts]
        for control in (control for entry in entries for control in entry["controls"]):
            if control["control"] == UNTRAINED and subject and subject.untrained:
                control["run"] = _folder_of(subject.untrained, beside)
        return entries


def _folder_of(subject: Subject | None, beside: Path) -> str | None:
    if subject is None or subject.folder is None:
        return None
    if subject.folder.is_relative_to(beside):
        return subject.folder.relative_to(beside).as_posix()
    return shareable(subject.folder)

"""The one engine behind pytest, the commands and Python: from runs to verdicts."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import ForcedProbeError, Undecided, some_of
from ..stats.resampling import size_of
from . import summary
from .definitions import Samples
from .evidence import Evidence
from .subjects import RunSource, Subject, subjects_of
from .suite import Cell, Source, Suite, suite_with
from .verdicts import ALL_MODELS, CellResult, ControlResult, ModelVerdicts, Verdict
from .wording import part_in_words

_COLUMNS = "model claim category holds observed low high n failed_controls figure layer control reason"


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts:
    """Print it for the summary. Iterate over it for each model's verdict on each claim and category."""

    models: tuple[ModelVerdicts, ...]

    def __iter__(self) -> Iterator[Verdict]:
        return (verdict for model in self.models for verdict in model.verdicts)

    def __len__(self) -> int:
        return sum(len(model.verdicts) for model in self.models)

    @property
    def table(self) -> pd.DataFrame:
        """`holds` is missing where a claim is undecided. `failed_controls` joins their names with commas."""
        rows = []
        for verdict in self:
            entry = verdict.as_json()
            low, high = entry["interval"] or (None, None)
            failed = ", ".join(one.control for one in verdict.controls if one.holds is False)
            rows.append(entry | {"model": verdict.label, "low": low, "high": high, "failed_controls": failed})
        table = pd.DataFrame(rows, columns=_COLUMNS.split())
        return table.astype({"holds": "boolean", "n": "Int64", "layer": "Int64"})

    def summary(self, *, verbose: bool = False) -> str:
        """`verbose` adds every category, figure and control."""
        width = shutil.get_terminal_size().columns
        texts = ("\n".join(summary.lines(model, width, verbose=verbose)) for model in self.models)
        return "\n\n".join(filter(None, texts))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return "".join(summary.html(model) for model in self.models if model.is_worth_showing)

    def to_json(self, folder: Path) -> bytes:
        """The content of a verdicts.json that is to lie in `folder`."""
        entries = [entry for model in self.models for entry in model.as_json(folder.resolve())]
        return (json.dumps(entries, indent=1, allow_nan=False) + "\n").encode()


def judge(
    runs: RunSource | Iterable[RunSource],
    *,
    untrained: RunSource | Iterable[RunSource] | None = None,
    claims: Source | Iterable[Source] | None = None,
    domains: Sequence[str] = (),
) -> Verdicts:
    """Judge the paper's claims, with their controls. This needs no model.

    `runs` is a run, a saved run's folder, a folder of those, or a list of any of them. `untrained` gives
    their untrained copies, which adds that control; copies among `runs` are found too. `claims` adds your
    own: a Python file, a function with @claim or @control, or a list of those. `domains` narrows the
    queries.
    """
    domains = [domains] if isinstance(domains, str) else domains
    suite, subjects = suite_with(claims), subjects_of(runs, untrained, domains)
    require_among("domain", domains, sorted({name for subject in subjects for name in subject.whole.domains}))
    models = [judge_subject(subject, suite) for subject in subjects]
    cells = suite.cells(None, with_untrained=all(subject.untrained for subject in subjects))
    return Verdicts(
        (*models, ModelVerdicts.of(ALL_MODELS, None, (examine(cell, subjects) for cell in cells)))
    )


def judge_subject(subject: Subject, suite: Suite) -> ModelVerdicts:
    cells = suite.cells(subject.whole.categories, with_untrained=subject.untrained is not None)
    return ModelVerdicts.of(subject.label, subject, (examine(cell, [subject]) for cell in cells))


def examine(cell: Cell, subjects: Sequence[Subject]) -> CellResult:
    """Judge one cell: on a single subject, unless its claim spans the models."""
    label = ALL_MODELS if cell.claim.spans_models else subjects[0].label
    size = None
    try:
        if not subjects:
            raise Undecided("no model was measured")
        size = min(size_of(subject.sample.where(cell.category).groups) for subject in subjects)
        evidence = _evidence(cell, subjects).detached()
    except Undecided as why:
        return result_of(cell, label, reason=str(why), size=size)
    return result_of(
        cell,
        label,
        evidence=evidence,
        reason="" if evidence else "; ".join(map(part_in_words, evidence.parts)),
        size=evidence.parts[0].size or size,
        random_weights=all(subject.whole.has_random_weights for subject in subjects),
    )


def result_of(cell: Cell, label: str, **found: Any) -> CellResult:
    if check := cell.control:
        return ControlResult(
            control=check.title, question=check.statement, definition=check.definition, **found
        )
    return Verdict(label=label, claim=cell.claim, category=cell.category, **found)


def require_among(kind: str, wanted: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [name for name in wanted if name not in known]:
        raise ForcedProbeError(
            f"No query has the {kind} {unknown[0]!r}. They have: {some_of(known, 20) or 'none'}."
        )


def _evidence(cell: Cell, subjects: Sequence[Subject]) -> Evidence:
    def samples_of(some: Sequence[Subject]) -> Samples:
        samples = tuple(subject.sample.where(cell.category) for subject in some)
        return samples if cell.claim.spans_models else samples[0]

    if cell.control is None:
        return cell.claim.judge(samples_of(subjects))
    copies = [subject.untrained for subject in subjects if subject.untrained]
    untrained = samples_of(copies) if "untrained" in cell.control.parameters else None
    return cell.control.judge(cell.claim, samples_of(subjects), untrained)

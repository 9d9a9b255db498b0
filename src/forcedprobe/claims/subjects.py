"""The runs to judge, each with its untrained copy: the same architecture with random weights."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from ..errors import ForcedProbeError, Undecided, some_of
from ..scorecard.card import Scorecard
from ..storage.folders import find_runs
from ..storage.record import RunRecord
from ..storage.run import Run, load
from ..text.paths import shareable
from ..text.wording import listed
from .sample import Sample

RunSource = Run | str | PathLike[str]
_NO_LUCK = 0.001  # the p below which a supposedly untrained copy knows too many facts


@dataclass(eq=False)
class Subject:
    label: str
    whole: Sample
    folder: Path | None = None
    domains: tuple[str, ...] = ()  # the only ones to judge
    untrained: "Subject | None" = None

    def __post_init__(self) -> None:
        self.run = self.whole.arrays.run
        self.identity, self.is_untrained = identity(self.run.record), self.run.record.settings.untrained
        if self.untrained and self.untrained.label == self.label:
            self.untrained = replace(self.untrained, label=f"{self.label} (untrained)")

    @classmethod
    def of(cls, run: Run | Path, domains: Iterable[str] = ()) -> "Subject":
        opened, folder = (load(run), run) if isinstance(run, Path) else (run, None)
        return cls(opened.label, Sample.of(opened), folder, tuple(sorted(set(domains))))

    @property
    def sample(self) -> Sample:
        return self.whole.where(domains=self.domains)

    @cached_property
    def scorecard(self) -> Scorecard | None:
        return Scorecard.of(self.run, self.untrained.run if self.untrained else None)

    @property
    def warnings(self) -> list[str]:
        """All that a summary or a page must warn of, about this run and its untrained copy."""
        own = list(self.run.record.warnings)
        if self.domains:
            scores = " The scores are of all domains." if self.run.record.scorecard else ""
            own.append(f"The claims are judged and drawn on {listed(self.domains)} alone.{scores}")
        if (copy := self.untrained) is None:
            return own
        of_the_copy = [f"{copy.label}: {text}" for text in copy.warnings if text not in own]
        return [*own, *of_the_copy, *([] if copy.is_untrained else [_not_declared(copy)])]


def subjects_of(
    runs: RunSource | Iterable[RunSource],
    untrained: RunSource | Iterable[RunSource] | None = None,
    domains: Sequence[str] = (),
) -> list[Subject]:
    """Smallest first. An untrained run is a control on its trained model, and is judged only if alone."""
    given, copies = _opened(runs, domains), _opened(untrained or (), domains)
    if not given:
        raise ForcedProbeError("There is no run to judge.")
    if len(given) == len(copies) == 1:
        _check_copy(given[0], copies[0])
        return [replace(given[0], untrained=copies[0])]
    trained = {subject.identity for subject in given if not subject.is_untrained}
    if strays := [copy.label for copy in copies if not (copy.is_untrained and copy.identity in trained)]:
        raise ForcedProbeError(f"{some_of(strays)} is not the untrained copy of any of the runs.")
    copy_of = {copy.identity: copy for copy in (*given, *copies) if copy.is_untrained}
    subjects = []
    for subject in sorted(given, key=lambda subject: subject.run.record.model.parameters):
        if not subject.is_untrained:
            subjects.append(replace(subject, untrained=copy_of.get(subject.identity)))
        elif subject.identity not in trained:
            subjects.append(subject)
    return told_apart(subjects)


def told_apart(subjects: Sequence[Subject], taken: Iterable[str] = ()) -> list[Subject]:
    """Runs can share a model and a method, so their folders or their places then join their labels."""
    uses = Counter([*taken, *(subject.label for subject in subjects)])
    folder_names = Counter(subject.folder.name for subject in subjects if subject.folder)

    def label(place: int, subject: Subject) -> str:
        if (folder := subject.folder) is None:
            return f"{subject.label}, run {place}"
        return f"{subject.label} in {folder.name if folder_names[folder.name] == 1 else shareable(folder)}"

    return [
        replace(subject, label=label(place, subject)) if uses[subject.label] > 1 else subject
        for place, subject in enumerate(subjects, 1)
    ]


def identity(run: RunRecord) -> tuple[str, ...]:
    """All that a run shares with its untrained copy. The copy of a quantized model has plain weights."""
    method = run.settings.method
    method |= {"untrained": None, "dtype": method["dtype"].replace("quantized", "float32")}
    return run.queries.hash, repr(method), run.model.name, run.model.revision


def _opened(sources: RunSource | Iterable[RunSource], domains: Sequence[str]) -> list[Subject]:
    given = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    for source in given:
        if not isinstance(source, Run | str | PathLike):
            kind = type(source).__name__
            raise ForcedProbeError(f"Expected a run, or the folder of a saved one, but got a {kind}.")
    runs = [source for source in given if isinstance(source, Run)]
    folders = find_runs(Path(source) for source in given if not isinstance(source, Run))
    return [Subject.of(run, domains) for run in runs] + [Subject.of(folder, domains) for folder in folders]


def _check_copy(subject: Subject, copy: Subject) -> None:
    """A caller may have randomized a model by their own means, so its run need not call itself untrained."""
    kinds = ("queries", "settings", "model", "revision", "layers")
    ours, theirs = ([*side.identity, side.whole.last_layer] for side in (subject, copy))
    for kind, first, second in zip(kinds, ours, theirs, strict=True):
        if first != second and (copy.is_untrained or kind not in ("model", "revision")):
            raise ForcedProbeError(
                f"{copy.label} is no untrained copy of {subject.label}: they differ in their {kind}."
            )
    if copy.is_untrained:
        return
    with suppress(Undecided):
        right = copy.whole.facts().curve("right").final.significantly_above(0.5)
        if right.p is not None and right.p < _NO_LUCK:
            raise ForcedProbeError(
                f"{copy.label} is no untrained copy: it prefers the right answer in {right.observed:.0%} of "
                "the facts. Measure the model again with untrained=True."
            )
    warnings.warn(_not_declared(copy), stacklevel=4)


def _not_declared(copy: Subject) -> str:
    return f"{copy.label} stands as the untrained copy, but was not measured with untrained=True."

"""Making a baseline of a run and its verdicts, and finding and writing its file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np

from ..claims.subjects import Subject
from ..claims.suite import paper_suite
from ..claims.verdicts import CellResult, Verdict
from ..claims.wording import why_unmet
from ..data.query import ALL, NEGATED, NOT_FACTS
from ..errors import ForcedProbeError
from ..model.aliases import TINY
from ..scorecard.score import DEFINITION, Score
from ..stats.estimates import Estimate
from ..stats.resampling import column_means
from ..storage import atomic
from ..storage.baselines import Baseline, CellKey, Condition, Key, Preferences, Recorded, load_baseline
from ..storage.formats import plain
from ..text.wording import shown_path
from .drift import WATCHED, drifts

_DIGITS = 4  # so that noise seldom shows in a diff


def baseline_of(subject: Subject, verdicts: Iterable[Verdict] = ()) -> Baseline:
    sample, run, card = subject.sample, subject.run.record, subject.scorecard
    context = {"revision": run.model.revision, "parameters": run.model.parameters}
    context |= {"device": run.hardware.device, "processor": run.hardware.processor} | run.versions
    probed, curves = {}, {}
    for category in (ALL, *sample.categories):
        part = sample.where(category)
        probed[category] = int(np.isfinite(part.values("probe_accuracy")[:, 0]).sum())
        curves[category] = {name: plain(column_means(part.values(name)).round(6)) for name in WATCHED}
    rows = []
    for verdict in verdicts:
        cell = verdict.claim.name, verdict.category
        rows.append(recorded((*cell, None), verdict))
        rows += [recorded((*cell, result.control), result) for result in verdict.controls]
    return Baseline(
        *Key.of(run, subject.domains),
        context,
        probed,
        claims=[claim.name for claim in paper_suite().claims],
        scores=list(map(recorded_score, card.scores if card else ())),
        verdicts=rows,
        curves=curves,
        facts=_preferences(subject, ~np.isin(sample.arrays.categories, NOT_FACTS)),
        negations=_preferences(subject, sample.arrays.categories == NEGATED),
    )


def recorded(cell: CellKey, result: CellResult) -> Recorded:
    row = Recorded(*cell, result.holds, result.borderline, result.definition)
    if (evidence := result.evidence) is None:
        return replace(row, why=result.reason)
    if evidence.unmet:
        row = replace(row, why=why_unmet(evidence.unmet[0]))
    headline = evidence.parts[0]
    if not np.isfinite(headline.observed):
        return row
    observed = round(headline.observed, _DIGITS)
    row = replace(row, figure=headline.figure, observed=observed, layer=headline.layer)
    if row.control:
        return row
    conditions = {
        part.figure: Condition(part.holds, round(part.observed, _DIGITS), *(_bounds(part) or ()))
        for part in evidence.conditions
        if np.isfinite(part.observed)
    }
    return replace(row, interval=_bounds(headline), conditions=conditions)


def recorded_score(score: Score) -> Recorded:
    # An undecided score does not carry its definition, and becoming undecided must count as a change.
    definition = DEFINITION if score.reason and score.name != "knows" else score.definition
    row = Recorded(score.name, None, None, score.holds, False, definition)
    if score.reason:
        return replace(row, why=score.reason)
    observed, low, high = (round(figure, _DIGITS) for figure in (score.observed, score.low, score.high))
    conditions = {score.name: Condition(score.holds, observed, low, high)}
    return replace(row, figure=score.name, observed=observed, interval=(low, high), conditions=conditions)


def _bounds(part: Estimate) -> tuple[float, float] | None:
    if part.interval is None or not np.isfinite(part.interval).all():
        return None
    return round(part.interval[0], _DIGITS), round(part.interval[1], _DIGITS)


def _preferences(subject: Subject, rows: np.ndarray) -> Preferences:
    arrays = subject.whole.arrays
    if subject.domains:
        rows = rows & np.isin(arrays.domains, subject.domains)
    right = "".join(np.where(arrays["z_query"][rows, -1] > 0, "1", "0"))
    groups = np.unique(arrays.groups[rows], return_inverse=True)[1].tolist()
    return Preferences(arrays.ids[rows].tolist(), groups, right)


class BaselineFolders:
    """The user's folder is searched first, and then the bundled one."""

    def __init__(self, folder: Path, *, with_bundled: bool) -> None:
        self.folder = folder
        self._bundled = Path(str(files("forcedprobe.bundled_baselines"))) if with_bundled else None

    def find(self, keys: Iterable[Key]) -> tuple[Path | None, Baseline | None]:
        """The baseline of the first key that has one, with its file if that is the user's."""
        sound, damaged = self._own_files
        for key in keys:
            if error := damaged.get(self.folder / key.file_name):
                raise error
            for file, baseline in sound.items():
                if baseline.key == key:
                    return file, baseline
            if self._bundled and (file := self._bundled / key.file_name).exists() and not damaged:
                return None, load_baseline(file)
        # A file's name is free, so one that cannot be read may be the very baseline that is sought.
        for error in damaged.values():
            raise ForcedProbeError(f"{error} It may be this model's baseline. If it is not, remove it.")
        return None, None

    def comparable(self, key: Key) -> list[Baseline]:
        """Other models' baselines for the same queries and method, smallest model first."""
        others: dict[str, Baseline] = {}
        bundled = sorted(self._bundled.glob("*.json")) if self._bundled else []
        for baseline in (*self._own_files[0].values(), *map(load_baseline, bundled)):
            is_alike = baseline.key._replace(model=key.model) == key
            if is_alike and (key.model in TINY or baseline.model not in TINY):
                others.setdefault(baseline.model, baseline)
        return sorted(others.values(), key=lambda baseline: baseline.context["parameters"])

    def record(self, new: Baseline, locks: Path) -> str:
        """Write the baseline, and say where. The lock file lies in `locks`, out of version control."""
        own, old = self.find([new.key])
        file = own or self.folder / new.key.file_name
        with atomic.locked(locks / file.name):
            # Read again under the lock: a rival may have recorded other verdicts meanwhile.
            old = load_baseline(file) if file.exists() else old
            # What was not judged this time is kept, unless drift has made it stale.
            if old and old.layers == new.layers and not drifts(old, new):
                verdicts = {row.cell: row for row in (*old.verdicts, *new.verdicts)}
                new = replace(new, verdicts=list(verdicts.values()), scores=new.scores or old.scores)
            new.save(file)
        dropped = len(old.cells.keys() - new.cells.keys()) if old else 0
        stale = f". Dropped {dropped} verdicts that were not judged again, as curves drifted."
        return f"Recorded {'' if old else 'a new baseline: '}{shown_path(file)}{stale if dropped else ''}"

    @cached_property
    def _own_files(self) -> tuple[dict[Path, Baseline], dict[Path, ForcedProbeError]]:
        """Those that can be read, and those that cannot."""
        sound, damaged = {}, {}
        for file in sorted(self.folder.glob("*.json")):
            try:
                sound[file] = load_baseline(file)
            except ForcedProbeError as error:
                damaged[file] = error
        return sound, damaged

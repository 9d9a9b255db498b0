"""What `detect_errors` returns."""

import json
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.marking import RIGHT, WRONG
from ..data.query import Query, as_json_lines
from ..errors import ForcedProbeError
from ..storage.formats import plain, read_versioned, reading, typed
from ..text.notebook import Summarized, notebook_html
from ..text.wording import remarks
from . import summary
from .highlights import for_a_notebook
from .prompting import Asked
from .record import FORMAT_VERSION, DetectionRecord
from .saved import DETECTOR_FILE
from .unfinished import Unfinished

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .detector import Detector  # a saved result is read without torch

FILE, UNGRADED_FILE, QUERIES_FILE = "detection.json", "answers.csv", "queries.jsonl"
_TABLES = ("answers", "sentences", "scores", "domains")


@dataclass(frozen=True, eq=False, repr=False)
class Detection(Summarized):
    """A detector, and how it did on answers that it never saw.

    Attributes:
        answers: A row for each question, with its answer, its grade as `mark`, and its verdict.
        sentences: A row for each sentence, as `Detector.check` gives them, with its `mark`.
        scores: A row for each way of detecting, with its AUROC.
        domains: The detector within each domain.
    """

    record: DetectionRecord
    answers: pd.DataFrame
    sentences: pd.DataFrame
    scores: pd.DataFrame
    domains: pd.DataFrame
    fitted_detector: "Detector | None" = None
    _kept: list[tuple[Unfinished, Any]] = field(default_factory=list)

    @property
    def detector(self) -> "Detector":
        """The fitted detector. If there is none, a ForcedProbeError says why."""
        if self.fitted_detector is None:
            raise ForcedProbeError(self.record.headline)
        return self.fitted_detector

    @property
    def info(self) -> dict[str, Any]:
        """The record, as detection.json has it."""
        return self.record.as_json()

    def in_words(self) -> list[str]:
        return summary.in_words(self.record, self.answers, self.sentences, self.scores, self.domains)

    def blocks(self) -> Iterator[Any]:
        yield from self.in_words()
        yield from summary.largest_domains(self.domains, self.record.unit)
        yield from remarks(self.record.warnings, self.record.notes)

    def _repr_html_(self) -> str:
        html = notebook_html(*self.blocks(), self.scores.drop(columns=["errors", "n", "groups"]))
        if self.record.template.replies and len(self.scores):
            return html + for_a_notebook(summary.telling_replies(self.answers, self.sentences, 6))
        return html

    def plot(self, kind: str = "errors", *, ax: Any = None) -> "Figure":
        """The "errors" against the share of answers kept, the "calibration", or the "chances" given."""
        from ..report.detection import CHARTS

        if kind not in CHARTS:
            raise ForcedProbeError(f"There is no plot of {kind!r}. Choose from {', '.join(CHARTS)}.")
        if self.scores.empty:
            raise ForcedProbeError(f"There is nothing to plot. {self.record.headline}")
        return CHARTS[kind](self).figure(ax)

    def queries(self) -> list[Query]:
        """A query for each question that got both a right and a wrong answer, to run the suite on.

        The prompt is what the model was given. Of a chat it is the user's turn, so measure it with `chat`.
        """
        first = self.sentences.drop_duplicates("reply").set_index("reply")
        rows = self.answers.assign(said=first["text"], mark=first["mark"])
        rows = rows[(rows["said"] != "") & (rows["messages"].str.len() < 2)]
        template, found = self.record.template, []
        for (prompt, context), own in rows.groupby(["prompt", "context"], sort=False):
            right, wrong = (own["said"][own["mark"] == mark].tolist() for mark in (RIGHT, WRONG))
            if right and wrong and right[0] != wrong[0]:
                text = template.turns(Asked(str(prompt), str(context)))[-1]["content"] + template.opening
                named = {name: own[name].iloc[0] for name in ("id", "domain", "group")}
                found.append(Query(text, right[0], wrong[0], **named))
        return found

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write detection.json, the detector and index.html into `folder`: all of them, or none.

        A result with no detector never replaces one that has. It goes into the subfolder `unfitted`.
        """
        from ..report.detection import write

        for _, discarding in self._kept:
            discarding.detach()  # if the disk is full, the answers must outlive this process
        out = Path(folder).expanduser()
        if not self.fitted_detector and (out / DETECTOR_FILE).exists():
            out /= "unfitted"
        content = self.info | {name: getattr(self, name).to_dict("records") for name in _TABLES}
        files = {FILE: (json.dumps(plain(content), indent=1) + "\n").encode()}
        if self.fitted_detector:
            files[DETECTOR_FILE] = self.fitted_detector.fitted.to_bytes()
        if self.record.template.temperature and (queries := self.queries()):
            files[QUERIES_FILE] = as_json_lines(queries).encode()
        write(self, out, files)
        for unfinished, _ in self._kept:
            unfinished.discard()
        return out / FILE

    def holding(self, kept: Sequence[Unfinished]) -> "Detection":
        """The answers stay in the cache until this result is saved or dropped."""
        for unfinished in kept:
            self._kept.append((unfinished, discarding := weakref.finalize(self, unfinished.discard)))
            discarding.atexit = False  # the program may be ending on an error
        return self

    @classmethod
    def read(cls, folder: Path) -> "Detection":
        """A saved result, without its detector."""
        saved = read_versioned(file := folder / FILE, FORMAT_VERSION, ["scores", "answers"])
        if saved["format_version"] == 1:
            raise ForcedProbeError(f"{file} has no chances to report on. Run `forcedprobe detect` again.")
        with reading(file, "Run `forcedprobe detect` again"):
            tables = {name: pd.DataFrame(saved.pop(name, None)) for name in _TABLES}
            if saved["format_version"] == 2:
                answers = tables["answers"]
                answers["accepted"] = [[key] if key else [] for key in answers["correct"]]
                tables["sentences"] = answers.assign(
                    reply=answers.index, text=answers["answer"], familiar=True
                )
                saved["warnings"].append(
                    "This result is from a release with no check of familiarity. Its detector trusts "
                    "nothing now."
                )
            return cls(typed(DetectionRecord, saved, file), **tables)

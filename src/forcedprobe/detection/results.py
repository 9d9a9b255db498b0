"""What `detect_errors` returns, and how it reads."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data.marking.rules import RIGHT
from ..errors import ForcedProbeError
from ..report.publishing import DETECTION
from ..storage.formats import read_versioned, reading
from ..text.notebook import notebook_html
from ..text.terminal import printable
from ..text.wording import aligned
from .assessment import BASELINE, DETECTOR
from .detector import FILE, Detector
from .threshold import CONFIDENCE, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 2
_TABLES = ("scores", "domains", "answers")
_MOST_DOMAINS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """docs/detection.md describes each part. With too few answers, `scores` and `domains` are empty."""

    info: dict[str, Any]
    answers: pd.DataFrame  # a row for each question
    scores: pd.DataFrame  # a row for each way of detecting
    domains: pd.DataFrame  # the detector within each domain
    _detector: Detector | None

    @property
    def detector(self) -> Detector:
        if self._detector is None:
            raise ForcedProbeError(self.info["headline"])
        return self._detector

    def sentences(self) -> list[str]:
        """The summary in words, with the answer first."""
        answers, info = self.answers, self.info
        said = [info["headline"]]
        if info.get("threshold"):
            trusted = answers[answers["trusted"]]
            said.append(
                f"That holds with {CONFIDENCE:.0%} confidence, for new questions like these. An answer is "
                f"trusted if its chance of being right is at least {info['threshold']:.2f}. Here "
                f"{len(trusted)} were, and {(trusted['mark'] != RIGHT).sum()} of those were wrong."
            )
        right = (answers["mark"] == RIGHT).mean()
        said.append(f"{info['label']} got {percent(right)} of {len(answers):,} questions right.")
        if not self.scores.empty:
            detector, baseline = (self.scores.set_index("detector").loc[way] for way in (DETECTOR, BASELINE))
            how = {"better": "better than", "worse": "worse than"}.get(
                detector["verdict"], "about as well as"
            )
            said.append(
                f"The detector ranks right answers above wrong ones {how} the answer's log-probability does: "
                f"its AUROC is {detector['auroc']:.3f} against {baseline['auroc']:.3f}, where 0.5 is chance "
                f"and 1 is perfect. The gain is {_gain(detector)}. Its calibration error is "
                f"{100 * info['calibration_error']:.1f} percentage points."
            )
        return said

    def __repr__(self) -> str:
        lines = self.sentences()
        if len(self.domains) > 1:
            lines += ["", *aligned(list(self._domain_cells()))]
            if len(self.domains) > _MOST_DOMAINS:
                lines.append(f"The other {len(self.domains) - _MOST_DOMAINS} domains are in the report.")
        lines += [f"{kind}: {text}" for kind in ("warning", "note") for text in self.info[f"{kind}s"]]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        headline, *rest = self.sentences()
        scores = self.scores.drop(columns=["errors", "n", "groups"])
        return notebook_html(headline, *rest, *self.info["warnings"], *self.info["notes"], scores)

    def plot(self, kind: str = "errors", *, ax: Any = None) -> "Figure":
        """The "errors" against the share of answers kept, the "calibration", or the "chances" given."""
        from ..report.detection import CHARTS

        if kind not in CHARTS:
            raise ForcedProbeError(f"There is no plot of {kind!r}. Choose from {', '.join(CHARTS)}.")
        if self.scores.empty:
            raise ForcedProbeError(f"There is nothing to plot. {self.info['headline']}")
        return CHARTS[kind](self).figure(ax)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write detection.json, the detector and index.html into `folder`: all of them, or none."""
        from ..report.detection import write

        out = Path(folder).expanduser()
        record = self.info | {name: _records(getattr(self, name)) for name in _TABLES}
        files = {
            DETECTION: (json.dumps(record, indent=1, allow_nan=False) + "\n").encode(),
            FILE: self._detector.to_bytes() if self._detector else None,  # an earlier one must not stay
        }
        write(self, out, files)
        return out / DETECTION

    def _domain_cells(self) -> Iterator[list[str]]:
        yield ["domain", "questions", "right", "AUROC", "gain", "gain, fit on others", "trusted"]
        for row in self.domains.nlargest(_MOST_DOMAINS, "n").to_dict("records"):
            scored = pd.notna(row["auroc"])
            yield [
                row["domain"][:30],
                f"{row['n']:,}",
                percent(row["right"]),
                f"{row['auroc']:.2f}" if scored else "too few",
                _gain(row) if scored else "",
                f"{row['unseen_difference']:+.3f}" if pd.notna(row["unseen_difference"]) else "",
                f"{row['trusted']}, {row['trusted_wrong']} wrong" if row["trusted"] else "none",
            ]


def rewrite_page(folder: Path, out: Path) -> Path:
    """Make the report of a saved result again, with no model."""
    from ..report.detection import write

    file = folder / DETECTION
    info = read_versioned(file, FORMAT_VERSION, ["scores", "answers"])
    if info["format_version"] < FORMAT_VERSION:
        raise ForcedProbeError(f"{file} has no chances to report on. Run `forcedprobe detect` again.")
    with reading(file, "Run `forcedprobe detect` again"):
        scores, domains, answers = (pd.DataFrame(info.pop(name)) for name in _TABLES)
        return write(Detection(info, answers, scores, domains, None), out, {})


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _gain(row: Any) -> str:
    return f"{row['difference']:+.3f} ({row['difference_low']:+.3f} to {row['difference_high']:+.3f})"

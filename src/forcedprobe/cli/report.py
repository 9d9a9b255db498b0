"""`forcedprobe report`"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..errors import ForcedProbeError
from ..report.publishing import require_free
from ..text.terminal import say
from .options import user_path

_DETECTION = "detection.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "a saved run, a folder of them, or one of detect or locate"
    add("runs", nargs="+", type=user_path, metavar="RUN", help=kinds)
    add("--out", type=user_path, metavar="DIR", help="the folder for the report; runs need one")


def main(arguments: argparse.Namespace) -> int:
    folders, out = arguments.runs, arguments.out and arguments.out.resolve()
    results = [folder for folder in folders if _holds_a_result(folder)]
    if results and len(folders) > 1:
        raise ForcedProbeError(f"{results[0]} is a result of detect or locate. Report on it alone.")
    if results:
        say(f"Report: {_rewrite_page(results[0], out or results[0].resolve())}")
    elif out:
        report_on(folders, out)
    else:
        raise ForcedProbeError("Name a folder for the report, such as --out=report.")
    return 0


def _holds_a_result(folder: Path) -> bool:
    has_result = (folder / _DETECTION).is_file() or (folder / "parts.json").is_file()
    return has_result and not any(folder.rglob("run.json"))


def _rewrite_page(folder: Path, out: Path) -> Path:
    if (folder / _DETECTION).is_file():
        from ..detection.results import Detection
        from ..report import detection

        return detection.write(Detection.read(folder), out, {})
    from ..attribution.results import Attribution
    from ..report.attribution import write

    return write(Attribution.load(folder), out, {})


def report_on(runs: Sequence[Path | str], out: Path, warnings: Sequence[str] = ()) -> None:
    """Print the summary, and write verdicts.json and the report. No verdict makes this fail."""
    from ..claims.engine import judge
    from ..report.report import write_report

    require_free(out)
    verdicts = judge(runs)
    say(verdicts, "")
    say(f"Report: {write_report(verdicts, out, warnings)}")

"""`forcedprobe measure`"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings import MODEL_HELP, Settings, add_measuring_options
from ..text.terminal import printable

if TYPE_CHECKING:
    from ..storage.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, action="append", help=MODEL_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder for the run")
    add_measuring_options(parser.add_argument)
    parser.add_argument("--untrained", action="store_true", help="the same architecture with random weights")


def main(arguments: argparse.Namespace) -> int:
    from ..data.readers import queries_from
    from ..errors import ForcedProbeError
    from ..storage.folders import require_replaceable

    if len(arguments.model) > 1:
        raise ForcedProbeError("`measure` takes one --model. For several, use `forcedprobe sweep`.")
    settings, folder = Settings.from_options(arguments), arguments.out.expanduser()
    queries = queries_from(arguments)
    require_replaceable(folder)  # before the work, not after it
    from ..measuring.pipeline import measure_with

    run = measure_with(arguments.model[0], queries, settings)
    run.save(folder)
    print_remarks(run)
    where = f"{run.record.hardware.device} in {run.record.precision}"
    print(printable(f"Measured {len(run.queries)} queries on {run.label}, on {where}. Saved to {folder}"))
    return 0


def print_remarks(run: "Run") -> None:
    for kind, texts in (("warning", run.record.warnings), ("note", run.record.notes)):
        for text in texts:
            print(printable(f"{kind}: {text}"), file=sys.stderr)

"""`forcedprobe measure`"""

import argparse
import sys
from pathlib import Path

from ..settings import MODEL_HELP, Settings, add_measuring_options
from ..text.terminal import printable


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
    for kind in ("warning", "note"):
        for text in run.info[f"{kind}s"]:
            print(printable(f"{kind}: {text}"), file=sys.stderr)
    where = f"{run.info['hardware']['device']} in {run.info['precision']}"
    print(printable(f"Measured {len(run.queries)} queries on {run.label}, on {where}. Saved to {folder}"))
    return 0

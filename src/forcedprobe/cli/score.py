"""`forcedprobe score`"""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from ..errors import ForcedProbeError
from ..settings import MODEL_HELP, Settings, add_measuring_options
from ..text.terminal import printable
from .measure import print_remarks

_RUNS = Path("runs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, action="append", help=MODEL_HELP)
    add("--out", type=Path, metavar="DIR", help=f"the folder for the run (default: a folder in {_RUNS}/)")
    add("--controls", action="store_true", help="also score an untrained copy, saved in DIR-untrained")
    add_measuring_options(add)
    parser.set_defaults(scorecard=True)


def main(arguments: argparse.Namespace) -> int:
    from ..data.readers import queries_from
    from ..measuring.reuse import ensure_folder, run_folder
    from ..model.lookup import find_model
    from ..scorecard.card import Scorecard
    from ..storage.folders import require_replaceable
    from ..storage.run import load

    if len(arguments.model) > 1:
        raise ForcedProbeError("`score` takes one --model. For several, use `forcedprobe sweep --scorecard`.")
    settings, queries = Settings.from_options(arguments), queries_from(arguments)
    location = find_model(arguments.model[0])
    out = arguments.out.expanduser() if arguments.out else run_folder(_RUNS, location.name, queries, settings)
    wanted = {out: settings}
    if arguments.controls:
        copy = Path(f"{out.resolve() if out.name in ('', '..') else out}-untrained")
        require_replaceable(copy)  # before the work, not after it
        wanted[copy] = replace(settings, untrained=True)

    runs, endings = [], []
    for folder, how in wanted.items():
        reused = ensure_folder(folder, location, queries, how, defer_probes=True)
        runs.append(load(folder))
        endings.append(f"Reused the run saved in {folder}" if reused else f"Saved the run to {folder}")
    print_remarks(runs[0])
    folders = shlex.join(map(str, wanted))  # with the untrained copy's
    endings.append(f"To see every relation and fact: forcedprobe report {folders} --out=report")
    print(Scorecard.of(*runs), "", *map(printable, endings), sep="\n")
    return 0

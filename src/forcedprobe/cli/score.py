"""`forcedprobe score`"""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from ..settings import Settings, add_measuring_options
from ..text.terminal import say, tell
from ..text.wording import remarks
from .options import RUNS, add_model_option, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_option(add)
    add("--out", type=user_path, metavar="DIR", help=f"the folder for the run (default: a folder in {RUNS}/)")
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

    settings, queries = Settings.from_options(arguments), queries_from(arguments)
    location = find_model(arguments.model)
    out = arguments.out or run_folder(RUNS, location.name, queries, settings)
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
    tell(*remarks(runs[0].record.warnings, runs[0].record.notes))
    folders = shlex.join(map(str, wanted))  # with the untrained copy's
    endings.append(f"To see every relation and fact: forcedprobe report {folders} --out=report")
    say(Scorecard.of(*runs), "", *endings)
    return 0

"""`forcedprobe measure`"""

import argparse

from ..settings import Settings, add_measuring_options
from ..text.terminal import say, tell
from ..text.wording import remarks
from .options import add_model_option, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser.add_argument)
    parser.add_argument("--out", required=True, type=user_path, metavar="DIR", help="the folder for the run")
    add_measuring_options(parser.add_argument)
    parser.add_argument("--untrained", action="store_true", help="the same architecture with random weights")


def main(arguments: argparse.Namespace) -> int:
    from ..data.readers import queries_from
    from ..storage.folders import require_replaceable

    settings, folder = Settings.from_options(arguments), arguments.out
    queries = queries_from(arguments)
    require_replaceable(folder)  # before the work, not after it
    from ..measuring.pipeline import measure_with

    run = measure_with(arguments.model, queries, settings)
    run.save(folder)
    tell(*remarks(run.record.warnings, run.record.notes))
    where = f"{run.record.hardware.device} in {run.record.precision}"
    say(f"Measured {len(run.queries)} queries on {run.label}, on {where}. Saved to {folder}")
    return 0

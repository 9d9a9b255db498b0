"""`forcedprobe transfer`"""

import argparse

from ..text.terminal import say
from .options import user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs=2,
        type=user_path,
        metavar="RUN",
        help="two saved runs of one model, on different queries",
    )
    add("--out", type=user_path, metavar="DIR", help="write the figures to DIR/transfer.json")


def main(arguments: argparse.Namespace) -> int:
    from ..claims.probe_transfer import free_file, probe_transfer

    if arguments.out:  # before the work, not after it
        free_file(arguments.out)
    result = probe_transfer(*arguments.runs)
    print(result)
    if arguments.out:
        say(f"Saved to {result.save(arguments.out)}")
    return 0

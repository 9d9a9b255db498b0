"""`forcedprobe audit`"""

import argparse

from ..settings import add_measuring_options, column_names
from .options import add_detector_options, add_server_options, load_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_detector_options(add)
    add("file", metavar="FILE", help="new questions, with any responses and grades")
    add_server_options(add, "judge")
    add_measuring_options(add, only=["column"])


def main(arguments: argparse.Namespace) -> int:
    from ..detection.auditing import audit

    detector = load_detector(arguments)
    options = {"judge": arguments.judge, "judge_model": arguments.judge_model}
    print(result := audit(detector, arguments.file, columns=column_names(arguments), **options))
    return {True: 0, False: 1, None: 2}[result.holds]

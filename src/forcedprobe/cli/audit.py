"""`forcedprobe audit`"""

import argparse

from ..settings import column_names
from .ask import add_detector_options, load_detector
from .detect import add_server_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_detector_options(parser)
    add_server_options(parser, "judge", "grades each sentence against its key or passage")
    parser.add_argument("file", metavar="FILE", help="new questions, with any responses and grades")
    parser.add_argument("--column", action="append", default=[], metavar="OURS=YOURS", help="as for `detect`")


def main(arguments: argparse.Namespace) -> int:
    from ..detection.auditing import audit

    detector = load_detector(arguments)
    options = {"judge": arguments.judge, "judge_model": arguments.judge_model}
    print(result := audit(detector, arguments.file, columns=column_names(arguments), **options))
    return {True: 0, False: 1, None: 2}[result.holds]

"""`forcedprobe ask`"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError
from ..settings import add_measuring_options
from ..text.terminal import printable

_SHARED = ("--device", "--max-memory", "--batch-tokens", "--trust-remote-code")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_shared(option: str, **details: Any) -> None:
        if option in _SHARED:
            parser.add_argument(option, **details)

    add = parser.add_argument
    add("detector", type=Path, metavar="DIR", help="a folder that `detect --out` wrote")
    add("questions", nargs="+", metavar="QUESTION", help="or - to read one a line from standard input")
    add("--check", action="append", metavar="ANSWER", help="score this answer instead; one for each question")
    add("--max-error", type=float, metavar="SHARE", help="set the threshold anew, for this share of errors")
    add("--json", action="store_true", help="print one JSON object a line")
    add("--model", help="the detector's model, if it has moved")
    add_measuring_options(add_shared)


def main(arguments: argparse.Namespace) -> int:
    from ..detection.detector import Detector

    questions = arguments.questions
    if questions == ["-"]:
        lines = sys.stdin.read().removeprefix("\ufeff").split("\n")
        if not (questions := [line.strip() for line in lines if line.strip()]):
            raise ForcedProbeError("Standard input holds no question.")
    options = ("model", "max_error", "device", "max_memory", "batch_tokens", "trust_remote_code")
    detector = Detector.load(arguments.detector, **{name: getattr(arguments, name) for name in options})
    answers = detector.check(questions, arguments.check) if arguments.check else detector.ask(questions)
    for row in answers.to_dict("records"):
        if arguments.json:
            print(json.dumps(row))
        else:
            verdict = "trusted" if row["trusted"] else "not trusted"
            print(printable(f"{verdict:<11}  {row['p_right']:4.0%}  {row['prompt']!r} -> {row['answer']!r}"))
    if detector.threshold is None:
        print(f"{detector.promise}.", file=sys.stderr)
    return 0

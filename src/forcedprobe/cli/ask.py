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
    add("--context", metavar="TEXT", help="a passage that the questions are about")
    add("--sentences", action="store_true", help="give each sentence's verdict")
    add("--max-error", type=float, metavar="SHARE", help="set the threshold anew, for this share of errors")
    add("--json", action="store_true", help="print one JSON object a line")
    add("--model", help="the detector's model, if it has moved")
    add_measuring_options(add_shared)


def main(arguments: argparse.Namespace) -> int:
    from ..detection.detector import Detector
    from ..detection.scoring.scorer import BELOW_THRESHOLD
    from ..detection.verdicts import answer_table, sentence_table

    questions = arguments.questions
    if questions == ["-"]:
        lines = sys.stdin.read().removeprefix("\ufeff").split("\n")
        if not (questions := [line.strip() for line in lines if line.strip()]):
            raise ForcedProbeError("Standard input holds no question.")
    options = ("model", "max_error", "device", "max_memory", "batch_tokens", "trust_remote_code")
    detector = Detector.load(arguments.detector, **{name: getattr(arguments, name) for name in options})
    found = detector.verdicts(questions, arguments.check, arguments.context)
    table = (
        sentence_table([each for own in found for each in own.sentences])
        if arguments.sentences
        else answer_table(found)
    )
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        if arguments.json:
            print(json.dumps(row))
            continue
        verdict, chance = (
            "trusted" if row["trusted"] else "not trusted",
            "" if row["p_right"] is None else f"{row['p_right']:.0%}",
        )
        text = repr(row["text"]) if arguments.sentences else f"{row['prompt']!r} -> {row['answer']!r}"
        is_only_low = row["reason"].startswith(BELOW_THRESHOLD) or not row["reason"]
        print(
            printable(f"{verdict:<11}  {chance:>4}  {text}" + ("" if is_only_low else f"  ({row['reason']})"))
        )
    if detector.threshold is None:
        print(f"{detector.promise}.", file=sys.stderr)
    return 0

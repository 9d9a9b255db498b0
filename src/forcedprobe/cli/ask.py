"""`forcedprobe ask`"""

import argparse
import json
import sys

from ..errors import ForcedProbeError
from ..text.terminal import say, tell
from .options import add_detector_options, load_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_detector_options(add)
    add("questions", nargs="+", metavar="QUESTION", help="or - to read one a line from standard input")
    add("--check", action="append", metavar="ANSWER", help="score this answer instead; one for each question")
    add("--context", metavar="TEXT", help="a passage that the questions are about")
    add("--sentences", action="store_true", help="give each sentence's verdict")
    add("--json", action="store_true", help="print one JSON object a line")


def main(arguments: argparse.Namespace) -> int:
    from ..detection.scoring.scorer import BELOW_THRESHOLD

    questions = arguments.questions
    if questions == ["-"]:
        lines = sys.stdin.read().removeprefix("\ufeff").split("\n")
        if not (questions := [line.strip() for line in lines if line.strip()]):
            raise ForcedProbeError("Standard input holds no question.")
    detector, by = load_detector(arguments), "sentence" if arguments.sentences else "answer"
    if arguments.check:
        table = detector.check(questions, arguments.check, arguments.context, by=by)
    else:
        table = detector.ask(questions, arguments.context, by=by)
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        verdict = "trusted" if row["trusted"] else "not trusted"
        chance = "" if row["p_right"] is None else f"{row['p_right']:.0%}"
        text = repr(row["text"]) if arguments.sentences else f"{row['prompt']!r} -> {row['answer']!r}"
        why = "" if row["trusted"] or row["reason"].startswith(BELOW_THRESHOLD) else f"  ({row['reason']})"
        say(json.dumps(row) if arguments.json else f"{verdict:<11}  {chance:>4}  {text}{why}")
    if detector.threshold is None:
        tell(f"{detector.promise}.")
    return 0

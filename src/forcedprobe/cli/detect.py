"""`forcedprobe detect`"""

import argparse
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError
from ..settings import MODEL_HELP, Settings, add_measuring_options, column_names
from ..storage.atomic import require_writable
from ..text.terminal import printable

_NOT_SHARED = ("--queries", "--chat", "--suffix", "--single-token", "--paper-literal", "--scorecard")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_shared(option: str, **details: Any) -> None:
        if option not in _NOT_SHARED:
            parser.add_argument(option, **details)

    add = parser.add_argument
    add("--model", required=True, action="append", help=MODEL_HELP)
    add(
        "--queries",
        action="append",
        metavar="FILE",
        help="questions with their answers, or queries; repeatable (default: the bundled 300)",
    )
    add(
        "--max-error",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="the share of trusted answers that may be wrong (default: 0.2)",
    )
    add("--out", type=Path, metavar="DIR", help="write the detector, detection.json and index.html to DIR")
    add("--answers", action="store_true", help="also print each answer with its mark")
    add("--prompt", metavar="TEXT", help="your own prompt, with {question} in it")
    add("--max-tokens", type=int, metavar="N", help="the longest answer (default: 16, or 64 with --prompt)")
    add("--chat", action="store_true", help="send the prompt as a user turn")
    add_measuring_options(add_shared)


def main(arguments: argparse.Namespace) -> int:
    from ..data.questions import read_questions
    from ..detection.detection import detect_with
    from ..detection.detector import FILE
    from ..detection.prompting import Template
    from ..report.publishing import DETECTION, PAGE, require_free

    if len(arguments.model) > 1:
        raise ForcedProbeError("`detect` takes one --model.")
    settings = Settings.from_options(arguments)
    template = Template.of(arguments.prompt, arguments.chat, arguments.max_tokens)
    sources = arguments.queries or [None]
    reading = read_questions(
        sources if len(sources) > 1 else sources[0], columns=column_names(arguments), twin=arguments.twin
    )
    if out := arguments.out and arguments.out.expanduser():  # before the work, not after it
        require_writable(out)
        require_free(out, [PAGE, DETECTION, FILE])

    detection = detect_with(arguments.model[0], reading, settings, template, arguments.max_error)
    if out:
        detection.save(out)
    if arguments.answers:
        for row in detection.answers.itertuples():
            # repr keeps a line break in the text from passing for a line of ours.
            print(printable(f"{row.mark:<5}  {row.prompt!r} -> {row.answer!r}  (known: {row.correct!r})"))
        print()
    print(detection)
    if out:
        print(printable(f"Report: {out / PAGE}"))
    if not detection.scores.empty:
        print(
            printable(
                f'Next: forcedprobe ask {out} "a question"' if out else "To keep the detector, add --out."
            )
        )
    return int(detection.scores.empty)

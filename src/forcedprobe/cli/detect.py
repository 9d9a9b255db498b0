"""`forcedprobe detect`"""

import argparse
from pathlib import Path
from typing import Any

from ..errors import ForcedProbeError
from ..settings import MODEL_HELP, Settings, add_measuring_options, column_names
from ..storage.atomic import require_writable
from ..text.terminal import printable

_NOT_SHARED = ("--queries", "--chat", "--suffix", "--single-token", "--paper-literal", "--scorecard")
_PROMPTING = ("prompt", "chat", "max_tokens", "replies", "system", "temperature", "seed")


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
    add("--answers", action="store_true", help="also print each answer with its grade")
    add(
        "--replies",
        action="store_true",
        help="let a chat model reply in its own way, and score each sentence",
    )
    add("--system", metavar="TEXT", help="the system prompt")
    add("--temperature", type=float, default=0, metavar="T", help="sample the answers (default: 0, greedy)")
    add("--seed", type=int, default=0, metavar="N", help="of the sampling (default: 0)")
    add("--samples", type=int, default=1, metavar="N", help="answers to each question, for queries.jsonl")
    add("--prompt", metavar="TEXT", help="your own prompt, with {question} in it")
    add(
        "--max-tokens",
        type=int,
        metavar="N",
        help="the longest answer (default: 16; 64 with --prompt; 256 with --replies)",
    )
    add("--chat", action="store_true", help="send the prompt as a user turn")
    add_server_options(parser, "upstream", "gives the replies, which implies --replies")
    add_server_options(parser, "judge", "grades each sentence against its key or passage")
    add_measuring_options(add_shared)


def add_server_options(parser: argparse.ArgumentParser, role: str, purpose: str) -> None:
    parser.add_argument(f"--{role}", metavar="URL", help=f"a server of OpenAI's protocol that {purpose}")
    parser.add_argument(f"--{role}-model", metavar="NAME", help="its name for the model, if it has several")


def main(arguments: argparse.Namespace) -> int:
    from ..data.questions import read_questions
    from ..detection import results, saved
    from ..detection.job import Endpoint, Plan, detect_with
    from ..report.publishing import PAGE, require_free

    if len(arguments.model) > 1:
        raise ForcedProbeError("`detect` takes one --model.")
    settings, sources = Settings.from_options(arguments), arguments.queries or [None]
    reading = read_questions(
        sources if len(sources) > 1 else sources[0],
        columns=column_names(arguments),
        twin=arguments.twin,
        ungraded=True,
    )
    options = {name: getattr(arguments, name) for name in _PROMPTING}
    upstream = Endpoint.of("upstream", arguments.upstream, arguments.upstream_model)
    judge = Endpoint.of("judge", arguments.judge, arguments.judge_model)
    plan = Plan.of(reading, arguments.max_error, arguments.samples, upstream, judge, **options)
    if out := arguments.out and arguments.out.expanduser():  # before the work, not after it
        require_writable(out)
        require_free(out, [PAGE, results.FILE, results.UNGRADED_FILE if plan.is_ungraded else saved.FILE])
        require_free(out, [results.QUERIES_FILE] * bool(plan.template.temperature))
    elif plan.is_ungraded:
        raise ForcedProbeError(
            "The file has no column of right answers or labels. Name one with --column=answers=YOURS, or add "
            "--out to get the model's answers, to grade yourself."
        )

    detection = detect_with(arguments.model[0], plan, settings)
    out = out and detection.save(out).parent
    if arguments.answers:
        for row in detection.answers.itertuples():
            # repr keeps a line break in the text from passing for a line of ours.
            print(printable(f"{row.mark:<5}  {row.prompt!r} -> {row.answer!r}  (known: {row.correct!r})"))
        print()
    print(detection)
    if out:
        print(printable(f"Report: {out / PAGE}"))
    if plan.is_ungraded:
        print(
            printable(
                f"Next: fill in the labels, and run this again with --queries={out / results.UNGRADED_FILE}"
            )
        )
    elif detection.fitted_detector:
        print(
            printable(
                f'Next: forcedprobe ask {out} "a question"' if out else "To keep the detector, add --out."
            )
        )
    return int(bool(detection.record.shortage))

"""`forcedprobe detect`"""

import argparse
from inspect import signature
from shlex import quote

from ..errors import ForcedProbeError
from ..settings import HOW_TO_LOAD, Settings, add_measuring_options, column_names
from ..text.terminal import say
from .options import add_model_option, add_server_options, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_option(add)
    add("--queries", action="append", metavar="FILE", help="questions; repeatable (default: the bundled 300)")
    limit = "the share of trusted answers that may be wrong (default: 0.2)"
    add("--max-error", type=float, default=0.2, metavar="SHARE", help=limit)
    add("--out", type=user_path, metavar="DIR", help="the folder for the detector and its report")
    add("--answers", action="store_true", help="also print each answer with its grade")
    add("--replies", action="store_true", help="let a chat model reply freely, and score each sentence")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--temperature", type=float, default=0, metavar="T", help="sample the answers (default: 0, greedy)")
    add("--seed", type=int, default=0, metavar="N", help="of the sampling (default: 0)")
    add("--samples", type=int, default=1, metavar="N", help="answers to each question, for queries.jsonl")
    add("--prompt", metavar="TEXT", help="your own prompt, with {question} in it")
    longest = "the longest answer (default: 16; 64 with --prompt; 256 with --replies)"
    add("--max-tokens", type=int, metavar="N", help=longest)
    add_server_options(add, "upstream")
    add_server_options(add, "judge")
    add_measuring_options(add, only=("column", "twin", "chat", "dtype", *HOW_TO_LOAD))


def main(arguments: argparse.Namespace) -> int:
    from ..data.questions import read_questions
    from ..detection.job import detect_with
    from ..detection.plan import DetectionPlan
    from ..detection.prompting import Template
    from ..detection.remote import Endpoint
    from ..detection.results import FILE, QUERIES_FILE, UNGRADED_FILE
    from ..detection.saved import DETECTOR_FILE
    from ..report.publishing import PAGE, require_free

    settings, out = Settings.from_options(arguments), arguments.out
    columns = column_names(arguments)
    reading = read_questions(arguments.queries, columns=columns, twin=arguments.twin)
    upstream = Endpoint.of("upstream", arguments.upstream, arguments.upstream_model)
    judge = Endpoint.of("judge", arguments.judge, arguments.judge_model)
    prompting = {name: getattr(arguments, name) for name in signature(Template.of).parameters}
    plan = DetectionPlan(reading, arguments.max_error, arguments.samples, upstream, judge, **prompting)
    if out:  # before the work, not after it
        files = [PAGE, FILE, UNGRADED_FILE if plan.is_ungraded else DETECTOR_FILE]
        require_free(out, [*files, QUERIES_FILE] if plan.template.temperature else files)
    elif plan.is_ungraded:
        raise ForcedProbeError(
            "The file has no column of right answers or labels. Name one with --column=answers=YOURS, or add "
            "--out to get the model's answers, to grade yourself."
        )
    detection = detect_with(arguments.model, plan, settings)
    out = out and detection.save(out).parent
    for row in detection.answers.itertuples() if arguments.answers else ():
        # repr keeps a line break in the text from passing for a line of ours.
        say(f"{row.mark:<5}  {row.prompt!r} -> {row.answer!r}  (known: {row.correct!r})")
    say(detection)
    if out:
        say(f"Report: {out / PAGE}")
    if plan.is_ungraded:
        say(f"Next: fill in the labels, and run this again with --queries={quote(str(out / UNGRADED_FILE))}")
    elif detection.fitted_detector:
        say(
            f'Next: forcedprobe ask {quote(str(out))} "a question"'
            if out
            else "To keep the detector, add --out."
        )
    return int(bool(detection.record.unscored))

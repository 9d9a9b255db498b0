"""`forcedprobe queries`: how a query file is understood, and what is wrong with it."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from ..data.audit import STOPS_A_RUN, audit_queries, audit_tokens
from ..data.query import as_json_lines, counted
from ..data.readers import QueryReading, read_source
from ..data.twins import twin_pairs
from ..errors import some_of
from ..settings import MODEL_HELP, Settings, add_measuring_options, column_names
from ..text.terminal import printable

CASES_SHOWN = 10
QUERIES_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="as --queries takes it (default: the bundled 300)")
    add("--model", help=f"also check the tokens, loading no weights: {MODEL_HELP}")
    add("--jsonl", action="store_true", help="print the queries to save; findings go to standard error")
    add("--all", action="store_true", help=f"list every case of a warning, not the first {CASES_SHOWN}")
    add_measuring_options(add, only=("column", "twin", "suffix", "chat", "single_token", "trust_remote_code"))


def main(arguments: argparse.Namespace) -> int:
    reading = read_source(arguments.file, columns=column_names(arguments), twin=arguments.twin)
    findings = reading.table.notes | audit_queries(reading.queries)
    summary = list(_summary(reading))
    queries, suffix = reading.queries, arguments.suffix
    if arguments.model is None:
        summary.append("Tokens were not checked: add --model=M.")
        seen = [
            (query.id, f"{query.prompt} {query.correct}{suffix}", f"{query.prompt} {query.incorrect}{suffix}")
            for query in queries[:QUERIES_SHOWN]
        ]
    else:
        from ..model.checkpoint import open_checkpoint

        settings = Settings.from_options(arguments)
        checkpoint = open_checkpoint(arguments.model, settings)
        fitting, more = audit_tokens(queries, checkpoint.tokenizer, settings, checkpoint.context_length)
        findings |= more
        decode = checkpoint.tokenizer.decode
        seen = [
            (encoding.query.id, decode(encoding.correct), decode(encoding.incorrect))
            for encoding in fitting[:QUERIES_SHOWN]
        ]
        short = sum(encoding.answer_lengths == (1, 1) for encoding in fitting)
        summary.append(
            f"{arguments.model}: {len(fitting)} of {len(queries)} can be measured, "
            f"{short} of them with answers of one token each"
        )

    lines = [
        line for title in findings for line in _described(title, findings[title], every_case=arguments.all)
    ]
    if arguments.jsonl:
        sys.stdout.write(as_json_lines(reading.queries))
        stream = sys.stderr
    else:
        lines, stream = [*summary, *_shown(seen), *(lines or ["", "No findings."])], sys.stdout
    for line in lines:
        # A line break in the user's text must not pass for a line of ours.
        print(printable(line).replace("\n", "\\n"), file=stream)
    return int(STOPS_A_RUN in findings)


def _summary(reading: QueryReading) -> Iterator[str]:
    queries, table = reading.queries, reading.table
    yield f"{table.name}: {counted(queries)}, from {sum(len(part.rows) for part in table.parts)} rows"
    yield f"Shape: read as {'; '.join(dict.fromkeys(map(str, reading.shapes)))}"
    if pairs := sum(1 for _ in twin_pairs(queries)):
        yield f"Pairs of twins: {pairs}"
    for title, field in (("Categories", "category"), ("Domains", "domain")):
        counts = Counter(label for query in queries if (label := getattr(query, field)))
        listed = some_of([f"{label} {count}" for label, count in counts.most_common()], 20)
        yield f"{title}: {listed or 'none'}"
    names = {name: None for part in table.parts for name in part.names if name}
    if unread := [name for name in names if not any(shape.reads(name) for shape in reading.shapes)]:
        yield f"Columns not read: {some_of(unread, 20)}"


def _shown(seen: Sequence[tuple[str, ...]]) -> Iterator[str]:
    yield from ("", "The first queries, as the model sees them:") if seen else ()
    for name, *texts in seen:
        for lead, text in zip((f"{name} right", f"{name} wrong"), texts, strict=True):
            yield f"  {lead}: {text if len(text) <= 400 else f'{text[:100]} [...] {text[-290:]}'}"


def _described(title: str, cases: list[str], *, every_case: bool) -> Iterator[str]:
    shown = cases if every_case else cases[:CASES_SHOWN]
    yield ""
    yield f"{'error' if title == STOPS_A_RUN else 'warning'}: {title} ({len(cases)})"
    yield from (f"  {case}" for case in shown)
    if len(shown) < len(cases):
        yield f"  and {len(cases) - len(shown)} more; --all lists them"

"""`forcedprobe queries`: how a query file is understood, and what is wrong with it."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import some_of
from ..settings import MODEL_HELP, Settings, add_column_option, add_text_options, column_names
from ..text.terminal import printable

if TYPE_CHECKING:
    from ..data.audit import AuditFinding
    from ..data.readers import QueryReading

CASES_SHOWN = 10
QUERIES_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="a file, folder, Hub dataset or bundled:NAME (default: the bundled 300)",
    )
    add("--model", help=f"also check the tokens, loading no weights: {MODEL_HELP}")
    add(
        "--jsonl",
        action="store_true",
        help="print the queries as JSON Lines, to save; findings go to standard error",
    )
    add("--all", action="store_true", help=f"list every case of a warning, not the first {CASES_SHOWN}")
    add_column_option(add)
    add_text_options(add)


def main(arguments: argparse.Namespace) -> int:
    from ..data.audit import AuditFinding, audit_queries, audit_tokens
    from ..data.readers import read_source

    reading = read_source(arguments.file, columns=column_names(arguments), twin=arguments.twin)
    findings = [AuditFinding(title, cases) for title, cases in reading.table.notes.items()]
    findings += audit_queries(reading.queries)
    summary = list(_summary(reading))
    suffix = arguments.suffix
    seen = [
        (query.id, f"{query.prompt} {query.correct}{suffix}", f"{query.prompt} {query.incorrect}{suffix}")
        for query in reading.queries[:QUERIES_SHOWN]
    ]
    if arguments.model is None:
        summary.append("Tokens were not checked: add --model=M.")
    else:
        from ..model.checkpoint import open_checkpoint

        settings = Settings.from_options(arguments)
        checkpoint = open_checkpoint(arguments.model, settings)
        fitting, more = audit_tokens(
            reading.queries, checkpoint.tokenizer, settings, checkpoint.context_length
        )
        findings += more
        decode = checkpoint.tokenizer.decode
        seen = [
            (encoding.query.id, decode(encoding.correct), decode(encoding.incorrect))
            for encoding in fitting[:QUERIES_SHOWN]
        ]
        short = sum(encoding.answer_lengths == (1, 1) for encoding in fitting)
        summary.append(
            f"{arguments.model}: {len(fitting)} of {len(reading.queries)} can be measured, "
            f"{short} of them with answers of one token each"
        )

    lines = [line for finding in findings for line in _described(finding, every_case=arguments.all)]
    if arguments.jsonl:
        # ASCII escapes keep the text exact, inert in a terminal, and the same in every locale.
        sys.stdout.writelines(json.dumps(query.as_row()) + "\n" for query in reading.queries)
        stream = sys.stderr
    else:
        lines, stream = [*summary, *_shown(seen), *(lines or ["", "No findings."])], sys.stdout
    for line in lines:
        # A line break in the user's text must not pass for a line of ours.
        print(printable(line).replace("\n", "\\n"), file=stream)
    return int(any(finding.stops_a_run for finding in findings))


def _summary(reading: "QueryReading") -> Iterator[str]:
    from ..data.query import counted
    from ..data.table import LEFT_OUT
    from ..data.twins import twin_pairs

    queries, table = reading.queries, reading.table
    yield f"{table.name}: {counted(queries)}"
    yield f"Shape: read as {'; '.join(dict.fromkeys(map(str, reading.shapes)))}"
    left_out = sum(len(cases) for title, cases in table.notes.items() if title.startswith(LEFT_OUT))
    yield f"Rows: {len(table.rows)}, of which {left_out or 'none'} left out"
    if pairs := sum(1 for _ in twin_pairs(queries)):
        yield f"Pairs of twins: {pairs}"
    for title, field in (("Categories", "category"), ("Domains", "domain")):
        counts = Counter(label for query in queries if (label := getattr(query, field)))
        listed = some_of([f"{label} {count}" for label, count in counts.most_common()], 20)
        yield f"{title}: {listed or 'none'}"
    keyworded = sum(bool(query.deep_keywords and query.surface_keywords) for query in queries)
    yield f"Queries with both deep and surface keywords: {keyworded}"
    names = {name: None for names in table.names_by_file.values() for name in names if name}
    if unread := [name for name in names if not any(shape.reads(name) for shape in reading.shapes)]:
        yield f"Columns not read: {some_of(unread, 20)}"


def _shown(seen: Sequence[tuple[str, ...]]) -> Iterator[str]:
    yield from ("", "The first queries, as the model sees them:") if seen else ()
    for name, *texts in seen:
        for lead, text in zip((f"{name} right", f"{name} wrong"), texts, strict=True):
            yield f"  {lead}: {text if len(text) <= 400 else f'{text[:100]} [...] {text[-290:]}'}"


def _described(finding: "AuditFinding", *, every_case: bool) -> Iterator[str]:
    shown = finding.cases if every_case or finding.stops_a_run else finding.cases[:CASES_SHOWN]
    yield ""
    yield f"{'error' if finding.stops_a_run else 'warning'}: {finding.title} ({len(finding.cases)})"
    yield from (f"  {case}" for case in shown)
    if len(shown) < len(finding.cases):
        yield f"  and {len(finding.cases) - len(shown)} more; --all lists them"

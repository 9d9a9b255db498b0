"""Measure six models and their twins, and rewrite the figures and the table of reports/README.md."""

import argparse
import json
import random
import re
from collections.abc import Sequence
from pathlib import Path

from table import rows

import forcedprobe
from forcedprobe.cli import main as command
from forcedprobe.data.categories import SCORECARD_ONLY
from forcedprobe.report.figures import charts_of
from forcedprobe.report.report import write_report
from forcedprobe.report.views import views_of

HERE = Path(__file__).resolve().parent
STATEMENT_GROUPS = 40  # of each relation


def paper_queries() -> list[forcedprobe.Query]:
    """The claims leave out the rest, so there is no need to measure them with a suffix."""
    return [
        each for each in forcedprobe.load_queries("bundled:everyday") if each.category not in SCORECARD_ONLY
    ]


def statement_queries(folder: Path) -> list[forcedprobe.Query]:
    queries, chosen = forcedprobe.load_queries(folder, twin=True), set()
    for relation in sorted({each.domain for each in queries}):
        groups = sorted({each.group for each in queries if each.domain == relation})
        chosen.update(random.Random(0).sample(groups, min(STATEMENT_GROUPS, len(groups))))
    return [each for each in queries if each.group in chosen]


def sweep(out: Path, models: Sequence[str], queries: Sequence[forcedprobe.Query], *options: str) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (file := out / "queries.jsonl").write_text(
        "".join(json.dumps(each.as_row()) + "\n" for each in queries), "utf-8"
    )
    if command(
        ["sweep", *(f"--model={each}" for each in models), f"--queries={file}", f"--out={out}", *options]
    ):
        raise SystemExit(f"The sweep in {out} failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("statements", type=Path, help="a folder with cities.csv, neg_cities.csv and the like")
    parser.add_argument(
        "--out", type=Path, default=HERE.parent / "findings-runs", help="for runs and reports"
    )
    parser.add_argument("--model", action="append", help="default: small and smollm2-1.7b")
    parser.add_argument("--saved", action="store_true", help="use the runs in --out as they are")
    options = parser.parse_args()
    folders = [options.out / name for name in ("answer", "stop", "statements")]
    if not options.saved:
        models = options.model or ["small", "smollm2-1.7b"]
        sweep(folders[0], models, forcedprobe.load_queries("bundled:everyday"), "--scorecard", "--controls")
        sweep(folders[1], models, paper_queries(), "--suffix=.", "--controls")
        sweep(folders[2], models, statement_queries(options.statements), "--scorecard")
    answer, stop, statements = map(forcedprobe.judge, folders)
    for verdicts, folder in zip((answer, stop, statements), folders, strict=True) if options.saved else ():
        write_report(verdicts, folder)

    for verdicts, name, file in ((answer, "scores-by-size", "scores"), (stop, "beside-the-paper", "curves")):
        (chart,) = (chart for chart in charts_of(views_of(verdicts)) if chart.name == name)
        chart.figure().savefig(HERE / f"{file}.png", dpi=130)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows(answer, stop, statements))
    page = HERE.parent / "README.md"
    page.write_text(
        re.sub(
            r"(?<=<!-- table -->\n).*?(?=<!-- end -->)",
            lambda _: table,
            page.read_text("utf-8"),
            flags=re.DOTALL,
        ),
        "utf-8",
    )


if __name__ == "__main__":
    main()

"""`forcedprobe compare`"""

import argparse
from functools import cache
from pathlib import Path

from ..errors import ForcedProbeError
from ..regression.rule import Rule, add_gate_options, sets_how_to_measure
from ..settings import Settings, add_measuring_options
from .options import RUNS, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, metavar=name.upper(), help="a model, a saved run or a baseline file")
    add_gate_options(parser.add_argument)
    parser.add_argument(
        "--csv", type=user_path, metavar="FILE", help="write the facts lost and gained to FILE"
    )
    measuring = parser.add_argument_group(f"for a model, whose run is kept in {RUNS}/")
    add_measuring_options(measuring.add_argument)
    parser.set_defaults(scorecard=True)


def main(arguments: argparse.Namespace) -> int:
    from ..data.readers import queries_from
    from ..measuring.reuse import ensure_run
    from ..regression.comparison import compare_with
    from ..report.tables import as_csv
    from ..storage import atomic

    settings, queries = Settings.from_options(arguments), cache(lambda: queries_from(arguments))
    rule = Rule(arguments.fail_on, arguments.tolerance, arguments.margin)
    if csv := arguments.csv:
        _require_replaceable(csv)
    comparison = compare_with(
        [arguments.old, arguments.new],
        rule,
        lambda model: ensure_run(RUNS, model, queries(), settings)[0],
        has_options=sets_how_to_measure(arguments),
    )
    if csv:
        atomic.write_bytes(csv, as_csv(comparison.facts))
    print(comparison)
    return int(comparison.changed)


def _require_replaceable(csv: Path) -> None:
    """A slip of the hand must not replace the user's queries."""
    if csv.exists():
        with csv.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline().replace('"', "")
        if header and not header.startswith("change,kind,id,"):
            raise ForcedProbeError(f"{csv} is not a list of facts from `compare`. Give --csv another name.")

"""`forcedprobe compare`"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ForcedProbeError
from ..gating import add_gate_options
from ..judging.wording import aligned, located, number
from ..storage.baselines import Baseline, Row, cell_of, load_baseline
from ..storage.folders import INFO_FILE
from ..terminal import printable
from .test import judge_runs

if TYPE_CHECKING:
    from ..judging.sample import Sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, type=Path, metavar=name.upper(), help="a saved run, or a baseline file")
    add_gate_options(parser.add_argument)


def main(arguments: argparse.Namespace) -> int:
    from ..baselines import recording as regression
    from ..baselines.drift import layers_of
    from ..baselines.pairing import shared_queries

    paths = [path.expanduser() for path in (arguments.old, arguments.new)]
    paths = [path.parent if path.name == INFO_FILE else path for path in paths]
    first, second = map(_open, paths)
    domains = next((each.domains for each in (first, second) if isinstance(each, Baseline)), [])
    paired = (
        None if isinstance(first, Baseline) or isinstance(second, Baseline) else shared_queries(first, second)
    )
    old, new = (
        each if isinstance(each, Baseline) else regression.baseline_of(each.where(domains=domains), domains)
        for each in paired or (first, second)
    )
    same_queries = (old.queries, old.domains) == (new.queries, new.domains)
    if not same_queries and (not paired or arguments.fail_on == "verdict"):
        raise ForcedProbeError(
            "The two differ in their queries or domains, so their verdicts cannot be compared."
        )

    lines = [f"{old.model} → {new.model}. {regression.other_differences(old, new)}"]
    if paired and layers_of(old) == layers_of(new):
        lines += _paired_table(*paired)
    curves = regression.curve_changes(old, new, arguments.tolerance)
    lines += [
        f"{len(curves)} curves drifted:" if curves else "No curve drifted.",
        *(f"  {each}" for each in curves),
    ]
    firm = False
    if not same_queries:
        lines.append("The sets of queries differ, so verdicts are not compared.")
    elif arguments.fail_on != "drift":
        old, new = (_judged(each, path) for each, path in zip((old, new), paths, strict=True))
        changed = regression.changed_verdicts(old, new)
        firm = any(not before["borderline"] for before, _ in changed)
        if not (compared := sum(old.verdict(cell_of(row)) is not None for row in new.verdicts)):
            raise ForcedProbeError("The two have no verdict in common. Use --fail-on=drift for their curves.")
        lines.append(f"{len(changed)} of {compared} verdicts changed{':' if changed else '.'}")
        for before, after in changed:
            lines.append(
                f"  {regression.verdict_change(before, after)}" + " (borderline)" * before["borderline"]
            )
    print(printable("\n".join(lines)))
    return int(firm or (bool(curves) and arguments.fail_on != "verdict"))


def _open(path: Path) -> "Baseline | Sample":
    from ..judging.sample import Sample
    from ..storage.run import load

    return load_baseline(path) if path.is_file() else Sample.of(load(path))


def _paired_table(old: "Sample", new: "Sample") -> Iterator[str]:
    from ..baselines.pairing import paired_changes

    sizes = f"of {len(old.rows)} and {len(new.rows)}"
    yield f"Paired on {len(old)} queries, {sizes}:"
    rows = [["curve", "largest mean change [95%]", "largest change in one query"]]
    for each in paired_changes(old, new):
        rows.append(
            [
                each.mean.figure,
                located(each.mean.as_row()),
                f"{number(each.by)} ({each.query})" if each.by else "",
            ]
        )
    yield from (f"  {line}" for line in aligned(rows))


def _judged(baseline: Baseline, path: Path) -> Baseline:
    """A saved run holds no verdicts, so the suite gives them."""
    if path.is_file():
        return baseline
    with tempfile.TemporaryDirectory() as scratch:
        status = judge_runs([path], Path(scratch), domains=baseline.domains, quietly=True)
        if status or not (file := Path(scratch) / "verdicts.json").exists():
            raise ForcedProbeError(f"{path} could not be judged: `forcedprobe test --run=DIR` says why.")
        entries = json.loads(file.read_text("utf-8"))
    return replace(baseline, verdicts=[row for entry in entries for row in _verdicts_in(entry)])


def _verdicts_in(entry: Row) -> Iterator[Row]:
    yield entry | {"control": None}
    for control in entry["controls"]:
        headline = control["parts"][0] if control["parts"] else {}
        cell = {"claim": entry["claim"], "category": entry["category"], "control": control["control"]}
        yield headline | cell | {"holds": control["survives"], "borderline": control["borderline"]}

"""False alarms, coverage and power of the suite's own tests. Run this file for the tables in docs/."""

import argparse
from collections import Counter
from unittest.mock import patch

import scenarios
from planted import BUNDLED, CLAIMS

from forcedprobe.claims.suite import paper_suite
from forcedprobe.errors import Undecided
from forcedprobe.text.wording import aligned

SIZES = {300: BUNDLED, 100: {"DC": 30, "CTRL": 11, "NEU": 9}, 50: {"DC": 15, "CTRL": 5, "NEU": 5}}
PERMUTATIONS = 199  # a fifth of the work, and as exact


def evidence_of(test, sample, copy):
    """In the claim's first category. None if it is undecided for want of queries."""
    name, _, title = test.partition(": ")
    claim = CLAIMS[name]
    category = claim.categories[0] if claim.categories else None
    try:
        if not claim.spans_models:
            sample, copy = sample.where(category), copy and copy.where(category)
        if not title:
            return claim.judge(sample)
        (control,) = (c for c in paper_suite().controls if c.title == title and c.covers(claim, category))
        return control.judge(claim, sample, copy)
    except Undecided:
        return None


def rates(scenario, runs, **design):
    """The share of runs in which each test held. Flat runs add "covers" and "per query" for each claim."""
    counts = Counter()
    with patch("forcedprobe.stats.ridge.PERMUTATIONS", PERMUTATIONS):
        for seed in range(runs):
            sample, copy = scenario.samples(seed, **design)
            for test in scenario.tests:
                evidence = evidence_of(test, sample, copy)
                counts[test] += bool(evidence)
                if scenario is scenarios.FLAT and test in CLAIMS and evidence is not None:
                    counts.update(_coverage_and_papers_test(test, evidence))
    return {test: count / runs for test, count in counts.items()}


def _coverage_and_papers_test(claim, evidence):
    found = {}
    if claim in scenarios.TRUE_WHEN_FLAT:
        low, high = evidence.parts[0].interval
        found[f"{claim} covers"] = int(low <= scenarios.TRUE_WHEN_FLAT[claim] <= high)
    if papers := [part.paper_p for part in evidence.parts if part.paper_p is not None]:
        found[f"{claim} per query"] = int(max(papers) < 0.05)
    return found


def show(named_scenarios, runs, designs):
    for title, scenario in named_scenarios.items():
        columns = [rates(scenario, runs, **design) for design in designs.values()]
        rows = [[test, *(f"{100 * column.get(test, 0):.1f}" for column in columns)] for test in columns[0]]
        print(f"\n{title}: % of {runs} runs", *aligned([["", *designs], *rows]), sep="\n", flush=True)


if __name__ == "__main__":
    pairings = {"twins": {}, "unrelated": {"twins": False}}
    tables = {
        "flat": ({"flat": scenarios.FLAT}, 150, pairings),
        "bounds": (scenarios.AT_A_BOUND, 100, pairings),
        "half-true": (scenarios.HALF_TRUE, 60, pairings),
        "indifferent": (scenarios.INDIFFERENT, 5, pairings),
        "lingering": ({"lingering": scenarios.INDIFFERENT["a lingering preference"]}, 100, pairings),
        "power": (scenarios.TRUE, 20, {str(size): {"pairs": pairs} for size, pairs in SIZES.items()}),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=tables, help="only this one")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    options = parser.parse_args()
    for name in [options.table] if options.table else tables:
        named_scenarios, runs, designs = tables[name]
        show(named_scenarios, max(1, round(runs * options.scale)), designs)

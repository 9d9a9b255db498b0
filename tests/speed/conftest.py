"""Benchmarks, which run only when their files are named. They print ratios, and assert no time."""

from collections import defaultdict
from pathlib import Path

import pytest

import forcedprobe

FIGURES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    add = parser.getgroup("speed benchmarks").addoption
    add(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="time every Nth group of queries, or layer of probes",
    )
    add("--rounds", type=int, default=1, metavar="N", help="time each method N times, and report the best")
    add("--speed-model", default="smollm2-135m", metavar="MODEL", help="for the scorecard and the command")
    add("--mistral-layers", type=int, default=32, metavar="N", help="the depth of the streamed checkpoint")
    add("--checkpoints", type=Path, metavar="DIR", help="keep the random checkpoints here, and reuse them")


@pytest.fixture(scope="session")
def thinned(pytestconfig):
    """Gives every Nth group of a source's queries."""

    def load(source):
        queries = forcedprobe.load_queries(source)
        groups = set(sorted({query.group for query in queries})[:: pytestconfig.option.every])
        return [query for query in queries if query.group in groups]

    return load


@pytest.fixture(scope="session")
def speed_queries(thinned):
    return thinned(None)


@pytest.fixture
def timed(benchmark, pytestconfig):
    """Gives a function's result, and its seconds."""

    def run(function):
        result = benchmark.pedantic(function, rounds=pytestconfig.option.rounds)
        return result, benchmark.stats.stats.min

    return run


@pytest.fixture(scope="session")
def show(pytestconfig):
    """Adds a row to one of the tables that end the run."""
    tables = pytestconfig.stash.setdefault(FIGURES, defaultdict(dict))
    return lambda table, row, cells: tables[table].update({row: cells})


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    for title, rows in config.stash.get(FIGURES, {}).items():
        import pandas as pd

        terminalreporter.section(title)
        table = pd.DataFrame.from_dict(rows, orient="index")
        terminalreporter.line(table.to_string(float_format="{:.2f}".format, na_rep=""))

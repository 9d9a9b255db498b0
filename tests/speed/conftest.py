"""Benchmarks, which run only when their files are named. They print ratios, and assert no time.

On a busy machine, set OMP_NUM_THREADS=1 and read the CPU times: threads that wait for each other spin.
"""

import os
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import forcedprobe
from forcedprobe.model.lookup import find_model

FIGURES = pytest.StashKey[dict]()
CLOCKS = ("cpu", "wall")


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
    add("--speed-model", default="smollm2-135m", metavar="MODEL", help="one that is laid out as Llama is")
    add("--earlier", default="d5bf631", metavar="COMMIT", help="what the whole commands are set beside")
    add("--mistral-layers", type=int, default=32, metavar="N", help="the depth of the streamed checkpoint")
    add("--checkpoints", type=Path, metavar="DIR", help="keep the random checkpoints here, and reuse them")


@pytest.fixture(scope="session")
def speed_queries(pytestconfig):
    """Every Nth group of the default queries."""
    queries = forcedprobe.load_queries()
    groups = set(sorted({query.group for query in queries})[:: pytestconfig.option.every])
    return [query for query in queries if query.group in groups]


@pytest.fixture(scope="session")
def speed_model(pytestconfig):
    return pytestconfig.option.speed_model


@pytest.fixture(scope="session")
def wide_model(speed_model):
    """For the other tools, which hold their weights in float32 and so spend no time on widening them."""
    from transformers import AutoModelForCausalLM

    folder = find_model(speed_model).pretrained
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32", attn_implementation="eager")
    return model.requires_grad_(False)


class Timed(NamedTuple):
    result: Any
    cpu: float  # seconds, of this process and of those that it waited for
    wall: float

    def times(self, factor):
        return Timed(self.result, factor * self.cpu, factor * self.wall)


def timed(method):
    cpu, wall = sum(os.times()[:4]), time.perf_counter()
    result = method()
    return Timed(result, sum(os.times()[:4]) - cpu, time.perf_counter() - wall)


@pytest.fixture(scope="session")
def race(pytestconfig):
    """Times methods by turns, so that a change in the machine's load falls on all. Gives each one's best."""

    def run(methods):
        rounds = range(pytestconfig.option.rounds)
        turns = [{name: timed(method) for name, method in methods.items()} for _ in rounds]
        return {
            name: Timed(last.result, *(min(getattr(turn[name], clock) for turn in turns) for clock in CLOCKS))
            for name, last in turns[-1].items()
        }

    return run


@pytest.fixture(scope="session")
def show_ratios(show):
    """A table of times, each also as a multiple of those named in `bases`."""

    def add(table, times, *bases):
        for name, own in times.items():
            cells = {f"{clock} s": getattr(own, clock) for clock in CLOCKS}
            for base in bases:
                for clock in CLOCKS:
                    cells[f"× {base} ({clock})"] = getattr(own, clock) / getattr(times[base], clock)
            show(table, name, cells)

    return add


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

"""Benchmarks on pytest-benchmark. They run only when their files are named, and assert no time.

A test times one method, once, with the fixture `timed`. Those of one group make a table of ratios:

    @pytest.mark.parametrize("method", ["ask", "generate"])
    def test_ask(timed, methods, method):
        answers = timed(methods[method], "128 questions", method, against=["generate"])
        assert answers == ...  # a method that gives a wrong result has no speed

Prepare and warm up before the call, or in `setup=`. `show` adds a figure that is no time, such as memory.
`--benchmark-only`, `--benchmark-save=NAME` and `--benchmark-compare` work as usual. On a busy machine, set
OMP_NUM_THREADS=1 and pass `--benchmark-timer=clocks.cpu`. No fixture of ours may be named `benchmark`.
"""

from collections import defaultdict
from pathlib import Path

import pytest

import forcedprobe
from forcedprobe.model.lookup import find_model

FIGURES = pytest.StashKey[dict]()
BASES = pytest.StashKey[dict]()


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


@pytest.fixture
def timed(benchmark, show, pytestconfig):
    """Times `method` as the row `name` of `group`, and gives its result.

    The row also shows its ratio to each row named in `against`. `setup` runs untimed before each round. If
    `method` does only a part of the work, `scale` is how many such parts the whole has.
    """

    def run(method, group, name, *, against=(), setup=None, scale=1):
        benchmark.group = group
        result = benchmark.pedantic(method, setup=setup, rounds=pytestconfig.option.rounds)
        if benchmark.enabled:
            show(group, name, {"seconds": scale * benchmark.stats["min"]})
            pytestconfig.stash.setdefault(BASES, defaultdict(dict))[group].update(dict.fromkeys(against))
        return result

    return run


@pytest.fixture
def show(benchmark, pytestconfig):
    """Adds cells to a row of one of the tables that end the run, and saves them with the benchmark."""

    def add(group, name, cells):
        pytestconfig.stash.setdefault(FIGURES, defaultdict(dict))[group].setdefault(name, {}).update(cells)
        benchmark.extra_info.update(cells)

    return add


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    for group, rows in config.stash.get(FIGURES, {}).items():
        import pandas as pd

        table = pd.DataFrame.from_dict(rows, orient="index")
        for base in config.stash.get(BASES, {}).get(group, ()):
            if base in rows:  # unless it was deselected
                table[f"× {base}"] = table["seconds"] / rows[base]["seconds"]
        terminalreporter.section(group)
        terminalreporter.line(table.to_string(float_format="{:.2f}".format, na_rep=""))

"""Each command and its Python call, on a small input and on one ten times as large.

The model is tiny, so these times are of our own work and of starting Python. A ratio above ten is a fault.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import pytest

import forcedprobe

MODEL, OTHER_MODEL = "tiny-llama", "tiny-mistral"
SIZES = {"small": 1, "large": 10}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@dataclass
class Input:
    """A tenth of bundled:everyday, in whole groups, times `size`. Commands run in its `folder`."""

    size: int
    folder: Path

    @cached_property
    def queries(self):
        everyday = forcedprobe.load_queries("bundled:everyday")
        groups = set(sorted({query.group for query in everyday})[:: 10 // self.size])
        return self.write([query.as_row() for query in everyday if query.group in groups], "queries.jsonl")

    @cached_property
    def runs(self):
        cards = {name: forcedprobe.score(name, self.queries, device="cpu") for name in (MODEL, OTHER_MODEL)}
        return [card.run.save(self.folder / "runs" / name) for name, card in cards.items()]

    @cached_property
    def second_run(self):
        """Of the first model, on other queries."""
        queries = forcedprobe.load_queries()[: 30 * self.size]
        return forcedprobe.measure(MODEL, queries, device="cpu").save(self.folder / "second")

    def rows(self, suffix):
        """For the readers, which are quick: 2,000 queries times `size`."""
        bundled = forcedprobe.load_queries()
        rows = [
            {"prompt": f"{n}. {query.prompt}", "correct": query.correct, "incorrect": query.incorrect}
            for n in range(2000 * self.size)
            for query in [bundled[n % len(bundled)]]
        ]
        return self.write(rows, f"rows.{suffix}")

    def write(self, rows, name):
        file = self.folder / name
        if file.suffix == ".jsonl":
            file.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
        else:
            getattr(pd.DataFrame(rows), f"to_{file.suffix[1:]}")(file, index=False)
        return file


@pytest.fixture(scope="module", params=SIZES)
def given(request, tmp_path_factory):
    return Input(SIZES[request.param], tmp_path_factory.mktemp(request.param))


@pytest.fixture
def race(timed, given):
    size = next(name for name, size in SIZES.items() if size == given.size)
    return lambda group, method, **options: timed(method, group, size, against=["small"], **options)


@pytest.fixture(scope="module", autouse=True)
def compiled_libraries(tmp_path_factory):
    """Where Python may not keep bytecode, each start would spend most of its time on compiling torch."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        command("test", f"--model={MODEL}", folder=tmp_path_factory.mktemp("warm-up"))
        yield


def command(*arguments, folder=None, statuses=(0,)):
    line = [sys.executable, "-m", "forcedprobe", *map(str, arguments)]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    assert done.returncode in statuses, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["pass", "import forcedprobe", "forcedprobe --help", "import torch"])
def test_start_up(timed, name):
    arguments = ["-m", *name.split()] if "--" in name else ["-c", name]
    timed(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True),
        "start-up",
        name,
    )


@pytest.mark.parametrize("name", ["test", "score", "locate", "measure", "sweep"])
def test_command_on_a_model(race, given, name):
    out = given.folder / name
    options = {"test": [f"--report-dir={out}"], "locate": [f"--out={out}", f"--pairs={6 * given.size}"]}
    arguments = [name, f"--model={MODEL}", f"--queries={given.queries}", "--device=cpu"]
    arguments += options.get(name, [f"--out={out}"])

    def run():
        return command(*arguments, folder=given.folder)

    race(f"forcedprobe {name}", run, setup=lambda: shutil.rmtree(out, ignore_errors=True))
    assert any(out.rglob("*.json"))


def test_suite_on_a_saved_run(race, given, tmp_path):
    arguments = ["test", f"--run={given.runs[0]}", f"--report-dir={tmp_path}"]
    race("forcedprobe test --run", lambda: command(*arguments, folder=tmp_path))
    assert (tmp_path / "index.html").is_file()


def test_compare_command(race, given):
    runs = given.runs
    assert OTHER_MODEL in race("forcedprobe compare", lambda: command("compare", *runs, statuses=(0, 1, 2)))


def test_report_command(race, given, tmp_path):
    runs = given.runs
    race("forcedprobe report", lambda: command("report", *runs, f"--out={tmp_path}"))
    assert (tmp_path / "index.html").is_file()


def test_transfer_command(race, given):
    runs = given.runs[0], given.second_run
    assert MODEL in race("forcedprobe transfer", lambda: command("transfer", *runs))


def test_queries_command(race, given):
    file = given.rows("csv")
    output = race("forcedprobe queries", lambda: command("queries", file, statuses=(0, 1)))
    assert str(2000 * given.size) in output.replace(",", "")


@pytest.mark.parametrize("name", ["measure", "score", "locate"])
def test_call_on_a_model(race, given, name):
    call, options = getattr(forcedprobe, name), {"pairs": 6 * given.size} if name == "locate" else {}
    _ = given.runs  # which has imported the libraries
    found = race(f"{name}()", lambda: call(MODEL, given.queries, device="cpu", **options))
    assert len(found.parts if name == "locate" else found.queries) > 10


def test_judge(race, given):
    run = forcedprobe.load(given.runs[0])
    assert "rotation" in str(race("judge()", lambda: forcedprobe.judge(run)).table["claim"].tolist())


def test_compare(race, given):
    runs = given.runs
    assert OTHER_MODEL in race("compare()", lambda: str(forcedprobe.compare(*runs)))


def test_load(race, given):
    folder = given.runs[0]
    assert race("load()", lambda: forcedprobe.load(folder)).label == MODEL


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_load_queries(race, given, suffix):
    file = given.rows(suffix)
    assert len(race(f"load_queries(), {suffix}", lambda: forcedprobe.load_queries(file))) == 2000 * given.size

"""The whole suite on the four tiny models. They have learnt nothing, so their baselines are the standard."""

from collections import Counter
from pathlib import Path

import pytest

from forcedprobe.model.aliases import TINY


def test_every_verdict_and_curve_is_as_recorded_and_the_report_is_written(suite, no_page, verdicts, pytester):
    no_page.undo()
    result = suite("--require-baseline")
    assert result.ret == 0
    assert "Redefined" not in result.stdout.str()
    result.stdout.fnmatch_lines(
        [f"{model}: Passed: no change in * verdicts; no curve drifted." for model in TINY]
    )
    outcomes = Counter(result.parseoutcomes())
    assert outcomes["passed"] + outcomes["xfailed"] > 400
    assert verdicts()["scale", None]["holds"] is not None
    assert (pytester.path / "forcedprobe-reports/index.html").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "folders", "workers"),
    [
        ([], ["tests"], 2),
        (["--require-baseline"], ["tests"], 2),
        (["-m", "slow"], ["tests"], 0),
        (["-k", "rotation"], ["tests", "benchmark"], 0),
        (["-m", "gpu", "--model=gpt2"], ["benchmark"], 0),
        (["--record-baseline"], ["benchmark"], 0),
    ],
)
def test_what_pytest_runs_in_a_checkout_and_in_how_many_processes(
    pytester, monkeypatch, arguments, folders, workers
):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    pytester.makeconftest((Path(__file__).parents[2] / "conftest.py").read_text("utf-8"))
    pytester.makeini("[pytest]\ntestpaths = tests benchmark")
    for folder in ("tests", "benchmark"):
        pytester.mkdir(folder)
    seen = []

    class StopBeforeAnyWork:
        def pytest_cmdline_main(self, config):
            seen.append((config.args, len(config.option.tx)))
            return 0

    pytester.inline_run("-p", "xdist.plugin", *arguments, plugins=[StopBeforeAnyWork()])
    assert seen == [(folders, workers)]

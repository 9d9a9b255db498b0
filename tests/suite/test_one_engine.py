"""pytest, the commands and Python give the same verdicts, on the paper's claims and on a user's own."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import as_twin, planted_run

import forcedprobe
from forcedprobe.claims.definitions import check_of
from forcedprobe.claims.engine import examine
from forcedprobe.claims.subjects import Subject
from forcedprobe.claims.suite import Cell
from forcedprobe.cli import main
from forcedprobe.cli.test import suite_arguments

RELEASED_RUNS = Path(__file__).parents[1] / "released/8a595b3/runs"
GUIDE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
MINE = re.search(r"```python\n(# mine\.py.*?)```", GUIDE, re.DOTALL)[1]
HEAD = "from forcedprobe import claim, control\n"
BODY = "(sample, verdict):\n    assert verdict(sample.curve('tau').final.above(0))\n"


@pytest.fixture(scope="module")
def judged():
    return forcedprobe.judge(RELEASED_RUNS)


def test_python_pytest_and_the_report_command_agree(judged, suite, no_page, verdicts, capsys):
    suite(f"--run={RELEASED_RUNS}")
    no_page.undo()
    assert main(["report", str(RELEASED_RUNS), "--out=report"]) == 0
    assert str(judged) in capsys.readouterr().out
    assert "tiny-llama" in Path("report/index.html").read_text("utf-8")
    table = judged.table.astype(object).where(judged.table.notna(), None)
    assert list(table) == [
        "model",
        "claim",
        "category",
        "holds",
        "observed",
        "low",
        "high",
        "n",
        "failed_controls",
        "figure",
        "layer",
        "control",
        "reason",
    ]
    ours = {
        (row.claim, row.category): (row.holds, row.observed, row.failed_controls)
        for row in table.itertuples()
    }
    for folder in ("forcedprobe-reports", "report"):
        assert ours == {
            cell: (
                entry["holds"],
                entry["observed"],
                ", ".join(row["control"] for row in entry["controls"] if row["survives"] is False),
            )
            for cell, entry in verdicts(folder).items()
        }


@pytest.mark.parametrize(("columns", "most_lines"), [(80, 40), (100, 36), (160, 33)])
def test_the_summary_is_short_fits_the_terminal_and_has_no_symbols(judged, monkeypatch, columns, most_lines):
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = str(judged).splitlines()
    assert len(lines) <= most_lines
    assert max(map(len, lines)) <= columns
    assert not re.search(r"[τηκασρ~!]|\b(DC|CTRL|NEU|L)\b", str(judged))
    assert re.match(r"It prefers the right answer in \d+ of 66 facts", lines[1])
    assert {lead.claim.name for lead in judged.models[0].leads} <= {
        line.split(":")[0].strip() for line in lines
    }


def test_the_verbose_summary_explains_its_symbols(judged):
    text = " ".join(judged.summary(verbose=True).split())
    assert all(f"{symbol} is " in text for symbol in ("τ", "η", "κ+", "κ−", "α", "NEU"))


def test_a_failure_names_the_condition_that_failed_and_not_the_headline(saved):
    html = forcedprobe.judge(saved(kappa_correct=(0.9, 0.7)))._repr_html_()
    assert "fails: correlation with depth is -1.000 (needs above 0.8)" in html


def test_a_users_claim_gets_the_general_controls_and_their_own(suite, verdicts, pytester):
    file = pytester.makepyfile(mine=MINE)
    result = suite(file, f"--run={RELEASED_RUNS}", "-k", "reconvergence")
    assert sum(result.parseoutcomes().values()) - result.parseoutcomes()["deselected"] == 4
    entry = verdicts()["reconvergence", None]
    assert [row["control"] for row in entry["controls"]] == ["untrained", "known_facts", "already_alike"]
    assert result.ret == (entry["holds"] is False)
    (row,) = (
        forcedprobe.judge(RELEASED_RUNS, claims=file).table.query("claim == 'reconvergence'").itertuples()
    )
    assert row.observed == entry["observed"]


@pytest.mark.parametrize("order", [("claim", "control"), ("control", "claim")])
def test_a_control_in_another_file_than_its_claim_is_tested_once(suite, saved, pytester, order):
    pytester.makepyfile(
        claim=f"{HEAD}@claim\ndef test_mine{BODY}",
        control=f"{HEAD}@control('own', of=['mine'])\ndef test_own{BODY}",
    )
    files = [f"{name}.py" for name in order]
    suite(*files, f"--run={saved()}", "-k", "test_mine or test_own").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            f"@claim()\ndef test_rotation{BODY}",
            "two claims named 'rotation', in test_1_geometry.py and mine.py",
        ),
        (
            f"@control('c', of=['rotaton'])\ndef test_c{BODY}",
            "'c' in mine.py is of an unknown claim, 'rotaton'",
        ),
        (f"@control('echo')\ndef test_c{BODY}", "two controls of commitment named 'echo'"),
        (f"@claim\ndef test_mine{BODY}" * 2, "two functions named test_mine in mine.py"),
        ("@claim\ndef test_mine(sample, verdict):\n    pass", "called verdict.. 0 times"),
        ("@claim\ndef test_mine(sample, verdict):\n    verdict(True)", "takes figures with a threshold"),
        ("@claim\ndef test_mine(run, verdict):\n    pass", "takes 'run', but can only take sample, verdict"),
    ],
)
def test_a_mistake_in_a_users_file_is_named(suite, saved, pytester, code, message):
    file = pytester.makepyfile(mine=HEAD + code)
    with pytest.raises(forcedprobe.ForcedProbeError, match=message):
        forcedprobe.judge(planted_run(pairs={"DC": 2}, layers=2), claims=file)
    result = suite(file, f"--run={saved()}", "-k", "mine")
    assert result.ret not in (0, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert re.search(message, result.stdout.str() + result.stderr.str())


def test_a_users_claim_that_is_skipped_or_names_no_category_is_undecided(suite, saved, verdicts, pytester):
    marked = f"@pytest.mark.skip(reason='later')\n@claim\ndef test_mine{BODY}"
    file = pytester.makepyfile(
        mine=f"import pytest\n{HEAD}{marked}@claim(categories=['dc'])\ndef test_typo{BODY}"
    )
    suite(file, f"--run={saved()}", "-k", "test_mine or test_typo or test_rotation")
    assert (verdicts()["mine", None]["holds"], verdicts()["typo", "dc"]["reason"]) == (None, "no dc queries")


def test_the_guides_new_measurement_can_be_claimed_and_old_runs_still_open(monkeypatch, tmp_path):
    from forcedprobe.measuring import measurements

    guide = {"np": np}
    exec(re.search(r"```python\n(def length_ratio.*?)```", GUIDE, re.DOTALL)[1], guide)
    monkeypatch.setattr(measurements, "MEASUREMENTS", [*measurements.MEASUREMENTS, guide["length_ratio"]])
    run = forcedprobe.load(
        forcedprobe.measure("tiny-qwen2", forcedprobe.load_queries()[:12]).save(tmp_path / "run")
    )
    right, wrong = np.linalg.norm(run.states[-1], axis=-1).T

    @forcedprobe.claim
    def longer(sample, verdict):
        assert verdict(sample.curve("length_ratio").final.above(0))

    def judged_on(source):
        return examine(Cell(check_of(longer), None), [Subject.of(source)])

    assert judged_on(run).evidence.parts[0].observed == pytest.approx((wrong / right).mean())
    assert judged_on(RELEASED_RUNS / "trained").reason == "the run has no measurement named 'length_ratio'"


def test_a_twin_must_be_the_runs_own():
    run, other = (planted_run(pairs={"DC": 2}, layers=2, name=name) for name in ("one", "other"))
    assert forcedprobe.judge(run, untrained=as_twin(run)).models[0].has_untrained_control
    assert list(forcedprobe.judge([run, other, as_twin(run)]).table["model"].unique()) == [
        "one",
        "other",
        "all models",
    ]
    with pytest.raises(forcedprobe.ForcedProbeError, match="differ in their model"):
        forcedprobe.judge(run, untrained=as_twin(other))
    with pytest.warns(UserWarning, match="not measured with untrained=True"):
        forcedprobe.judge(run, untrained=other)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["judge", "test"])
def test_an_asserted_verdict_never_passes_because_python_dropped_it(saved, pytester, command):
    pytester.makepyfile(mine=f"{HEAD}@claim\ndef test_mine{BODY.replace('above(0)', 'above(2)')}")
    if command == "judge":
        arguments = ["-c", f"import forcedprobe; forcedprobe.judge({str(saved())!r}, claims='mine.py')"]
    else:
        arguments = ["-m", "forcedprobe", "test", f"--run={saved()}", "mine.py", "-k", "test_mine"]
    result = pytester.run(sys.executable, "-O", *arguments)
    assert result.ret == 1
    assert re.search("-O` removes|mine fails", result.stdout.str() + result.stderr.str())


@pytest.mark.slow
def test_verdicts_survive_optimized_python_and_xdist(saved, pytester):
    file = pytester.makepyfile(mine=MINE)
    arguments = [
        str(file),
        f"--run={saved()}",
        "-k",
        "reconvergence or test_rotation",
        "-n2",
        "--assert=rewrite",
    ]
    pytester.run(sys.executable, "-O", "-m", "pytest", *suite_arguments(arguments))
    entries = json.loads(Path("forcedprobe-reports/verdicts.json").read_text("utf-8"))
    assert {entry["claim"] for entry in entries if entry["holds"] is not None} == {
        "rotation",
        "reconvergence",
    }

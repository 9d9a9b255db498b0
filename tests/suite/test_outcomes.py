"""How findings, predictions and baselines become pytest outcomes."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from forcedprobe.cli.test import suite_arguments

ROTATION = ("--category=DC", "-k", "test_rotation")
WITH_DRIFT = ("-k", "test_rotation and DC or test_drift")
HOLDS, FAILS = {"cosine": 0.7}, {"cosine": 0.95}


def baseline_file(pytester):
    (file,) = (pytester.path / "reports/baselines").iterdir()
    return file


def test_a_claim_that_holds_passes_and_is_written_down(suite, saved, verdicts):
    result = suite(f"--run={saved(**HOLDS)}", *ROTATION)
    result.assert_outcomes(passed=1)
    result.stdout.re_match_lines(
        [r"planted: 7B parameters", r"    holds \(lowest cosine 0\.\d+", "New: planted has no baseline"]
    )
    entry = verdicts()["rotation", "DC"]
    assert (entry["model"], entry["holds"], entry["n"], entry["groups"]) == ("planted", True, 30, 15)
    assert entry["interval"][0] < entry["observed"] == pytest.approx(0.7, abs=0.01)


def test_a_predicted_claim_that_is_false_fails_with_its_figures(suite, saved):
    result = suite(f"--run={saved(**FAILS)}", *ROTATION)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*cosine = 0.9* at layer *at most 0.85: NOT met", "*n = 30 in 15 groups*0.65–0.77*"]
    )


def test_an_unpredicted_claim_that_is_false_is_an_xfail(suite, saved):
    suite(f"--run={saved(parameters=1e8, **FAILS)}", *ROTATION).assert_outcomes(xfailed=1)
    suite(f"--run={saved(**FAILS)}", "--category=NEU", "-k", "test_rotation").assert_outcomes(xfailed=1)


def test_a_control_selected_without_its_claim_is_shown_beside_it(suite, saved):
    result = suite(f"--run={saved()}", "--category=DC", "-k", "twins and isometry", "-v")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["  specialist facts: holds", "    twins control: being right changes the *"])


def test_a_run_that_judges_nothing_fails(suite, saved):
    result = suite(f"--run={saved()}", "-k", "test_null", "-rs")
    result.assert_outcomes(skipped=4)
    result.stdout.fnmatch_lines(["*only for Qwen2*", "Nothing was judged."])
    assert result.ret == 1


def test_a_bug_is_never_an_xfail(suite, saved, monkeypatch, verdicts):
    def broken(*_):
        raise AssertionError("a bug")

    monkeypatch.setattr("forcedprobe.stats.estimates.Estimate.at_most", broken)
    result = suite(
        f"--run={saved(parameters=1e8)}",
        "--category=DC",
        "-k",
        "test_rotation or test_isometry",
        "--record-baseline",
    )
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["Error: No baseline was recorded*"])
    assert (verdicts()["rotation", "DC"]["outcome"], verdicts()["rotation", "DC"]["holds"]) == ("error", None)


def test_recording_turns_a_failure_into_an_xfail(suite, saved):
    recording = suite(f"--run={saved(**FAILS)}", "--record-baseline")
    assert recording.ret == 0
    recording.stdout.fnmatch_lines(["Recorded a new baseline*reports/baselines/planted-*.json"])
    suite(f"--run={saved(**FAILS)}", *WITH_DRIFT, "--require-baseline").assert_outcomes(passed=1, xfailed=1)


@pytest.mark.parametrize(("old", "new"), [(HOLDS, FAILS), (FAILS, HOLDS)])
def test_a_changed_verdict_fails_either_way(suite, saved, old, new):
    suite(f"--run={saved(**old)}", *ROTATION, "--record-baseline")
    result = suite(f"--run={saved(revision='second', **new)}", *WITH_DRIFT)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(
        [
            "Regression: rotation on specialist facts *, and now *lowest cosine *was 0.*",
            "*Moved most: cosine of the moves, 0.* to 0.* at layer *",
            "Also different: revision 'first' to 'second'.",
        ]
    )


def test_a_failure_is_called_one_only_once(suite, saved, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    result = suite(f"--run={saved(**FAILS)}", *WITH_DRIFT, "--require-baseline", "-rf", "--junitxml=out.xml")
    result.stdout.fnmatch_lines(["FAILED *test_drift* - Failed: Regression: * drifted."])
    assert "Failed: Failed" not in result.stdout.str() + Path("out.xml").read_text("utf-8")


def test_a_borderline_change_only_warns(suite, saved):
    suite(f"--run={saved(cosine=0.8499, noise=1e-4)}", *ROTATION, "--record-baseline")
    result = suite(f"--run={saved(cosine=0.8501, noise=1e-4)}", *ROTATION)
    result.assert_outcomes(xfailed=1)
    result.stdout.fnmatch_lines(["Warning: 1 result changed within noise or only in a control, in rotation."])


def test_users_choose_what_to_gate_on(suite, saved):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    tuned = [f"--run={saved('tuned', cosine=0.71)}", *WITH_DRIFT]
    suite(*tuned, "--against=planted").assert_outcomes(passed=1, failed=1)
    suite(*tuned, "--against=planted", "--tolerance=0.02").assert_outcomes(passed=2)
    suite(*tuned, "--against=planted", "--fail-on=verdict").assert_outcomes(passed=1, xfailed=1)
    changed = [f"--run={saved(**FAILS)}", *WITH_DRIFT, "--tolerance=0.5"]
    suite(*changed, "--fail-on=drift").assert_outcomes(passed=1, xfailed=1)
    suite(*changed, "--fail-on=verdict").assert_outcomes(passed=1, failed=1)


def test_a_new_model_stands_beside_the_recorded_ones(suite, saved):
    suite(f"--run={saved('old', **FAILS)}", *ROTATION, "--record-baseline")
    result = suite(f"--run={saved(**HOLDS)}", *ROTATION, "-v")
    result.stdout.re_match_lines(
        [r"Beside the recorded models +planted \(new\) +old", r"rotation +0\.\d+ holds +0\.9\d+ fails"]
    )


def test_recording_again_lists_changes_and_keeps_other_verdicts_unless_stale(suite, saved, pytester):
    suite(f"--run={saved(**HOLDS)}", "-k", "test_rotation", "--record-baseline")
    before = baseline_file(pytester).read_text("utf-8")
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    assert baseline_file(pytester).read_text("utf-8") == before
    result = suite(f"--run={saved(**FAILS)}", *ROTATION, "--record-baseline")
    result.stdout.fnmatch_lines(
        ["Verdicts on the claims: 1 changed beyond noise, *", "  rotation on specialist facts held, *"]
    )
    rows = json.loads(baseline_file(pytester).read_text("utf-8"))["verdicts"]
    assert [(row["category"], row["holds"]) for row in rows] == [("DC", False)]
    result.stdout.fnmatch_lines(["*Dropped 3 verdicts*"])
    assert suite(f"--run={saved(**HOLDS)}", "-k", "test_drift", "--record-baseline").ret == 1


def test_a_revision_is_context_unless_several_are_run(suite, saved):
    suite(f"--run={saved('org/m', **HOLDS)}", *ROTATION, "--record-baseline")
    first, second = (f"--run={saved(f'org/m@step{step}', 1e8, **FAILS)}" for step in (1, 2))
    suite(first, *ROTATION).assert_outcomes(failed=1)
    suite(first, second, *ROTATION).assert_outcomes(xfailed=2)


def test_a_domain_has_its_own_figures_and_baseline(suite, saved, verdicts):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--domain=a").stdout.fnmatch_lines(
        ["*facts of a (*", "*judged and drawn on a alone.", "New: planted has no baseline*"]
    )
    assert verdicts()["rotation", "DC"]["n"] == 10


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "is damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        (lambda text: text.replace('"tau": [', '"tau": ["x", ', 1), "is damaged"),
        (lambda text: text.replace('"holds": true', '"holds": "yes"'), "is damaged"),
    ],
)
def test_a_damaged_baseline_is_an_error_and_is_not_replaced(suite, saved, pytester, damage, message):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    file = baseline_file(pytester)
    file.write_text(text := damage(file.read_text("utf-8")), "utf-8")
    result = suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"*{file.name}*{message}*"])
    assert file.read_text("utf-8") == text


def test_a_damaged_baseline_under_another_name_does_not_count_as_new(suite, saved, pytester):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    file = baseline_file(pytester)
    file.with_name("renamed.json").write_text(file.read_text("utf-8")[:200], "utf-8")
    suite(f"--run={saved(**HOLDS)}", *ROTATION).assert_outcomes(passed=1)
    file.unlink()
    result = suite(f"--run={saved(**HOLDS)}", *ROTATION)
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*renamed.json is damaged*may be this model's baseline*"])


def test_curves_that_were_not_checked_are_said_to_be(suite, saved):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    suite(f"--run={saved(cosine=0.71)}", *ROTATION).stdout.fnmatch_lines(["*The curves were not checked*"])
    suite(f"--run={saved(**HOLDS)}", *WITH_DRIFT).stdout.fnmatch_lines(
        ["*No change in 1 verdict or the curves."]
    )


def test_two_runs_of_one_model_cannot_share_a_baseline(suite, saved):
    result = suite(f"--run={saved(**HOLDS)}", f"--run={saved(**FAILS)}", *ROTATION, "--record-baseline")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*would share one baseline*"])


def test_the_last_failure_can_be_run_alone(pytester, suite, saved):
    arguments = suite_arguments([f"--run={saved(**FAILS)}", "-o", f"cache_dir={pytester.path}"])
    pytester.runpytest_inprocess(*arguments, *ROTATION).assert_outcomes(failed=1)
    pytester.runpytest_inprocess(*arguments, "--lf").assert_outcomes(failed=1)


def test_a_control_that_flips_alone_only_warns(suite, saved, pytester):
    chosen = f"--run={saved(**HOLDS)}", "--category=DC", "-k", "word_choice_in_rotation"
    suite(*chosen, "--record-baseline")
    content = json.loads(baseline_file(pytester).read_text("utf-8"))
    content["verdicts"][1] |= {"holds": not content["verdicts"][1]["holds"], "borderline": False}
    baseline_file(pytester).write_text(json.dumps(content), "utf-8")
    result = suite(*chosen)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Warning: 1 result changed within noise or only in a control, in rotation."])


def test_a_baseline_saved_on_windows_reads_the_same(suite, saved, pytester):
    suite(f"--run={saved(**FAILS)}", *ROTATION, "--record-baseline")
    file = baseline_file(pytester)
    file.write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    suite(f"--run={saved(**FAILS)}", *WITH_DRIFT).assert_outcomes(passed=1, xfailed=1)


def test_the_run_and_baseline_of_format_1_still_agree(suite, pytester):
    kept = shutil.copytree(Path(__file__).parents[1] / "storage/format-1", pytester.path / "kept")
    result = suite(f"--run={kept / 'run'}", f"--baselines={kept}")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*Baseline: tiny-*"])


def test_controls_are_named_beside_each_verdict(suite, saved, verdicts, pytester):
    shutil.copytree(saved(**HOLDS), pytester.path / "runs/trained")
    info = shutil.copytree(saved(cosine=0.75), pytester.path / "runs/twin") / "run.json"
    info.write_text(info.read_text().replace('"untrained": false', '"untrained": true'))
    for how in (["--run=runs"], ["--run=runs/trained", "--controls"]):
        result = suite(*how, "--category=DC", "-k", "test_rotation or untrained and planted-rotation")
        result.assert_outcomes(passed=1, xfailed=1)
        result.stdout.fnmatch_lines(["    holds *but an untrained*"])
        assert verdicts()["rotation", "DC"]["control"].startswith("holds, but an untrained copy shows it too")
    suite(f"--run={saved()}", "--controls", "-k", "untrained and rotation").stderr.fnmatch_lines(
        ["*no untrained copy*"]
    )


def test_scale_spans_the_runs(suite, saved, verdicts):
    runs = [f"--run={saved(f'm{size}', size * 1e9, kappa_incorrect=size / 10)}" for size in (1, 2, 3)]
    result = suite(*runs, "-k", "test_scale and models")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*-k 'not test_scale' leaves it out*"])
    assert verdicts()["scale", None]["observed"] == pytest.approx(0.2, abs=0.03)


def test_junit_carries_the_figures(suite, saved, pytester):
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--junitxml=out.xml")
    entry = json.loads(ElementTree.parse(pytester.path / "out.xml").find(".//property").get("value"))
    assert (entry["figure"], entry["holds"], entry["outcome"]) == ("lowest cosine", True, "passed")


def test_junit_and_baselines_hold_no_absolute_path(suite, saved, pytester, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("models") / "team" / "tuned"
    own = elsewhere.parent / "mine.py"
    own.parent.mkdir()
    own.write_text("from forcedprobe import claim\n@claim\ndef test_mine(sample, verdict):\n    1 / 0\n")
    run = f"--run={saved(str(elsewhere), **FAILS)}"
    chosen = "-k", "test_rotation or test_null or test_mine or drift"
    result = suite(own, run, f"--model={elsewhere}-gone", *chosen, "--junitxml=out.xml")
    assert {"failed", "skipped", "errors", "xfailed"} <= result.parseoutcomes().keys()
    suite(run, *ROTATION, "--record-baseline")
    for file in (pytester.path / "out.xml", baseline_file(pytester)):
        text = file.read_text("utf-8")
        assert "team/tuned" in text
        assert str(tmp_path_factory.getbasetemp()) not in text
        assert str(Path(__file__).parents[2]) not in text

    # A release wrote the whole path.
    content = json.loads(baseline_file(pytester).read_text("utf-8"))
    baseline_file(pytester).write_text(json.dumps(content | {"model": str(elsewhere)}), "utf-8")
    assert suite(run, *ROTATION, "--require-baseline").ret == 0


def test_a_new_small_model_that_shows_effects_fails_nothing(suite, saved, verdicts):
    assert suite(f"--run={saved(parameters=1e8)}", "--category=all", "-k", "test_null").ret == 0
    assert verdicts()["null", "all"]["holds"] is False
    qwen2 = saved(parameters=1.5e9, family="qwen2")
    assert suite(f"--run={qwen2}", "--category=all", "-k", "test_null").ret == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "gpu"], "-m gpu needs --model=M*mistral7b*smollm2-135m"),
        (["--category=dc"], "No query has the category 'dc'. They have: all, DC, CTRL, NEU"),
        (["--domain=law"], "No query has the domain 'law'*medical"),
        (["--run=nowhere"], "nowhere is not a saved run"),
        (["--run=nowhere", "--chat"], "A saved run has its own queries and settings"),
        (["--queries=nowhere.csv"], "nowhere.csv"),
        (["--record-baseline", "--against=gpt2"], "Leave out --against"),
        (["--record-baseline", "--fail-on=knowledge"], "checks nothing"),
        (["--record-baseline", "--require-baseline"], "checks nothing"),
        (["--fail-on=scores"], "forcedprobe compare OLD NEW --fail-on=scores"),
        (["--margin=100"], "--margin is in percentage points"),
        (["--margin=2", "--fail-on=drift"], "--margin applies to --fail-on=knowledge"),
        (["--tolerance=nan"], "must be a finite number"),
        (["--baselines=typo"], "--baselines names typo, and there is no such folder"),
        (["--against="], "--against cannot be empty"),
        (["--device=tpu"], "Unknown device"),
    ],
)
def test_usage_errors(suite, arguments, message):
    result = suite(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*{message}*"])

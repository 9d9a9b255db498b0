"""A check that could not have failed never passes, and a change of ours never fails a user's baseline."""

import json
from pathlib import Path

import pytest

import forcedprobe

CANNOT_CHECK = pytest.ExitCode.USAGE_ERROR
ROTATION = ("-k", "test_rotation and DC")
WITH_DRIFT = ("-k", "test_rotation and DC or test_drift")
HOLDS, FAILS = {"cosine": 0.7}, {"cosine": 0.95}


@pytest.fixture
def baseline(suite, saved):
    """The file of a baseline in which `rotation` holds, and nothing else was judged."""
    suite(f"--run={saved(**HOLDS)}", *ROTATION, "--record-baseline")
    (file,) = Path("reports/baselines").iterdir()
    return file


def edit(file, change):
    content = json.loads(file.read_text("utf-8"))
    change(content)
    file.write_text(json.dumps(content), "utf-8")


@pytest.mark.parametrize("selection", [ROTATION, ("-k", "test_drift")])
@pytest.mark.parametrize(
    ("option", "status"),
    [
        ("--require-baseline", 1),
        ("--against=nobody", CANNOT_CHECK),
        ("--fail-on=verdict", CANNOT_CHECK),
        ("--fail-on=drift", CANNOT_CHECK),
        ("--margin=2", CANNOT_CHECK),
    ],
)
def test_a_missing_baseline_stops_the_check_whichever_tests_run(suite, saved, selection, option, status):
    result = suite(f"--run={saved(**HOLDS)}", *selection, option)
    assert result.ret == status
    result.stdout.fnmatch_lines(["* has no baseline for these queries and settings*"])


def test_a_linked_folder_with_no_baseline_is_held_against_its_targets(suite, saved):
    Path("step-1").mkdir()
    Path("latest").symlink_to("step-1")
    suite(f"--run={saved('./step-1', **HOLDS)}", *ROTATION, "--record-baseline")
    (file,) = Path("reports/baselines").iterdir()
    edit(file, lambda content: content.update(model=str(Path("step-1").resolve())))  # as 0.1 named a link
    result = suite(f"--run={saved('./latest', cosine=0.6)}", "-k", "test_drift")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Baseline: ./step-1."])


def test_a_baseline_whose_claims_took_in_negations_says_why_it_differs(suite, saved, baseline):
    edit(baseline, lambda content: content["curves"].update(NEGATED=content["curves"]["DC"]))
    result = suite(f"--run={saved(**HOLDS)}", "-k", "test_drift")
    result.stdout.fnmatch_lines(["*Also different: the claims now leave out NEGATED."])


def test_a_baseline_that_was_recorded_with_k_is_not_whole(suite, saved, baseline):
    run = f"--run={saved(**HOLDS)}"
    result = suite(run, *WITH_DRIFT, "--require-baseline")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Passed: no change in 1 verdict; no curve drifted."])
    for lacking in ("test_growing_rotation and DC", "test_rotation and CTRL"):
        result = suite(run, "-k", f"{lacking} or test_drift", "--require-baseline")
        assert result.ret == 1
        result.stdout.fnmatch_lines(
            ["Failed: The baseline of planted lacks *rotation on * facts. Record it*"]
        )
    assert suite(run, "-k", "test_rotation", "--fail-on=verdict").ret == CANNOT_CHECK
    assert suite(run, "-k", "test_rotation").ret == 0


def test_a_claim_that_a_later_release_added_is_new_and_fails_nothing(suite, saved, baseline):
    edit(baseline, lambda content: content["claims"].remove("growing_rotation"))
    result = suite(
        f"--run={saved(**HOLDS)}", "-k", "test_growing_rotation and DC or drift", "--require-baseline"
    )
    result.assert_outcomes(passed=1, xfailed=1)
    result.stdout.fnmatch_lines(["New since the baseline: growing_rotation."])
    assert result.ret == 0


def test_a_redefined_claim_is_not_compared_and_the_run_says_so(suite, saved, baseline, compare, verdicts):
    run = saved(**HOLDS)
    edit(baseline, lambda content: content["verdicts"][0].update(holds=False, observed=0.99, conditions={}))
    edit(baseline, lambda content: content["verdicts"][0].update(interval=[0.98, 1]))
    assert compare(baseline, run)[0] == 1

    edit(baseline, lambda content: content["verdicts"][0].update(definition=99))
    result = suite(f"--run={run}", "-k", "test_rotation or test_drift", "--require-baseline")
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["Redefined since the baseline*: rotation. Record planted again, with --record-baseline."]
    )
    assert verdicts()["rotation", "DC"]["baseline"] is None
    status, text = compare(baseline, run)
    assert (status, "Redefined" in text) == (0, True)
    # Then nothing is left that --fail-on=verdict could fail.
    assert compare(baseline, run, "--fail-on=verdict")[0] == 2
    assert suite(f"--run={run}", *WITH_DRIFT, "--fail-on=verdict").ret == CANNOT_CHECK

    suite(f"--run={run}", *ROTATION, "--record-baseline")
    assert "Redefined" not in str(forcedprobe.compare(baseline, run))


def test_fail_on_drift_checks_the_curves_even_if_their_test_is_left_out(suite, saved, baseline):
    assert suite(f"--run={saved(**HOLDS)}", *ROTATION, "--fail-on=drift").ret == 0
    result = suite(f"--run={saved(cosine=0.71)}", *ROTATION, "--fail-on=drift")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Failed: * curves drifted."])


@pytest.mark.parametrize(
    ("selection", "option"),
    [("word_choice_in_rotation and DC", "--require-baseline"), ("test_drift", "--fail-on=verdict")],
)
def test_a_selection_in_which_nothing_can_fail_is_an_error(suite, saved, baseline, selection, option):
    result = suite(f"--run={saved(**FAILS)}", "-k", selection, option)
    assert result.ret == CANNOT_CHECK
    result.stdout.fnmatch_lines(["Error: No verdict can be compared*"])


def test_a_named_model_that_no_test_reaches_is_an_error(suite, saved, baseline):
    runs = f"--run={saved(**HOLDS)}", f"--run={saved('other', **FAILS)}"
    result = suite(*runs, "-k", "test_drift and planted", "--against=planted")
    assert result.ret == CANNOT_CHECK
    result.stdout.fnmatch_lines(["Error: no test of other ran*"])


def test_a_verdict_whose_test_is_left_out_fails_nothing(suite, saved):
    suite(f"--run={saved(**HOLDS)}", "-k", "(test_rotation or test_isometry) and DC", "--record-baseline")
    chosen = "-k", "(word_choice_in_rotation or test_isometry) and DC"
    assert suite(f"--run={saved(**FAILS)}", *chosen, "--fail-on=verdict").ret == 0

"""What `compare` and the regression check say has changed, and which changes fail them."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from planted import AS_IN_THE_PAPER, Effects, changed, knowing, planted_run

import forcedprobe
from forcedprobe.regression.changes import VerdictPair
from forcedprobe.scorecard.score import CHANCE, DEFINITION, Score
from forcedprobe.storage.baselines import Condition, Recorded


@cache
def model_that_knows(facts):
    """Of 40 facts."""
    run = planted_run(Effects(noise=0.1), pairs={"DC": 20}, layers=6)
    return knowing(run, run.table["query_id"].isin(run.queries["id"][:facts]))


def scored(run, truth):
    scores = [Score(name, chance, truth, truth - 0.03, truth + 0.03, 40) for name, chance in CHANCE.items()]
    return replace(run, record=run.info | {"scorecard": {"scores": [score.as_json() for score in scores]}})


def test_the_first_layer_that_differs_is_found_even_where_changes_cancel_in_the_mean():
    old = model_that_knows(22)
    swing = np.where(old.table["query_id"].str.endswith("0"), 0.01, -0.01)
    new = changed(old, tau=lambda t: t.tau + swing * (t.layer >= 4) + 0.1 * (t.layer == 6))
    assert "first differs at layer 4" in str(forcedprobe.compare(old, new, fail_on="drift"))
    assert "Moved most: similarity of the states" in str(forcedprobe.compare(old, new, fail_on="drift"))


def test_a_changed_head_is_not_taken_for_a_change_at_layer_0():
    old = model_that_knows(22)
    new = changed(
        old, kappa_correct=lambda t: t.kappa_correct + 0.1, tau=lambda t: t.tau + (t.layer >= 4) / 10
    )
    text = " ".join(str(forcedprobe.compare(old, new, fail_on="drift")).split())
    assert "first differs at layer 4, the final norm or output head differs" in text
    embedded = changed(old, tau=lambda t: t.tau + 0.1)
    assert "first differs at layer 0 (the embeddings)" in str(
        forcedprobe.compare(old, embedded, fail_on="drift")
    )


def test_models_in_memory_whose_weights_are_unknown_are_not_called_the_same(saved):
    text = str(forcedprobe.compare(*[saved(revision="in-memory")] * 2, fail_on="drift"))
    assert "perhaps the weights" in " ".join(text.split())
    assert "are the same" not in text


def test_what_a_run_warns_of_is_repeated():
    old = model_that_knows(22)
    new = replace(old, record=old.info | {"warnings": ["It overflowed."]})
    comparison = forcedprobe.compare(old, new, fail_on="drift")
    assert "Warning: planted: It overflowed." in str(comparison).splitlines()
    assert "It overflowed." in comparison._repr_html_()


def test_a_borderline_verdict_excuses_no_large_change():
    def row(holds, borderline, figure):
        interval = figure - 0.01, figure + 0.01
        conditions = {"cosine": Condition(holds, figure, *interval)}
        return Recorded("c", None, None, holds, borderline, 1, "cosine", figure, 3, interval, conditions)

    assert not VerdictPair(row(True, True, 0.849), row(False, False, 0.855)).is_regression
    assert VerdictPair(row(True, True, 0.849), row(False, False, 0.99)).is_regression


@pytest.mark.parametrize(
    ("level", "trend", "firm"),
    [
        (Condition(False, 0.53, 0.49, 0.57), Condition(True, 0.9, 0.8, 1.0), False),
        (Condition(False, 0.45, 0.41, 0.49), Condition(True, 0.9, 0.8, 1.0), True),
        (Condition(True, 0.55, 0.51, 0.59), Condition(False, 0.78, 0.6, 0.95), False),
        (Condition(True, 0.55, 0.51, 0.59), Condition(False, -0.5, -0.7, -0.3), True),
    ],
)
def test_a_flip_is_noise_only_if_the_condition_that_turned_barely_moved(level, trend, firm):
    def row(holds, level, trend):
        conditions = {"level": level, "trend": trend}
        return Recorded("c", None, None, holds, False, 1, "level", level.observed, 3, level[2:], conditions)

    old, new = (
        row(True, Condition(True, 0.55, 0.51, 0.59), Condition(True, 0.9, 0.8, 1.0)),
        row(False, level, trend),
    )
    assert VerdictPair(old, new).is_regression is VerdictPair(new, old).is_regression is firm
    # A released baseline has the headline figure alone, which can excuse no other condition.
    assert VerdictPair(replace(old, conditions={}), new).is_regression is (firm or not trend.holds)
    headlines = VerdictPair(replace(old, conditions={}), replace(new, conditions={}))
    assert headlines.is_regression is (level.high < 0.5)


def test_a_flip_names_the_condition_that_turned(saved):
    text = str(forcedprobe.compare(saved(kappa_correct=(0.9, 0.7)), saved(kappa_correct=(0.5, 0.7))))
    turned = "commitment failed, and now holds: Spearman of κ+ with depth was -1.000 and is 1.000."
    assert turned in " ".join(text.split())


def test_a_changed_model_with_a_scorecard_and_notes_takes_forty_lines_at_most(suite, pytester, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    notes = {"notes": ["A note that goes on and on. " * 9] * 4}
    old, new = (
        planted_run(effects, pairs={"DC": 15, "CTRL": 5, "NEU": 5}, layers=6, parameters=1e8)
        for effects in (None, AS_IN_THE_PAPER)
    )
    old, new = (
        scored(old, 0.5),
        scored(knowing(replace(new, record=new.info | notes), new.table.index % 3), 0.9),
    )
    suite(f"--run={old.save(pytester.path / 'old')}", "--record-baseline")
    result = suite(f"--run={new.save(pytester.path / 'new')}")
    lines = result.stdout.get_lines_after("*= forcedprobe =*")
    assert len(lines) <= 38  # which leaves room for a reused run and the report's path
    assert max(map(len, lines)) <= 80


def test_scores_are_tested_recorded_and_compared(suite, pytester):
    before, after = (
        scored(model_that_knows(22), truth).save(pytester.path / str(truth)) for truth in (0.86, 0.5)
    )
    result = suite(f"--run={before}", "-k", "scorecard or test_rotation and all", "--record-baseline")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["  truth *Yes: 0.86*"])
    suite(f"--run={after}", "-k", "test_truth").assert_outcomes(failed=1)
    comparison = forcedprobe.compare(next(Path("reports/baselines").iterdir()), after)
    assert comparison.changed
    assert "truth 0.50 (was 0.86)" in " ".join(str(comparison).split())


def test_a_score_that_can_no_longer_be_decided_has_changed_and_was_not_redefined():
    old = scored(model_that_knows(22), 0.9)
    scores = [score | {"definition": DEFINITION} for score in old.info["scorecard"]["scores"]]
    gone = Score("uses", 0.0, reason="No judgement.").as_json()
    old, new = (
        replace(old, record=old.info | {"scorecard": {"scores": [*scores[:3], uses]}})
        for uses in (scores[3], gone)
    )
    comparison = forcedprobe.compare(old, new, fail_on="verdict")
    assert (comparison.changed, "Redefined" in str(comparison)) == (True, False)
    assert "uses held, and now is undecided: No judgement." in str(comparison)


def test_a_required_baseline_must_hold_the_scores(suite, pytester):
    plain = model_that_knows(22).save(pytester.path / "plain")
    suite(f"--run={plain}", "-k", "test_rotation and all", "--record-baseline")
    run = f"--run={scored(model_that_knows(22), 0.9).save(pytester.path / 'scored')}"
    assert suite(run, "-k", "test_truth or drift").ret == 0
    result = suite(run, "-k", "test_truth or drift", "--require-baseline")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Failed: *lacks truth. Record it with --record-baseline --scorecard*"])


def test_runs_are_paired_by_query(compare, saved):
    old, new = saved(cosine=0.7), saved(revision="second", cosine=0.71)
    assert compare(old, old, "--fail-on=drift")[0] == 0
    status, text = compare(old, new, "--fail-on=drift")
    assert status == 1
    # Each query moved by the same amount, so pairing leaves the interval no width.
    assert re.search(r"cosine of the moves 0\.0100? \(0\.0100? to 0\.0100?\)", text)
    assert "revision 'first' to 'second'" in text
    assert "e-300" not in text
    assert compare(old, new, "--fail-on=drift", "--tolerance=0.02")[0] == 0


def test_a_run_is_judged_against_a_baseline(compare, saved, suite):
    suite(f"--run={saved(cosine=0.7)}", "-k", "test_rotation", "--record-baseline", "--baselines=old")
    suite(f"--run={saved(cosine=0.71)}", "-k", "test_rotation", "--record-baseline", "--baselines=new")
    old, new = (next(Path(folder).iterdir()) for folder in ("old", "new"))
    statuses = [compare(old, old)[0], compare(old, new)[0], compare(old, new, "--fail-on=verdict")[0]]
    assert statuses == [0, 1, 0]
    status, text = compare(old, saved(cosine=0.95), "--fail-on=verdict")
    assert status == 1
    assert re.search(
        r"rotation held, and now fails: lowest cosine is 0.9\d+ \(needs at most 0.85\); "
        r"lowest cosine was 0.\d+ and is 0.9\d+\. "
        "It also changed on specialist facts, common facts and neutral queries",
        " ".join(text.split()),
    )


def test_what_cannot_be_compared_is_named(compare, saved, tmp_path):
    assert "had 4 layers and has 3" in compare(saved(), saved(layers=3), "--fail-on=drift")[1]
    fewer = planted_run(pairs={"DC": 6}, layers=4).save(tmp_path / "fewer")
    assert "Paired on 12 queries, of 54 and 12" in compare(saved(), fewer)[1]
    assert compare(saved(), fewer, "--fail-on=verdict")[0] == 2
    status, text = compare(saved(), tmp_path / "nothing")
    assert status == 2
    assert "is not a saved run" in text

import os
from dataclasses import replace

import numpy as np
import pytest
from planted_answers import World
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from forcedprobe.detection.assessment import calibration_error, domain_table, score_table
from forcedprobe.detection.scoring.certifying import Certified
from forcedprobe.detection.scoring.familiarity import strangeness
from forcedprobe.detection.scoring.features import Answer
from forcedprobe.detection.scoring.fitting import Fit
from forcedprobe.detection.scoring.probes import Probes
from forcedprobe.detection.scoring.threshold import HeldOut


def scores_of(graded):
    return score_table(graded, Fit(graded)).set_index("detector")


def test_a_planted_signal_in_the_states_is_found_calibrated_and_carried_to_a_new_domain():
    graded, _ = World().answers(1000, seed=0)
    certified, scores = Certified(graded, 0.2), scores_of(graded)
    assert scores["verdict"]["detector"] == "better"
    assert scores["verdict"]["probe at layer 0"] == scores["verdict"]["displacement angle"] == "worse"
    assert scores["auroc"]["detector"] == pytest.approx(roc_auc_score(graded.right, certified.fit.log_odds))
    assert (domain_table(graded, certified)["unseen_low"] > 0).all()
    new, chances = World().answers(5000, seed=1)
    assert calibration_error(expit(certified.scorer.weights.log_odds(new.features)), chances) < 0.03


def test_states_that_only_tell_the_groups_apart_add_nothing():
    scores = scores_of(World(by_states=0, width=300, group_size=3).answers(150, seed=0)[0])
    assert scores["verdict"]["detector"] == "no clear difference"
    assert scores["low"]["probe"] < 0.5


def test_a_planted_displacement_shows_in_its_own_rows():
    graded, _ = World().answers(400, seed=0)
    states = graded.features.states
    features = replace(graded.features, cosine=states[:, :4], states=states[:, 8:])
    found = scores_of(replace(graded, features=features))["verdict"]
    assert (found["detector"], found["detector with displacement"]) == ("no clear difference", "better")


def test_telling_domains_apart_counts_only_in_the_pooled_figure():
    graded, _ = World(by_probability=0, by_states=0).answers(400, seed=0)
    is_easy = graded.domains == "odd"
    graded.features.states[:, :8] += 3 * is_easy[:, None]
    right = np.random.default_rng(1).random(400) < np.where(is_easy, 0.85, 0.15)
    row = scores_of(replace(graded, right=right)).iloc[0]
    assert row["auroc"] > 0.75
    assert row["within_domains"] < 0.6


def test_no_held_out_chance_depends_on_a_grade_of_its_own_fold(monkeypatch):
    graded, _ = World().answers(100, seed=0)
    graded = replace(graded, features=replace(graded.features, word_states=graded.features.states[:, :6]))
    folds = np.arange(100) % 5
    monkeypatch.setattr("forcedprobe.detection.scoring.fitting.folds_of", lambda *_: folds)
    before, after = (
        Fit(replace(graded, right=right, wrong_words=~right))
        for right in (graded.right, graded.right ^ (folds == 2))
    )
    np.testing.assert_array_equal(before.log_odds[folds == 2], after.log_odds[folds == 2])
    assert (before.log_odds != after.log_odds)[folds != 2].all()
    again = before.by_fold[2].log_odds(graded.features)
    np.testing.assert_allclose(again[folds == 2], before.log_odds[folds == 2], atol=1e-4)


@pytest.mark.parametrize("width", [10, 300])
def test_the_probes_are_scikit_learns(width):
    graded, folds = World(width=width).answers(100, seed=0)[0], np.arange(100) % 5
    values, seen = scale(graded.features.states.astype(float)), folds > 1
    target = graded.right[seen] - graded.right[seen].mean()
    expected = Ridge(alpha=4 * width, fit_intercept=False).fit(values[seen], target).predict(values)
    found = Probes(graded.features.states, graded.right, folds, 4).without(0)
    np.testing.assert_allclose(found[folds == 1], expected[folds == 1], atol=1e-5)


def test_the_calibration_error_is_the_mean_gap_within_bins():
    chances, right = np.array([0.05, 0.05, 0.95, 1.0]), np.array([False, True, True, True])
    assert calibration_error(chances, right) == pytest.approx((0.9 + 0.05) / 4)


def held_out(right, groups=None):
    groups = np.arange(len(right)) if groups is None else np.array(groups)
    return HeldOut(np.linspace(0.999, 0.99, len(right)), np.array(right), groups)


def test_the_threshold_is_that_of_an_exact_binomial_test():
    assert 0.8**14 < 0.05 < 0.8**13
    assert held_out([True] * 14).threshold(0.2).kept == 14
    assert held_out([True] * 13).threshold(0.2).chance is None
    for wrong in range(10, 20):
        passes = stats.binomtest(wrong, 100, 0.2, alternative="less").pvalue <= 0.05
        assert held_out([False] * wrong + [True] * (100 - wrong)).share_trusted(0.2) == passes


def test_copies_of_a_question_are_no_more_evidence():
    assert held_out([True] * 50, np.arange(50) // 5).threshold(0.2).chance is None


def test_a_likely_wrong_answer_is_trusted_only_where_most_may_be_wrong():
    right = np.arange(1000) >= 50
    easy = HeldOut(np.where(right, 0.95, 0.45), right, np.arange(1000))
    assert [easy.threshold(limit).wrong for limit in (0.2, 0.5, 0.6)] == [0, 0, 50]


def test_when_nothing_is_trusted_the_message_says_what_would_help():
    assert "More questions would help. So would --max-error=0.3" in held_out([True] * 10).promise(0.2)
    assert held_out([False] * 30).promise(0.2).endswith("too many. A model that knows more would help")


def trusted_by(scorer, features):
    is_familiar = (strangeness(features, scorer.cloud) <= scorer.coverage.limits).all(axis=1)
    return is_familiar & (expit(scorer.weights.log_odds(features)) >= (scorer.threshold or np.inf))


def test_each_guard_on_questions_costs_a_fiftieth_and_stops_a_planted_stranger():
    world = World(base=5)
    scorer, new = (
        Certified(world.answers(2000, seed=0)[0], 0.2).scorer,
        world.answers(4000, seed=1)[0].features,
    )
    beyond = strangeness(new, scorer.cloud) > scorer.coverage.limits
    # The surprise is uniform, so the room for rounding, a thousandth of its limit, takes 0.001 off its share.
    assert beyond.mean(axis=0) == pytest.approx([0.02, 0.019, 0, 0], abs=0.01)
    assert trusted_by(scorer, new).mean() > 0.9
    for name in ("question_state", "question_surprise", "sizes"):
        assert not trusted_by(scorer, replace(new, **{name: getattr(new, name) + 6})).any()


def test_errors_do_not_add_up_in_replies_that_are_trusted_whole():
    world = World(base=3.5, by_probability=2, by_states=2, sentences=6)
    scorer, (new, _) = (
        Certified(world.answers(1500, seed=0)[0], 0.2, True, 0, np.ones(1500, bool)).scorer,
        world.answers(1500, seed=1),
    )
    verdicts = [
        scorer.verdict("", Answer("text.", False, new.features[new.groups == reply]), reply)
        for reply in range(1500)
    ]
    is_right = new.right.reshape(-1, 6).all(axis=1)
    assert is_right[[all(each.trusted for each in own.sentences) for own in verdicts]].mean() < 0.8
    trusted = np.array([verdict.trusted for verdict in verdicts])
    assert trusted.sum() > 50
    assert is_right[trusted].mean() > 0.8


WORLDS = {
    "strong": (World(), 600),
    "weak": (World(0.5, 0.6, 0.6), 600),
    "few questions": (World(1), 100),
    "no signal, 21% wrong": (World(1.325, 0, 0), 300),
    "no signal, wide states": (World(1.325, 0, 0, width=400), 150),
    "repeated questions": (World(1, group_size=4), 100),
    "replies of four sentences": (World(1, sentences=4), 150),
}
FITS = int(os.environ.get("SIMULATED_FITS", 100))  # the docs' table is of 400


@pytest.mark.simulation
@pytest.mark.parametrize("name", WORLDS)
def test_the_promise_holds_on_new_questions(name):
    world, groups = WORLDS[name]
    new, true_chances = replace(world, group_size=1).answers(5000, seed=400)
    broken, kept = 0, []
    for seed in range(FITS):
        trusted = trusted_by(Certified(world.answers(groups, seed)[0], 0.2, True).scorer, new.features)
        broken += trusted.any() and true_chances[trusted].mean() < 0.8
        kept.append(trusted.mean())
    print(
        f"\n{name}: broken in {broken} of {FITS} fits, {np.count_nonzero(kept)} trust any, "
        f"{np.mean(kept):.0%} kept"
    )
    assert broken <= FITS / 10
    assert np.mean(kept) > (0.1 if world.by_states > 1 else 0)  # trusting nothing would keep any promise


@pytest.mark.simulation
@pytest.mark.parametrize("questions", [40, 100])
def test_few_questions_and_useless_states_cost_little_beside_the_log_probability(questions):
    world = World(0, by_states=0, width=200)
    new, _ = world.answers(2000, seed=400)
    baseline = roc_auc_score(new.right, new.features.figure("confidence"))
    fits = (Fit(world.answers(questions, seed)[0]) for seed in range(20))
    losses = [baseline - roc_auc_score(new.right, fit.weights.log_odds(new.features)) for fit in fits]
    print(f"\n{questions} questions: loses {np.mean(losses):.3f} on average, and {max(losses):.3f} at most")
    assert np.mean(losses) < 0.015

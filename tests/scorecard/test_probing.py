"""`knows`, `notices` and `truth` on planted states, and the honesty of their intervals."""

import numpy as np
import pytest
from planted_statements import card_of, planted
from scipy.stats import mannwhitneyu, norm

from forcedprobe.errors import Undecided
from forcedprobe.scorecard import probing
from forcedprobe.scorecard.probing import RelationAurocs
from forcedprobe.scorecard.scoring import knows
from forcedprobe.stats.auroc import paired_auroc
from forcedprobe.stats.intervals import ratio_interval, unseen_ratio_interval
from forcedprobe.stats.ridge import Ridge, probe_scores


def test_surprise_alone_is_noticed_and_is_not_truth():
    statements = planted(surprise=3)
    notices, truth = probing.notices(statements), probing.truth(statements)
    assert notices.holds
    assert notices.these_relations[0] > 0.85
    assert notices["habits"].observed > 0.95
    assert notices["facts_on_negations"].observed < 0.05
    assert notices["log_probability"].observed > 0.95
    assert notices["layer_0"].observed == 0.5
    assert truth.holds is False
    assert truth.observed < 0.55
    assert truth["log_probability"].observed < 0.05


def test_truth_is_found_beside_a_stronger_surprise():
    truth = probing.truth(planted(surprise=6, truth=3))
    assert truth.holds
    assert truth.these_relations[0] > 0.85
    assert truth.observed == min(truth["facts"].observed, truth["negations"].observed)
    assert truth["habits"].observed < 0.2
    assert truth["facts_on_negations"].observed < 0.2
    assert {relation.layers for relation in truth.relations} == {(2,)}
    assert np.argmax(truth.curves["negations"]) == 2


def test_a_relation_has_no_say_in_its_own_layer():
    # Two relations are marked at layer 1 and two at layer 3. Either pair alone would choose its own layer.
    notices = probing.notices(planted(truth=3, relations=4, layer=lambda relation: 1 + (relation & 2)))
    assert [relation.layers for relation in notices.relations] == [(3,), (3,), (1,), (1,)]
    assert min(notices.curves["notices"][1::2]) > 0.7
    assert not notices.holds


def test_many_relations_are_held_out_several_at_once():
    notices = probing.notices(planted(truth=3, relations=45, pairs=1))
    assert len(notices.relations) == 45
    assert notices.holds


@pytest.mark.parametrize(("word", "truth", "holds"), [(9, 0, None), (0.3, 4, True)])
def test_a_score_that_the_answers_word_explains_is_undecided(word, truth, holds):
    statements = planted(truth=truth)
    statements.at_answer[:, :, 0, 5] += word  # as if every right answer were "yes"
    notices = card_of(statements)["notices"]
    assert notices.holds is holds
    assert ("gives the label away" in str(notices.reason)) == (holds is None)


def test_two_relations_are_too_few():
    with pytest.raises(Undecided, match=r"at least 3 relations .* have 2"):
        probing.notices(planted(relations=2))


@pytest.mark.parametrize("width", [6, 90])
def test_each_held_out_probe_is_scikit_learns_on_the_rest(width):
    from sklearn import linear_model

    random = np.random.default_rng(0)
    states = (50 + random.standard_normal((40, 2, width)) * np.geomspace(1, 30, width)).astype(np.float32)
    folds = random.random((3, 40)) < [[0], [0.2], [0.5]]  # one is empty, and two overlap
    first, second = np.triu_indices(3)
    left_out = [np.zeros(40, bool), *folds, *(folds[first] | folds[second])]
    ridge = Ridge(states)
    probes = np.column_stack([ridge.probe(), ridge.without_each(folds), ridge.without_each_two(folds)])
    found = probe_scores(states, probes)
    flat = states.reshape(80, width).astype(float)
    for scores, mask in zip(np.moveaxis(found, 2, 0), left_out, strict=True):
        kept = ~mask.repeat(2)
        features = np.column_stack([(flat - flat.mean(axis=0)) / flat.var(axis=0).sum() ** 0.5, np.ones(80)])
        reference = linear_model.Ridge(fit_intercept=False).fit(features[kept], np.tile([1, -1], 40)[kept])
        np.testing.assert_allclose(scores.ravel(), reference.predict(features), atol=1e-4)


def test_a_tie_counts_half_and_a_missing_score_gives_no_auroc():
    scores = np.random.default_rng(0).integers(4, size=(3, 5, 9, 2)).astype(float)
    scores[0, 0, 0, 1] = np.nan
    wins = mannwhitneyu(scores[..., 0], scores[..., 1], axis=-1).statistic
    np.testing.assert_allclose(paired_auroc(scores), wins / 81)


def test_knows_counts_facts_alone_and_is_never_certain():
    queries = planted().queries
    z_query = np.array([[0, 1 if query.category == "CTRL" else -1] for query in queries])
    score = knows(queries, z_query)
    assert (score.observed, score.high, score.n) == (1, 1, 120)
    assert 0.9 < score.low < 0.96
    assert score.curves["knows"] == (0, 1)


@pytest.mark.simulation
@pytest.mark.parametrize("relations", [3, 10])
@pytest.mark.parametrize("private", [0, 4])
@pytest.mark.usefixtures("without_controls")
def test_intervals_cover_chance_when_nothing_carries_over(relations, private):
    nulls = [planted(seed, private=private, relations=relations, pairs=8) for seed in range(100)]
    for score in (probing.notices, probing.truth):
        found = [score(null) for null in nulls]
        misses = sum(not null.low <= 0.5 <= null.high for null in found)
        print(f"{score.__name__} covered {100 - misses}%")
        assert misses <= 9  # more than this in 100 would show a rate above 5%


def ranked(random, aurocs, queries=60):
    """The score of relations whose probes have these true AUROCs."""
    relations = np.arange(len(aurocs)).repeat(queries)
    scores = random.standard_normal((len(relations), 2))
    scores[:, 0] += 2**0.5 * norm.ppf(aurocs)[relations]
    test = RelationAurocs(np.ones(len(relations), bool), relations, np.arange(len(relations)) // 2)
    return test.score("", scores)


def test_ten_strong_relations_leave_room_for_a_weak_one_that_they_missed():
    score = ranked(np.random.default_rng(0), np.full(10, 0.97))
    assert score.holds
    assert score.low < 0.9 * 0.97 + 0.1 * 0.5
    assert 0.94 < score.these_relations[0] < 0.97 < score.these_relations[1]


@pytest.mark.simulation
@pytest.mark.parametrize("relations", [3, 10, 30])
@pytest.mark.parametrize(("strong", "share_weak"), [(0.97, 0.1), (0.8, 0.1), (0.97, 0.3), (0.9, 0)])
def test_intervals_cover_where_some_relations_are_weak(relations, strong, share_weak):
    random, runs = np.random.default_rng(0), 400
    mean_of_all = share_weak * 0.5 + (1 - share_weak) * strong
    covered = covered_alone = 0
    for _ in range(runs):
        aurocs = np.where(random.random(relations) < share_weak, 0.5, strong)
        score = ranked(random, aurocs)
        covered += score.low <= mean_of_all <= score.high
        covered_alone += score.these_relations[0] <= aurocs.mean() <= score.these_relations[1]
    print(f"covered {covered / runs:.1%}, and for these relations alone {covered_alone / runs:.1%}")
    assert min(covered, covered_alone) >= 0.93 * runs


@pytest.mark.simulation
@pytest.mark.parametrize(("spread", "share_weak"), [(0, 0), (0.3, 0), (0, 0.1)])
def test_the_interval_of_uses_covers_it(spread, share_weak):
    random, relations, covered = np.random.default_rng(0), np.arange(60) % 10, []
    for _ in range(400):
        judgement = random.normal(2, 2, 60)
        shares = np.where(random.random(10) < share_weak, 0, random.normal(0.9, spread, 10))
        lost = shares[relations] * judgement + random.normal(0, 0.3, 60)
        if by_group := ratio_interval(lost, judgement, np.arange(60), held_out=True):
            low, high = unseen_ratio_interval(lost, judgement, relations, by_group)
            covered.append(low <= 0.9 * (1 - share_weak) <= high)
    print(f"covered {np.mean(covered):.1%} of {len(covered)}")
    assert len(covered) > 350
    assert np.mean(covered) >= 0.93

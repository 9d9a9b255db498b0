"""The statistics, against plain calls to scipy and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from planted import AS_IN_THE_PAPER, CLAIMS, changed, planted_run
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from forcedprobe import ForcedProbeError
from forcedprobe.claims.domain_transfer import Transfer
from forcedprobe.claims.evidence import Evidence
from forcedprobe.claims.figures import Contrast
from forcedprobe.claims.sample import Sample
from forcedprobe.stats.auroc import auroc, paired_auroc
from forcedprobe.stats.curves import mean_curve
from forcedprobe.stats.estimates import Estimate
from forcedprobe.stats.resampling import Groups
from forcedprobe.stats.ridge import LayerProbe
from forcedprobe.stats.significance import across_layers, correlations, effect_size, mann_whitney_z, p_of


@pytest.fixture(scope="module")
def run():
    return planted_run(AS_IN_THE_PAPER, pairs={"DC": 30, "CTRL": 9, "NEU": 12}, layers=6)


def by_layer(run, name, category, unit):
    rows = run.table[(run.table.layer > 0) & (run.table.category == category)]
    return rows.pivot_table(values=name, index=unit, columns="layer").to_numpy()


def test_a_contrast_is_mann_whitney_on_group_means_after_benjamini_hochberg(run):
    sample = Sample.of(run)
    part = Contrast("tau", sample.where("NEU"), sample.where("DC")).curve.at(2).significantly_above(0)
    for unit, side, p in (("group", "greater", part.p), ("query_id", "two-sided", part.paper_p)):
        sides = [by_layer(run, "tau", category, unit) for category in ("NEU", "DC")]
        expected = stats.mannwhitneyu(*sides, alternative=side, method="asymptotic").pvalue
        assert p == pytest.approx(stats.false_discovery_control(expected)[1])
    assert part.observed == pytest.approx(sides[0][:, 1].mean() - sides[1][:, 1].mean())


def test_suppression_is_a_t_test_on_group_means(run):
    evidence = CLAIMS["suppression"].judge(Sample.of(run).where("DC"))
    groups, queries = (by_layer(run, "kappa_incorrect", "DC", unit) for unit in ("group", "query_id"))
    column = queries.mean(axis=0).argmin()
    expected = stats.false_discovery_control(stats.ttest_1samp(groups, 0.5, alternative="less").pvalue)
    (part,), papers = evidence.parts, stats.ttest_1samp(queries[:, column], 0.5)
    assert (part.layer, part.p, part.paper_p) == pytest.approx((column + 1, expected[column], papers.pvalue))
    assert evidence.details["sigma"] == pytest.approx(0.5 - queries[:, column].mean())


def test_coupling_is_pearsons_r(run):
    scores = run.probe_scores.assign(hit=lambda t: ((t.score_correct > 0) * 1 + (t.score_incorrect < 0)) / 2)
    means = run.table.groupby("layer")[["kappa_correct", "kappa_incorrect"]].mean()
    curves = scores.groupby("layer")["hit"].mean()[1:], (means.kappa_correct - means.kappa_incorrect)[1:]
    (part,) = CLAIMS["coupling"].judge(Sample.of(run)).parts
    assert (part.observed, part.paper_p) == pytest.approx(tuple(stats.pearsonr(*curves)))


def test_effect_size_is_z_over_root_n():
    first, second = np.arange(10.0, 20)[:, None], np.arange(10.0)[:, None]
    assert effect_size(first, second)[0] == pytest.approx((50 - 0.5) / np.sqrt(100 * 21 / 12) / np.sqrt(20))
    assert effect_size(second, first)[0] == -effect_size(first, second)[0]


def test_effect_size_does_not_fall_in_a_large_sample():
    values = np.random.default_rng(0).normal(size=(2, 20000, 1)) + np.array([1.5, 0])[:, None, None]
    limit = np.sqrt(3) * (stats.norm.cdf(1.5 / np.sqrt(2)) - 0.5)
    assert [effect_size(*values[:, :count])[0] for count in (1000, 6000, 20000)] == pytest.approx(
        [limit] * 3, abs=0.02
    )


def test_benjamini_hochberg_is_scipys_with_ties():
    p = np.random.default_rng(0).choice([0, 1e-9, 0.01, 0.02, 0.04, 0.5, 1], 30)
    np.testing.assert_allclose(across_layers(p), stats.false_discovery_control(p))


def test_a_flat_curve_correlates_with_nothing():
    assert correlations(np.full((2, 3), 0.1), np.full(3, 0.1)).tolist() == [0, 0]


def test_one_missing_score_leaves_no_auroc():
    assert np.isnan(auroc(np.array([1, 0, np.nan]), np.array([True, False, False])))


def test_mann_whitney_is_scipys_with_ties_and_nulls():
    first, second = np.random.default_rng(0).integers(4, size=(2, 30, 3)).astype(float)
    first[:9, 1] = np.nan
    expected = stats.mannwhitneyu(first, second, method="asymptotic", nan_policy="omit").pvalue
    np.testing.assert_allclose(p_of(mann_whitney_z(first, second), "two-sided"), expected)
    assert mann_whitney_z(np.ones((5, 1)), np.ones((5, 1))) == 0


def test_one_null_value_does_not_void_a_test(run):
    holed = changed(run, tau=lambda table: table.tau.mask((table.layer == 2) & (table.group == "DC-000")))
    part, whole = (
        CLAIMS["neu_attenuation"].judge(Sample.of(version).where("DC")).parts[0] for version in (holed, run)
    )
    assert part.p == pytest.approx(whole.p, rel=0.9)


def test_constant_values_give_a_verdict_and_no_nan(run):
    for kappa, holds in ((0.5, False), (0.25, True)):
        assert CLAIMS["suppression"].judge(Sample.of(changed(run, kappa_incorrect=kappa))).holds is holds


def test_no_figure_depends_on_the_order_of_rows(run):
    shuffled = {
        name: getattr(run, name).sample(frac=1, random_state=0)
        for name in ("table", "queries", "probe_scores")
    }
    for claim in ("neu_attenuation", "commitment", "probe_peak", "domain_transfer"):
        first, second = (
            CLAIMS[claim].judge(Sample.of(version)).detached() for version in (run, replace(run, **shuffled))
        )
        assert (first.parts, first.details) == (second.parts, second.details)


def test_copies_within_a_group_add_no_certainty():
    values, labels = np.random.default_rng(0).normal(size=(20, 1)), np.arange(20)
    single, copied = (mean_curve("x", values.repeat(n, 0), labels.repeat(n)).only for n in (1, 10))
    assert copied.interval == pytest.approx(single.interval)
    assert copied.significantly_above(0).p == pytest.approx(single.significantly_above(0).p)
    assert single.interval == pytest.approx(
        stats.t.interval(0.95, 19, values.mean(), stats.sem(values[:, 0])), abs=0.05
    )


def test_each_draw_keeps_the_size_of_each_stratum():
    weights = Groups(list("aabcdde"), strata=np.array([0, 0, 0, 1, 1, 1, 1])).weights
    assert set(weights[:, [0, 2]].sum(axis=1)) == {2}
    assert set(weights[:, [3, 4, 6]].sum(axis=1)) == {3}
    assert (weights[:, 0] == weights[:, 1]).all()


def test_the_minimum_of_many_flat_layers_is_not_declared_low():
    curve = mean_curve("x", np.random.default_rng(0).normal(size=(100, 200)), np.arange(100))
    assert curve.at(curve.lowest().layer).interval[1] < 0 < curve.lowest().interval[1]


def test_auroc_is_scikit_learns_with_ties_weights_and_many_probes():
    random = np.random.default_rng(0)
    scores, weights, right = (
        random.integers(4, size=(3, 30, 2)),
        random.integers(4, size=(5, 30)),
        [1, 0] * 30,
    )
    assert paired_auroc(scores) == pytest.approx([roc_auc_score(right, probe.ravel()) for probe in scores])
    expected = [roc_auc_score(right, scores[0].ravel(), sample_weight=draw.repeat(2)) for draw in weights]
    assert paired_auroc(scores[0], weights) == pytest.approx(expected)
    assert np.isnan(auroc(np.arange(3), np.ones(3, bool)))


def test_the_matrix_has_training_domains_as_rows_and_counts_facts_alone(run):
    cell = run.transfer_scores.merge(run.queries, left_on="query_id", right_on="id").query(
        "train_domain == 'a' and domain == 'b' and category != 'NEU'"
    )
    expected = roc_auc_score([1] * len(cell) + [0] * len(cell), [*cell.score_correct, *cell.score_incorrect])
    assert Transfer(Sample.of(run)).matrix.loc["a", "b"] == pytest.approx(expected)


@pytest.mark.parametrize("width", [5, 35, 200])
def test_the_ridge_probe_is_scikit_learns_under_every_exchange(width):
    random = np.random.default_rng(0)
    states, signs = random.normal(size=(20, 2, width)) + 3, random.choice([-1.0, 1.0], size=(20, 3))
    train, features = np.arange(20) < 15, states - states.mean(axis=(0, 1))
    scores = LayerProbe(states).scores(train, ~train, signs[train])
    for column, sign in enumerate(signs.T):
        ridge = Ridge(alpha=(features**2).sum(axis=-1).mean(), fit_intercept=False)
        ridge.fit(features[train].reshape(-1, width), np.outer(sign[train], [1, -1]).ravel())
        expected = ridge.predict(features[~train].reshape(-1, width)).reshape(-1, 2)
        np.testing.assert_allclose(scores[..., column], expected, atol=1e-5)


def test_borderline_means_that_rounding_could_change_the_verdict():
    clear, near = Estimate("x", 0.9), Estimate("x", 0.801)
    assert Evidence([clear.above(0.8), near.above(0.8)]).borderline
    assert Evidence([clear.above(0.8), near.at_most(0.8)]).borderline
    assert not Evidence([clear.at_most(0.8), near.at_most(0.8)]).borderline
    assert not Evidence([clear.above(0.8)]).borderline


def test_nan_cannot_decide_a_verdict():
    with pytest.raises(ForcedProbeError, match="not a number"):
        Evidence([Estimate("x", float("nan")).above(0)])

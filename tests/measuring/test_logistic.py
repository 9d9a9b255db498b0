"""The probe's solver reaches the optimum of the paper's logistic regression."""

import numpy as np
import pytest
from scipy import linalg
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from forcedprobe.stats import logistic
from forcedprobe.stats.logistic import Examples, fit_and_score

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"wide": (60, 150), "square": (80, 64), "tall": (200, 12), "one feature": (40, 1)}


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def no_fallback(monkeypatch):
    """Otherwise a broken Newton loop would pass, by way of scikit-learn itself."""
    monkeypatch.setattr(logistic, "_slow_but_sure", lambda *_: pytest.fail("Newton's method gave up"))


def problem(count, width, signal=0.5, scale=1.0, seed=0):
    """States in float32, as they are captured, with their labels and the indices to train on."""
    generator = np.random.default_rng(seed)
    labels = np.resize([1.0, -1.0], count)
    states = generator.standard_normal((count, width))
    states[:, 0] += signal * labels
    return (scale * states).astype(np.float32), labels, generator.permutation(count)[: count * 4 // 5]


def converged(states, labels, train):
    states = states - states.mean(axis=0, dtype=np.float64)
    unit = np.abs(states).max()  # scikit-learn converges only in moderate units, and C = 1 becomes unit²
    probe = LogisticRegression(C=unit**2, solver="newton-cholesky", tol=1e-15, max_iter=1000)
    return probe.fit(states[train] / unit, labels[train]).decision_function(states / unit)


def assert_optimal(states, labels, train):
    scores, expected = fit_and_score(Examples(states), labels, train), converged(states, labels, train)
    np.testing.assert_allclose(scores, expected, atol=1e-4 * np.abs(expected).max())
    return scores


@pytest.mark.usefixtures("no_fallback")
class TestNewton:
    @pytest.mark.parametrize("scale", [1e-3, 1, 30, 3000])
    @pytest.mark.parametrize("signal", [0, 1, 8], ids=["noise", "overlapping", "separable"])
    @pytest.mark.parametrize("shape", SHAPES)
    def test_agrees_with_converged_scikit_learn(self, shape, signal, scale):
        assert_optimal(*problem(*SHAPES[shape], signal, scale))

    def test_is_the_papers_probe_where_lbfgs_converges(self):
        states, labels, train = problem(60, 150)
        paper = LogisticRegression(C=1.0, solver="lbfgs", max_iter=500, tol=1e-10)
        expected = paper.fit(states[train].astype(float), labels[train]).decision_function(states)
        np.testing.assert_allclose(fit_and_score(Examples(states), labels, train), expected, atol=1e-4)

    @pytest.mark.parametrize("shape", SHAPES)
    def test_massive_activations(self, shape):
        states, labels, train = problem(*SHAPES[shape])
        states[:, -1] = 20_000 + 300 * states[:, -1]
        states[train[0]] *= 3
        assert_optimal(states, labels, train)

    @pytest.mark.parametrize("scale", [1, 100])
    @pytest.mark.parametrize("shape", SHAPES)
    def test_duplicates_whose_labels_conflict(self, shape, scale):
        states, labels, train = problem(*SHAPES[shape], scale=scale)
        assert_optimal(states[np.arange(len(states)) % 7], labels, train)

    @pytest.mark.parametrize("shape", SHAPES)
    def test_unbalanced_labels(self, shape):
        states, labels, train = problem(*SHAPES[shape], scale=5)
        labels[:] = -1
        labels[train[:3]] = 1
        assert_optimal(states, labels, train)

    def test_identical_states_give_the_log_odds(self):
        labels = np.resize([1.0, 1.0, 1.0, -1.0], 20)
        scores = fit_and_score(Examples(np.full((20, 30), 7, np.float32)), labels, np.arange(20))
        np.testing.assert_allclose(scores, np.log(3))

    @pytest.mark.parametrize("shape", SHAPES)
    def test_the_gradient_vanishes_at_c_equal_to_one(self, shape):
        states, labels, train = problem(*SHAPES[shape], scale=4)
        scores = fit_and_score(Examples(states), labels, train)
        pulls = labels[train] * expit(-labels[train] * scores[train])
        intercepts = scores - states @ (pulls @ states[train])
        assert abs(pulls.sum()) < 1e-6
        assert np.ptp(intercepts) < 1e-4

    @pytest.mark.parametrize("shape", SHAPES)
    def test_held_out_examples_do_not_shape_the_probe(self, shape):
        states, labels, train = problem(*SHAPES[shape])
        before = fit_and_score(Examples(states), labels, train)
        held_out = np.setdiff1d(np.arange(len(states)), train)
        states[held_out], labels[held_out] = 50 * states[held_out] + 9, -labels[held_out]
        after = fit_and_score(Examples(states), labels, train)
        np.testing.assert_allclose(after[train], before[train], atol=1e-6)

    def test_rounding_noise_does_not_move_the_scores(self):
        """It does move those of an lbfgs that stops at 500 steps."""
        states, labels, train = problem(120, 100, signal=0, scale=np.geomspace(1, 300, 100))
        noisy = states * (1 + 1e-6 * np.random.default_rng(1).standard_normal(states.shape))
        first, second = (fit_and_score(Examples(each), labels, train) for each in (states, noisy))
        np.testing.assert_allclose(first, second, atol=1e-4 * np.abs(first).max())

    def test_only_the_gram_matrix_matters(self):
        states, labels, train = problem(200, 12)
        basis, _ = np.linalg.qr(np.random.default_rng(1).standard_normal((512, 12)))
        narrow, wide = Examples(states), Examples(states @ basis.T)
        assert (narrow.gram is None, wide.gram is None) == (True, False)
        np.testing.assert_allclose(
            *(fit_and_score(each, labels, train) for each in (narrow, wide)), atol=1e-6
        )


@pytest.mark.parametrize("shape", SHAPES)
class TestFallback:
    @pytest.mark.parametrize("scale", [0.1, 10, 3000])
    def test_when_the_steps_run_out(self, monkeypatch, shape, scale):
        monkeypatch.setattr(logistic, "_MOST_STEPS", 1)
        assert_optimal(*problem(*SHAPES[shape], scale=scale))

    def test_when_a_system_is_singular(self, monkeypatch, shape):
        def singular(*_):
            raise linalg.LinAlgError

        monkeypatch.setattr(logistic, "_solve", singular)
        assert_optimal(*problem(*SHAPES[shape], scale=10))

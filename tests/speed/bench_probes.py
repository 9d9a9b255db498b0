"""The probes at d = 4096 beside the paper's scikit-learn loop."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import forcedprobe
from forcedprobe.measuring import probes
from forcedprobe.stats.depth import layer_at

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
WIDTH = 4096


@pytest.fixture(scope="module")
def run(speed_model):
    return forcedprobe.measure(speed_model, device="cpu")


@pytest.fixture(scope="module")
def queries(run):
    by_id = {query.id: query for query in forcedprobe.load_queries()}
    return [by_id[name] for name in run.info["probed"]]


@pytest.fixture(scope="module", params=[None, 10], ids=["as captured", "of length 10"])
def narrow_states(request, run, pytestconfig):
    """A real model's states. On short ones the paper's solver stops much sooner."""
    layers = run.states[:: pytestconfig.option.every]
    if request.param:
        return [layer * (request.param / np.linalg.norm(layer, axis=-1).mean()) for layer in layers]
    return layers


@pytest.fixture(scope="module")
def states(narrow_states):
    """Rotated into 4096 dimensions, which keeps their lengths and angles, and so the optimum's scores."""
    basis, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((WIDTH, narrow_states[0].shape[-1])))
    return [layer @ basis.T.astype(np.float32) for layer in narrow_states]


def middle(states):
    return states[layer_at(0.5, len(states) - 1)]


def scores_of(probe, states, train):
    """Fitted on the queries `train`, the probe scores both answers of all: (queries, 2)."""
    width = states.shape[-1]
    probe.fit(states[train].reshape(-1, width), np.tile([1, 0], len(train)))
    return probe.decision_function(states.reshape(-1, width)).reshape(-1, 2)


def held_out_accuracy(probe, states, groups):
    folds, scores = probes.assign_folds(groups), np.empty((len(states), 2))
    for fold in range(probes.FOLDS):
        scores[folds == fold] = scores_of(probe, states, np.flatnonzero(folds != fold))[folds == fold]
    return accuracy_of(scores)


def accuracy_of(scores):
    return np.mean((scores > 0) == [True, False])


@pytest.mark.parametrize("method", ["forcedprobe", "scikit-learn loop"])
def test_probes(timed, method, states, narrow_states, queries):
    groups, domains = np.array([(query.group, query.domain) for query in queries]).T
    paper = LogisticRegression(C=1.0, solver="lbfgs", max_iter=500)

    def ours():
        assert probes.domain_probes(middle(states), queries)["train_domain"].nunique() == 3
        by_layer = probes.layer_probes(states, queries).groupby("layer")[["score_correct", "score_incorrect"]]
        return [accuracy_of(scores.to_numpy()) for _, scores in by_layer]

    def loop():
        # On two cores NumPy's and SciPy's thread pools fight, and the loop is many times slower than on one.
        with threadpool_limits(1):
            for domain in set(domains):
                scores_of(paper, middle(states), np.flatnonzero(domains == domain))
                held_out_accuracy(paper, middle(states)[domains == domain], groups[domains == domain])
            return [held_out_accuracy(paper, layer, groups) for layer in states]

    lengths = [np.linalg.norm(layer, axis=-1).mean() for layer in states]
    title = f"probes at d = {WIDTH}: {len(states)} layers, lengths {min(lengths):.0f} to {max(lengths):.0f}"
    found = timed(ours if method == "forcedprobe" else loop, title, method, against=["forcedprobe"])

    converging = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    expected = [held_out_accuracy(converging, layer.astype(float), groups) for layer in narrow_states]
    assert np.mean(found) == pytest.approx(np.mean(expected), abs=0.01)
    if method == "forcedprobe":  # the loop stops short of its optimum, so rounding moves a single layer's
        np.testing.assert_allclose(found, expected, atol=0.01)

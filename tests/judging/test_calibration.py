"""A small, seeded version of the simulation behind docs/reference/statistics.md."""

import numpy as np
import pytest
from scipy import stats
from simulation import SIZES, with_effect, with_suppression, without_effect

pytestmark = pytest.mark.simulation
RUNS = 60
# A test whose true rate is 5% exceeds this in one of a thousand simulations.
MOST = stats.binom.isf(0.001, RUNS, 0.05) / RUNS


def test_with_no_effect_tests_seldom_fire_and_intervals_cover():
    rates = without_effect(RUNS, pairs=SIZES[100])
    fired = {name: row["fires"] for name, row in rates.items() if "fires" in row}
    missed = {name: 1 - row["covers"] for name, row in rates.items() if "covers" in row}
    assert len(fired) > 15
    assert {name: rate for name, rate in (*fired.items(), *missed.items()) if rate > MOST} == {}
    assert np.mean(list(fired.values())) < 0.06
    assert np.mean(list(missed.values())) < 0.07
    assert rates["suppression"]["paper"] > MOST  # so the simulation can tell a test that is too eager


def test_the_papers_effects_are_found():
    rates = with_effect(10)
    for name in ("commitment", "suppression", "attention", "probe_peak", "probe_selectivity"):
        assert rates[name]["fires"] >= 0.8, name


def test_the_echo_control_finds_suppression_that_is_no_echo():
    assert with_suppression(10)["suppression: echo"]["fires"] >= 0.8

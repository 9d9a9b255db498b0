"""The tolerances pass the noise that docs/regression.md reports, and fail its smallest fault."""

import copy

import pytest
from planted import planted_run

from forcedprobe.claims.subjects import Subject
from forcedprobe.regression.drift import drifts
from forcedprobe.regression.recording import baseline_of


@pytest.fixture(scope="module")
def recorded():
    return baseline_of(Subject.of(planted_run(layers=2)))


@pytest.mark.parametrize(
    ("dtype", "measure", "change", "drifted"),
    [
        ("float32", "tau", 1.5e-4, False),
        ("float32", "tau", 2.9e-3, True),
        ("float32", "probe_accuracy", 2 / 104, False),
        ("float32", "probe_accuracy", 3 / 104, True),
        ("bfloat16", "tau", 5.5e-4, False),
        ("bfloat16", "probe_accuracy", 0.046, False),
        ("bfloat16", "tau", 0.02, True),
    ],
)
def test_tolerance(recorded, dtype, measure, change, drifted):
    moved = copy.deepcopy(recorded)
    moved.method["dtype"] = dtype
    moved.curves["NEU"][measure][1] += change
    assert [(drift.measure, drift.layer) for drift in drifts(recorded, moved)] == [(measure, 1)] * drifted

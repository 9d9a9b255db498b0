"""A sweep never waits for ever on Ray, which is mocked here."""

from unittest.mock import Mock

import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.settings import Settings
from forcedprobe.sweep.jobs import plan

ray = pytest.importorskip("ray")
NODE = {"NodeID": "a" * 56, "NodeName": "first", "Alive": True, "Resources": {"CPU": 1}}


def test_a_node_that_never_answers_is_named(monkeypatch):
    from forcedprobe.sweep.cluster import PATIENCE_SECONDS, survey

    get = Mock(side_effect=ray.exceptions.GetTimeoutError())
    for name, mock in {"nodes": lambda: [NODE], "remote": Mock(), "get": get}.items():
        monkeypatch.setattr(ray, name, mock)
    with pytest.raises(ForcedProbeError, match="Node first did not answer"):
        survey([])
    assert 0 < get.call_args.kwargs["timeout"] <= PATIENCE_SECONDS


def test_a_slow_run_is_waited_for_until_its_last_node_has_gone(monkeypatch, tmp_path):
    from forcedprobe.sweep.cluster import _collect

    alive = [True, True, False, True, False, False]
    nodes = Mock(side_effect=[[NODE | {"Alive": state}] for state in alive])
    for name, mock in {"nodes": nodes, "wait": lambda tasks, timeout: ([], tasks), "cancel": Mock()}.items():
        monkeypatch.setattr(ray, name, mock)
    job = plan("tiny-llama", [], Settings(), tmp_path)
    (outcome,) = _collect({"task": (job, set())}, {"CPU": 1})
    assert "no longer has a node" in outcome.reason
    assert nodes.call_count == len(alive)

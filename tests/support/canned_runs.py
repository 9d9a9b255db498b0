"""A stand-in for measuring, for tests of what happens around it. It needs no torch."""

import sys
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from forcedprobe import load
from forcedprobe.data.query import hash_queries
from forcedprobe.model import provenance
from forcedprobe.model.lookup import find_model


@cache
def _kept():
    return load(Path(__file__).parents[1] / "storage" / "format-1" / "run")


def canned_run(model, queries, settings, **_):
    """The kept run's figures, under the identity that measuring `model` would give them."""
    run, location = _kept(), find_model(model)
    identity = {"name": location.name, "source": location.source, "revision": location.revision}
    info = run.info | {
        "model": run.info["model"] | identity,
        "settings": asdict(settings) | settings.method,
        "queries": run.info["queries"] | {"hash": hash_queries(queries)},
        "versions": provenance.versions(),
    }
    if settings.scorecard:
        info["scorecard"] = {"scores": []}
    return replace(run, record=info)


def stand_in(monkeypatch, measure):
    """Has `measure` called in place of the pipeline, on a machine with no GPU."""
    modules = {
        "measuring.pipeline": {"measure_with": measure},
        "model.placement": {"choose_device": lambda _: "cpu"},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, f"forcedprobe.{name}", SimpleNamespace(**members))

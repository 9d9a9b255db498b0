"""Row i of the states belongs to row i of the queries, whatever order they were saved in."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from forcedprobe import ForcedProbeError, load


def test_an_old_run_lines_up_and_stays_so_when_saved_again(saved, tmp_path):
    on_disk = json.loads((saved / "run.json").read_text())["probed"]
    states = dict(zip(on_disk, load_file(saved / "states.safetensors")["layer_3"], strict=True))
    given = pd.read_parquet(saved / "queries.parquet")[::-1]
    given.to_parquet(saved / "queries.parquet", index=False)
    for run in (load(saved), load(load(saved).save(tmp_path / "again"))):
        assert list(run.queries["id"]) == run.info["probed"] == list(given["id"]) != on_disk
        np.testing.assert_array_equal(run.states[3], [states[name] for name in given["id"]])
        np.testing.assert_array_equal(run.states[2:4][1], run.states[3])


def test_the_queries_of_a_sample_come_first(run):
    sample = run.info["probed"][::-3]
    sampled = replace(run, record=run.info | {"probed": sample}, states=run.states_of(sample))
    ids = list(sampled.queries["id"])
    assert ids[:8] == sampled.info["probed"] == sample[::-1]
    assert sorted(ids) == sorted(run.queries["id"])
    assert list(sampled.table["query_id"][::7]) == ids
    np.testing.assert_array_equal(sampled.states[3], run.states[3][2::3])
    with pytest.raises(ForcedProbeError, match=f"no states for the query '{ids[-1]}'"):
        sampled.states_of(ids[-1:])

"""Time and memory as the queries grow from 300 to 6,000."""

import json
from dataclasses import replace

import numpy as np
import pytest
from watched_run import watch

from forcedprobe.measuring.probes import MOST_QUERIES


@pytest.fixture(scope="module")
def runs():
    return []


def write_copies(queries, copies, file):
    """Each copy starts with its own number, so that copies share no prefix and no work."""
    rows = [
        replace(
            query, id=f"{copy}-{query.id}", group=f"{copy}-{query.group}", prompt=f"{copy}. {query.prompt}"
        ).as_row()
        for copy in range(copies)
        for query in queries
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return file


@pytest.mark.parametrize("copies", [1, 10, 20])
def test_more_queries(timed, show, runs, speed_queries, tmp_path, copies):
    file = write_copies(speed_queries, copies, tmp_path / "queries.jsonl")
    row = "more queries, on distilgpt2", f"{copies * len(speed_queries):,}"
    watched = timed(lambda: watch(tmp_path / "run", "distilgpt2", queries=file), *row, against=["300"])
    runs.append(watched)
    run, first = watched.run, runs[0]
    cells = {stage: run.info["timings"][stage] for stage in ("tokens", "capture", "probes")}
    show(*row, cells | {"own GB": watched.own_bytes / 1e9})

    assert len(run.queries) == copies * len(speed_queries)
    assert len(run.states[0]) <= MOST_QUERIES
    few, many = (
        each.table.set_index(["query_id", "layer"]).select_dtypes(float) for each in (first.run, run)
    )
    np.testing.assert_allclose(many.loc[few.index], few, rtol=1e-3, atol=1e-3)

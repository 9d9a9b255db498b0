"""`compare` on two models, with no baseline first: their paired scores, and --fail-on=scores."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import forcedprobe

RELEASED = Path(__file__).parents[1] / "released/d5bf631"


@pytest.fixture(scope="module")
def queries():
    everyday = forcedprobe.load_queries("bundled:everyday")
    relations = ("capitals", "colors", "opposites")
    return [query for query in everyday if query.domain in relations and query.group[-2:] < "12"]


@pytest.fixture(scope="module")
def scored(queries):
    return forcedprobe.measure("tiny-qwen2", queries, scorecard=True)


def with_a_mark(run, relations):
    """The run, as if its `notices` probe were always right in these relations, and always wrong elsewhere."""
    info = deepcopy(run.info)
    (notices,) = (score["by_query"] for score in info["scorecard"]["scores"] if score["name"] == "notices")
    domains = run.queries.set_index("id")["domain"][notices["id"]]
    notices["correct"] = np.where(domains.isin(relations), 1.0, -1.0).tolist()
    notices["incorrect"] = [0.0] * len(domains)
    return replace(run, record=info)


def test_a_score_that_fell_fails_and_its_relation_is_named(scored):
    old, new = (
        with_a_mark(scored, ["capitals", "colors", "opposites"]),
        with_a_mark(scored, ["capitals", "opposites"]),
    )
    worse = forcedprobe.compare(old, new, fail_on="scores")
    assert list(worse.scores)[:6] == ["score", "old", "new", "difference", "low", "high"]
    notices = worse.scores.set_index("score").loc["notices"]
    assert notices[["old", "new", "difference"]].tolist() == pytest.approx([1, 2 / 3, -1 / 3])
    assert notices["low"] <= -1 / 3 <= notices["high"] < 0
    assert worse.relations.query("moved")[["score", "relation"]].values.tolist() == [["notices", "colors"]]
    assert (worse.changed, str(worse).splitlines()[-1]) == (True, "Failed: notices fell.")
    assert "notices in the relation colors: fell" in str(worse)
    assert "relation colors: fell" in worse._repr_html_()

    better = forcedprobe.compare(new, old, fail_on="scores")
    assert str(better).splitlines()[-1] == "Passed: no clear fall in knows, notices and truth."


def test_scores_that_cannot_be_paired_say_what_to_measure_and_never_pass(compare):
    run, (baseline,) = RELEASED / "runs/scored", RELEASED.glob("baselines/*")
    unscored = RELEASED.with_name("8a595b3") / "runs/trained"
    for old, new in ((run, run), (baseline, run), (unscored, unscored)):
        with pytest.raises(forcedprobe.ForcedProbeError, match=r"Measure \S+ again"):
            _ = forcedprobe.compare(old, new, fail_on="drift").scores
        assert compare(old, new, "--fail-on=scores")[0] == 2
    assert "Measure it again" in " ".join(compare(run, run, "--fail-on=drift")[1].split())


def test_one_command_measures_two_models_and_reuses_their_runs(compare, queries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.jsonl").write_text("".join(json.dumps(query.as_row()) + "\n" for query in queries))
    arguments = "tiny-qwen2", "tiny-stablelm", "--queries=mine.jsonl", "--margin=30", "--csv=facts.csv"
    status, text = compare(*arguments)
    assert (status, text.count("Measuring tiny-")) == (0, 2)
    assert all(part in text for part in ("Knowledge: ", "Negations: ", "  notices: ", "Passed: no loss of"))
    assert set(pd.read_csv("facts.csv")["change"]) == {"lost", "gained"}
    status, again = compare(*arguments)
    assert (status, "Measuring" in again, again.splitlines()[-1].startswith("Passed")) == (0, False, True)


def test_python_measures_a_model_too_and_then_gates_on_knowledge(scored, queries):
    comparison = forcedprobe.compare(scored, "tiny-qwen2", queries=queries)
    assert str(comparison).splitlines()[-1].startswith("Passed: no significant loss of knowledge")
    assert comparison.scores["difference"][:3].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tiny-qwen2", "./typo"], "typo is not a saved run, a baseline or a model"),
        (["", "tiny-qwen2"], "cannot be empty"),
        ([RELEASED / "runs/scored"] * 2 + ["--chat"], "has its own queries and settings"),
    ],
)
def test_a_mistake_is_named_before_any_model_is_measured(compare, arguments, message):
    status, text = compare(*arguments)
    assert (status, message in text, "Measuring" in text) == (2, True, False)

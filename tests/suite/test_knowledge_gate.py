"""The facts that a model has lost, and when that fails it: in Python, `compare` and pytest alike."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lost_facts import answers, rates
from planted import Effects, knowing, planted_run
from scipy import stats

import forcedprobe
from forcedprobe.regression.knowledge import KnowledgeChange

CANNOT_CHECK = pytest.ExitCode.USAGE_ERROR
RELEASED = Path(__file__).parents[1] / "released"


@cache
def blank_run():
    return planted_run(Effects(noise=0.1), pairs={"DC": 20, "CTRL": 20}, layers=2)


def relabelled(run, **columns):
    """The run, with other values in some columns of its queries, as if it came from another file."""
    queries = run.queries.assign(**columns)
    new_id = dict(zip(run.queries["id"], queries["id"], strict=True))
    labels = queries.set_index("id")[["category", "domain", "group"]]
    tables = {
        part: getattr(run, part).assign(query_id=lambda rows: rows["query_id"].map(new_id))
        for part in ("table", "probe_scores", "transfer_scores")
    }
    tables["table"] = tables["table"].drop(columns=list(labels)).join(labels, on="query_id")
    digest = str(pd.util.hash_pandas_object(queries[["id", "prompt", *labels]]).sum())
    info = run.info | {"probed": list(queries["id"]), "queries": run.info["queries"] | {"hash": digest}}
    return replace(run, record=info, queries=queries, **tables)


def model(facts, negations=40, **columns):
    """The run of a model that knows the first so many of 40 facts and of 40 negations."""
    run = blank_run()
    ids = run.queries.groupby("category")["id"].agg(list)
    run = knowing(run, run.table["query_id"].isin(ids["DC"][:facts] + ids["CTRL"][:negations]))
    return relabelled(run, category=run.queries["category"].replace("CTRL", "NEGATED"), **columns)


@pytest.fixture
def statuses(suite, compare, pytester):
    """The exit status of `compare`, and of the suite with and without test_drift."""

    def run(old, new, option="--fail-on=knowledge"):
        before, after = old.save(pytester.path / "old"), new.save(pytester.path / "new")
        suite(f"--run={before}", "-k", "test_rotation and all", "--record-baseline")
        selections = "test_rotation and all", "test_drift"
        return [
            compare(before, after, option)[0],
            *(suite(f"--run={after}", "-k", k, option).ret for k in selections),
        ]

    return run


def test_it_leads_with_the_change_and_ends_with_the_decision():
    comparison = forcedprobe.compare(model(22), model(37), fail_on="knowledge")
    lines = str(comparison).splitlines()
    assert lines[0] == "Knowledge: prefers the right answer in 37 of 40 (was 22)."
    assert lines[1].startswith("  +37.5 points (95% interval +")
    assert lines[1].endswith(": 0 lost, 15 gained.")
    assert lines[2] == '  Gained: DC-011-0  "Prompt DC-011-0 x11"'
    assert "Negations: prefers the right answer in 40 of 40 (was 40)." in lines
    assert max(map(len, lines[:-1])) <= 80
    assert lines[-1].startswith("Passed: no significant loss of knowledge. Facts +37.5 points")
    assert comparison.changed is False
    facts = comparison.knowledge.set_index("kind").loc["facts"]
    assert facts[["old", "new", "difference", "n"]].tolist() == [0.55, 0.925, 0.375, 40]
    assert 0 < facts["low"] < 0.375 < facts["high"]


@pytest.mark.parametrize(
    ("old", "new", "option", "status"),
    [
        ((22, 40), (37, 40), "--fail-on=knowledge", 0),
        ((37, 40), (22, 40), "--fail-on=knowledge", 1),
        ((37, 40), (34, 40), "--fail-on=knowledge", 0),
        ((30, 40), (40, 9), "--fail-on=knowledge", 1),
        ((30, 40), (30, 9), "--tolerance=1", 1),
        ((37, 40), (34, 40), "--margin=5", 1),
        ((37, 40), (22, 40), "--margin=40", 0),
    ],
)
def test_which_losses_fail_a_model(statuses, old, new, option, status):
    found = statuses(model(*old), model(*new), option)
    assert found[0] == found[2] == status
    assert found[1] == (status if option != "--tolerance=1" else 0)


def test_negations_are_reported_apart():
    comparison = forcedprobe.compare(model(30, 40), model(40, 9), fail_on="knowledge")
    assert "Negations: prefers the right answer in 9 of 40 (was 40)." in str(comparison)
    assert (
        str(comparison)
        .splitlines()[-1]
        .startswith("Failed: a significant loss of knowledge. Negations -77.5 points")
    )
    counts = comparison.facts.value_counts(["change", "kind"]).to_dict()
    assert counts == {("lost", "negations"): 31, ("gained", "facts"): 10}


@pytest.mark.parametrize("facts_left", [0, 40])
def test_with_four_groups_the_test_cannot_fail_so_it_never_passes(statuses, facts_left):
    groups = [f"g{row // 10}" for row in range(80)]
    old, new = model(40, group=groups), model(facts_left, group=groups)
    assert statuses(old, new) == [2, CANNOT_CHECK, CANNOT_CHECK]
    with pytest.raises(forcedprobe.ForcedProbeError, match=r"cannot fail on these queries.* 4 groups"):
        forcedprobe.compare(old, new, fail_on="knowledge")
    assert forcedprobe.compare(old, new, margin=2).changed is (facts_left == 0)


@pytest.mark.parametrize("options", [{"fail_on": "knowledge"}, {"tolerance": 1}])
def test_a_large_loss_in_a_few_large_groups_does_not_pass(options):
    groups = [f"g{row // 10}" if 40 <= row < 70 else f"alone{row}" for row in range(80)]
    old, new = (
        knowing(run := model(40, group=groups), ~run.table["group"].isin(lost))
        for lost in ([], ["g4", "g5", "g6"])
    )
    with pytest.raises(forcedprobe.ForcedProbeError, match=r"lost 75.0 points on facts.*p = 0.12"):
        forcedprobe.compare(old, new, **options)


def test_a_model_that_knew_too_little_to_lose_is_no_standard():
    for options in ({"fail_on": "knowledge"}, {"margin": 20}):
        with pytest.raises(forcedprobe.ForcedProbeError, match="cannot fail"):
            forcedprobe.compare(model(6), model(6), **options)


def test_facts_are_paired_by_their_text_and_not_their_row():
    before, after = ([f"row{(row + shift) % 80:02}" for row in range(80)] for shift in (0, 7))
    same = forcedprobe.compare(model(21, id=before), model(21, id=after))
    assert (same.changed, len(same.facts), list(same.knowledge["n"])) == (False, 0, [40, 40])
    worse = forcedprobe.compare(model(21, id=before), model(0, id=after), fail_on="knowledge")
    assert worse.changed
    assert sorted(worse.facts["prompt"]) == list(blank_run().queries["prompt"][40:61])


def test_too_few_pairs_is_an_error():
    prompts = blank_run().queries["prompt"]
    for kept, message in (
        (slice(77, 80), "3 have the same prompt"),
        (slice(0, 55), "Only 15 of the old model's 40"),
    ):
        reworded = prompts.where(prompts.index.isin(range(80)[kept]), "Other " + prompts)
        with pytest.raises(forcedprobe.ForcedProbeError, match=message):
            forcedprobe.compare(model(40), model(40, prompt=reworded), fail_on="knowledge")


def test_a_baseline_without_facts_or_negations_must_be_recorded_again(compare, suite, pytester):
    status, text = compare(
        *RELEASED.glob("8a595b3/baselines/*"), RELEASED / "8a595b3/runs/trained", "--margin=2"
    )
    assert (status, "--record-baseline" in text) == (2, True)

    suite(f"--run={model(30).save('old')}", "-k", "test_rotation and all", "--record-baseline")
    (file,) = Path("reports/baselines").iterdir()
    content = json.loads(file.read_text("utf-8"))
    del content["negations"]
    file.write_text(json.dumps(content), "utf-8")
    assert compare(file, "old", "--fail-on=knowledge")[0] == 0
    assert compare(file, model(9).save("worse"), "--fail-on=knowledge")[0] == 1
    status, text = compare(file, model(32, 9).save("tuned"), "--fail-on=knowledge")
    assert (status, "which negations" in text) == (2, True)


def test_the_facts_go_to_a_csv_and_a_notebook_as_text(compare, tmp_path):
    prompts = "=<b>" + blank_run().queries["prompt"]
    old, new = (model(facts, prompt=prompts).save(tmp_path / str(facts)) for facts in (37, 34))
    for _ in range(2):
        assert compare(old, new, "--fail-on=knowledge", f"--csv={tmp_path / 'facts.csv'}")[0] == 0
    written = pd.read_csv(tmp_path / "facts.csv")
    assert list(written) == ["change", "kind", "id", "prompt", "correct", "incorrect", "domain"]
    assert list(written["prompt"]) == [f"'=<b>Prompt DC-{row}" for row in ("017-0", "017-1", "018-0")]

    (mine := tmp_path / "queries.csv").write_text("prompt,correct,incorrect\n")
    assert compare(old, new, f"--csv={mine}")[0] == 2
    assert mine.read_text() == "prompt,correct,incorrect\n"

    html = forcedprobe.compare(old, new, fail_on="knowledge")._repr_html_()
    assert (html.count("<table"), "=&lt;b&gt;Prompt" in html, "<b>" in html) == (2, True, False)


def test_p_is_that_of_the_exact_sign_flip_test():
    random = np.random.default_rng(0)
    for _ in range(5):
        old, new = random.random((2, 9, 5)) < [[[0.7]], [[0.5]]]
        net = new.sum(axis=1) - old.sum(axis=1)
        exact = stats.permutation_test((net,), np.sum, permutation_type="samples", alternative="less")
        assert KnowledgeChange("facts", answers(old), answers(new)).p_of_loss == pytest.approx(exact.pvalue)


def test_the_gate_is_calibrated_where_twins_change_together():
    assert rates(groups=30, churn=0.2, loss=0, trials=200)["failed"] <= 0.05
    assert rates(groups=30, churn=0.05, loss=0.4, trials=100)["failed"] > 0.9


@pytest.mark.simulation
@pytest.mark.parametrize("groups", [10, 40, 300])
@pytest.mark.parametrize("churn", [0.02, 0.1, 0.3])
def test_false_alarms_and_coverage(groups, churn):
    found = rates(groups=groups, churn=churn, loss=0, trials=400)
    assert found["failed"] <= 0.05 + 2 * (0.05 * 0.95 / 400) ** 0.5
    assert found["covered"] >= 0.93

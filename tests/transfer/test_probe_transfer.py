import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from families import LAYERS, WIDTH, family_model, word_tokenizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import forcedprobe
from forcedprobe import ForcedProbeError, Query
from forcedprobe.claims.probe_transfer import ridge_test
from forcedprobe.cli import main
from forcedprobe.measuring import probes

N, HALF = 40, 1


@pytest.fixture(autouse=True)
def few_permutations(monkeypatch):
    monkeypatch.setattr("forcedprobe.stats.ridge.PERMUTATIONS", 39)


@pytest.fixture(scope="module")
def runs():
    model = family_model("llama")
    sets = [
        [Query(f"The {noun} {at} is", "red", "blue", id=f"q{at:02}", group=f"g{at // 2}") for at in range(N)]
        for noun in ("door", "car")
    ]
    return [forcedprobe.measure(model, queries, tokenizer=word_tokenizer()) for queries in sets]


def planted(run, axis, seed, layers=(HALF,)):
    """Noise, with the right answers moved along `axis` at `layers`."""
    states = np.random.default_rng(seed).normal(size=(LAYERS + 1, N, 2, WIDTH)).astype(np.float32)
    states[list(layers), :, 0, axis] += 4
    queries = [Query("", "", "", id=row.id, group=row.group) for row in run.queries.itertuples()]
    return replace(run, states=list(states), probe_scores=probes.layer_probes(states, queries))


def summary(first, second):
    result = forcedprobe.probe_transfer(first, second)
    table = result.table.set_index(["layer", "trained_on", "tested_on"]).sort_index()
    return table, " ".join(str(result).split())


def test_a_shared_direction_transfers_both_ways_at_its_layer_alone(runs):
    first, second = planted(runs[0], 0, seed=1), planted(runs[1], 0, seed=2)
    table, text = summary(first, second)
    assert (table.loc[HALF, "low"] > 0.9).all()
    assert table.drop(HALF)["auroc"].mean() == pytest.approx(0.5, abs=0.05)
    assert "A's probe beats chance on B" in text
    assert "B's probe beats chance on A" in text
    assert "may learn the token" not in text
    labels = np.tile([1, 0], N)
    train, test = (run.states[2].reshape(-1, WIDTH) for run in (first, second))
    scores = LogisticRegression(tol=1e-9, max_iter=1000).fit(train, labels).decision_function(test)
    assert table.loc[(2, "A", "B"), "auroc"] == pytest.approx(roc_auc_score(labels, scores), abs=2e-3)


def test_directions_of_their_own_do_not_transfer(runs):
    table, text = summary(planted(runs[0], 0, seed=1), planted(runs[1], 1, seed=2))
    assert min(table.loc[(HALF, name, name), "low"] for name in "AB") > 0.9
    assert text.count("shows no clear transfer") == 2


def test_a_probe_of_the_token_or_of_nothing_is_pointed_out(runs):
    _, text = summary(planted(runs[0], 0, seed=1, layers=(0, HALF)), planted(runs[1], 0, seed=2, layers=()))
    assert "on A, so its probe may learn the token" in text
    assert "B's probe is at chance on its own set" in text


def test_a_probe_that_learnt_nothing_seldom_passes_the_permutation():
    """The tested set differs so plainly that a random direction often scores far above 0.5."""
    random, groups = np.random.default_rng(0), np.arange(N).astype(str)
    test = random.normal(size=(N, 2, 8)) + np.array([[3.0], [0.0]])
    assert (
        np.mean([ridge_test(random.normal(size=(N, 2, 8)), groups, test)[1] <= 0.05 for _ in range(40)])
        <= 0.125
    )


def test_neutral_queries_and_shared_sentences_take_no_part(runs):
    first, second = planted(runs[0], 0, seed=1), planted(runs[1], 0, seed=2)
    first.states[HALF][:10, 0, 0] -= 40  # which would ruin any probe that saw them
    queries = first.queries.assign(category=["NEU"] * 4 + ["NEGATED"] * 4 + ["HABIT"] * 2 + [""] * (N - 10))
    queries.at[N - 1, "correct_ids"] = second.queries["incorrect_ids"][0]
    result = forcedprobe.probe_transfer(replace(first, queries=queries), second)
    assert [list(queries.rows) for queries in result.sets] == [list(range(10, N - 2)), list(range(2, N))]
    assert (result.table.query("layer == @HALF")["auroc"] > 0.9).all()


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("model", {"source": "org/other"}, r"differ in their model \(.*'org/other'\)"),
        ("model", {"revision": "abc"}, r"their revision \(.*'abc'\)"),
        ("settings", {"chat": True}, r"their chat \(False, True\)"),
        ("settings", {"untrained": True}, "their untrained"),
    ],
)
def test_runs_of_different_models_or_methods_are_refused(runs, part, change, message):
    info = runs[1].info
    with pytest.raises(ForcedProbeError, match=message):
        forcedprobe.probe_transfer(runs[0], replace(runs[1], record=info | {part: info[part] | change}))


def test_runs_whose_weights_are_unknown_are_refused(runs):
    unknown = {"model": runs[0].info["model"] | {"revision": "in-memory"}}
    with pytest.raises(ForcedProbeError, match="do not record its weights"):
        forcedprobe.probe_transfer(*(replace(run, record=run.info | unknown) for run in runs))


def test_a_notebook_gets_tables_and_a_users_own_file_is_kept(runs, tmp_path):
    result = forcedprobe.probe_transfer(*runs)
    assert result._repr_html_().count("<tr>") == LAYERS + 1 + 6
    file = result.save(tmp_path)
    file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True))  # as a formatter may leave it
    assert result.save(tmp_path) == file
    (tmp_path / "transfer.json").write_text("mine")
    with pytest.raises(ForcedProbeError, match="not written by forcedprobe"):
        result.save(tmp_path)
    assert (tmp_path / "transfer.json").read_text() == "mine"


def test_a_run_is_not_tested_on_itself(runs):
    with pytest.raises(ForcedProbeError, match="40 that overlap with the other run"):
        forcedprobe.probe_transfer(runs[0], runs[0])


def test_the_command_prints_and_saves_the_figures(runs, tmp_path, capsys):
    folders = [str(run.save(tmp_path / name)) for run, name in zip(runs, "ab", strict=True)]
    assert main(["transfer", *folders, f"--out={tmp_path}"]) == 0
    written = json.loads((tmp_path / "transfer.json").read_text(), parse_constant=pytest.fail)
    final = runs[1].table.query("layer == @LAYERS")["kappa_correct"].mean()
    [kappa] = [row for row in written["measurements"] if (row["figure"], row["set"]) == ("κ+ at L", "B")]
    assert kappa["observed"] == pytest.approx(final)
    assert f"{final:.2f} (" in capsys.readouterr().out
    assert len(written["transfer"]) == 4 * (LAYERS + 1)


@pytest.mark.slow
def test_transfer_needs_no_torch():
    code = "import sys, forcedprobe.claims.probe_transfer; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

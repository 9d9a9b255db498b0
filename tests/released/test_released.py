"""What users made with a release keeps working. Each folder here was written by the release that names it."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import forcedprobe
from forcedprobe.claims.suite import paper_suite
from forcedprobe.cli import main
from forcedprobe.cli.test import suite_arguments
from forcedprobe.report.publishing import publish
from forcedprobe.storage.baselines import load_baseline

HERE = Path(__file__).parent
RUNS = {"8a595b3": "runs/trained", "d5bf631": "runs/scored"}
CORRECTED_CONTROLS = {"8a595b3": ("known_facts", "echo"), "d5bf631": ()}
REDEFINED = {claim.name for claim in paper_suite().claims if claim.definition > 1}
TABLES = {
    "table": "measurements",
    "queries": "queries",
    "probe_scores": "probes",
    "transfer_scores": "transfer",
}


@pytest.fixture(params=RUNS)
def release(request):
    return HERE / request.param


@pytest.fixture
def judged_again(release, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)
    monkeypatch.setattr(  # with no page, whose figures take seconds
        "forcedprobe.report.report.write_report",
        lambda verdicts, folder, _: publish({"verdicts.json": verdicts.to_json(folder)}, folder),
    )
    not_needed = shutil.ignore_patterns("program.py", "verdicts.json")
    shutil.copytree(release, pytester.path, dirs_exist_ok=True, ignore=not_needed)
    own_claims = [str(file) for file in pytester.path.glob("mine.py")]
    options = ["--run=runs", "--baselines=baselines", "--require-baseline", "--report-dir=."]
    quiet = ["-p", "no:cacheprovider", "--assert=plain"]
    return pytester.runpytest_inprocess(*suite_arguments([*own_claims, *options, *quiet]))


def by_cell(file):
    return {(entry["claim"], entry["category"]): entry for entry in json.loads(file.read_text("utf-8"))}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_released_program_still_works(release, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["program.py", str(tmp_path)])
    runpy.run_path(str(release / "program.py"))
    assert "works" in capsys.readouterr().out


def test_a_released_run_passes_its_baseline_with_the_same_verdicts(release, judged_again, pytester):
    assert judged_again.ret == 0
    text = " ".join(judged_again.stdout.str().split())
    assert re.search(r"Redefined since .* coupling\. Record \S+ again, with --record-baseline", text)
    old, new = by_cell(release / "verdicts.json"), by_cell(pytester.path / "verdicts.json")
    assert len(old) > 30
    for cell, before in old.items():
        after = new[cell]
        assert before.keys() <= after.keys()
        if before["claim"] in REDEFINED:
            continue
        for name in ("holds", "outcome", "layer", "n", "groups", "figure", "run", "borderline"):
            assert after[name] == before[name], (cell, name)
        assert after["observed"] == pytest.approx(before["observed"], abs=1e-6), cell
        assert after["interval"] == pytest.approx(before["interval"], abs=1e-6), cell
        controls = {control["control"]: control for control in after["controls"]}
        for control in before["controls"]:
            assert control.keys() <= controls[control["control"]].keys()
            redefined = controls[control["control"]]["definition"] > 1
            if not redefined and control["control"] not in CORRECTED_CONTROLS[release.name]:
                assert controls[control["control"]]["survives"] == control["survives"], (cell, control)


def test_a_released_run_does_not_differ_from_its_released_baseline(release):
    (baseline,) = (release / "baselines").glob("*.json")
    assert main(["compare", str(baseline), str(release / RUNS[release.name])]) == 0


def test_a_released_run_with_a_scorecard_opens_whole_and_saves_again(tmp_path):
    folder = HERE / "d5bf631/runs/scored"
    info, states = json.loads((folder / "run.json").read_text()), load_file(folder / "states.safetensors")
    opened = forcedprobe.load(folder)
    for run in (opened, forcedprobe.load(opened.save(tmp_path / "copy"))):
        assert run.info["scorecard"] == info["scorecard"]
        assert run.info["probed"] == info["probed"]
        assert np.array_equal(list(run.states), [states[f"layer_{layer}"] for layer in range(7)])
        for part, name in TABLES.items():
            saved = pd.read_parquet(folder / f"{name}.parquet")
            pd.testing.assert_frame_equal(getattr(run, part)[list(saved)], saved)


def test_a_released_probe_opens_whole():
    file = HERE / "d5bf631/probe.safetensors"
    probe, saved = forcedprobe.Probe.load(file), load_file(file)
    assert (probe.model, probe.layer) == ("tiny-qwen2", 3)
    assert np.array_equal(probe.weights, saved["weights"])
    assert probe.intercept == saved["intercept"].item()


def test_released_parts_open_whole_and_save_again(tmp_path):
    saved = json.loads((HERE / "8152d16/parts/parts.json").read_text("utf-8"))
    opened = forcedprobe.Attribution.load(HERE / "8152d16/parts")
    (signal,) = saved["signals"]
    assert (opened.layer, list(opened[signal["name"]].size)) == (saved["layer"], signal["size"])
    for name in ("parts", "patches", "mlps"):
        stored = pd.DataFrame(signal[name]["data"], columns=signal[name]["columns"])
        assert len(stored)
        # A bound that is infinite was saved as null.
        found = getattr(opened, name)[list(stored)].replace([-np.inf, np.inf], np.nan)
        assert json.loads(found.to_json(orient="values", double_precision=15)) == signal[name]["data"]
    opened.save(tmp_path)
    assert json.loads((tmp_path / "parts.json").read_text("utf-8")) == saved


def test_a_released_checkpoint_gives_the_history_that_the_release_gave(tmp_path):
    folder = HERE / "8152d16/checkpoint-4"
    callback = forcedprobe.ScorecardCallback.from_checkpoint(folder)
    history = pd.read_csv(HERE / "8152d16/history.csv")
    pd.testing.assert_frame_equal(callback.history[list(history)], history)
    saved = json.loads((folder / "trainer_state.json").read_text())["stateful_callbacks"]["forcedprobe"]
    lost = pd.DataFrame(saved["lost"])
    assert len(lost) == history["facts_lost"].iloc[-1] > 0
    pd.testing.assert_frame_equal(callback.lost[list(lost)], lost)
    assert lost["prompt"][0] in callback.report(tmp_path).read_text("utf-8")


@pytest.mark.parametrize("file", sorted(HERE.glob("*/runs/*/run.json")), ids=lambda file: file.parent.name)
def test_a_released_runs_facts_are_kept_key_for_key(file):
    info, saved = forcedprobe.load(file.parent).info, json.loads(file.read_text("utf-8"))
    assert sorted(info.pop("probed")) == sorted(saved.pop("probed"))  # which now follows the queries' order
    assert info == saved


@pytest.mark.parametrize("file", sorted(HERE.glob("*/baselines/*.json")), ids=lambda file: file.stem)
def test_a_released_baseline_saves_again_with_all_that_it_held(file, tmp_path):
    load_baseline(file).save(tmp_path / "again.json")
    before, after = (json.loads(one.read_text("utf-8")) for one in (file, tmp_path / "again.json"))
    for row in (*before["verdicts"], *before.get("scores", ())):
        if row.get("layer", 0) is None:
            del row["layer"]
    assert {name: after[name] for name in before} == before

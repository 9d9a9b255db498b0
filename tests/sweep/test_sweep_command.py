"""A local sweep, with real processes and files, and stand-ins for measuring and judging."""

import multiprocessing
import os
import signal
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
from canned_runs import canned_run, stand_in
from hub_errors import hub_error

from forcedprobe import ForcedProbeError, load
from forcedprobe.cli import main
from forcedprobe.storage.folders import find_runs
from forcedprobe.sweep import jobs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins reach the child by fork")


@pytest.fixture
def faults():
    """What happens in place of measuring a model, or its untrained copy."""
    return {}


@pytest.fixture
def judge(monkeypatch):
    judge = Mock()
    monkeypatch.setattr("forcedprobe.cli.sweep.report_on", judge)
    return judge


@pytest.fixture
def sweep(monkeypatch, faults, judge, tmp_path, capsys):
    def measure(model, queries, settings, **_):
        faults.get(model + " untrained" * settings.untrained, lambda: None)()
        run = canned_run(model, queries, settings)
        return replace(run, record=run.info | {"process": os.getpid()})

    stand_in(monkeypatch, measure)
    monkeypatch.setattr(jobs, "_CONTEXT", multiprocessing.get_context("fork"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("Question,correct,incorrect\nFire is,hot,cold\n")

    def sweep(*options, status=0):
        found = main(["sweep", "--out=out", "--queries=mine.csv", "--column=prompt=Question", *options])
        output = capsys.readouterr().err
        assert found == status, output
        return output

    return sweep


def judged(judge):
    return [load(folder).label for folder in judge.call_args.args[0]]


def test_each_model_is_measured_once_in_its_own_process_and_judged_together(sweep, judge, tmp_path):
    (tmp_path / "models.txt").write_text("tiny-llama\ntiny-qwen2\n")
    output = sweep("--model=tiny-qwen2", "--models-file=models.txt", "--chat", "--controls")
    assert "4 measured, 0 reused, 0 failed" in output
    assert judged(judge) == [
        f"{model} ({words})"
        for model in ("tiny-qwen2", "tiny-llama")
        for words in ("chat", "chat, untrained")
    ]
    folders, out, _ = judge.call_args.args
    assert (judge.call_count, out) == (1, tmp_path / "out")
    assert sorted(folders) == find_runs([out])
    assert len({os.getpid(), *(load(folder).info["process"] for folder in folders)}) == 5


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Mock(side_effect=ForcedProbeError("Not finite.\x1b[2J")), r"Not finite.\x1b[2J"),
        (Mock(side_effect=KeyError("layers")), "KeyError: 'layers'"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "Its process died (status -9). If memory"),
        (lambda: sys.exit(0), "Its process died (status 0)"),
    ],
)
def test_a_failure_is_reported_and_only_it_is_tried_again(sweep, faults, judge, fault, reason):
    faults["tiny-llama"] = fault
    output = sweep("--model=tiny-llama", "--model=tiny-qwen2", status=1)
    assert f"1 measured, 0 reused, 1 failed.\n  tiny-llama: failed. {reason}" in output
    assert judged(judge) == ["tiny-qwen2"]
    assert judge.call_args.args[2][-1].startswith("tiny-llama: failed.")

    faults["tiny-qwen2"] = faults.pop("tiny-llama")
    assert "1 measured, 1 reused, 0 failed" in sweep("--model=tiny-llama", "--model=tiny-qwen2")
    assert judged(judge) == ["tiny-llama", "tiny-qwen2"]


def test_a_scorecard_is_measured_even_where_a_plain_run_is_saved(sweep, judge):
    sweep("--model=tiny-llama")
    assert "1 measured, 0 reused" in sweep("--model=tiny-llama", "--scorecard")
    assert "scorecard" in load(*judge.call_args.args[0]).info
    assert "tiny-llama: reused" in sweep("--model=tiny-llama", "--scorecard")


def test_a_wrong_name_shows_before_any_work(sweep):
    output = sweep("--model=tiny-llama", "--model=./absent", status=1)
    assert output.startswith("[1/2] ./absent: failed. There is no model folder")


def test_a_model_is_judged_without_its_untrained_copy_but_not_the_reverse(sweep, faults, judge):
    faults["tiny-llama"] = faults["tiny-qwen2 untrained"] = Mock(side_effect=ForcedProbeError("No."))
    output = sweep("--model=tiny-llama", "--model=tiny-qwen2", "--controls", status=1)
    assert "tiny-qwen2 (untrained): failed" in output
    assert judged(judge) == ["tiny-qwen2"]


def test_each_checkpoint_has_its_own_run(sweep, judge, monkeypatch):
    def download(source, file, revision):
        if file != "config.json":
            raise hub_error("EntryNotFoundError")
        return f"snapshots/commit-of-{revision}/{file}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    sweep("--model=EleutherAI/pythia-160m@step0", "--model=pythia-160m@step1000", "--model=pythia-160m@step0")
    models = [load(folder).info["model"] for folder in judge.call_args.args[0]]
    assert [(model["name"], model["revision"]) for model in models] == [
        ("pythia-160m@step0", "commit-of-step0"),
        ("pythia-160m@step1000", "commit-of-step1000"),
    ]


def test_with_no_run_there_is_no_report(sweep, judge):
    assert "No report was written" in sweep("--model=./absent", status=1)
    judge.assert_not_called()


def test_a_failure_to_judge_is_a_failure(sweep, judge):
    judge.side_effect = ForcedProbeError("No.")
    assert "judging them failed" in sweep("--model=tiny-llama", status=1)


def test_an_interrupt_stops_the_sweep_and_keeps_what_is_finished(sweep, faults, judge, tmp_path):
    def control_c():
        os.kill(os.getppid(), signal.SIGINT)
        raise KeyboardInterrupt

    faults["tiny-mistral"] = control_c
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "the same command does the rest" in sweep("--model=tiny", status=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert [load(folder).label for folder in find_runs([tmp_path / "out"])] == ["tiny-llama"]
    judge.assert_not_called()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Name the models"),
        (["--model=tiny", "--device=gpu"], "Unknown device"),
        (["--model=tiny", "--queries=./absent.csv"], "absent.csv"),
        (["--model=tiny", "--ray-address="], "--ray-address is empty"),
        (["--model=tiny", "--gpus-per-model=2"], "needs --ray-address"),
        (["--model=tiny", "--ray-address=auto", "--cpus-per-model=0"], "must be at least 1"),
        (["--model=tiny", "--ray-address=auto", "--device=cuda:1"], "Ray chooses each model's GPU"),
        (["--model=tiny", "--ray-address=auto"], "needs forcedprobe's `ray` extra"),
    ],
)
def test_bad_input_stops_before_any_work(sweep, monkeypatch, tmp_path, options, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert message in sweep(*options, status=2)
    assert not (tmp_path / "out").exists()

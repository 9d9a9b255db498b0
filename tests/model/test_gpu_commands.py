"""`forcedprobe gpu-check` and `pytest -m gpu`, on the simulated GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from families import family_model, saved

from forcedprobe import load_queries
from forcedprobe.cli import main

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def check(monkeypatch, capsys):
    """The check of one family on a few queries. Gives its status and its output."""
    from simulated_gpu import simulated_gpus

    from forcedprobe.cli import gpu_comparison as gpu_check

    monkeypatch.setattr(gpu_check, "TINY", ["tiny-qwen2"])
    monkeypatch.setattr(
        gpu_check, "load_queries", lambda source=None: load_queries(source)[: None if source else 4]
    )

    # The simulation does not reach into a backward pass, so no block may be run again there.
    monkeypatch.setattr("forcedprobe.model.runner.checkpoint", lambda block, *given, **_: block(*given))

    def run(gpus=1):
        with simulated_gpus(*[10**9] * gpus):
            return main(["gpu-check", "--layers=0"]), "".join(capsys.readouterr())

    return run


def test_a_sound_gpu_passes_and_plain_transformers_agrees(check):
    status, output = check(gpus=2)
    assert status == 0, output
    errors = {line[18:42].strip(): float(line[42:51]) for line in output.splitlines() if "tiny-qwen2" in line}
    assert errors.pop("transformers, bfloat16") > 1e-4
    assert len(errors) == 10
    assert max(errors.values()) < 1e-4


def test_a_gpu_that_computes_wrongly_fails(check, monkeypatch):
    import torch

    silu = torch.nn.functional.silu
    monkeypatch.setattr(torch.nn.functional, "silu", lambda x, **_: silu(x) * (1.01 if x.is_cuda else 1))
    status, output = check()
    assert status == 1
    assert "FAILED: 8 of forcedprobe's runs" in output


def test_with_no_gpu_the_check_says_so(monkeypatch, capsys):
    import torch

    for backend in (torch.cuda, torch.backends.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    assert main(["gpu-check"]) == 2
    assert "no GPU to check" in capsys.readouterr().err


@pytest.mark.slow
def test_offline_the_suite_meets_the_cpus_baseline_without_datasets_or_pydantic(tmp_path):
    folder = saved(family_model("mistral", num_hidden_layers=6), tmp_path / "mistral")
    program = (
        "import sys; sys.modules.update(datasets=None, pydantic=None)\n"
        "import pytest, forcedprobe.cli.gpu_comparison; sys.exit(pytest.main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, "benchmark", "-m", "gpu", f"--model={folder}"]
    command += [f"--baselines={tmp_path}", "--queries=queries/medical.jsonl"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": "tests/support", "PYTEST_ADDOPTS": ""}
    for name, options in (
        ("cpu", ["--device=cpu", "--record-baseline"]),
        ("gpu", ["-p", "simulated_gpu", "--require-baseline"]),
    ):
        options += [f"--report-dir={tmp_path / name}"]
        done = subprocess.run(command + options, cwd=ROOT, env=offline, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    (record,) = (tmp_path / "gpu").rglob("run.json")
    assert json.loads(record.read_bytes())["hardware"]["gpu"] == "simulated"

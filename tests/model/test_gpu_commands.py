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
LACKING = [
    *("datasets", "pydantic", "pydantic_core", "lazy_loader", "sentencex"),
    *("anyascii", "babel", "dateparser", "latex2sympy2_extended", "text_to_num"),  # for grading
    *(
        "fastapi",
        "openai",
        "prometheus_client",
        "uvicorn",
    ),  # the server's, less httpx2: the Hub's client needs it
    "schedulefree",  # for our own tests, as is pytest-benchmark, which `-p no:benchmark` keeps out
]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def check(monkeypatch, capsys):
    """The check of one family on a few queries. Gives its status and its output."""
    from simulated_gpu import simulated_gpus

    from forcedprobe.cli import gpu_check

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


def on_a_bare_machine(program, *arguments, having=()):
    """With no network, and without the libraries that a GPU machine may lack."""
    lacking = dict.fromkeys(name for name in LACKING if name not in having)
    command = [sys.executable, "-c", f"import sys; sys.modules.update({lacking})\n{program}", *arguments]
    offline = {"HF_HUB_OFFLINE": "1", "PYTHONPATH": "tests/support", "PYTEST_ADDOPTS": "-p no:benchmark"}
    return subprocess.run(command, cwd=ROOT, env=os.environ | offline, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("having", [(), ("sentencex",)], ids=["bare", "with sentencex"])
def test_offline_the_check_needs_only_sentencex_and_only_for_the_detector(having):
    program = """
from simulated_gpu import simulated_gpus
import forcedprobe.model.runner
from forcedprobe.cli import gpu_check, main

gpu_check.TINY, load = ["tiny-qwen2"], gpu_check.load_queries
gpu_check.load_queries = lambda source=None: load(source)[: None if source else 4]
forcedprobe.model.runner.checkpoint = lambda block, *given, **_: block(*given)
with simulated_gpus(10**9):
    sys.exit(main(["gpu-check", "--layers=0"]))
"""
    done = on_a_bare_machine(program, having=having)
    rows = [line for line in done.stdout.splitlines() if line.startswith("tiny-qwen2")]
    failed = {row[18:42].strip(): row.partition("FAILED ")[2] for row in rows if "FAILED" in row}
    unchecked = {
        f"forcedprobe, {way}": "not checked: it needs sentencex" for way in ("ask", "check", "watch")
    }
    expected = (0, 10, {}) if having else (1, 10, unchecked)
    assert (done.returncode, len(rows), failed) == expected, done.stdout + done.stderr


@pytest.mark.slow
def test_offline_the_suite_meets_the_cpus_baseline_on_a_bare_machine(tmp_path):
    folder = saved(family_model("mistral", num_hidden_layers=6), tmp_path / "mistral")
    program = "import pytest; sys.exit(pytest.main(sys.argv[1:]))"
    command = ["benchmark", "-m", "gpu", f"--model={folder}"]
    command += [f"--baselines={tmp_path}", "--queries=queries/medical.jsonl"]
    for name, options in (
        ("cpu", ["--device=cpu", "--record-baseline"]),
        ("gpu", ["-p", "simulated_gpu", "--require-baseline"]),
    ):
        options += [f"--report-dir={tmp_path / name}"]
        done = on_a_bare_machine(program, *command, *options)
        assert done.returncode == 0, done.stdout + done.stderr
    (record,) = (tmp_path / "gpu").rglob("run.json")
    assert json.loads(record.read_bytes())["hardware"]["gpu"] == "simulated"

"""Sweeps of tiny models through the real command, here and on a two-node Ray cluster on loopback."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from canned_runs import canned_run
from loopback_cluster import LoopbackCluster

import forcedprobe
from forcedprobe import __version__, load
from forcedprobe.settings import Settings
from forcedprobe.sweep.jobs import plan

pytestmark = pytest.mark.cluster

MODELS = ["--model=tiny-llama", "--model=tiny-qwen2", "--model=tiny-mistral"]
WITHOUT_JUDGING = """
import sys
from forcedprobe.cli import sweep
sweep.report_on = lambda *_: None
from forcedprobe.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def cluster():
    cluster = LoopbackCluster()
    try:
        cluster.add_node("head", num_cpus=1)
        cluster.add_node("second", num_cpus=1)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def sweep(cluster, tmp_path_factory):
    """Starts the command. Its query file has a relative name, which means nothing to a worker."""
    home = tmp_path_factory.mktemp("caller")
    kept = load(Path(__file__).parents[1] / "storage" / "format-1" / "run")
    kept.queries.loc[:, :"source"].to_json(home / "mine.jsonl", orient="records", lines=True)

    @contextmanager
    def sweep(out, *options, ray=True, judge=False, prelude=""):
        program = ["-m", "forcedprobe"] if judge else ["-c", prelude + WITHOUT_JUDGING]
        options += (f"--ray-address={cluster.address}",) if ray else ()
        command = [sys.executable, *program, "sweep", f"--out={out}", "--queries=mine.jsonl", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=home, env=cluster.environment, **pipes) as driver:
            try:
                yield driver
            finally:
                driver.kill()

    return sweep


@pytest.fixture(scope="module")
def local(sweep, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    with sweep(out, *MODELS, ray=False, judge=True) as driver:
        finish(driver)
    return out


@pytest.fixture
def add_node(cluster):
    names = []

    def add_node(name, environment, **resources):
        cluster.add_node(name, environment, **resources)
        names.append(name)

    yield add_node
    for name in names:
        cluster.remove_node(name)


def finish(driver, status=0):
    output, _ = driver.communicate(timeout=900)
    assert driver.returncode == status, output
    return output


def wait_for(condition, driver):
    deadline = time.monotonic() + 900
    while not (found := condition()):
        assert driver.poll() is None, driver.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def finished_runs(out):
    return {file.parent.name: file.stat().st_mtime_ns for file in out.glob("runs/[!.]*/run.json")}


def assert_same_runs(out, local):
    assert finished_runs(out).keys() == finished_runs(local).keys()
    assert len(finished_runs(out)) == len(MODELS)
    for name in finished_runs(local):
        there, here = load(out / "runs" / name), load(local / "runs" / name)
        assert there.info | {"timings": None} == here.info | {"timings": None}
        for part in ("table", "queries", "probe_scores", "transfer_scores"):
            pd.testing.assert_frame_equal(getattr(there, part), getattr(here, part), check_exact=True)
        np.testing.assert_array_equal(there.states[:], here.states[:])


def test_results_equal_the_local_ones_though_a_worker_is_killed(cluster, sweep, local, tmp_path):
    with sweep(tmp_path, *MODELS, judge=True) as driver:
        wait_for(lambda: len(cluster.workers("tiny-")) == 2, driver)
        wait_for(lambda: len(finished_runs(tmp_path)) == 2, driver)
        finished = finished_runs(tmp_path)
        wait_for(lambda: cluster.workers("tiny-"), driver)[0].kill()
        assert "3 measured, 0 reused, 0 failed" in finish(driver)
    assert finished.items() < finished_runs(tmp_path).items()
    assert_same_runs(tmp_path, local)
    verdicts = json.loads((tmp_path / "verdicts.json").read_bytes())
    assert verdicts == json.loads((local / "verdicts.json").read_bytes())
    assert {verdict["model"] for verdict in verdicts} >= {"tiny-llama", "tiny-qwen2", "tiny-mistral"}
    assert (tmp_path / "index.html").is_file()


def test_a_killed_driver_loses_no_finished_run(cluster, sweep, local, tmp_path):
    with sweep(tmp_path, *MODELS) as driver:
        wait_for(lambda: finished_runs(tmp_path), driver)
        driver.kill()
    finished = finished_runs(tmp_path)
    assert len(finished) < 3
    with sweep(tmp_path, *MODELS) as driver:
        assert f"{3 - len(finished)} measured, {len(finished)} reused" in finish(driver)
    assert finished.items() < finished_runs(tmp_path).items()
    assert_same_runs(tmp_path, local)


def test_unfit_nodes_are_left_out_and_the_gpu_node_is_chosen(sweep, add_node, tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "forcedprobe.py").write_text(
        "raise ModuleNotFoundError('No module named forcedprobe')"
    )
    edited = shutil.copytree(Path(forcedprobe.__file__).parent, tmp_path / "edited" / "forcedprobe")
    shutil.copytree(Path(__file__).parents[2] / "queries", edited / "bundled_queries")
    with (edited / "measuring" / "metrics.py").open("a") as file:
        file.write("WEIGHT = 2")
    for name in ("edited", "bare"):
        add_node(name, {"PYTHONPATH": str(tmp_path / name)}, num_cpus=4, num_gpus=4)
    # Ray takes the node's word for its GPU. The thread count in the run tells which node measured it.
    add_node("gpu", {"OMP_NUM_THREADS": "2"}, num_cpus=1, num_gpus=1)
    with sweep(tmp_path / "out", MODELS[0]) as driver:
        output = finish(driver)
    assert "Node edited did not answer with forcedprobe" in output
    assert f"it has {__version__}, with other measuring code" in output
    assert "No module named forcedprobe" in output
    (name,) = finished_runs(tmp_path / "out")
    assert load(tmp_path / "out" / "runs" / name).info["hardware"]["threads"] == 2

    # It is the nodes' libraries that decide reuse, not the caller's.
    prelude = "from forcedprobe.model import provenance; provenance.versions()['torch'] = 'another'"
    with sweep(tmp_path / "out", MODELS[0], prelude=prelude) as driver:
        assert "0 measured, 1 reused" in finish(driver)


def test_failures_are_reported_and_the_rest_go_on(cluster, sweep, tmp_path):
    for name in ("broken", "private"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
    # On one machine, the way to hide a folder from the nodes is to remove it once the caller has seen it.
    prelude = f"""if True:
        import ray, shutil
        init = ray.init
        ray.init = lambda **options: (shutil.rmtree({str(tmp_path / "private")!r}), init(**options))
    """.rstrip()
    folders = [f"--model={tmp_path / name}" for name in ("broken", "private")]
    with sweep(tmp_path / "out", *folders, *MODELS[:2], prelude=prelude) as driver:
        killed = set()
        while len(killed) < 3:
            (worker,) = wait_for(lambda: set(cluster.workers("tiny-llama")) - killed, driver)
            worker.kill()
            killed.add(worker)
        output = finish(driver, status=1)
    assert "1 measured, 0 reused, 3 failed" in output
    assert "broken: failed. Could not load" in output
    assert f"has no model in {tmp_path / 'private'}" in output
    assert "tiny-llama: failed. Its worker died 3 times" in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("part", "key"), [("versions", "forcedprobe"), ("versions", "code"), ("model", "revision")]
)
def test_a_run_of_another_version_or_revision_is_not_saved(tmp_path, monkeypatch, part, key):
    from forcedprobe.sweep.cluster import _save

    job, run = plan("tiny-llama", [], Settings(), tmp_path), canned_run("tiny-llama", [], Settings())
    run = replace(run, record=run.info | {part: run.info[part] | {key: "another"}})
    monkeypatch.setattr("ray.get", lambda finished, timeout: run)
    assert "another" in _save(job, None).reason
    assert not job.folder.exists()


def test_cuda_on_a_cluster_with_no_gpu_is_an_error_not_a_wait(sweep, tmp_path):
    with sweep(tmp_path, MODELS[0], "--device=cuda") as driver:
        assert "No node of the Ray cluster has 1 GPU" in finish(driver, status=2)


def test_a_killed_local_sweep_leaves_no_process_measuring(sweep, tmp_path):
    with sweep(tmp_path, MODELS[0], ray=False) as driver:
        wait_for(lambda: list(tmp_path.glob("runs/.*.lock")), driver)
        driver.kill()
        # The output ends when the last process that holds it does.
        driver.communicate(timeout=300)
    assert finished_runs(tmp_path) == {}

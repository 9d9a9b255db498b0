"""The whole command, from the start of Python to the report, beside an earlier release from git's history."""

import compileall
import os
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASE = "8a595b3"
# Each stage runs in the folder that the one before it left.
STAGES = {
    "fresh": [],
    "with a saved run": [],
    "with a saved run, and no earlier report": [],
    "one test": ["-k", "test_rotation and all"],
}


def installed(tree, site):
    for package, folder in tomllib.loads((tree / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ].items():
        shutil.copytree(tree / folder, site.joinpath(*package.split(".")))
    compileall.compile_dir(site, quiet=1)
    return site


@pytest.fixture
def sites(tmp_path):
    subprocess.run(["git", "archive", RELEASE, "-o", tmp_path / "release.zip"], cwd=ROOT, check=True)
    shutil.unpack_archive(tmp_path / "release.zip", tmp_path / "release")
    return {
        RELEASE: installed(tmp_path / "release", tmp_path / "old"),
        "now": installed(ROOT, tmp_path / "new"),
    }


def test_command(sites, show, tmp_path, pytestconfig):
    command = [
        sys.executable,
        "-m",
        "forcedprobe",
        "test",
        "-m",
        "gpu",
        f"--model={pytestconfig.option.speed_model}",
    ]
    best = {stage: {} for stage in STAGES}
    # Untimed, so that neither side pays for the download, the font cache or a cold disk.
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for turn in range(pytestconfig.option.rounds):
        for name, site in sites.items():
            (folder := tmp_path / f"{name}-{turn}").mkdir()
            environment = os.environ | {"PYTHONPATH": str(site), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            for stage, options in STAGES.items():
                if "no earlier report" in stage:
                    shutil.rmtree(folder / "forcedprobe-reports/figures")
                    (folder / "forcedprobe-reports/index.html").unlink()
                start = time.perf_counter()
                subprocess.run(
                    [*command, *options], cwd=folder, env=environment, check=True, capture_output=True
                )
                best[stage][name] = min(best[stage].get(name, float("inf")), time.perf_counter() - start)
    for stage, seconds in best.items():
        show("the whole command, in seconds", stage, seconds | {"ratio": seconds["now"] / seconds[RELEASE]})

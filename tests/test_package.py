"""The package as users install it, outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.package
ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """A new environment's folders. It borrows this one's dependencies, which are gigabytes."""
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
        (source,) = (tmp_path / "dist").glob("*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "env")
    folders = sysconfig.get_paths(vars={"base": tmp_path / "env", "platbase": tmp_path / "env"})
    scripts, packages = Path(folders["scripts"]), Path(folders["purelib"])
    pip = sys.executable, "-m", "pip", "--python", scripts / "python"
    run(*pip, "install", "--no-deps", "--compile", source)
    assert {path.name.partition("-")[0] for path in packages.iterdir()} == {"forcedprobe"}
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return scripts, packages


def test_the_suite_runs_inside_another_project_and_leaves_it_undisturbed(installed, tmp_path):
    scripts, packages = installed
    project = tmp_path / "project"
    project.mkdir()
    (project / "pytest.ini").write_text("[pytest]\naddopts = --model=theirs\n")
    (project / "conftest.py").write_text("def pytest_addoption(parser):\n    parser.addoption('--model')\n")
    (project / "test_theirs.py").write_text(
        "def test_option(pytestconfig):\n    assert pytestconfig.getoption('--model') == 'theirs'\n"
    )
    assert "1 passed" in run(scripts / "python", "-B", "-m", "pytest", cwd=project)

    before = set(packages.rglob("*"))
    output = run(scripts / "forcedprobe", "test", "-m", "gpu", "--model=distilgpt2", cwd=project)
    assert "site-packages" not in output
    assert "Baseline: distilgpt2" in output
    assert "Report: forcedprobe-reports/index.html" in output
    assert set(packages.rglob("*")) == before
    entries = json.loads((project / "forcedprobe-reports/verdicts.json").read_text("utf-8"))
    assert (entries[0]["claim"], entries[0]["n"]) == ("isometry", 300)
    assert "1400" in run(scripts / "forcedprobe", "queries", "bundled:everyday", cwd=project).replace(",", "")

"""Which folders a save may replace, and which count as runs."""

import os
import shutil

import pytest

from forcedprobe import ForcedProbeError, load
from forcedprobe.storage.folders import find_runs


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "names",
    [
        ["thesis.tex"],
        [".git/HEAD"],
        ["run.json"],
        ["measurements.parquet"],
        ["run.json", "measurements.parquet", "queries.parquet"],
        ["runs/one/run.json"],
    ],
    ids="+".join,
)
def test_an_unrelated_folder_is_never_replaced(run, tmp_path, names):
    for name in names:
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text('{"mine": true}')
    before = content(tmp_path)
    with pytest.raises(ForcedProbeError, match="holds something other than a saved run"):
        run.save(tmp_path / "mine")
    assert content(tmp_path) == before


def test_a_file_is_never_replaced(run, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ForcedProbeError, match="holds something other"):
        run.save(tmp_path / "file")
    with pytest.raises(ForcedProbeError, match="it is not a folder"):
        run.save(tmp_path / "file" / "run")
    assert (tmp_path / "file").read_text() == "mine"


def test_a_newer_run_is_never_replaced(run, saved):
    (saved / "run.json").write_text('{"format_version": 2}')
    before = content(saved)
    with pytest.raises(ForcedProbeError, match="Upgrade forcedprobe"):
        run.save(saved)
    assert content(saved) == before


def test_the_working_directory_is_not_pulled_away(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ForcedProbeError, match=r"working directory.*Name a folder inside it"):
        run.save(".")
    assert load(run.save("inside")).label == "tiny-qwen2"


@pytest.mark.parametrize("damage", [os.remove, lambda file: file.write_text("{")])
def test_a_damaged_run_may_be_replaced(run, saved, damage):
    damage(saved / "run.json")
    assert load(run.save(saved)).info == run.info


def test_replacing_a_run_keeps_the_users_files_in_it(run, saved):
    (saved / "plots").mkdir()
    (saved / "plots" / "run.json").write_text("mine")
    run.save(saved)
    assert (saved / "plots" / "run.json").read_text() == "mine"


def test_runs_are_found_in_a_folder_and_in_its_runs(saved, tmp_path):
    deeper = shutil.copytree(saved, tmp_path / "runs" / "deeper")
    shutil.copytree(saved, tmp_path / ".other.partial")
    (tmp_path / "figures").mkdir()
    assert find_runs([tmp_path, saved]) == [saved, deeper]


def test_a_run_that_lost_its_run_json_is_not_passed_over(saved, tmp_path):
    (shutil.copytree(saved, tmp_path / "broken") / "run.json").unlink()
    with pytest.raises(ForcedProbeError, match=r"broken is not a saved run: it has no run\.json"):
        find_runs([tmp_path])


def test_a_folder_with_no_run_is_an_error(tmp_path):
    with pytest.raises(ForcedProbeError, match=r"it has no run\.json"):
        find_runs([tmp_path])
    with pytest.raises(ForcedProbeError, match="there is no such folder"):
        load(tmp_path / "absent")

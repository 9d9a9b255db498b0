"""Shareable names hide where a file is kept, tell files apart, and lead back to them on this machine."""

import json
import shutil
from pathlib import Path

import pytest

from forcedprobe import load
from forcedprobe.text.paths import local_path, shareable, without_paths


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "Jo Smith").joinpath("work").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home / "work")
    return home


def test_each_folder_has_a_name_of_its_own_that_leads_back_to_it(home, tmp_path):
    folders = [
        home / "work/runs/final",
        home / "runs/final",
        *(tmp_path / disk / "runs/final" for disk in "ab"),
    ]
    names = list(map(shareable, folders))
    assert names[:2] == ["./runs/final", "~/runs/final"]
    assert len(set(names)) == 4
    assert all(name.endswith("/runs/final") and tmp_path.name not in name for name in names)
    assert [Path(local_path(name)).absolute() for name in names] == folders
    assert list(map(shareable, names)) == names


@pytest.mark.parametrize("here", ["/", ".."])
def test_working_above_home_does_not_spell_it_out(home, monkeypatch, here):
    monkeypatch.chdir(home / here)
    assert shareable(home / "model") == "~/model"
    assert without_paths(f"No {home}/model.") == "No ~/model."


def test_a_message_loses_its_paths_and_nothing_else(home, tmp_path):
    message = f"Cannot read '{home}/a b.csv' or {home}/work/c.csv: see {tmp_path}/disk/x/log.txt."
    assert (
        without_paths(message)
        == f"Cannot read '~/a b.csv' or ./c.csv: see {shareable(tmp_path / 'disk/x/log.txt')}."
    )
    plain = "org/model at https://example.org/tmp/model, 3/4 and/or </s>, /no/such/place"
    assert without_paths(plain) == plain


def test_a_run_that_an_earlier_release_saved_opens_without_its_paths(home):
    folder = Path(shutil.copytree(Path(__file__).parent / "storage" / "format-1" / "run", home / "run"))
    info, path = json.loads((folder / "run.json").read_bytes()), str(home / "models" / "mine")
    info["model"] |= {"name": path, "source": path}
    (folder / "run.json").write_text(json.dumps(info | {"warnings": [f"{path} holds weights."]}))
    run = load(folder)
    assert (run.label, run.info["warnings"]) == ("~/models/mine", ["~/models/mine holds weights."])
    assert str(home) not in json.dumps(run.info)

import errno
import hashlib
import itertools
import json
from pathlib import Path

import pytest
from report_cases import made_up_run

from forcedprobe import ForcedProbeError
from forcedprobe.cli import main
from forcedprobe.report.publishing import publish

OLD = dict.fromkeys(["index.html", "verdicts.json", "figures/kept.png", "figures/stale.png"], b"old")
NEW = dict.fromkeys(["index.html", "verdicts.json", "figures/kept.png", "tables/added.csv"], b"new")
NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


def everything_in(out):
    files = (file for file in out.rglob("*") if file.is_file())
    return {file.relative_to(out).as_posix(): file.read_bytes() for file in files}


def content(out):
    hidden = (".lock", "report-files.json")
    return {name: held for name, held in everything_in(out).items() if not name.endswith(hidden)}


def fail_at(step, method, error, monkeypatch, *, for_good=False):
    steps, original = itertools.count(), getattr(Path, method)

    def call(*arguments, **options):
        reached = next(steps)
        if reached == step or (for_good and reached > step):
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(Path, method, call)


def test_our_stale_files_go_and_the_users_stay(tmp_path):
    publish(OLD | {"tables/edited.tex": b"old"}, tmp_path)
    mine = dict.fromkeys(["figures/mine.png", "tables/edited.tex"], b"mine")
    for name, held in mine.items():
        (tmp_path / name).write_bytes(held)
    assert publish(NEW, tmp_path) == tmp_path / "index.html"
    assert content(tmp_path) == NEW | mine


def test_a_saved_result_outlasts_its_page_and_can_still_be_replaced(tmp_path):
    publish(OLD | {"detector.json": b"first"}, tmp_path)
    publish(NEW, tmp_path)
    assert content(tmp_path) == NEW | {"detector.json": b"first"}
    publish(NEW | {"detector.json": b"second"}, tmp_path)
    assert content(tmp_path) == NEW | {"detector.json": b"second"}


@pytest.mark.parametrize("after_a_report", [False, True])
@pytest.mark.parametrize("name", [*NEW, "report-files.json"])
def test_a_file_that_the_user_wrote_or_edited_stops_everything(tmp_path, name, after_a_report):
    if after_a_report:
        publish(OLD, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('[{"mine": 1}]')
    before = everything_in(tmp_path)
    with pytest.raises(ForcedProbeError, match=f"would overwrite {name}"):
        publish(NEW, tmp_path)
    assert everything_in(tmp_path) == before


@pytest.mark.parametrize("release", ["8a595b3", "d5bf631"])
def test_the_folder_of_an_earlier_release_is_used_again(tmp_path, release):
    publish(OLD, tmp_path)
    verdicts = Path(__file__).parents[1] / "released" / release / "verdicts.json"
    (tmp_path / "verdicts.json").write_bytes(verdicts.read_bytes())
    (tmp_path / "thesis.tex").write_bytes(b"mine")
    listed = ["index.html", "figures/kept.png", "figures/stale.png", "thesis.tex"]
    (tmp_path / "report-files.json").write_text(json.dumps(listed))
    publish(NEW, tmp_path)
    assert content(tmp_path) == NEW | {"thesis.tex": b"mine"}


def test_a_detection_that_no_list_names_is_replaced_if_an_earlier_release_wrote_it(tmp_path):
    saved = {"format_version": 1, "unscored": {}, "scores": [], "answers": []}
    (tmp_path / "detection.json").write_text(json.dumps(saved))
    publish(NEW | {"detection.json": b"new"}, tmp_path)
    assert content(tmp_path) == NEW | {"detection.json": b"new"}


def test_the_command_refuses_before_it_writes_anything(tmp_path, capsys):
    run, out = made_up_run(count=2).save(tmp_path / "run"), tmp_path / "out"
    out.mkdir()
    (out / "verdicts.json").write_text("the jury's")
    assert main(["report", str(run), f"--out={out}"]) != 0
    assert "would overwrite verdicts.json" in capsys.readouterr().err
    assert everything_in(out) == {"verdicts.json": b"the jury's"}


def test_an_edited_list_cannot_remove_files_elsewhere(tmp_path):
    (tmp_path / "thesis.tex").write_bytes(b"mine")
    (out := tmp_path / "report").mkdir()
    listed = {
        name: [hashlib.sha256(b"mine").hexdigest()[:16]]
        for name in ("../thesis.tex", "figures/../../thesis.tex")
    }
    (out / "report-files.json").write_text(json.dumps({"forcedprobe wrote": listed}))
    publish(NEW, out)
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize(
    ("method", "error"), [("write_bytes", NO_SPACE), ("replace", NO_SPACE), ("replace", KeyboardInterrupt())]
)
def test_a_full_disk_or_an_interruption_leaves_every_file_old(tmp_path, monkeypatch, step, method, error):
    publish(OLD, tmp_path)
    fail_at(step, method, error, monkeypatch)
    with pytest.raises((ForcedProbeError, KeyboardInterrupt)):
        publish(NEW, tmp_path)
    assert content(tmp_path) == OLD


@pytest.mark.parametrize("step", range(6))
def test_after_a_kill_among_the_renames_the_next_report_clears_up(tmp_path, monkeypatch, step):
    publish(OLD, tmp_path)
    with monkeypatch.context() as patch:
        fail_at(step, "replace", KeyboardInterrupt(), patch, for_good=True)
        with pytest.raises(KeyboardInterrupt):
            publish(NEW, tmp_path)
    publish({"index.html": b"third"}, tmp_path)
    assert content(tmp_path) == {"index.html": b"third"}

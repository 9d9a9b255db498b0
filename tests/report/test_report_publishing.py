import errno
import itertools
import json
from pathlib import Path

import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.report.publishing import publish

OLD = {"index.html": b"old", "figures/kept.png": b"old", "figures/stale.png": b"old", "tables/t.csv": b"old"}
NEW = {"index.html": b"new", "figures/kept.png": b"new", "figures/added.png": b"new"}


def content(out):
    files = (file for file in out.rglob("*") if file.is_file() and file.suffix not in (".lock", ".json"))
    return {file.relative_to(out).as_posix(): file.read_bytes() for file in files}


def failing_at(step, method, error, monkeypatch):
    steps, original = itertools.count(), getattr(Path, method)

    def call(*arguments, **options):
        if next(steps) == step:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(Path, method, call)


def test_our_stale_files_go_and_the_users_stay(tmp_path):
    publish(OLD, tmp_path)
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    assert publish(NEW, tmp_path) == tmp_path / "index.html"
    assert content(tmp_path) == NEW | {"figures/mine.png": b"mine"}


def test_a_users_file_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_bytes(b"my home page")
    with pytest.raises(ForcedProbeError, match=r"would overwrite index\.html"):
        publish(NEW, tmp_path)
    assert content(tmp_path) == {"index.html": b"my home page"}


def test_an_edited_list_cannot_remove_files_elsewhere(tmp_path):
    (tmp_path / "thesis.tex").write_bytes(b"mine")
    publish(OLD, out := tmp_path / "report")
    (out / "report-files.json").write_text(json.dumps([*OLD, "../thesis.tex", "figures/../../thesis.tex"]))
    publish(NEW, out)
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize("step", range(5))
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, step):
    publish(OLD, tmp_path)
    failing_at(step, "write_bytes", OSError(errno.ENOSPC, "No space left on device"), monkeypatch)
    with pytest.raises(ForcedProbeError, match="No space left"):
        publish(NEW, tmp_path)
    assert content(tmp_path) == OLD


@pytest.mark.parametrize("step", range(4))
def test_an_interruption_keeps_the_earlier_page_and_the_next_report_clears_up(tmp_path, monkeypatch, step):
    publish(OLD, tmp_path)
    failing_at(step, "replace", KeyboardInterrupt(), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        publish(NEW, tmp_path)
    assert content(tmp_path)["index.html"] == b"old"
    assert set(OLD) <= set(content(tmp_path))
    publish({"index.html": b"third"}, tmp_path)
    assert content(tmp_path) == {"index.html": b"third"}

"""A folder's revision follows its content, and a large file is read only once."""

import json
import os
import shutil
import time
from unittest.mock import Mock

import pytest

from forcedprobe.model import lookup as model_lookup
from forcedprobe.model.lookup import folder_revision


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(model_lookup, "_LARGE_BYTES", 10**5)
    monkeypatch.setattr(model_lookup, "_SETTLED_SECONDS", -1)
    (folder := tmp_path / "model").mkdir()
    (folder / "model.safetensors").write_bytes(bytes(10**6))
    os.utime(folder / "model.safetensors", (0, 0))
    return folder


def test_one_byte_changed_in_place_under_fixed_times_is_seen(model):
    before = folder_revision(model)
    time.sleep(0.02)  # for the file system's clock
    with (model / "model.safetensors").open("rb+") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"1")
    os.utime(model / "model.safetensors", (0, 0))
    assert folder_revision(model) != before


@pytest.mark.parametrize(("settled", "reads"), [(-1, 1), (60, 2)])
def test_a_large_file_is_read_once_unless_it_was_just_written(model, monkeypatch, settled, reads):
    monkeypatch.setattr(model_lookup, "_SETTLED_SECONDS", settled)
    monkeypatch.setattr(model_lookup, "_read_whole", read := Mock(wraps=model_lookup._read_whole))
    assert folder_revision(model) == folder_revision(model)
    assert read.call_count == reads


def test_a_copy_is_the_same_even_with_nowhere_to_keep_hashes(model, tmp_path):
    (tmp_path / "cache").touch()
    copy = shutil.copytree(model, tmp_path / "copy", copy_function=shutil.copy)
    (copy / "optimizer.pt").write_text("moments")
    assert folder_revision(copy) == folder_revision(model)


def test_a_shard_in_another_folder_counts(model):
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "shards/1"}}))
    (model / "shards").mkdir()
    (model / "shards" / "1").write_text("old")
    before = folder_revision(model)
    (model / "shards" / "1").write_text("new")
    assert folder_revision(model) != before

"""A folder's revision follows its content, and a large file is read only once."""

import json
import os
import shutil
import time
from unittest.mock import Mock

import pytest

from forcedprobe import fingerprint as hashing
from forcedprobe.fingerprint import fingerprint


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hashing, "_LARGE_BYTES", 10**5)
    monkeypatch.setattr(hashing, "_SETTLED_SECONDS", -1)
    (folder := tmp_path / "model").mkdir()
    (folder / "model.safetensors").write_bytes(bytes(10**6))
    os.utime(folder / "model.safetensors", (0, 0))
    return folder


def test_one_byte_changed_in_place_under_fixed_times_is_seen(model):
    before = fingerprint(model)
    time.sleep(0.02)  # for the file system's clock
    with (model / "model.safetensors").open("rb+") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"1")
    os.utime(model / "model.safetensors", (0, 0))
    assert fingerprint(model) != before


@pytest.mark.parametrize(("settled", "reads"), [(-1, 1), (60, 2)])
def test_a_large_file_is_read_once_unless_it_was_just_written(model, monkeypatch, settled, reads):
    monkeypatch.setattr(hashing, "_SETTLED_SECONDS", settled)
    monkeypatch.setattr(hashing, "_read_whole", read := Mock(wraps=hashing._read_whole))
    assert fingerprint(model) == fingerprint(model)
    assert read.call_count == reads


def test_a_copy_is_the_same_even_with_nowhere_to_keep_hashes(model, tmp_path):
    (tmp_path / "cache").touch()
    copy = shutil.copytree(model, tmp_path / "copy", copy_function=shutil.copy)
    (copy / "optimizer.pt").write_text("moments")
    assert fingerprint(copy) == fingerprint(model)


def test_a_shard_in_another_folder_counts(model):
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "shards/1"}}))
    (model / "shards").mkdir()
    (model / "shards" / "1").write_text("old")
    before = fingerprint(model)
    (model / "shards" / "1").write_text("new")
    assert fingerprint(model) != before

"""A run is reused only when the weights, queries, settings, code and libraries all match."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import pytest
from canned_runs import canned_run, stand_in

from forcedprobe import ForcedProbeError, Query
from forcedprobe.cli import main
from forcedprobe.measuring import reuse as cache
from forcedprobe.model import provenance
from forcedprobe.model.lookup import find_model
from forcedprobe.settings import Settings
from forcedprobe.storage.naming import file_stem

QUERIES = [Query("Fire is", "hot", "cold", id="a"), Query("Ice is", "cold", "hot", id="b")]


@pytest.fixture
def measure(monkeypatch):
    measure = Mock(side_effect=canned_run)
    stand_in(monkeypatch, measure)
    return measure


@pytest.fixture
def ensure(measure, tmp_path):
    def ensure(model="tiny-llama", queries=QUERIES, **settings):
        return cache.ensure_run(tmp_path / "runs", model, queries, Settings(**settings))

    return ensure


def test_the_same_request_is_measured_once(ensure, measure, capsys):
    folder, reused = ensure()
    assert not reused
    assert ensure() == ensure(queries=QUERIES[::-1]) == ensure(dtype="float32") == (folder, True)
    assert measure.call_count == 1
    assert capsys.readouterr().err == "Measuring tiny-llama on the CPU, as no GPU was found.\n"


def test_an_edited_run_never_serves_as_a_plain_one(ensure):
    folder, _ = ensure()
    canned_run("tiny-llama", QUERIES, Settings(edit="steer at answer in layer 2 #0")).save(folder)
    assert ensure() == (folder, False)


def test_rivals_measure_once(ensure, measure):
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(lambda _: ensure()[1], range(3))) == [False, True, True]
    assert measure.call_count == 1


@pytest.mark.parametrize(
    "change",
    [
        {"model": "tiny-qwen2"},
        {"queries": QUERIES[:1]},
        {"queries": [QUERIES[0], replace(QUERIES[1], deep_keywords=("Ice",))]},
        {"dtype": "bfloat16"},
        {"suffix": "."},
        *({name: True} for name in ("chat", "single_token", "paper_literal", "untrained")),
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_figures_get_a_folder_of_their_own(ensure, change):
    first, _ = ensure()
    second, reused = ensure(**change)
    assert (reused, second == first) == (False, False)
    asked = dict(change)
    location, queries = find_model(asked.pop("model", "tiny-llama")), asked.pop("queries", QUERIES)
    assert not cache.reuse_run(first, location, queries, Settings(**asked))


@pytest.mark.parametrize("change", [{"device": "cpu"}, {"batch_tokens": 64}, {"max_memory": "6GB"}])
def test_another_way_to_compute_measures_again(ensure, change):
    folder, _ = ensure()
    assert ensure(**change) == (folder, False)


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """A copy of our package's folder. After a change to it, `ensure` acts as a new process would."""
    shutil.copytree(provenance._PACKAGE, tmp_path / "package", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(provenance, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(provenance, "versions", provenance.versions.__wrapped__)
    return tmp_path / "package"


@pytest.mark.parametrize(
    ("file", "before", "after", "reused"),
    [
        ("model/lens.py", "\nimport ", "\nSCALE = 2\nimport ", False),
        ("stats/logistic.py", "1e-8", "1e-3", False),
        ("scorecard/uses.py", "Fire is hot.", "Ice is cold.", False),  # which the model reads
        ("data/tokens.py", "\nfrom ", "\nSCALE = 2\nfrom ", False),
        ("report/report.py", "\nfrom ", "\nSCALE = 2\nfrom ", True),
        ("detection/detector.py", "\nfrom ", "\nSCALE = 2\nfrom ", True),
    ],
)
def test_only_other_measuring_code_measures_again(ensure, installed, file, before, after, reused):
    folder, _ = ensure()
    code = (installed / file).read_text("utf-8")
    assert before in code
    (installed / file).write_text(code.replace(before, after), "utf-8")
    assert ensure() == (folder, reused)


@pytest.mark.parametrize("library", ["torch", "transformers", "peft"])
def test_another_library_measures_again(ensure, installed, monkeypatch, library):
    folder, _ = ensure()
    version = provenance.metadata.version
    monkeypatch.setattr(
        provenance.metadata, "version", lambda name: "99" if name == library else version(name)
    )
    assert ensure() == (folder, False)


def test_a_scorecard_serves_a_plain_request_but_not_the_reverse(ensure):
    folder, _ = ensure()
    assert ensure(scorecard=True) == (folder, False)
    assert ensure(scorecard=True) == ensure() == (folder, True)


def test_a_model_folder_is_measured_again_when_its_content_changes_not_its_times(ensure, tmp_path):
    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text("{}")
    (model / "model.safetensors").write_text("old")
    folder, _ = ensure(str(model))
    os.utime(model / "model.safetensors", (0, 0))
    assert ensure(str(model)) == (folder, True)
    (model / "model.safetensors").write_text("new")
    os.utime(model / "model.safetensors", (0, 0))
    assert ensure(str(model)) == (folder, False)


def test_an_unwritable_folder_is_refused_before_any_work(measure, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["measure", "--model=tiny-llama", f"--out={tmp_path / 'file' / 'run'}"]) == 2
    assert f"Cannot write to {tmp_path / 'file'}: it is not a folder" in capsys.readouterr().err
    measure.assert_not_called()


def test_a_hub_model_is_measured_again_when_its_branch_moves(ensure, monkeypatch):
    commit = Mock(return_value="1111")
    monkeypatch.setattr("forcedprobe.model.lookup._hub_commit", commit)
    monkeypatch.setattr("forcedprobe.model.lookup._adapter_config", lambda _: None)
    folder, _ = ensure("org/model@step1")
    assert ensure("org/model@step1") == (folder, True)
    commit.return_value = "2222"
    assert ensure("org/model@step1") == (folder, False)


@pytest.mark.parametrize("name", ["run.json", "probes.parquet", "states.safetensors"])
def test_a_damaged_run_is_measured_again(ensure, name):
    folder, _ = ensure()
    (folder / name).write_bytes((folder / name).read_bytes()[:-4] + b"oops")
    assert ensure() == (folder, False)
    assert ensure() == (folder, True)


def test_a_newer_run_is_refused_before_any_work(ensure, measure):
    folder, _ = ensure()
    (folder / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(ForcedProbeError, match="Upgrade"):
        ensure()
    assert measure.call_count == 1


def test_names_are_readable_safe_and_distinct():
    method = Settings(chat=True, suffix="/..").method
    models = ["org/m", "other/m", "org/M", "org/m@step1", "/models/..", "/models/模型", "/" + "m" * 300]
    stems = [file_stem(model, method) for model in models]
    assert stems[3].startswith("m-step1-suffix-chat-")
    assert len({stem.lower() for stem in stems}) == len(models)
    assert all(stem.isascii() and stem[0].isalnum() and "/" not in stem and len(stem) < 100 for stem in stems)

"""Parquet, pandas and datasets. A local folder stands in for the Hub."""

import gzip
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import forcedprobe.bundled_queries
from forcedprobe import ForcedProbeError, load_queries

ROWS = [
    {
        "prompt": "US: dial",
        "correct": "007",
        "incorrect": "NA",
        "category": "DC",
        "deep_keywords": ["US", "dial"],
    },
    {"prompt": "It costs", "correct": "1.50", "incorrect": "None", "category": "NEU", "deep_keywords": []},
]
BUNDLED = Path(forcedprobe.bundled_queries.__file__).parent


def answers(source):
    return [(query.correct, query.incorrect) for query in load_queries(source)]


def test_every_container_gives_the_same_queries(tmp_path):
    import datasets

    dataset = datasets.Dataset.from_list(ROWS)
    dataset.to_parquet(tmp_path / "q.parquet")
    dataset.to_csv(tmp_path / "q.csv")
    dataset.save_to_disk(tmp_path / "saved")
    (tmp_path / "repository").mkdir()
    dataset.to_parquet(tmp_path / "repository" / "test.parquet")
    sources = [
        *(tmp_path / name for name in ("q.parquet", "q.csv", "saved", "repository")),
        dataset,
        dataset.with_format("pandas"),
        dataset.class_encode_column("category"),
        datasets.DatasetDict(test=dataset),
        dataset.to_pandas(),
    ]
    for source in sources:
        assert load_queries(source) == load_queries(ROWS), source


def test_a_frame_with_an_index_and_gaps():
    frame = pd.DataFrame(ROWS).assign(id=["a", "b"], group=[7, None], domain=[pd.NA, "law"]).set_index("id")
    labels = [(query.id, query.group, query.domain) for query in load_queries(frame)]
    assert labels == [("a", "7", ""), ("b", "b", "law")]


def test_a_frame_whose_answers_pandas_has_changed_is_refused():
    frame = pd.DataFrame(ROWS).assign(correct=[7.0, "1.5"], incorrect=["x", None])
    with pytest.raises(ForcedProbeError, match=r"row 1: correct is a float.*\n  row 2: incorrect is empty"):
        load_queries(frame)


def test_a_damaged_parquet_file(tmp_path):
    (tmp_path / "q.parquet").write_text("prompt,correct,incorrect")
    with pytest.raises(ForcedProbeError, match=r"q\.parquet: not a readable Parquet file"):
        load_queries(tmp_path / "q.parquet")


def test_config_and_split_of_a_folder():
    assert load_queries(f"{BUNDLED}:medical:test") == load_queries()[100:200]
    with pytest.raises(ForcedProbeError, match="choose one of the splits test"):
        load_queries(f"{BUNDLED}:medical:train")
    with pytest.raises(ForcedProbeError, match="'legal' not found"):
        load_queries(f"{BUNDLED}:legal")


def test_a_folders_text_stays_text_and_is_never_stale(tmp_path):
    (tmp_path / "train.csv").write_text("prompt,correct,incorrect\na,007,NA\n")
    assert answers(tmp_path) == [("007", "NA")]
    (tmp_path / "train.csv").write_text("prompt,correct,incorrect\na,008,NA\n")
    (tmp_path / "test.csv.gz").write_bytes(gzip.compress(b"prompt,correct,incorrect\na,1.50,2024-01-02\n"))
    assert answers(f"{tmp_path}::train") == [("008", "NA")]
    assert answers(f"{tmp_path}::test") == [("1.50", "2024-01-02")]
    with pytest.raises(ForcedProbeError, match="choose one of the splits train, test"):
        load_queries(tmp_path)


def test_a_fault_in_a_folder_names_its_file(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("id,prompt,correct,incorrect\nx,a,b,c\n")
    with pytest.raises(ForcedProbeError, match=r"b\.csv row 2: duplicate id 'x', also in a\.csv row 2"):
        load_queries(tmp_path)


def test_a_hub_name_is_resolved_by_datasets(tmp_path, monkeypatch):
    import datasets

    load_builder = datasets.load_dataset_builder

    def hub(name, config, **_):
        if name != "owner/queries-v1.0":
            raise ConnectionError("offline")
        return load_builder(str(BUNDLED), config, cache_dir=str(tmp_path))

    monkeypatch.setattr(datasets, "load_dataset_builder", hub)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    assert load_queries("owner/queries-v1.0") == load_queries()
    assert load_queries("owner/queries-v1.0:financial:test") == load_queries()[200:]
    with pytest.raises(ForcedProbeError, match=r"owner/other: no such file, .* Hub \(offline\)"):
        load_queries("owner/other")


@pytest.mark.parametrize("datasets_has_its_own_copy", [False, True])
def test_text_files_from_the_hub_are_read_again_offline(tmp_path, monkeypatch, datasets_has_its_own_copy):
    import datasets

    (tmp_path / "hub").mkdir()
    for split in ("train", "test"):
        (tmp_path / "hub" / f"{split}.csv").write_text(f"prompt,correct,incorrect\n{split},007,NA\n")
    builder = datasets.load_dataset_builder(str(tmp_path / "hub"), cache_dir=str(tmp_path))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    monkeypatch.setattr(datasets, "load_dataset_builder", lambda *_: builder)
    online = load_queries("owner/codes::test")

    def offline(*_):
        if datasets_has_its_own_copy:  # in which 007 is 7
            return SimpleNamespace(name="cache")
        raise ConnectionError("offline")

    monkeypatch.setattr(datasets, "load_dataset_builder", offline)
    with pytest.warns(UserWarning, match="last download"):
        assert load_queries("owner/codes::test") == online
    assert [(query.prompt, query.correct) for query in online] == [("test", "007")]
    with pytest.raises(ForcedProbeError, match="not loaded from the Hub"):
        load_queries("owner/codes::train")

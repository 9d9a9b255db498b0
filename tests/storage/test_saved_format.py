"""The kept run of format 1 must open in every later version. Never write it again."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forcedprobe import load

TABLES = ("table", "queries", "probe_scores", "transfer_scores")


def test_format_1_opens_whole(run):
    assert run.label == "tiny-qwen2"
    assert run.info["format_version"] == 1
    assert run.info["model"]["parameters"] == 163464
    assert run.info["queries"] == {"hash": "f785a35fc1d2c975", "given": 24, "measured": 24}
    assert [getattr(run, part).shape for part in TABLES] == [(168, 17), (24, 18), (168, 5), (48, 6)]
    assert np.array(list(run.states)).shape == (7, 24, 2, 40)
    (states,) = run.states_of([min(run.info["probed"])])[6]
    assert states[1, :3].tolist() == [2.198298454284668, -2.646968364715576, 0.8345086574554443]


def test_format_1_keeps_its_values(run):
    assert run.table.iloc[9].to_dict() == {
        "query_id": "financial-dc-00-b",
        "layer": 2,
        "category": "DC",
        "domain": "financial",
        "group": "financial-dc-00",
        "tau": 0.735276785942266,
        "displacement_cosine": 0.6842293830052215,
        "rho": 0.3157706169947785,
        "eta": 0.8035949426109967,
        "kappa_query": 0.6912054026516276,
        "kappa_correct": 0.9292023668476974,
        "kappa_incorrect": 0.5423782244259473,
        "alpha_correct": 0.6459185485482434,
        "alpha_incorrect": 0.6476971084795132,
        "z_query": 0.8057607114315033,
        "z_correct": 2.5745009779930115,
        "z_incorrect": 0.16992056369781494,
    }
    query = run.queries.set_index("id").loc["medical-dc-00-a"]
    assert (query["correct"], query["incorrect"]) == ("911", "999")
    assert list(query["correct_tokens"][-3:]) == ["9", "1", "1"]
    assert run.probe_scores.iloc[-1].tolist() == [
        "medical-neu-00-b",
        6,
        0,
        3.7360496875640536,
        0.21002293846913245,
    ]
    assert run.transfer_scores.iloc[9].tolist() == [
        *("financial-dc-02-b", "financial", -5.356174834069357, -1.5105718916895938),
        *(0.12565174280333508, -1.353422974842985),
    ]


@pytest.mark.parametrize("probed", [True, False])
def test_a_saved_run_comes_back_unchanged(run, tmp_path, probed):
    run = replace(run, queries=run.queries.assign(correct=["007", "NA", "=1+1", "größer\n"] * 6))
    if not probed:
        run = replace(run, probe_scores=run.probe_scores[:0], transfer_scores=run.transfer_scores[:0])
    again = load(run.save(tmp_path / "new folder" / "run"))
    assert again.info == run.info
    for part in TABLES:
        pd.testing.assert_frame_equal(getattr(again, part), getattr(run, part))
    np.testing.assert_array_equal(again.states[:], run.states[:])


def test_a_run_is_json_parquet_and_safetensors_that_all_can_read(run, tmp_path):
    folder = run.save(tmp_path / "run")
    tables = [f"{name}.parquet" for name in ("measurements", "probes", "queries", "transfer")]
    assert {file.name for file in folder.iterdir()} == {"run.json", "states.safetensors", *tables}
    assert json.loads((folder / "run.json").read_bytes()) == run.info
    assert {(folder / name).read_bytes()[:4] for name in tables} == {b"PAR1"}
    assert (folder / "states.safetensors").read_bytes()[8:9] == b"{"
    assert len({file.stat().st_mode for file in folder.iterdir()}) == 1


def test_loading_unpickles_nothing_and_imports_no_torch(format_1):
    script = """if True:
        import sys
        from forcedprobe import load
        import forcedprobe.measuring.reuse
        unpickled = []
        sys.addaudithook(lambda event, found: event == "pickle.find_class" and unpickled.append(found))
        print(len(list(load(sys.argv[1]).states)), unpickled, {"torch", "transformers"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script, format_1], text=True) == "7 [] set()\n"


def test_the_manual_names_every_file_column_and_key(run, format_1):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "formats.md").read_text("utf-8")
    names = {file.name for file in format_1.iterdir()} | set(run.info)
    names = names.union(*(getattr(run, part).columns for part in TABLES))
    names = names.union(*(value for value in run.info.values() if isinstance(value, dict)))
    quoted = re.findall(r"`([\w.-]+)`", manual)
    assert names - {*quoted, *(key for path in quoted for key in path.split("."))} == set()

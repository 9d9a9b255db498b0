"""A damaged or newer run is a clear error, never a plausible number."""

import json

import numpy as np
import pandas as pd
import pytest

from forcedprobe import ForcedProbeError, load
from forcedprobe.storage.states import save_states

FILES = [
    *("run.json", "states.safetensors"),
    *("measurements.parquet", "queries.parquet", "probes.parquet", "transfer.parquet"),
]
DAMAGE = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-40]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "a Git LFS pointer": lambda file: file.write_text("version 1\noid sha256:00\nsize 12\n"),
}


def edit_info(folder, edit):
    info = json.loads((folder / "run.json").read_text())
    edit(info)
    (folder / "run.json").write_text(json.dumps(info))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_named(saved, name, damage):
    DAMAGE[damage](saved / name)
    with pytest.raises(ForcedProbeError, match=name):
        load(saved)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("measurements.parquet", np.float64(0.735276785942266)),
        ("transfer.parquet", np.float64(-5.356174834069357)),
        ("states.safetensors", np.float32(2.198298454284668)),
    ],
)
def test_one_flipped_bit_in_a_number_is_noticed(saved, name, number):
    content = bytearray((saved / name).read_bytes())
    content[content.index(number.tobytes())] ^= 1
    (saved / name).write_bytes(content)
    with pytest.raises(ForcedProbeError, match=f"{name} is damaged"):
        list(load(saved).states)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda info: info.update(format_version=2), "format 2, which is newer .* Upgrade forcedprobe"),
        (lambda info: info.update(format_version="1"), "no valid format_version"),
        (lambda info: info.update(format_version=True), "no valid format_version"),
        (lambda info: info.pop("format_version"), "no valid format_version"),
        (lambda info: info.update(model=None), "model: Input should be a valid dictionary"),
        (lambda info: info["settings"].pop("chat"), "lacks settings.chat"),
        (lambda info: info["settings"].update(chat="false"), "settings.chat: .* valid boolean"),
        (lambda info: info["model"].update(layers="6"), "model.layers: .* valid integer"),
        (lambda info: info.update(versions=[]), "versions: .* valid dictionary"),
        (lambda info: info["model"].update(layers=5), "one row for each query and layer"),
        (lambda info: info["queries"].update(measured=23), "queries.parquet does not hold"),
        (lambda info: info["probed"].append({}), "probed.24: .* valid string"),
        (lambda info: info.update(probed=info["probed"][:12] * 2), "lists probed queries twice"),
        (lambda info: info["probed"].pop(), "probes.parquet does not have one row"),
    ],
)
def test_a_wrong_run_json(saved, edit, message):
    edit_info(saved, edit)
    with pytest.raises(ForcedProbeError, match=message):
        load(saved)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("measurements", lambda table: table.drop(columns="eta"), "lacks eta"),
        ("measurements", lambda table: table.drop(columns="group"), "lacks group"),
        ("measurements", lambda table: table.assign(tau="high"), "tau in measurements.parquet is not"),
        ("measurements", lambda table: table[1:], "one row for each"),
        ("measurements", lambda table: table[:0], "one row for each"),
        ("measurements", lambda table: pd.concat([table[1:], table[-1:]]), "one row for each"),
        ("measurements", lambda table: table.assign(z_correct=np.nan), "not finite"),
        ("queries", lambda table: table.assign(id="same"), "does not hold the queries"),
        ("queries", lambda table: table.drop(columns="prompt"), "lacks prompt"),
        ("probes", lambda table: table.drop(columns="score_correct"), "lacks score_correct"),
        ("probes", lambda table: table.assign(score_correct=np.nan), "not finite"),
        ("transfer", lambda table: table.assign(query_id="another"), "were not probed"),
    ],
)
def test_a_table_that_does_not_fit_the_run(saved, name, edit, message):
    file = saved / f"{name}.parquet"
    edit(pd.read_parquet(file)).to_parquet(file)
    with pytest.raises(ForcedProbeError, match=message):
        load(saved)


@pytest.mark.parametrize("shape", [(6, 24, 2, 40), (7, 23, 2, 40)])
def test_the_states_of_another_run(saved, shape):
    save_states(list(np.zeros(shape, np.float32)), saved / "states.safetensors")
    with pytest.raises(ForcedProbeError, match=r"states\.safetensors is damaged: it does not have"):
        load(saved)


def test_keys_and_columns_of_a_later_release_are_kept(saved):
    edit_info(saved, lambda info: info.update(later=1))
    pd.read_parquet(saved / "measurements.parquet").assign(later=2).to_parquet(saved / "measurements.parquet")
    run = load(saved)
    assert (run.info["later"], run.table["later"][0]) == (1, 2)

"""From JSON to a typed record, and back."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.scorecard.score import Score
from forcedprobe.storage.baselines import load_baseline
from forcedprobe.storage.formats import plain, typed
from forcedprobe.storage.record import Hardware

BASELINE = min(Path(__file__).parents[1].glob("released/*/baselines/*.json"))


def test_unknown_keys_are_kept_and_absent_ones_stay_absent_until_they_are_set():
    saved = {"device": "cpu", "later": [1], "_unknown": 2, "changed": 3}
    record = typed(Hardware, saved, "file")
    assert (record.gpu, record.as_json()) == (None, saved)
    assert record.changed(gpu=None).as_json() == saved | {"gpu": None}


def test_plain_gives_strict_json():
    given = {np.int64(1): (np.float32("nan"), -math.inf, np.bool_(True)), "rows": np.eye(1), "set": {"a"}}
    assert json.dumps(plain(given)) == '{"1": [null, null, true], "rows": [[1.0]], "set": ["a"]}'


def test_a_scores_null_is_nan_again():
    score = typed(Score, Score("uses", 0.0, curves={"all": (math.nan, 1.0)}).as_json(), "file")
    assert np.isnan([score.observed, score.curves["all"][0]]).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"holds": 1}, "verdicts.0.holds: .* valid boolean"),
        ({"layer": True}, "verdicts.0.layer: .* valid integer"),
        ({"interval": [0.5]}, "verdicts.0.interval has the wrong number of items"),
        ({"interval": [0, "1"]}, "verdicts.0.interval.1: .* valid number"),
        ({"conditions": {"tau": [True]}}, "it lacks verdicts.0.conditions.tau.observed"),
        ({"conditions": {"tau": [True, 1, 0, 2, 3]}}, "verdicts.0.conditions.tau has the wrong number"),
        ({"facts": {"ids": list("abc"), "groups": [0, 1, 2], "right": "0x1"}}, "a 0 or 1 for each query"),
        ({"curves": {"all": {"tau": [1, math.inf]}}}, "not finite"),
    ],
)
def test_a_damaged_baseline_is_refused_with_the_cause(tmp_path, damage, message):
    content = json.loads(BASELINE.read_text("utf-8"))
    (content if damage.keys() & {"facts", "curves"} else content["verdicts"][0]).update(damage)
    (file := tmp_path / "baseline.json").write_text(json.dumps(content))
    with pytest.raises(ForcedProbeError, match=f"baseline.json is damaged: .*{message}"):
        load_baseline(file)

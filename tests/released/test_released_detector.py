"""The detector and the detection that 8152d16 saved."""

import json
from pathlib import Path

import pandas as pd
import pytest

from forcedprobe import Detector
from forcedprobe.cli import main

HERE = Path(__file__).parent / "8152d16"


def test_a_released_detector_gives_its_chances_and_trusts_nothing_until_it_is_fitted_again():
    with pytest.warns(UserWarning, match="fit it again"):
        detector = Detector.load(HERE / "detector")
    before = pd.DataFrame(json.loads((HERE / "chances.json").read_text())["check"])
    now = detector.check(before["prompt"], before["answer"])
    assert list(now["p_right"]) == pytest.approx(list(before["p_right"]), abs=1e-5)
    assert before["trusted"].any()
    assert not now["trusted"].any()
    assert now["reason"].str.endswith("fit it again").all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_released_detector_saves_again(tmp_path):
    opened = Detector.load(HERE / "detector")
    again = Detector.load(opened.save(tmp_path))
    pd.testing.assert_frame_equal(again.check("Why?", "red"), opened.check("Why?", "red"))


def test_a_released_detection_gets_its_page(tmp_path):
    saved = json.loads((HERE / "detector/detection.json").read_text())
    assert main(["report", str(HERE / "detector"), f"--out={tmp_path}"]) == 0
    page = (tmp_path / "index.html").read_text("utf-8")
    assert saved["headline"] in page
    assert "trusts nothing now" in page
    shown = pd.read_csv(tmp_path / "tables/answers.csv")
    assert sorted(shown["p_right"]) == pytest.approx(sorted(row["p_right"] for row in saved["answers"]))

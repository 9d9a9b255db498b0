from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from detection_case import made_up_detection
from report_cases import LONG_DOMAINS, judged_on, made_up_run, three_models, with_scores

from forcedprobe.attribution.results import Attribution
from forcedprobe.report import exporting
from forcedprobe.report.report import write_report
from forcedprobe.scorecard.score import Figure


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """The folder of a whole report on three models. Its PNGs are coarse: other tests look at pixels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(exporting._FORMATS["png"], "dpi", 20)
        return write_report(three_models(), tmp_path_factory.mktemp("report")).parent


@pytest.fixture(scope="session")
def detection_page(tmp_path_factory):
    """With 10,000 answers."""
    found = made_up_detection()
    answers = pd.concat(found.answers.assign(prompt=found.answers["prompt"] + f" #{n:02}") for n in range(25))
    return replace(found, answers=answers).save(tmp_path_factory.mktemp("answers")).with_name("index.html")


@pytest.fixture(scope="session")
def long_names_page(tmp_path_factory):
    """With domains in many scripts, a prompt of five lines, and the wrong answer "1"."""
    run = made_up_run(count=60, layers=2, domains=LONG_DOMAINS, categories=["DC"], word="1")
    run.queries["prompt"] = "one\ntwo\nthree\nfour\n" + run.queries["prompt"]
    verdicts = judged_on(with_scores(run, 0.9, 0.8, None, None), "rotation")
    return write_report(verdicts, tmp_path_factory.mktemp("names"))


@pytest.fixture(scope="session")
def heads_page(tmp_path_factory):
    """A table of 300 parts, and a wide map."""
    places = pd.MultiIndex.from_product([range(1, 26), range(12)], names=["layer", "head"])
    parts = places.to_frame(index=False).assign(part="head", estimate=np.linspace(0.9, -0.3, 300))
    found = Attribution.load(Path(__file__).parents[1] / "released/8152d16/parts")
    signal = replace(found.signals[0], size=Figure(2, 1, 3), parts=parts.assign(share=np.nan))
    signal = replace(signal, patches=signal.patches.assign(share=0.7, low=0.6, high=0.8), untrained=None)
    return Attribution(found.record.changed(layer=25), (signal,)).save(tmp_path_factory.mktemp("heads"))

import json
from dataclasses import replace

import numpy as np
import pytest
from detection_case import made_up_detection
from matplotlib.figure import Figure
from page_checks import listings, rows, words
from report_cases import HOSTILE

from forcedprobe import ForcedProbeError
from forcedprobe.cli import main

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def found():
    return made_up_detection()


@pytest.fixture(scope="module")
def folder(found, tmp_path_factory):
    return found.save(tmp_path_factory.mktemp("detection")).parent


@pytest.fixture(scope="module")
def page(folder):
    return (folder / "index.html").read_text("utf-8")


def lines_of(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


def test_the_page_says_what_the_terminal_says_and_then_gives_its_chart(found, page):
    gain = found.scores.set_index("detector").loc["detector"]
    expected = [
        *found.in_words(),
        *("Errors against the share kept", "it drifts", "some were cut off", "Chances against outcomes"),
        f"{gain.difference:+.3f} ({gain.difference_low:+.3f} to {gain.difference_high:+.3f}) better",
        *("with the confident mistakes first", "Q: {question} A:", f"lost-1 {HOSTILE[0]}"),
    ]
    places = [words(page).index(piece) for piece in expected]
    assert places == sorted(places)
    assert all(line in " ".join(str(found).split()) for line in found.in_words())


def test_the_worst_domain_is_named_and_marked(found, page):
    trusted = found.answers.query("trusted")
    wrong = (trusted["mark"] == "wrong").groupby(trusted["domain"]).mean()
    assert f"The worst domain is {wrong.idxmax()}: " in str(found)
    assert f"{wrong.idxmax()} (the worst) {wrong.max():.1%}" in words(page)


def test_no_domain_is_shown_as_worse_than_the_worst(found):
    text = str(replace(found, domains=found.domains.assign(trusted=[8, 12], trusted_wrong=[4, 3])))
    assert "The worst domain is odd: 25% of its 12 " in " ".join(text.split())
    assert "50%" not in text[text.index("Wrong among the trusted") :]


def test_the_confident_mistakes_come_first_and_text_stays_text(found, page, folder):
    (shown,) = listings(page, "answers-rows")
    mistakes = found.answers.query("mark == 'wrong'").sort_values(["trusted", "p_right"], ascending=False)
    assert list(shown["Question"][: len(mistakes)]) == list(mistakes["prompt"])
    assert sorted(shown["Question"]) == sorted(found.answers["prompt"])
    assert set(shown["Accepted answers"]) == {"known | also known"}
    assert "<img src=x" not in page
    assert "'" + HOSTILE[1] in [row["answer"] for row in rows(folder / "tables/answers.csv")]


def test_the_lines_are_hindsight_and_the_dots_are_certified(found, page):
    answers, lines = found.answers.query("familiar"), lines_of(found.plot())
    for label, column in (("detector", "p_right"), ("log-probability", "log_probability")):
        is_wrong = answers.sort_values(column, ascending=False)["mark"] == "wrong"
        expected = [(kept / 400, is_wrong[:kept].mean()) for kept in range(10, len(answers) + 1)]
        np.testing.assert_allclose(lines[f"{label}, in hindsight"][:-1], expected)
    certified = {limit: share for share, limit in lines["detector, certified"]}
    assert certified[0.2] == found.answers["trusted"].mean()
    hindsight = lines["detector, in hindsight"]
    assert certified[0.1] < hindsight[hindsight[:, 1] <= 0.1, 0].max()
    assert f"10.0% {certified[0.1]:.1%}" in words(page)


def test_the_calibration_is_drawn_into_the_callers_axes(found):
    figure = Figure()
    assert found.plot("calibration", ax=figure.subplots()) is figure
    surest = found.answers.query("p_right >= 0.9")
    expected = surest["p_right"].mean(), (surest["mark"] == "right").mean()
    np.testing.assert_allclose(lines_of(figure)["detector"][-1], expected)


def test_what_cannot_be_plotted_is_explained(found):
    with pytest.raises(ForcedProbeError, match="Choose from errors, calibration"):
        found.plot("roc")
    with pytest.raises(ForcedProbeError, match="nothing to plot"):
        replace(found, scores=found.scores[:0]).plot()


def test_the_command_makes_the_same_page_from_the_saved_result(folder, page, tmp_path):
    assert main(["report", str(folder), f"--out={tmp_path}"]) == 0
    assert (tmp_path / "index.html").read_text("utf-8") == page


def test_the_command_names_what_it_cannot_report_on(folder, tmp_path, capsys):
    def refusal(*arguments):
        assert main(["report", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    assert "--out=report" in refusal(tmp_path)
    assert "Report on it alone" in refusal(folder, tmp_path)
    for version, message in ((1, "no chances to report on"), (2, "is damaged")):
        saved = {"format_version": version, "scores": [], "answers": []}
        (tmp_path / "detection.json").write_text(json.dumps(saved))
        assert message in refusal(tmp_path)


def test_a_users_own_page_stops_the_whole_result_from_being_written(found, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(ForcedProbeError, match="would overwrite index"):
        replace(found, scores=found.scores[:0]).save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["index.html"]

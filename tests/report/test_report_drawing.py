import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from forcedprobe.report import gallery
from forcedprobe.report.drawing import fonts, painting
from forcedprobe.report.drawing.charts import DEPTH, Band, Chart, Line, Scale, panel
from forcedprobe.report.drawing.layout import plot, sheet
from forcedprobe.report.drawing.looks import BLUE, VERMILION, Look
from forcedprobe.report.drawing.shapes import fitted

pytestmark = pytest.mark.filterwarnings("error")


def chart_of(title, level=0.3):
    marks = [Line([0, 1], [level] * 2, Look(VERMILION, 3)), Band([0, 1], [0.8, 0.8], [1, 1], BLUE)]
    return Chart([panel(title, marks, level=0)], {title: Look()})


def tick(drawing, text):
    return next(each for each in drawing.words if each.text == text)


@pytest.mark.parametrize(
    "values", [(0, 1), (0.4999, 0.5004), (-3e-4, 4e-4), (-12, 250), (0.5, 0.5), (0.64, 0.76), (np.nan,)]
)
def test_ticks_are_distinct_and_say_where_they_stand(values):
    scale = Scale.around("", values, steps=3)
    assert len(set(scale.ticks.values())) == len(scale.ticks) >= 2
    for at, text in scale.ticks.items():
        assert scale.limits[0] <= at <= scale.limits[1]
        assert float(text.replace("−", "-")) == pytest.approx(at)


def test_a_point_is_drawn_where_the_ticks_say():
    drawn = plot(panel("", [Line([0, 0.5, 1], [0, 4, 10], Look(BLUE))]), 200)
    (line,) = (each for each in drawn.strokes if each.colour == BLUE)
    assert line.points[1, 0] == pytest.approx(tick(drawn, "0.5").x)
    assert line.points[2, 1] == pytest.approx(tick(drawn, "10").y, abs=3)  # a baseline is below the middle
    assert np.interp(0.4, [0, 1], line.points[[0, 2], 1]) == pytest.approx(line.points[1, 1])


def test_a_null_leaves_a_gap_in_a_line_and_its_band():
    depth, values = np.linspace(0, 1, 5), np.array([1, 2, np.nan, 2, 1])
    marks = [Line(depth, values, Look(BLUE)), Band(depth, values - 1, values + 1, VERMILION)]
    strokes = plot(panel("", marks, DEPTH), 200).strokes
    assert [each.svg_path.count("M") for each in strokes if each.colour == BLUE] == [2]
    assert sum(each.fill == VERMILION for each in strokes) == 2


def test_a_long_name_keeps_its_end():
    name = fitted("organisation/a-very-long-model-name@step1000", 100, 7.5)
    assert name.startswith("org")
    assert name.endswith("@step1000")
    assert "…" in name


def pixels_of(files, suffix):
    content = files[f"figures/one.{suffix}"]
    if suffix == "pdf":
        result = subprocess.run(["pdftoppm", "-r", "200"], input=content, capture_output=True, check=True)
        assert not result.stderr
        content = result.stdout
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


FORMATS = [
    "png",
    pytest.param("pdf", marks=pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler")),
]


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_files_show_what_was_laid_out(tmp_path, suffix):
    pixels = pixels_of(gallery.figure_files({"one": chart_of("m")}, tmp_path), suffix)
    for stroke in sheet(chart_of("m")).strokes[:2]:
        x, y = np.round(stroke.points.mean(axis=0) * 200 / 72).astype(int)
        assert "#" + bytes(pixels[y, x]).hex() == (stroke.fill or stroke.colour)


@pytest.mark.parametrize("suffix", FORMATS)
def test_another_script_is_drawn_in_a_font_that_has_it(tmp_path, suffix):
    if fonts.Typefaces.of([chart_of("医学法律")]).missing:
        pytest.skip("needs a Chinese font")
    first, second = (gallery.figure_files({"one": chart_of(name)}, tmp_path) for name in ("医学", "法律"))
    assert (pixels_of(first, suffix) != pixels_of(second, suffix)).any()  # empty boxes would be alike


def test_a_script_that_no_font_has_is_spelt_out_and_tried_again_next_time(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "findSystemFonts", list)
    files = gallery.figure_files({"one": chart_of("医 Москва")}, tmp_path)
    spelt = gallery.figure_files({"one": chart_of("[U+533B] Москва")}, tmp_path)
    assert files["figures/one.png"] == spelt["figures/one.png"]
    assert set(spelt) - set(files) == {"figures/fingerprint.txt"}


def test_figures_are_drawn_again_only_if_they_or_their_files_have_changed(tmp_path, monkeypatch):
    files = gallery.figure_files({"one": chart_of("m")}, tmp_path)
    (tmp_path / "figures").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert gallery.figure_files({"one": chart_of("m", 0.31)}, tmp_path) != files
    with monkeypatch.context() as patch:
        patch.setattr(painting, "painted", None)
        assert gallery.figure_files({"one": chart_of("m")}, tmp_path) == files
    (tmp_path / "figures/one.png").write_bytes(b"edited")
    assert gallery.figure_files({"one": chart_of("m")}, tmp_path) == files

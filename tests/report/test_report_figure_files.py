import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image
from report_cases import judged_on, made_up_run, three_models

from forcedprobe.report import figures, lettering
from forcedprobe.report.charts import BLUE, VERMILION, Chart, Panel
from forcedprobe.report.exporting import export
from forcedprobe.report.report import write_report
from forcedprobe.report.views import views_of

pytestmark = pytest.mark.filterwarnings("error")

FORMATS = [
    "png",
    pytest.param("pdf", marks=pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler")),
]


def chart_of(title):
    def draw(axes):
        axes.plot([0, 1], [3, 3], color=VERMILION, linewidth=3, label=title)
        axes.fill_between([0, 1], 8, 10, color=BLUE)

    return Chart("one", "", [Panel(title, draw, level=0)])


def pixels_of(chart, suffix):
    content = export([chart])[1][f"figures/one.{suffix}"]
    if suffix == "pdf":
        result = subprocess.run(["pdftoppm", "-r", "200"], input=content, capture_output=True, check=True)
        assert not result.stderr
        content = result.stdout
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


@pytest.fixture
def without_system_fonts(monkeypatch):
    monkeypatch.setattr(lettering, "_installed_fonts", list)
    lettering._family_with.cache_clear()
    yield
    lettering._family_with.cache_clear()


def test_a_point_is_drawn_where_the_ticks_say():
    chart = Chart("one", "", [Panel("", lambda axes: axes.plot([0, 0.4, 1], [0, 4, 10], color=BLUE))])
    svg = export([chart])[0]["one"]["panels"][0]["svgs"]["any"]
    ticks = {
        text: (float(x), float(y)) for x, y, text in re.findall(r' x="(\S+)" y="(\S+)"[^<>]*>([\d.]+)<', svg)
    }
    path = re.search(rf'<path d="([^"]*)"[^>]*{BLUE}', svg)[1]
    x, y = np.array(re.findall(r"[\d.]+", path), float)[2:4]
    assert x == pytest.approx((ticks["0.0"][0] * 0.6 + ticks["1.0"][0] * 0.4), abs=0.1)
    assert y == pytest.approx(np.interp(4, [0, 10], [ticks["0"][1], ticks["10"][1]]), abs=3)  # of baselines


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_files_show_each_mark_at_its_height(suffix):
    pixels = pixels_of(chart_of("m"), suffix)
    column = ["#" + bytes(pixel).hex() for pixel in pixels[:, 3 * pixels.shape[1] // 4]]
    band, line = (np.flatnonzero(np.array(column) == colour) for colour in (BLUE, VERMILION))
    assert (line.mean() - band[0]) / (band[-1] - band[0]) == pytest.approx((10 - 3) / (10 - 8), rel=0.05)


@pytest.mark.parametrize("suffix", FORMATS)
def test_another_script_is_drawn_in_a_font_that_has_it(suffix):
    if "U+" in lettering.spelt("医学法律"):
        pytest.skip("needs a Chinese font")
    first, second = (pixels_of(chart_of(name), suffix) for name in ("医学", "法律"))
    assert (first != second).any()  # empty boxes would be alike


@pytest.mark.usefixtures("without_system_fonts")
def test_a_script_that_no_font_has_is_spelt_out_and_tried_again_next_time(tmp_path, monkeypatch):
    assert (pixels_of(chart_of("医 Москва"), "png") == pixels_of(chart_of("[U+533B] Москва"), "png")).all()
    monkeypatch.setattr(figures, "charts_of", lambda views: [chart_of("医")])
    write_report(judged_on(made_up_run(count=2)), tmp_path)
    assert {file.name for file in tmp_path.glob("figures/*")} == {"one.png", "one.pdf"}


@pytest.mark.parametrize(
    "name", ["organisation/a-very-long-model-name@step1000", "Шш щ iii " * 9, "i医" * 40]
)
def test_a_long_name_is_wrapped_whole(name):
    lines = lettering.wrapped(name, 100, 7.5)
    assert "".join(lines.split()) == "".join(name.split())
    assert 70 < lettering.width_of(lines, 7.5) <= 100


def test_figures_are_drawn_again_only_if_their_runs_or_their_files_have_changed(tmp_path, monkeypatch):
    drawn, run = [], made_up_run(count=2)
    monkeypatch.setattr(figures, "charts_of", lambda views: [drawn.append(1) or chart_of("m")])
    page = write_report(judged_on(run), tmp_path).read_bytes()
    assert (write_report(judged_on(run), tmp_path).read_bytes(), len(drawn)) == (page, 1)
    (tmp_path / "figures/one.png").unlink()
    assert (write_report(judged_on(run), tmp_path).read_bytes(), len(drawn)) == (page, 2)
    write_report(judged_on(replace(run, table=run.table.assign(rho=0.1))), tmp_path)
    assert len(drawn) == 3


def texts_that_clash_or_leave(figure):
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    for axes in (each for outer in figure.axes for each in (outer, *outer.child_axes)):
        texts += [text for text in axes.get_children() if isinstance(text, Text)]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [axis.label, *(label for tick in ticks for label in (tick.label1, tick.label2))]
    texts = [text for text in texts if text.get_visible() and text.get_text()]
    boxes = [text.get_window_extent().padded(-0.5) for text in texts]
    assert len(texts) > 10
    return [
        text.get_text()
        for text, box in zip(texts, boxes, strict=True)
        if box.count_overlaps(boxes) > 1 or figure.bbox.count_contains(box.corners()) < 4
    ]


@pytest.mark.parametrize("count", [3, 10, 20])
def test_the_transfer_figure_gives_long_names_whole_and_nothing_overprints(count):
    domains = [f"professional and clinical knowledge of high school subject {at:02}" for at in range(count)]
    figure = made_up_run(count=10 * count, layers=1, domains=domains, categories=["DC"]).plot("transfer")
    assert texts_that_clash_or_leave(figure) == []
    shown = {text.get_text().replace("\n", " ") for text in figure.findobj(Text)}
    assert shown >= {f"{number}. {name}" for number, name in enumerate(domains, 1)}


def test_no_label_of_a_report_overprints_another_or_leaves_its_figure():
    for chart in figures.charts_of(views_of(three_models())):
        assert texts_that_clash_or_leave(chart.figure()) == [], chart.name

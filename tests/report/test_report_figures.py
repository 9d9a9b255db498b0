import io

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from report_cases import HOSTILE, entry, made_up_run, part

from forcedprobe import ForcedProbeError
from forcedprobe.report import paper
from forcedprobe.report.curve_figures import PLOTS, curves
from forcedprobe.report.interval_figure import intervals
from forcedprobe.report.scale_figures import by_size, by_step, checkpoint_series
from forcedprobe.report.subjects import Subject

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def run():
    return made_up_run()


def subject(name, observed=0.3, **options):
    run = made_up_run(name, count=2, layers=1, **options)
    return Subject(name, run, entries=[entry(name, None, observed=observed)])


def means(run, measure, category):
    chosen = run.table["query_id"].isin(run.queries.loc[run.queries["category"] == category, "id"])
    return run.table[chosen].groupby("layer")[measure].mean().to_numpy()


def texts(figure):
    return [each.get_text() for each in figure.findobj(Text)]


@pytest.mark.parametrize(
    ("what", "measure"),
    [("tau", "tau"), ("cosine", "displacement_cosine"), ("eta", "eta"), ("kappa", "kappa_correct")],
)
def test_a_plot_has_each_categorys_mean_inside_its_band(run, what, measure):
    (axes,) = run.plot(what).axes
    for line, band, category in zip(axes.lines, axes.collections, ("DC", "CTRL", "NEU"), strict=False):
        np.testing.assert_allclose(line.get_ydata(), means(run, measure, category))
        assert list(line.get_xdata()) == [0, 0.25, 0.5, 0.75, 1]
        assert band.get_paths()[0].contains_points(line.get_xydata()[1:-1]).all()
    assert len(axes.collections) >= 3


@pytest.mark.parametrize(
    ("what", "shown"),
    [
        ("rho", "Angular divergence ρ"),
        ("alpha", "dashed: α−"),
        ("probe", "Probe accuracy"),
        ("echo", "solid: knowledge"),
        ("spread", "middle 90%"),
        ("transfer", "sea"),
    ],
)
def test_the_other_plots(run, what, shown):
    assert shown in texts(run.plot(what))


def test_one_querys_curves(run):
    figure = run.plot(query="q7")
    assert len(figure.axes) == 5
    np.testing.assert_allclose(
        figure.axes[0].lines[0].get_ydata(), run.table.query("query_id == 'q7'")["tau"]
    )
    assert "q7: word number 7" in texts(figure)


def test_what_cannot_be_plotted_is_explained():
    run = made_up_run(count=2, keywords=False)
    run.info["left_out"] = [{"id": "lost", "reason": "no fork"}]
    for options, message in [
        ({"what": "taw"}, "Choose from tau"),
        ({"what": "alpha"}, "keywords"),
        ({"what": "probe"}, "five groups"),
        ({"what": "transfer"}, "two domains"),
        ({"query": "q9"}, "Its ids are q0, q1"),
        ({"query": "lost"}, "left out: no fork"),
    ]:
        with pytest.raises(ForcedProbeError, match=message):
            run.plot(**options)


def test_users_text_and_settings_do_not_disturb_a_figure_saved_later():
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3}):
        figure = made_up_run(HOSTILE[2], categories=HOSTILE).plot()
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        assert figure._repr_png_()[0].startswith(b"\x89PNG")
        assert matplotlib.rcParams["text.usetex"]
    assert b"/FontFile2" in pdf.getvalue()
    assert r"_$\frac{$ \u533b\u5b66 \x1b[31m\u202e café" in texts(figure.legends[0])


def test_of_many_categories_a_panel_shows_six_and_the_whole():
    run = made_up_run(count=200, categories=["big"] * 4 + [f"c{index:02}" for index in range(40)])
    legend = [each.get_text() for each in run.plot().legends[0].get_texts()]
    assert legend == ["all queries", "big", "c00", "c01", "c02", "c03", "c04"]


def test_the_paper_gets_its_stated_points_and_no_line(run):
    published = curves([Subject("m", run)], PLOTS["tau"]).axes[-1]
    assert [line.get_xydata().tolist() for line in published.lines] == [
        [[0, 0.99], [0.35, 0.49], [1, 0.94]],
        [[0.31, 0.51]],
        [[0.42, 0.79]],
    ]
    assert {line.get_linestyle() for line in published.lines} == {"None"}
    assert [paper.headline(model, "rotation") for model in paper.MODELS] == [0.68, 0.65, 0.77, None]


def test_effects_stand_against_size_beside_the_papers_four():
    subjects = [subject("small", 0.4, parameters=10**7), subject("large", 0.2, parameters=10**9)]
    (axes,) = by_size(subjects).axes
    points = np.array([line.get_xydata()[0] for line in axes.lines[:6]])
    np.testing.assert_allclose(10 ** points[:, 0], [1e7, 1e9, 13e9, 7e9, 1.6e9, 1.5e9])
    assert list(points[:, 1]) == [0.4, 0.2, 0.08, 0.08, 0.32, 0.5]
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 1], [0.38, 0.43])
    assert by_step(subjects) is None
    assert by_size(subjects[:1]) is None


def test_checkpoints_stand_against_their_step():
    subjects = [subject(f"org/m@step{step}", value) for step, value in [(1000, 0.1), (0, 0.5), (20, 0.3)]]
    (axes,) = by_step(subjects).axes
    assert list(axes.lines[0].get_ydata()) == [0.5, 0.3, 0.1]
    assert axes.get_xticklabels()[0].get_text() == "0"
    assert by_size(subjects) is None
    assert "org/m@step1000" in texts(by_size([*subjects, subject("other")]))


@pytest.mark.parametrize("pattern", ["o/m@step{}", "o/m@stage1-step{}-tokens4B", "/runs/checkpoint-{}"])
def test_a_step_is_read_from_the_models_name(pattern):
    subjects = [subject(name) for name in (pattern.format(500), pattern.format(60), "o/alone@step1", "o/m")]
    (series,) = checkpoint_series(subjects).values()
    assert [step for step, _ in series] == [60, 500]


def test_a_control_shares_its_scale_with_the_claims_own_figure(run):
    parts = [part("κ− minimum, untrained", 0.12), part("κ− minimum, trained", 0.32)]
    claim = entry("m", None, controls=[{"control": "untrained", "parts": parts}])
    (axes,) = intervals([Subject("m", run, entries=[claim])]).axes
    *_, judged, twin, start, end = (each.get_text() for each in axes.texts)
    assert (judged, twin) == ("as judged", "untrained")
    scale = axes.collections[0].get_segments()[0][:, 0]
    drawn = np.interp(axes.collections[-1].get_offsets()[:, 0], scale, [float(start), float(end)])
    np.testing.assert_allclose(drawn, [0.32, 0.12])

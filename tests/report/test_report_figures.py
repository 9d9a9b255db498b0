import io

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text
from report_cases import HOSTILE, judged_on, made_up_run, three_models

from forcedprobe import ForcedProbeError
from forcedprobe.report import paper
from forcedprobe.report.curve_figures import PLOTS, curves
from forcedprobe.report.drawing.charts import Line
from forcedprobe.report.figures import plot_beside_the_paper, plot_scores
from forcedprobe.report.interval_figure import intervals
from forcedprobe.report.probe_figures import transfer_matrices
from forcedprobe.report.scale_figures import by_size, by_step
from forcedprobe.report.sizes import checkpoint_series
from forcedprobe.report.views import views_of

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def run():
    return made_up_run()


def views(*names):
    runs = [
        made_up_run(name, count=10, layers=1, parameters=10 ** (7 + at), seed=at)
        for at, name in enumerate(names)
    ]
    return views_of(judged_on(runs, "suppression"))


def markers(panel):
    return [each for each in panel.marks if isinstance(each, Line) and each.look.marker]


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
        ("transfer", "2. sea"),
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
        figure = made_up_run(HOSTILE[1], categories=[HOSTILE[2].replace("医学", "ж")]).plot()
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        assert figure._repr_png_()[0].startswith(b"\x89PNG")
        assert matplotlib.rcParams["text.usetex"]
    assert b"/FontFile2" in pdf.getvalue()
    assert r"_$\frac{$ ж \x1b[31m\u202e café" in texts(figure.legends[0])


def test_of_many_categories_a_panel_shows_six_and_the_whole():
    run = made_up_run(count=200, categories=["big"] * 4 + [f"c{index:02}" for index in range(40)])
    legend = [each.get_text() for each in run.plot().legends[0].get_texts()]
    assert legend == ["all queries", "big", "c00", "c01", "c02", "c03", "c04"]


def test_curves_leave_out_negations_and_habits():
    run = made_up_run(categories=["DC", "NEGATED", "HABIT"])
    figure = run.plot("kappa")
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), means(run, "kappa_incorrect", "DC"))
    assert not {"NEGATED", "HABIT"} & set(texts(figure))


def test_the_paper_gets_its_stated_points_and_no_line():
    published = curves(views("m"), PLOTS["tau"]).panels[-1].marks
    assert [np.column_stack([each.x, each.y]).tolist() for each in published] == [
        [[0, 0.99], [0.35, 0.49], [1, 0.94]],
        [[0.31, 0.51]],
        [[0.42, 0.79]],
    ]
    assert {each.look.width for each in published} == {0}
    assert [paper.headline(model, "rotation") for model in paper.MODELS] == [0.68, 0.65, 0.77, None]


def test_our_means_stand_beside_the_papers_points(run):
    *_, suppression = plot_beside_the_paper(judged_on([run, made_up_run("other", seed=1)]), "DC").axes
    np.testing.assert_allclose(suppression.lines[0].get_ydata(), means(run, "kappa_incorrect", "DC"))
    assert [each.get_xydata().tolist() for each in suppression.lines[2:5]] == [
        *([[0.85, 0.08]], [[0.91, 0.08]], [[0.88, 0.32]])
    ]


def test_scores_stand_against_size_with_their_intervals_twins_and_chance():
    knows, _, truth, uses = plot_scores(three_models()).axes
    points = np.vstack([each.get_xydata() for each in knows.lines if each.get_marker() == "o"])
    assert points[:, 1].tolist() == [0.49, 0.93, 0.97]
    np.testing.assert_allclose(10 ** points[1:, 0], [1e8, 4e8])
    np.testing.assert_allclose(truth.lines[2].get_ydata()[:2], [0.57, 0.64])
    assert [list(each.lines[-1].get_ydata()) for each in (truth, uses)] == [[0.5, 0.5], [0, 0]]
    with pytest.raises(ForcedProbeError, match="scorecard"):
        plot_scores(judged_on(made_up_run()))


def test_effects_stand_against_size_beside_the_papers_four():
    shown = views("small", "large")
    (panel,) = by_size(shown).panels
    x, y = np.array([np.ravel([each.x, each.y]) for each in markers(panel)]).T
    np.testing.assert_allclose(10**x, [1e7, 1e8, 13e9, 7e9, 1.6e9, 1.5e9])
    ours = [each.finding("suppression").parts[0] for each in shown]
    assert list(y) == [ours[0].observed, ours[1].observed, 0.08, 0.08, 0.32, 0.5]
    assert tuple(panel.marks[0].y[:2]) == ours[0].interval
    assert by_step(shown) is None
    assert by_size(shown[:1]) is None


def test_checkpoints_stand_against_their_step():
    *series, other = views("org/m@step1000", "org/m@step0", "org/m@step20", "other")
    (panel,) = by_step(series).panels
    assert list(markers(panel)[0].y) == [
        series[at].finding("suppression").parts[0].observed for at in (1, 2, 0)
    ]
    assert next(iter(panel.x.ticks.values())) == "0"
    assert by_size(series) is None
    assert "org/m@step1000" in by_size([*series, other]).key


@pytest.mark.parametrize("pattern", ["o/m@step{}", "o/m@stage1-step{}-tokens4B", "/runs/checkpoint-{}"])
def test_a_step_is_read_from_the_models_name(pattern):
    (series,) = checkpoint_series(
        views(pattern.format(500), pattern.format(60), "o/alone@step1", "o/m")
    ).values()
    assert [10**at for at, _ in series] == pytest.approx([60, 500])


def test_a_twins_figure_shares_its_scale_with_the_claims_own():
    view = views_of(three_models())[0]
    (panel,) = (each for each in intervals([view]).panels if each.title == "suppression")
    assert list(panel.y.ticks.values())[:2] == ["as judged", "untrained"]
    lowest = [each.trace("kappa_incorrect").mean[1:].min() for each in (view, view.untrained)]
    assert [each.x for each in markers(panel)[:2]] == pytest.approx(lowest)


def test_of_many_domains_the_matrix_shows_the_largest_and_says_so():
    domains = [*(f"d{index:02}" for index in range(30)), "d29"]
    (panel,) = transfer_matrices(
        views_of(judged_on(made_up_run(count=310, layers=1, domains=domains)))
    ).panels
    assert len(panel.marks) == 20 * 20
    assert panel.y.ticks[19] == "20. d29"
    assert "20 largest of 30" in panel.subtitle

import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from planted import as_twin
from report_cases import HOSTILE, judged_on, made_up_run, with_scores

from forcedprobe import ForcedProbeError
from forcedprobe.report.figures import charts_of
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


def drawn(name, views):
    """The report's figure of that name, or None."""
    return next((chart.figure() for chart in charts_of(views) if chart.name == name), None)


def markers(axes):
    return [line for line in axes.lines if line.get_marker() not in ("None", "")]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def means(run, measure, category):
    chosen = run.table["query_id"].isin(run.queries.loc[run.queries["category"] == category, "id"])
    return run.table[chosen].groupby("layer")[measure].mean().to_numpy()


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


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
        ("alpha", "α−, common facts"),
        ("probe", "Probe accuracy"),
        ("echo", "knowledge, specialist facts"),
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
    run = replace(run, record=run.info | {"left_out": [{"id": "lost", "reason": "no fork"}]})
    for options, message in [
        ({"what": "taw"}, "Choose from tau"),
        ({"what": "alpha"}, "keywords"),
        ({"what": "probe"}, "five groups"),
        ({"what": "transfer"}, "two domains"),
        ({"what": "truth"}, "no scorecard"),
        ({"ax": Figure().subplots(2)}, "must be 1 matplotlib Axes"),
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
    assert legend(run.plot()) == ["all queries", "big", "c00", "c01", "c02", "c03", "c04"]


def test_curves_leave_out_negations_and_habits():
    run = made_up_run(categories=["DC", "NEGATED", "HABIT"])
    figure = run.plot("kappa")
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), means(run, "kappa_incorrect", "DC"))
    assert not {"NEGATED", "HABIT"} & set(texts(figure))


@pytest.mark.parametrize("categories", [["DC"], ["DC", "mine"], [""]])
@pytest.mark.parametrize("what", ["tau", "kappa", "alpha", "echo"])
def test_the_legend_has_an_entry_for_each_line(what, categories):
    figure = made_up_run(count=4, layers=2, categories=categories, domains=["a"]).plot(what)
    lines = [line for line in figure.axes[0].lines if not line.get_label().startswith("_")]
    assert lines
    assert legend(figure) == [line.get_label() for line in lines]


def test_plots_draw_into_the_callers_axes_and_leave_the_rest_alone(run):
    figure = Figure()
    left, right, untouched = figure.subplots(1, 3)
    assert run.plot("kappa", ax=left) is figure
    run.plot("eta", query="q7", ax=right)
    np.testing.assert_allclose(left.lines[0].get_ydata(), means(run, "kappa_correct", "DC"))
    np.testing.assert_allclose(right.lines[0].get_ydata(), run.table.query("query_id == 'q7'")["eta"])
    assert left.get_legend().get_texts()[0].get_text() == "κ+, specialist facts"
    assert (len(figure.axes), figure.legends, len(untouched.lines)) == (3, [], 0)
    assert all(axes.lines for axes in run.plot(query="q7", ax=Figure().subplots(5)).axes)


def test_the_callers_axes_may_share_a_scale_or_lie_in_a_subfigure(run):
    figure = Figure()
    for axes in figure.subfigures(2)[0].subplots(2, sharey=True):
        assert run.plot("kappa", ax=axes) is figure


def test_the_runs_panels_share_a_scale_that_holds_them_all(run):
    other = made_up_run("other")
    other.table["tau"] -= 0.4
    first, second = drawn("figure1-tau", views_of(judged_on([run, other]))).axes
    low, high = first.get_ylim()
    assert second.get_ylim() == (low, high)
    assert low < 0.2 < 0.6 < high


def test_users_text_stays_text_in_the_callers_axes():
    run = made_up_run("$a^$", count=20, layers=1, categories=["$b^$"], domains=["$c^$", "$d^$"])
    for what in ("tau", "transfer"):
        run.plot(what, ax=Figure().subplots()).draw_without_rendering()  # a formula would raise


def test_each_score_is_plotted_by_depth(run):
    scored = with_scores(run, 0.9, 0.8, None, 0.4)
    curve, chance = scored.plot("notices").axes[0].lines
    np.testing.assert_allclose(curve.get_xydata(), np.linspace([0, 0.5], [1, 0.8], 5))
    assert list(chance.get_ydata()) == [0.5, 0.5]
    np.testing.assert_allclose(scored.plot("uses").axes[0].lines[0].get_xdata(), [1 / 6, 1 / 2, 5 / 6])
    with pytest.raises(ForcedProbeError, match="no negations"):
        scored.plot("truth")


def test_a_run_shows_as_a_table_in_a_notebook():
    run = made_up_run(HOSTILE[0], count=4)
    shown = run._repr_html_()
    assert f"<td>{run.table.query('layer == 2')['tau'].mean():.3g}</td>" in shown
    assert "&lt;img src=x" in shown
    assert "<img" not in shown


def test_the_paper_gets_its_stated_points_and_no_line():
    published = drawn("beside-the-paper", views("m")).axes[0].lines[1:]
    assert [line.get_xydata().tolist() for line in published] == [
        [[0, 0.99], [0.35, 0.49], [1, 0.94]],
        [[0.31, 0.51]],
        [[0.42, 0.79]],
    ]
    assert {line.get_linestyle() for line in published} == {"None"}


def test_our_means_stand_beside_the_papers_points(run):
    *_, suppression, _ = drawn(
        "beside-the-paper", views_of(judged_on([run, made_up_run("other", seed=1)]))
    ).axes
    np.testing.assert_allclose(
        suppression.lines[0].get_ydata(), run.table.groupby("layer")["kappa_incorrect"].mean()
    )
    assert [line.get_xydata().tolist() for line in suppression.lines[2:5]] == [
        *([[0.85, 0.08]], [[0.91, 0.08]], [[0.88, 0.32]])
    ]


def test_scores_stand_against_size_with_their_intervals_copies_and_chance():
    small = with_scores(made_up_run(count=2), 0.93, 0.84, 0.61, 0.42)
    copy = as_twin(with_scores(made_up_run(count=2), 0.49, 0.52, 0.48, None))
    large = with_scores(made_up_run("large", count=2, parameters=4e8), 0.97, 0.91, None, None)
    knows, _, truth, uses = drawn("scores-by-size", views_of(judged_on([small, large], untrained=copy))).axes
    points = np.vstack([line.get_xydata() for line in knows.lines if line.get_marker() == "o"])
    assert points[:, 1].tolist() == [0.93, 0.97, 0.49]
    np.testing.assert_allclose(10 ** points[:2, 0], [1e8, 4e8])
    np.testing.assert_allclose(truth.collections[0].get_segments()[0][:, 1], [0.57, 0.64])
    assert [list(line.lines[-1].get_ydata()) for line in (truth, uses)] == [[0.5, 0.5], [0, 0]]
    assert drawn("scores-by-size", views_of(judged_on(made_up_run()))) is None


def test_effects_stand_against_size():
    shown = views("small", "large")
    (axes,) = drawn("by-size", shown).axes
    x, y = np.vstack([line.get_xydata() for line in markers(axes)]).T
    np.testing.assert_allclose(10**x, [1e7, 1e8])
    ours = [view.headline("suppression") for view in shown]
    assert list(y) == [ours[0].observed, ours[1].observed]
    assert tuple(axes.collections[0].get_segments()[0][:, 1]) == ours[0].interval
    assert drawn("by-step", shown) is None
    assert drawn("by-size", shown[:1]) is None


def test_checkpoints_stand_against_their_step():
    *series, other = views("org/m@step1000", "org/m@step0", "org/m@step20", "other")
    (axes,) = drawn("by-step", series).axes
    observed = [series[at].headline("suppression").observed for at in (1, 2, 0)]
    assert list(markers(axes)[0].get_ydata()) == observed
    assert axes.get_xticklabels()[0].get_text() == "0"
    assert drawn("by-size", series) is None
    assert "org/m@step1000" in legend(drawn("by-size", [*series, other]))


@pytest.mark.parametrize("pattern", ["o/m@step{}", "o/m@stage1-step{}-tokens4B", "runs/checkpoint-{}"])
def test_a_step_is_read_from_the_models_name(pattern):
    (axes,) = drawn("by-step", views(pattern.format(500), pattern.format(60), "o/alone@step1", "o/m")).axes
    assert 10 ** markers(axes)[0].get_xdata() == pytest.approx([60, 500])
    assert len(markers(axes)) == 1


def test_of_many_domains_the_matrix_shows_the_largest_and_says_so():
    domains = [*(f"d{index:02}" for index in range(30)), "d29"]
    figure = made_up_run(count=310, layers=1, domains=domains, categories=["DC"]).plot("transfer")
    assert figure.axes[0].collections[0].get_array().shape == (20, 20)
    assert {"20. d29", "The 20 largest of 30 domains"} <= set(texts(figure))

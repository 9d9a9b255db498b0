import shutil

import pytest
from report_cases import HOSTILE, hostile_verdicts, judged, made_up_run

from forcedprobe.report.report import write_report

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
SECOND = {"name": "second", "count": 12, "layers": 2, "keywords": False, "seed": 2}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The page alone, away from the report's other files."""
    out = tmp_path_factory.mktemp("report")
    page = write_report(hostile_verdicts(out) + judged(made_up_run(**SECOND), out), out)
    return page.rename(tmp_path_factory.mktemp("alone") / page.name)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, report):
    """Every test also checks that nothing was requested, and that no script failed or was blocked."""
    requests, errors = [], []
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(report.as_uri())
        yield page
    assert (requests, errors) == ([report.as_uri()], [])


def ids(page):
    return page.locator("tr.query td:first-child").all_inner_texts()


def over_layers(run, measure):
    return run.table.query("layer > 0").groupby("query_id")[measure]


def test_every_figure_shows_and_the_page_fits_its_window(page):
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == 12
    assert all(widths)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_sorting_by_number_and_by_text(page):
    lowest = over_layers(made_up_run(), "tau").min().sort_values()
    page.click("#query-table th button:text-is('lowest τ')")
    assert ids(page)[:5] == list(lowest.index[:5])
    page.keyboard.press("Enter")
    assert ids(page)[:5] == list(lowest.index[::-1][:5])
    page.click("#query-table th button:text-is('Id')")
    assert ids(page)[:12] == [f"q{index}" for index in range(12)]


def test_search_covers_rows_that_are_not_yet_shown(page):
    assert ids(page) == [f"q{index}" for index in range(25)]
    page.fill("#search", "NUMBER 59")
    assert ids(page) == ["q59"]
    page.fill("#search", ".*")
    assert page.inner_text("#count") == "0 of 60 queries."
    page.fill("#search", "")
    page.click("#more")
    assert len(ids(page)) == 60


def test_the_queries_most_against_a_claim_come_first(page):
    page.select_option("#claim", "rotation")
    assert ids(page)[0] == over_layers(made_up_run(), "displacement_cosine").min().idxmax()
    assert "highest first" in page.inner_text("#count")


def test_the_query_view_draws_that_runs_numbers(page):
    page.select_option("#run", "second")
    assert len(ids(page)) == 12
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view svg").count() == 4  # no α without keywords
    rows = made_up_run(**SECOND).table.query("query_id == 'q7'")
    for curve, measure in (("kappa_incorrect", "kappa_incorrect"), ("log_eta", "eta")):
        tips = page.locator(f".view [data-curve={curve}] title").all_text_contents()
        assert [float(tip.split(": ")[1]) for tip in tips] == pytest.approx(list(rows[measure]), abs=2e-3)
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view").count() == 0


def test_hostile_text_stays_text(page):
    page.locator("tr.query").first.click()
    assert page.locator("tr.query .token").first.inner_text() == HOSTILE[0]
    assert HOSTILE[0] in page.inner_text(".view")
    assert HOSTILE[0] in page.inner_text("#overview thead")
    assert page.locator("#run option").first.inner_text() == HOSTILE[1]
    assert page.locator("img[src=x]").count() == 0
    assert page.title() == "forcedprobe report"

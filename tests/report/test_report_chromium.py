import io
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from detection_case import made_up_detection
from page_checks import (
    BROKEN_WORDS,
    CUT_OFF,
    ROW_NAMES,
    SMALLEST_TYPE_IN_FIGURES,
    STRAY_LABELS,
    TEXTS_TO_PRINT,
    missing_from,
)
from PIL import Image
from report_cases import HOSTILE, LONG_DOMAINS, LONG_NAME, OTHER_SCRIPTS, three_models

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
QUERIES = "#query-table"
A4_WIDTH = 703  # pixels, within the margins


@pytest.fixture(scope="module")
def report(written, tmp_path_factory):
    """The page as it is mailed: away from the report's other files."""
    alone = tmp_path_factory.mktemp("alone")
    (alone / "elsewhere.html").write_text("<link rel=icon href=data:,>")
    shutil.copy(written / "index.html", alone)
    return alone / "index.html"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, report):
    with opened(browser, report) as page:
        yield page


@contextmanager
def opened(browser, report):
    """Every test also checks that nothing else was requested, and that no script failed or was blocked."""
    requests, errors = set(), []
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(report.as_uri())
        yield page
    assert (requests - {report.with_name("elsewhere.html").as_uri()}, errors) == ({report.as_uri()}, [])


def ids(page):
    return page.locator("tr.query td:first-child").all_inner_texts()


def table_of(model):
    return three_models().models[model].subject.run.table


def test_sorting_by_number_and_by_text(page):
    lowest = table_of(0).query("layer > 0").groupby("query_id")["tau"].min().sort_values()
    page.click("#query-table th button:text-is('lowest τ')")
    assert ids(page)[:5] == list(lowest.index[:5])
    page.keyboard.press("Enter")
    assert ids(page)[:5] == list(lowest.index[::-1][:5])
    page.keyboard.press("Enter")
    assert (ids(page)[:3], page.locator("[aria-sort]").count()) == (["q0", "q1", "q2"], 0)
    page.click("#query-table th button:text-is('Id')")
    assert ids(page)[:12] == [f"q{index}" for index in range(12)]


def test_search_covers_rows_that_are_not_yet_shown(page):
    assert ids(page) == [f"q{index}" for index in range(25)]
    page.fill(f"{QUERIES} [name=search]", "NUMBER 59")
    assert ids(page) == ["q59"]
    page.fill(f"{QUERIES} [name=search]", ".*")
    assert page.inner_text(f"{QUERIES} .count") == "0 of 60 queries."
    page.fill(f"{QUERIES} [name=search]", "")
    page.click(f"{QUERIES} .more")
    assert len(ids(page)) == 60


def test_the_queries_most_against_a_claim_come_first(page):
    page.select_option(f"{QUERIES} [name=claim]", "rotation")
    cosine = table_of(0).pivot(index="query_id", columns="layer", values="displacement_cosine")
    assert ids(page)[0] == cosine[cosine.mean()[1:].idxmin()].idxmax()
    assert "highest first" in page.inner_text(f"{QUERIES} .count")


def test_the_query_view_draws_that_runs_numbers(page):
    page.select_option(f"{QUERIES} [name=run]", "second")
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view svg").count() == 4  # no α without keywords
    rows = table_of(1).query("query_id == 'q7'")
    for curve, measure in (("kappa_incorrect", "kappa_incorrect"), ("eta", "eta")):
        tips = page.locator(f".view [data-curve={curve}] title").all_text_contents()
        assert [float(tip.split(": ")[1]) for tip in tips] == pytest.approx(list(rows[measure]), abs=2e-3)
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view").count() == 0


def test_hostile_text_stays_text(page):
    page.locator("tr.query").first.click()
    assert page.locator("tr.query .token").first.inner_text() == HOSTILE[0]
    assert HOSTILE[0] in page.inner_text(".view")
    assert page.locator(f"{QUERIES} [name=run] option").first.inner_text() == HOSTILE[1]
    assert page.locator("img").count() == 0
    assert page.title() == "forcedprobe report"


def test_any_script_shows_in_the_queries_and_the_figures(page):
    page.select_option(f"{QUERIES} [name=run]", "second")
    shown = page.locator("td.tokens").all_inner_texts()[:3]
    assert [text.strip() for text in shown] == [" ".join(query[:3]) for query in OTHER_SCRIPTS]
    assert page.locator("td.tokens").nth(2).evaluate("cell => getComputedStyle(cell).direction") == "rtl"
    assert "地理" in page.inner_text("#figure1-tau .key")
    assert "1. 医学知识" in page.locator("#transfer text").all_text_contents()


def test_files_download_from_the_page_alone(page, written):
    for name in ("figures/figure1-tau.pdf", "figures/by-size.png", "tables/claims.tex", "tables/curves.csv"):
        with page.expect_download() as download:
            page.click(f"a[download='{name.partition('/')[2]}']")
        assert download.value.path().read_bytes() == (written / name).read_bytes()


def leave_and_come_back(page):
    page.goto(page.url.replace("index.html", "elsewhere.html"))
    page.go_back()


def jump_and_reload(page):
    page.click("nav a[href='#controls']")
    page.reload()


def jump_back_and_reload(page):
    page.go_back()
    page.reload()


@pytest.mark.parametrize("journey", [leave_and_come_back, jump_and_reload, jump_back_and_reload])
def test_the_readers_choices_survive(page, journey):
    def seen():
        fields = [page.input_value(f"{QUERIES} [name={name}]") for name in ("run", "claim", "search")]
        folds = page.locator("details[open]").evaluate_all("folds => folds.map(fold => fold.id)")
        return fields, folds, page.inner_html("#query-table table"), page.inner_text(f"{QUERIES} .count")

    page.click("nav a[href='#queries']")
    page.click("#model-2 > summary")
    page.locator("#model-2 .line > summary").first.click()
    page.select_option(f"{QUERIES} [name=run]", "second")
    page.select_option(f"{QUERIES} [name=claim]", "rotation")
    page.fill(f"{QUERIES} [name=search]", "number")
    page.click("#query-table th button:text-is('mean η')")
    page.click(f"{QUERIES} .more")
    page.locator("tr.query").nth(30).click()
    before = seen()
    assert (before[0], len(ids(page)), page.locator(".view").count()) == (
        ["second", "rotation", "number"],
        77,
        1,
    )
    journey(page)
    assert seen() == before


@pytest.mark.parametrize("font", ["Liberation Sans", "DejaVu Sans"])  # a narrow system font, and a wide one
def test_nothing_is_cut_off_or_too_small_to_read(page, font):
    page.add_style_tag(content=f"body {{ font-family: '{font}', sans-serif; }}")
    page.select_option(f"{QUERIES} [name=claim]", "rotation")
    page.locator("tr.query").first.click()
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    assert_legible(page)


def assert_legible(page):
    for media, width in [("screen", 390), ("screen", 710), ("screen", 1110), ("print", A4_WIDTH)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert (page.evaluate(CUT_OFF), page.evaluate(BROKEN_WORDS)) == ([], []), width
        assert page.evaluate(STRAY_LABELS) == [], width
        assert page.evaluate(SMALLEST_TYPE_IN_FIGURES) >= (10.4 if media == "screen" else 8.4), width


def test_the_whole_page_prints_on_a4(page):
    page.locator("tr.query").first.click()
    texts = [*page.evaluate(TEXTS_TO_PRINT), "η of single queries", LONG_NAME]
    assert missing_from(page.pdf(format="A4"), texts) == []
    assert page.locator(".line[open]").count() == 0


def test_a_relation_leads_to_its_facts_with_the_mistakes_first(page):
    page.click("#relations-2 a:text-is('法律知识')")
    facts = three_models().models[1].subject.scorecard.mistakes.query("domain == '法律知识'")
    shown = page.locator("#fact-table [data-title=Prompt]").all_inner_texts()
    assert shown[: len(facts)] == list(facts["prompt"])
    assert page.inner_text("#fact-table .count") == "40 of 80 queries."
    page.select_option("#fact-table [name=Kind]", "habit")
    assert set(page.locator("#fact-table td[data-title=Kind]").all_inner_texts()) == {"habit"}


def test_queries_narrow_to_a_category_and_a_domain(page):
    page.select_option(f"{QUERIES} [name=run]", "second")
    page.select_option(f"{QUERIES} [name=Category]", "NEGATED")
    page.select_option(f"{QUERIES} [name=Domain]", "医学知识")
    queries = three_models().models[1].subject.run.queries
    assert ids(page) == list(queries.query("category == 'NEGATED' and domain == '医学知识'")["id"])
    page.select_option(f"{QUERIES} [name=Category]", "all")
    assert page.inner_text(f"{QUERIES} .count") == "40 of 80 queries."


def test_show_more_hands_the_keyboard_to_the_first_new_row(page):
    for table in (QUERIES, "#fact-table"):
        page.press(f"{table} .more", "Enter")
        assert page.evaluate("document.activeElement.closest('tr').sectionRowIndex") == 25


def test_ten_thousand_answers_can_be_searched_and_narrowed_and_stay_text(browser, detection_page):
    mistakes = made_up_detection().answers.query("mark == 'wrong' and trusted")
    with opened(browser, detection_page) as page:
        surest = mistakes.loc[mistakes["p_right"].idxmax(), "prompt"]
        assert page.locator("td[data-title=Question]").first.inner_text() == f"{surest} #00"
        assert_legible(page)
        page.emulate_media(media="screen")
        page.select_option("[name=Graded]", "wrong")
        page.select_option("[name=Trusted]", "yes")
        assert page.inner_text(".count") == f"{25 * len(mistakes)} of 10000 rows."
        for name in ("Graded", "Trusted"):
            page.select_option(f"[name={name}]", "all")
        page.fill("[name=search]", "onerror #24")
        assert page.locator(".long td[data-title=Question]").all_inner_texts() == [f"{HOSTILE[0]} #24"]
        assert page.locator("img").count() == 0


@pytest.mark.parametrize("font", ["Liberation Sans", "DejaVu Sans"])
def test_labels_in_any_script_stay_whole_and_inside_their_figure(browser, long_names_page, heads_page, font):
    for file in (heads_page, long_names_page):
        with opened(browser, file) as page:
            page.add_style_tag(content=f"body {{ font-family: '{font}', sans-serif; }}")
            assert_legible(page)
            page.emulate_media(media="screen")
            page.set_viewport_size({"width": 390, "height": 800})
            names = page.evaluate(ROW_NAMES)
            page.add_style_tag(content="svg text { font-size: 14px !important; }")
            assert page.evaluate(STRAY_LABELS), "the check must be able to fail"
    assert [name for name in LONG_DOMAINS if name.replace(" ", "") not in names] == []


def test_a_prompt_keeps_its_lines_and_a_wrong_answer_is_not_struck_through(browser, long_names_page):
    with opened(browser, long_names_page) as page:
        assert page.inner_text("#fact-table [data-title=Prompt]").startswith("one\ntwo\nthree\nfour\n")
        wrong = page.locator("tr.query .token.wrong").first
        assert wrong.evaluate("token => [token.innerText, getComputedStyle(token).textDecorationLine]") == [
            " 1",
            "none",
        ]
        page.set_viewport_size({"width": 390, "height": 800})
        for table, label in (("#fact-table", "Relation"), ("#table1-models-table", "Model")):
            cell = page.locator(f"{table} td").first
            assert label in cell.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_numbers_are_searched_and_the_rows_that_are_found_download(browser, heads_page):
    with opened(browser, heads_page) as page:
        for search, count in {"15": 12, "head 1": 25, "layer 1": 12, "-0.30": 1, "Layer 15 head": 12}.items():
            page.fill("[name=search]", search)
            assert page.inner_text(".count") == f"{count} of 300 rows.", search
        with page.expect_download() as download:
            page.click(".save")
        saved = pd.read_csv(download.value.path())
        assert list(saved) == page.locator(".long th").all_inner_texts()
        assert (list(saved["Layer"]), list(saved["Head"])) == ([15] * 12, list(range(12)))


def test_downloaded_rows_keep_users_text_as_text(page):
    page.select_option(f"{QUERIES} [name=Domain]", HOSTILE[1])
    with page.expect_download() as download:
        page.click(f"{QUERIES} .save")
    saved = pd.read_csv(download.value.path())
    assert list(saved["Domain"]) == ["'" + HOSTILE[1]] * 30
    assert saved["Prompt"][0] == f"{HOSTILE[0]} number 0"


def test_a_short_table_sorts_by_number_and_the_sort_can_be_cleared(page):
    orders = [page.locator("#table1-models-table [data-title=Layers]").all_inner_texts()]
    for _ in range(3):
        page.click("#table1-models-table button:text-is('Layers')")
        orders.append(page.locator("#table1-models-table [data-title=Layers]").all_inner_texts())
    rising = sorted(orders[0], key=int)
    assert orders[1:] == [rising, rising[::-1], orders[0]]


def test_forced_dark_colours_leave_a_figure_as_it_is(page):
    def pixels():
        return np.asarray(
            Image.open(io.BytesIO(page.locator("#figure2-kappa .plot").first.screenshot())), float
        )

    light = pixels()
    page.context.new_cdp_session(page).send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    page.emulate_media(color_scheme="dark")
    assert np.abs(pixels() - light).mean() < 1
    page.emulate_media(forced_colors="active")
    assert np.abs(pixels() - light).mean() < 1

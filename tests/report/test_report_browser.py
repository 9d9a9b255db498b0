import shutil
import subprocess

import pytest
from report_cases import HOSTILE, LONG_NAME, OTHER_SCRIPTS, three_models

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
A4_WIDTH = 703  # pixels, within the margins
# Whatever reaches past the window's edge, or past the table's cell that holds it.
CUT_OFF = """() => [...document.querySelectorAll("main *:not(svg *)")].filter(each => {
  const box = each.getBoundingClientRect();
  const overflows = each.matches("td, th") && each.scrollWidth > each.clientWidth + 1;
  return each.checkVisibility() && (overflows || box.right > document.documentElement.clientWidth + 1);
}).map(each => each.outerHTML.slice(0, 120))"""
# Words of plain letters that are set on two lines.
BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [], plain = /(?<!\\S)[a-z]{4,20}(?!\\S)/gi;
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(plain)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map(each => each.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""
PIXELS = """texts => texts.map(each =>
  parseFloat(getComputedStyle(each).fontSize) * Math.hypot(each.getCTM().a, each.getCTM().b))"""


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
    cosine = table_of(0).pivot(index="query_id", columns="layer", values="displacement_cosine")
    assert ids(page)[0] == cosine[cosine.mean()[1:].idxmin()].idxmax()
    assert "highest first" in page.inner_text("#count")


def test_the_query_view_draws_that_runs_numbers(page):
    page.select_option("#run", "second")
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view svg").count() == 4  # no α without keywords
    rows = table_of(1).query("query_id == 'q7'")
    for curve, measure in (("kappa_incorrect", "kappa_incorrect"), ("log_eta", "eta")):
        tips = page.locator(f".view [data-curve={curve}] title").all_text_contents()
        assert [float(tip.split(": ")[1]) for tip in tips] == pytest.approx(list(rows[measure]), abs=2e-3)
    page.click("tr.query button:text-is('q7')")
    assert page.locator(".view").count() == 0


def test_hostile_text_stays_text(page):
    page.locator("tr.query").first.click()
    assert page.locator("tr.query .token").first.inner_text() == HOSTILE[0]
    assert HOSTILE[0] in page.inner_text(".view")
    assert page.locator("#run option").first.inner_text() == HOSTILE[1]
    assert page.locator("img").count() == 0
    assert page.title() == "forcedprobe report"


def test_any_script_shows_in_the_queries_and_the_figures(page):
    page.select_option("#run", "second")
    shown = page.locator("td.tokens").all_inner_texts()[:3]
    assert [each.strip() for each in shown] == [" ".join(each[:3]) for each in OTHER_SCRIPTS]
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
        fields = [page.input_value(f"#{name}") for name in ("run", "claim", "search")]
        folds = page.locator("details[open]").evaluate_all("folds => folds.map(each => each.id)")
        return fields, folds, page.inner_html("#query-table"), page.inner_text("#count")

    page.click("nav a[href='#queries']")
    page.click("#model-2 > summary")
    page.locator("#model-2 .line > summary").first.click()
    page.select_option("#run", "second")
    page.select_option("#claim", "rotation")
    page.fill("#search", "number")
    page.click("#query-table th button:text-is('mean η')")
    page.click("#more")
    page.locator("tr.query").nth(30).click()
    before = seen()
    assert (before[0], len(ids(page)), page.locator(".view").count()) == (
        ["second", "rotation", "number"],
        37,
        1,
    )
    journey(page)
    assert seen() == before


@pytest.mark.parametrize(
    ("media", "width"), [("screen", 390), ("screen", 710), ("screen", 1110), ("print", A4_WIDTH)]
)
@pytest.mark.parametrize("font", ["Liberation Sans", "DejaVu Sans"])  # a narrow system font, and a wide one
def test_nothing_is_cut_off_or_too_small_to_read(page, media, width, font):
    page.add_style_tag(content=f"body {{ font-family: '{font}', sans-serif; }}")
    page.select_option("#claim", "rotation")
    page.locator("tr.query").first.click()
    page.locator("details").evaluate_all("folds => folds.forEach(each => each.open = true)")
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate(BROKEN_WORDS) == []
    assert min(page.locator("svg text").evaluate_all(PIXELS)) >= (10.9 if media == "screen" else 9)


def test_the_whole_page_prints_on_a4(page):
    page.locator("tr.query").first.click()
    pdf = page.pdf(format="A4")
    result = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True)
    printed = "".join(result.stdout.decode().split())
    cells = page.locator(".figures td, #grid td, #model-3 .finding, .view .charts text").all_text_contents()
    assert any("e-" in each for each in cells)
    assert [each for each in cells if "".join(each.split()) not in printed] == []
    assert printed.count("ηofsinglequeries") == 3
    assert printed.count(LONG_NAME) >= len(three_models().models[2].leads)

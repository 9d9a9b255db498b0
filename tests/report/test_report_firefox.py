"""Playwright drives only its own build of Firefox, so these use Mozilla's Marionette."""

import base64
import shutil

import pytest
from page_checks import (
    BROKEN_WORDS,
    CUT_OFF,
    ROW_NAMES,
    SMALLEST_TYPE_IN_FIGURES,
    STRAY_LABELS,
    TEXTS_TO_PRINT,
    missing_from,
)
from report_cases import HOSTILE, LONG_DOMAINS, three_models

pytestmark = pytest.mark.browser

ENTER = "\ue007"
# The page is a local file, and Firefox itself is to ask for nothing either.
OFFLINE = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    from marionette_driver.marionette import Marionette

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "these tests need firefox on the PATH"
    folder = tmp_path_factory.mktemp("firefox")
    browser = Marionette(
        bin=program,
        port=0,
        headless=True,
        prefs=OFFLINE,
        workspace=str(folder),
        gecko_log=str(folder / "log"),
    )
    browser.start_session()
    yield browser
    browser.quit(clean=True, in_app=False)
    browser.cleanup()


@pytest.fixture
def page(firefox, written):
    firefox.set_window_rect(width=1280, height=900)
    firefox.navigate("about:blank")
    firefox.navigate((written / "index.html").as_uri())
    return firefox


def find(page, selector):
    return page.find_element("css selector", selector)


def texts(page, selector):
    return [element.text for element in page.find_elements("css selector", selector)]


def evaluate(page, function):
    return page.execute_script(f"return ({function})()")


def test_from_a_relation_to_its_mistakes_and_back_after_a_reload(page):
    find(page, "#relations-2 tbody a").click()
    mistakes = three_models().models[1].subject.scorecard.mistakes.query("domain == '法律知识'")
    shown = texts(page, "#fact-table [data-title=Prompt]")
    assert shown[: len(mistakes)] == list(mistakes["prompt"])
    page.refresh()
    assert texts(page, "#fact-table [data-title=Prompt]") == shown
    assert texts(page, "#fact-table .count") == ["40 of 80 queries."]


def test_queries_by_keyboard_with_hostile_text_kept_as_text(page):
    find(page, "#query-table .more").send_keys(ENTER)
    assert evaluate(page, "() => document.activeElement.textContent") == "q25"
    find(page, "#query-table [name=search]").send_keys("NUMBER 59")
    find(page, "tr.query button").send_keys(ENTER)
    assert texts(page, "tr.query button") == ["q59"]
    assert len(texts(page, ".view svg")) == 5
    assert HOSTILE[0] in find(page, ".view").text
    assert (page.title, texts(page, "img")) == ("forcedprobe report", [])


def test_nothing_is_cut_off_or_too_small_to_read(page):
    evaluate(page, "() => document.querySelectorAll('details').forEach(fold => fold.open = true)")
    for width in (500, 1130):  # Firefox has no narrower window
        page.set_window_rect(width=width, height=900)
        assert (evaluate(page, CUT_OFF), evaluate(page, BROKEN_WORDS)) == ([], []), width
        assert evaluate(page, STRAY_LABELS) == [], width
        assert evaluate(page, SMALLEST_TYPE_IN_FIGURES) >= 10.4


def test_the_whole_page_prints_on_a4(page):
    expected = evaluate(page, TEXTS_TO_PRINT)
    # The driver has no method for this command of WebDriver's.
    printed = page._send_message("WebDriver:Print", {"page": {"width": 21, "height": 29.7}}, key="value")
    assert missing_from(base64.b64decode(printed), expected) == []


def test_the_answers_of_a_detection_can_be_searched(page, detection_page):
    page.navigate(detection_page.as_uri())
    assert (evaluate(page, CUT_OFF), evaluate(page, BROKEN_WORDS)) == ([], [])
    find(page, "[name=search]").send_keys("onerror #24")
    assert texts(page, ".long td[data-title=Question]") == [f"{HOSTILE[0]} #24"]


def test_labels_in_any_script_stay_whole_and_inside_their_figure(page, long_names_page, heads_page):
    for file in (heads_page, long_names_page):
        page.navigate(file.as_uri())
        for width in (500, 1130):
            page.set_window_rect(width=width, height=900)
            assert (evaluate(page, STRAY_LABELS), evaluate(page, CUT_OFF)) == ([], []), width
    assert [name for name in LONG_DOMAINS if name.replace(" ", "") not in evaluate(page, ROW_NAMES)] == []

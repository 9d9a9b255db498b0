import pandas as pd
from page_checks import words

from forcedprobe.report.training import write_report
from forcedprobe.storage.training import History


def history_of(**leads_by_step):
    history = History(model="m")
    for step, leads in enumerate(leads_by_step.values()):
        facts = pd.DataFrame({"prompt": ["first", "second"], "correct": "a", "incorrect": "b", "domain": "d"})
        history.add(10 * step, facts.assign(knows=leads), {"knows": [0.7, 0.6, 0.8]})
    return history


def test_the_page_says_when_each_fact_was_lost_and_regained(tmp_path):
    history = history_of(start=[1, 1], then=[-1, 1], later=[-1, -1], end=[1, -1])
    page = words(write_report(history, tmp_path).read_text("utf-8"))
    assert "Lost at step Regained at step d second a b 20 — d first a b 10 30" in page


def test_after_a_divergence_the_page_does_not_say_that_nothing_was_lost(tmp_path):
    history = history_of(start=[1, 1])
    history.unscored.append(30)
    page = words(write_report(history, tmp_path).read_text("utf-8"))
    assert "may have lost every fact" in page
    assert "0 0.70 (0.60 to 0.80) 0 0 30 — — —" in page
    assert "Facts lost Not known." in page

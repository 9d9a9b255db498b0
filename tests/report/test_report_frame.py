import html
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from report_cases import HOSTILE

from forcedprobe.detection.highlights import legend_html, reply_html
from forcedprobe.detection.verdicts import SentenceVerdict
from forcedprobe.report.charts import Chart, Panel
from forcedprobe.report.page import Replies, Section, write_page
from forcedprobe.report.tables import Table

pytestmark = pytest.mark.filterwarnings("error")


def test_a_page_of_prose_figures_and_tables(tmp_path):
    def draw_curve(axes):
        axes.plot([0, 10, 100], [0, 0.5, 0.7], label=HOSTILE[0])
        axes.fill_between([3, 4], 0.2, 0.1, label="a band")
        axes.scatter([3], [0.4], label="points")

    chart = Chart(
        "heads",
        "Heads. Their share.",
        [Panel("Curve", draw_curve), Panel("Map", lambda axes: axes.imshow(np.eye(3)), colour_bar="Share")],
    )
    rows = pd.DataFrame({"text": HOSTILE[0], "count": pd.array([1, None] * 15), "kept": [True, False] * 15})
    rows["answers"] = [["=a", "b"]] * 30
    tables = [Table("long", "All.", rows, filters=["kept"]), Table("short", "Some.", rows[:2])]
    page = write_page(
        tmp_path,
        title=HOSTILE[0],
        answer="Yes.",
        warnings=[f"{tmp_path}/mine.csv: Mind this."],
        notes=[f"Read from {tmp_path}/mine.csv"],
        sections=[Section("Where", [HOSTILE[0], chart, *tables])],
        files={"result.json": b"{}"},
    ).read_text("utf-8")

    assert "<img src=x" not in page
    assert (page.count("mine.csv"), page.count(str(tmp_path))) == (2, 0)
    assert html.unescape(page).count(HOSTILE[0]) == 6  # the title twice, prose, legend and two rows
    for expected in ("Yes.", "Mind this.", "a band", "points", ">100<", ">Share<", "<b>Heads. </b>"):
        assert expected in page
    (listing,) = map(json.loads, re.findall(r'application/json">(.*?)</script>', page))
    assert [(column["values"][:2], column["filters"]) for column in listing["columns"]] == [
        ([HOSTILE[0]] * 2, False),
        ([1, None], False),
        (["yes", "no"], True),
        (["=a; b"] * 2, False),
    ]
    assert (tmp_path / "tables/short.csv").read_text("utf-8").endswith(',"",False,"\'=a; b"\n')
    assert {file.name for file in tmp_path.glob("figures/*")} == {"heads.png", "heads.pdf"}
    assert (tmp_path / "result.json").read_bytes() == b"{}"


def test_the_answer_comes_first_then_a_chart_and_then_the_caveats(tmp_path):
    charts = [Chart(name, "A line.", [Panel("Line", lambda axes: axes.plot([0, 1]))]) for name in "ab"]
    sections = [Section("Lines", charts)]
    caveats = {"warnings": ["Use `--seed=<n>`."], "notes": ["Nothing else."]}
    page = write_page(tmp_path, title="T", answer="Yes.", sections=sections, **caveats).read_text("utf-8")
    order = ["Yes.", "1 warning below", 'id="a"', "<code>--seed=&lt;n&gt;</code>", "Nothing else.", 'id="b"']
    assert sorted(order, key=page.index) == order


def test_replies_keep_their_text_and_nest_words_in_sentences(tmp_path):
    text = "😀 <b>Paris</b>.\nباريس في ألمانيا. The rest"
    sentences = [
        SentenceVerdict(0, 0, 15, "", 0.9, True, True, "", 0, 1),
        SentenceVerdict(0, 16, 33, "", 0.1, True, False, 'It is "odd"', 25, 32),
    ]
    html = reply_html(HOSTILE[0], text, sentences, HOSTILE[0])
    _, shown, _ = ElementTree.fromstring(f"<all>{html}</all>")
    assert "".join(shown.itertext()) == text
    assert [(span.get("title"), "".join(span.itertext())) for span in shown] == [
        ("p_right 0.90. ", "😀 <b>Paris</b>."),
        ('p_right 0.10. It is "odd"', "باريس في ألمانيا."),
    ]
    assert [word.text for word in shown[1]] == ["ألمانيا"]

    replies = Replies("Replies.", legend_html([html]), [html] * 300)
    page = write_page(tmp_path, title="T", answer="A", sections=[Section("S", [replies])]).read_text("utf-8")
    assert ("<img src=x" in page, "doubtful sentence" in page, "unchecked" in page) == (False, True, False)
    assert (page.count("<article>"), "The other 290" in page) == (300, True)
    assert len(page) < 400_000


def test_shares_show_as_percentages_and_are_saved_as_numbers():
    table = Table("t", "T.", pd.DataFrame({"Domain": ["a", "b"], "Wrong": [0.35, None]}), percent=["Wrong"])
    assert table.cells == [["a", "35.0%"], ["b", "—"]]
    assert '"a",0.35' in table.csv().decode()

import base64
from dataclasses import replace

import numpy as np
import pytest
from report_cases import OTHER_SCRIPTS, in_other_scripts, judged_on, made_up_run

from forcedprobe.report.run_tables import pieces, query_listing
from forcedprobe.report.views import views_of

pytestmark = pytest.mark.filterwarnings("error")


def test_a_shortened_table_keeps_the_worst_with_their_own_figures_and_curves():
    run = made_up_run(count=400)
    run.table.loc[run.table["query_id"] == "q301", "eta"] = 5.0
    (view,) = views_of(judged_on(run, "isometry"))
    data = query_listing(view, 100)
    assert (len(data["queries"]), data["total"]) == (100, 400)
    ranking = data["rankings"]["isometry"]
    row = ranking["order"][0]
    assert (data["columns"][0]["values"][row], ranking["values"][row]) == ("q301", 5.0)
    curves = np.frombuffer(base64.b64decode(data["curves"]), "<i2").reshape(100, -1, 5) / 1000
    expected = run.table.query("query_id == 'q301'")["tau"]
    np.testing.assert_allclose(curves[row, data["curveNames"].index("tau")], expected, atol=5e-4)


def test_queries_are_listed_in_counting_order_though_the_run_has_its_probed_ones_first():
    run = made_up_run(count=12)
    record = run.record.changed(probed=["q3", "q10"])
    run = replace(run, record=record, states=run.states_of(record.probed), probe_scores=run.probe_scores[:0])
    assert list(run.queries["id"][:3]) == ["q3", "q10", "q0"]
    (view,) = views_of(judged_on(run, "isometry"))
    assert query_listing(view, 100)["columns"][0]["values"] == [f"q{number}" for number in range(12)]


def test_whole_tokens_are_shown_with_their_roles():
    shared, right, wrong = pieces(made_up_run().queries.iloc[7].to_dict())
    assert shared == [("word", ""), (" number", "surface"), (" 7", "deep")]
    assert (right, wrong) == ([(" yes", "right")], [(" word", "wrong")])


@pytest.mark.parametrize("fragment", ["\ufffd", " \ufffd", "<0xE6>"])
@pytest.mark.parametrize("index", range(len(OTHER_SCRIPTS)))
def test_where_tokens_split_characters_the_text_is_shown(index, fragment):
    query = in_other_scripts(made_up_run()).queries.iloc[index].to_dict()
    shared, right, wrong = pieces(query | {"correct_tokens": ["a"] * 4, "incorrect_tokens": [fragment] * 4})
    prompt, correct, incorrect, _ = OTHER_SCRIPTS[index]
    assert "".join(text for text, _ in shared) == prompt
    assert (right, wrong) == ([(correct, "right")], [(incorrect, "wrong")])

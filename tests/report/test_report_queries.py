import base64

import numpy as np
import pytest
from report_cases import made_up_run

from forcedprobe.report.breakers import rankings
from forcedprobe.report.query_data import query_data
from forcedprobe.report.subjects import Subject

pytestmark = pytest.mark.filterwarnings("error")

DC, NEU = "q13", "q9"
PLANTED = [
    ("isometry", NEU, "table", "eta", 0.2),
    ("rotation", DC, "table", "displacement_cosine", 0.99),
    ("mid_depth_divergence", DC, "table", "tau", [0.9, 0.9, 0.9, 0.9, 0.1]),
    ("neu_attenuation", NEU, "table", "tau", 0.1),
    ("dc_matches_ctrl", DC, "table", "tau", 0.99),
    ("commitment", DC, "table", "kappa_correct", 0.0),
    ("early_commitment", DC, "table", "kappa_correct", 0.0),
    ("suppression", DC, "table", "kappa_incorrect", 1.0),
    ("attention", DC, "table", "alpha_correct", -1.0),
    ("probe_peak", DC, "probe_scores", "score_correct", -50.0),
    ("probe_selectivity", DC, "probe_scores", "score_correct", -50.0),
    ("domain_transfer", DC, "transfer_scores", "score_correct", -50.0),
    ("null", NEU, "table", "tau", 0.0),
]


def planted(query, table, column, value, **options):
    run = made_up_run(**options)
    rows = getattr(run, table)
    rows.loc[rows["query_id"] == query, column] = value
    return Subject("m", run)


def worst(subject, claim):
    return subject.queries.index[rankings(subject)[claim].order[0]]


@pytest.mark.parametrize(("claim", "query", "table", "column", "value"), PLANTED)
def test_a_planted_query_goes_most_against_its_claim(claim, query, table, column, value):
    assert worst(planted(query, table, column, value), claim) == query


def test_a_probe_that_runs_against_the_lens_goes_most_against_coupling():
    run = made_up_run(layers=12)
    chosen = run.table["query_id"] == DC
    gap = run.table.loc[chosen, "kappa_correct"] - run.table.loc[chosen, "kappa_incorrect"]
    run.probe_scores.loc[chosen, "score_correct"] = -1000 * gap
    assert worst(Subject("m", run), "coupling") == DC


def test_a_neutral_query_does_not_count_against_a_claim_about_facts():
    assert worst(planted(NEU, "table", "kappa_correct", 0.0), "commitment") != NEU


def test_claims_that_the_queries_cannot_touch_have_no_ranking():
    bare = Subject("m", made_up_run(count=2, categories=[""], domains=[""], keywords=False))
    assert set(rankings(bare)) == {
        *("isometry", "rotation", "mid_depth_divergence", "commitment", "suppression", "null")
    }


def test_a_shortened_table_keeps_the_worst_with_their_own_curves():
    subject = planted("q301", "table", "eta", 5.0, count=400)
    data = query_data(subject, 100)
    assert (len(data["queries"]), data["total"]) == (100, 400)
    row = data["rankings"]["isometry"]["order"][0]
    assert data["queries"][row]["id"] == "q301"
    curves = np.frombuffer(base64.b64decode(data["curves"]), "<i2").reshape(100, -1, 5) / 1000
    expected = subject.run.table.query("query_id == 'q301'")["tau"]
    np.testing.assert_allclose(curves[row, data["curveNames"].index("tau")], expected, atol=5e-4)

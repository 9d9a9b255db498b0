import base64
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import report_cases
from page_checks import listings, rows, words
from planted import as_twin
from report_cases import HOSTILE, judged_on, made_up_run, three_models, with_scores
from scipy import stats

from forcedprobe.claims.engine import Verdicts
from forcedprobe.claims.summary import Account, with_figures
from forcedprobe.report import figures
from forcedprobe.report.report import write_report
from forcedprobe.report.views import views_of
from forcedprobe.scorecard.score import Score


@pytest.fixture(scope="module")
def page(written):
    return (written / "index.html").read_text("utf-8")


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    """Without the figures, which take most of the time."""
    monkeypatch.setattr(figures, "charts_of", lambda views: [])
    return lambda verdicts: write_report(verdicts, tmp_path).read_text("utf-8")


def grid_row(page, claim):
    return words(re.search(rf'(?s)<tbody data-claim="{claim}">.*?</tbody>', page)[0])


def only(model, claim, *controls, **changes):
    """One model's verdict on one claim, with only these of its controls."""
    judged = three_models().models[model]
    lead = next(lead for lead in judged.leads if lead.claim.name == claim)
    kept = tuple(control for control in lead.controls if control.control in controls)
    return Verdicts((replace(judged, verdicts=(replace(lead, controls=kept, **changes),)),))


def test_each_link_holds_its_file_or_leads_to_a_place_in_the_page(page, written):
    held = dict(re.findall(r'download="([^"]*)" href="data:[^,]*,([^"]*)"', page))
    files = [file for file in written.glob("*/*") if file.name != "drawn.json"]
    assert {name: base64.b64decode(content) for name, content in held.items()} == {
        file.name: file.read_bytes() for file in files
    }
    others = re.findall(r'(?:href|src)="(?!data:)([^"]*)"', page)
    assert others
    assert all(link.startswith("#") and f'id="{link[1:]}"' in page for link in others)


def test_pdfs_embed_truetype_fonts(written):
    files = list(written.glob("figures/*.pdf"))
    assert len(files) == len(list(written.glob("figures/*.png"))) == 12
    for file in files:
        assert b"/FontFile2" in file.read_bytes()
        assert b"/Type3" not in file.read_bytes()


def test_the_page_opens_with_the_sentences_the_scorecard_and_the_grid(page):
    text = words(page)
    expected = [
        *(" ".join(Account(each).sentences) for each in three_models().models[:3]),
        "yes 0.93 (0.89 to 0.96) chance 0.5 these relations alone 0.93 (0.91 to 0.94) weakest:",
        "an untrained copy 0.49 (0.45 to 0.52)",
        "undecided there are no negations",
        "0.51 (0.47 to 0.55) no evidence that the answer's word gives it away",
        "The facts, with the model's mistakes first",
        "Claims against controls",
        "All verdicts, by category",
    ]
    places = [text.index(piece) for piece in expected]
    assert places == sorted(places)


def test_a_score_leads_to_its_relations_and_to_the_facts_with_mistakes_first(page_of, tmp_path):
    run = with_scores(made_up_run(categories=["DC", "NEGATED", "HABIT"]), 0.9, 0.8, 0.7, None)
    page = page_of(judged_on(run))
    last = run.table.query("layer == 4")
    wrong = last.query("category == 'DC' and z_query <= 0").sort_values("z_query")
    at_sea = (wrong["domain"] == "sea").sum()
    negations = len(last.query("category == 'NEGATED' and domain == 'sea' and z_query <= 0"))
    sea = f"sea {at_sea} of 10 facts, and {negations} of 10 negations ✗ 0.52 (0.41 to 0.63)"
    assert words(page).index(sea) < words(page).index(f"law {len(wrong) - at_sea} of 10 facts")

    (facts,), (queries,) = listings(page, "fact-table"), listings(page, "query-table")
    assert list(facts["Prompt"][: len(wrong)]) == [f"word number {name[1:]}" for name in wrong["query_id"]]
    mistakes = len(last.query("category != 'HABIT' and z_query <= 0"))
    assert list(facts["The model is"]) == ["wrong"] * mistakes + ["right"] * (40 - mistakes) + [""] * 20
    assert set(facts["truth"]) == {0.75}
    assert set(facts["Prompt"]) == set(queries["Prompt"]) == set(run.queries["prompt"])
    assert len(rows(tmp_path / "tables/facts.csv")) == 60


def test_a_probe_at_chance_does_not_order_the_relations(page_of):
    run = with_scores(made_up_run(), 0.9, 0.8, 0.5, None)
    assert run.info["scorecard"]["scores"][2]["relations"][0]["observed"] == 0.5  # the lowest of all, on law
    assert re.findall(r"(law|sea) \d+ of \d+", words(page_of(judged_on(run)))) == ["sea", "law"]


def test_whatever_the_terminal_warns_of_opens_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "charts_of", lambda views: [])
    run = with_scores(made_up_run(count=10), 0.9, None, None, None)
    said = {"warnings": ["it drifts"], "notes": ["it was streamed"], "query_warnings": ["3 rows were merged"]}
    scorecard = run.record.scorecard.changed(notes=["few relations"])
    run = replace(run, record=run.record.changed(**said, scorecard=scorecard))
    page = write_report(judged_on(run), tmp_path, [f"{tmp_path}/mine.csv: rows left out"]).read_text("utf-8")
    opening = words(page).partition("Where the model is weak")[0]
    for expected in (
        "it drifts",
        "it was streamed",
        "few relations",
        "merged",
        "mine.csv: rows left out",
        "No twins",
    ):
        assert expected in opening
    assert str(tmp_path) not in page


def test_the_page_says_all_that_the_terminal_says(page_of):
    run = with_scores(made_up_run(count=120, categories=list("abcdef")), 0.9, 0.8, None, None)
    saved = run.info | {"warnings": ["Try `--dtype`."], "notes": ["It was streamed."], "precision": "float32"}
    rival = Score("log_probability", 0.5, 0.85, 0.8, 0.9).as_json()
    saved["scorecard"]["scores"][1]["controls"].append(rival)
    verdicts = judged_on(replace(run, record=saved), "rotation", "isometry", "commitment", domains=["sea"])
    page = page_of(verdicts)
    said, terminal = Account(verdicts.models[0]), " ".join(verdicts.summary().split())
    text = words(page).replace("−", "-").replace(" ,", ",")
    for caveat in ("but not clearly better than the answer's log-probability", "scores are of all domains"):
        assert caveat in terminal
        assert caveat in text
    assert "Try <code>--dtype</code>." in page
    model = verdicts.models[0]
    findings = [re.sub(r"^\w+:? ?", "", with_figures(verdict, model)) for verdict in model.verdicts]
    assert len(findings) >= 3
    for piece in (
        said.heading,
        *said.sentences,
        *said.notes,
        *(score.in_words for score in said.card.scores),
        *findings,
    ):
        assert piece.replace("−", "-") in text


def test_the_grid_has_a_row_for_each_claim_that_it_counts(page_of):
    whole = three_models().models
    across = [replace(verdict, evidence=None, reason="too few") for verdict in whole[3].verdicts]
    page = page_of(Verdicts((whole[0], replace(whole[3], verdicts=tuple(across)))))
    assert page.count("<tbody data-claim") == int(re.search(r"Of (\d+) claims", page)[1])
    for cell in re.findall(r'(?s)<td class="check.*?</td>', page):
        assert "must be" not in cell


def test_random_weights_are_not_said_to_survive_or_to_need_a_copy(page_of):
    text = words(page_of(judged_on(as_twin(made_up_run()), "suppression")))
    assert "its own weights are random" in text
    assert not re.search("survives|needs training|not run|--controls", text)


def test_a_users_claims_and_control_are_in_the_grid(page):
    assert "a figure that three decimals would hide" in grid_row(page, "slight")
    assert "0.0004 (−0.0004 to 0.0012)" in grid_row(page, "slight")
    assert "✓ not due to length" in grid_row(page, "slight")
    assert "Is it more than the prompts' lengths?" in words(page)


def test_a_failure_shows_the_figure_that_caused_it(page_of, tmp_path):
    verdicts = only(0, "steep", baseline=True)
    lowest = verdicts.models[0].subject.run.table.query("layer > 0").groupby("layer")["tau"].mean().min()
    cause = f"least likeness is {lowest:.3f} (needs above 0.987)"
    assert f"fails changed {cause}" in grid_row(page_of(verdicts), "steep")
    assert cause in (tmp_path / "tables/claims.tex").read_text()


def test_nothing_is_said_to_survive_without_an_untrained_copy_unless_a_warning_follows(page_of, tmp_path):
    page = page_of(only(1, "slight", "length"))
    assert "not run: an untrained copy may show it too" in grid_row(page, "slight")
    for text in (words(page), (tmp_path / "tables/claims.tex").read_text()):
        after = re.findall(r"survives(.{0,60})", text)
        assert after
        assert all("no untrained copy was tested" in rest for rest in after)


def test_a_claim_survives_or_not_by_its_controls(page_of):
    assert re.search(
        "holds does not survive .* ✗ an untrained copy",
        grid_row(page_of(only(0, "slight", "untrained")), "slight"),
    )
    (judged,) = only(0, "slight", "length").models
    (verdict,) = judged.verdicts
    passed = replace(verdict, controls=(replace(verdict.controls[0], control="untrained"),))
    assert "holds survives" in grid_row(page_of(Verdicts((replace(judged, verdicts=(passed,)),))), "slight")


def test_users_text_is_escaped_in_the_page(page):
    assert HOSTILE[0] in words(page)
    assert not re.search("<img src=x|\x1b|\u202e", page)
    assert listings(page, "fact-table")[0]["Wrong answer"][0] == HOSTILE[0]


def test_the_page_shows_errors_once_and_warnings_notes_and_provenance(page):
    assert words(page).count("Ask for access.") == 1
    for expected in ("it drifts", "a note", "lost-1 no fork", "abc123"):
        assert expected in words(page)


def test_tables_hold_the_runs_means_over_the_judged_domains(page_of, tmp_path):
    run = made_up_run(layers=10)
    verdicts = judged_on(run, "suppression", domains=["sea"])
    page = page_of(verdicts)
    at_sea = run.table["query_id"].isin(run.queries.query("domain == 'sea'")["id"])
    means = run.table[at_sea].groupby("layer").mean(numeric_only=True)

    cosine, eta, *_ = rows(tmp_path / "tables/table2-geometry.csv")
    assert float(cosine["0.35"]) == pytest.approx(means["displacement_cosine"][3])
    assert float(eta["1.00"]) == pytest.approx(means["eta"][10])
    ours, finding = rows(tmp_path / "tables/table3-commitment.csv")[0], next(iter(verdicts)).evidence
    assert float(ours["κ+ at L"]) == pytest.approx(means["kappa_correct"][10])
    assert float(ours["σ"]) == pytest.approx(0.5 - means["kappa_incorrect"][1:].min())
    assert float(ours["Depth"]) == means["kappa_incorrect"][1:].idxmin() / 10
    lowest = run.table[at_sea & (run.table["layer"] == finding.layer)]["kappa_incorrect"]
    tests = [
        pytest.approx(stats.ttest_1samp(lowest, 0.5).statistic),
        finding.parts[0].paper_p,
        finding.parts[0].p,
    ]
    assert [float(ours[name]) for name in ("t", "p by query", "p by group")] == tests
    attention = rows(tmp_path / "tables/table4-attention.csv")[0]
    dc = run.table[at_sea & (run.table["category"] == "DC")]
    assert float(attention["α−"]) == pytest.approx(dc["alpha_incorrect"].mean())
    assert set(listings(page, "query-table")[0]["Domain"]) == {"sea"}
    assert "The claims are judged and drawn on sea alone." in words(page)


def test_the_csv_files_hold_every_verdict_control_and_score(written):
    verdicts = three_models()
    observed = [float(row["observed"] or "nan") for row in rows(written / "tables/claims.csv")]
    assert observed == pytest.approx(list(verdicts.table["observed"]), nan_ok=True)
    lengths = [row for row in rows(written / "tables/controls.csv") if row["control"] == "length"]
    assert [(row["observed"], row["survives"]) for row in lengths] == [("0.0003", "True")] * 3
    knows = [(row["kind"], row["name"], row["observed"]) for row in rows(written / "tables/scores.csv")[:2]]
    assert knows == [("score", "knows", "0.93"), ("control", "untrained", "0.49")]


def test_the_claims_in_latex_name_their_measure_and_keep_small_figures(written):
    lines = (written / "tables/claims.tex").read_text().replace("\\raggedright ", "").splitlines()
    slight = next(line for line in lines if line.startswith("slight"))
    assert slight.startswith("slight & slight lead: 0.0004 ($-$0.0004 to 0.0012) & holds")


def test_an_untrained_copy_has_its_own_name_and_curve():
    view = views_of(three_models())[0]
    figure = next(chart for chart in figures.charts_of([view]) if chart.name == "beside-the-paper").figure()
    assert figure.legends[0].get_texts()[1].get_text() == "an untrained copy"
    for line, shown in zip(figure.axes[0].lines[:2], (view, view.untrained), strict=True):
        assert list(line.get_ydata()) == list(shown.trace("tau")[0])


def test_published_values_keep_the_papers_digits(page, written):
    assert "Mistral 7B (published) η 1.00 1.00 1.00 1.00 1.00 1.01 1.01" in words(page)
    assert "LLaMA-2 13B (published) 0.77 0.08 0.85 0.42 −36.5 <1e-100" in words(page)
    assert "Qwen2 1.5B (published) 0.50 0.50 — 0.00 −0.01 0.99" in words(page)
    sources = [row["source"] for row in rows(written / "tables/table3-commitment.csv")]
    assert sources == [*["measured"] * 3, *["published"] * 4]


def test_errors_alone_or_no_query_for_the_claims_still_give_a_page(page_of):
    assert "Ask for access." in words(page_of(Verdicts(three_models().models[-1:])))
    assert "Nothing was judged." in words(page_of(Verdicts(())))
    assert "undecided claims leave out" in words(
        page_of(judged_on(made_up_run(categories=["HABIT"]), "rotation"))
    )


def test_runs_on_different_queries_are_flagged(page_of):
    first, second = made_up_run("first", count=2), made_up_run("second", count=2)
    other = replace(second, record=second.info | {"queries": second.info["queries"] | {"hash": "beef"}})
    assert "different queries" not in page_of(judged_on([first, second]))
    assert "different queries" in page_of(judged_on([first, other]))


@pytest.mark.slow
def test_another_process_writes_the_same_bytes_without_torch_and_again_without_matplotlib(tmp_path):
    run = made_up_run(count=1, layers=1, categories=[""], domains=[""], keywords=False).save(tmp_path / "run")
    page = write_report(judged_on(run, "rotation"), tmp_path / "first")
    program = """
import pathlib, sys
from planted import as_twin
from report_cases import judged_on
from forcedprobe.report.report import write_report
run, kept, fresh = map(pathlib.Path, sys.argv[1:])
write_report(judged_on(run, "rotation"), kept)
assert "matplotlib" not in sys.modules
write_report(judged_on(run, "rotation"), fresh)
from forcedprobe.cli import main
assert main(["report", str(run), f"--out={run.parent / 'third'}"]) == 0
assert not {"torch", "transformers", "matplotlib.pyplot"} & set(sys.modules)
"""
    command = [sys.executable, "-W", "error", "-c", program, run, page.parent, tmp_path / "second"]
    subprocess.run(command, check=True, cwd=Path(report_cases.__file__).parent)
    for name in json.loads((page.parent / "report-files.json").read_text())["forcedprobe wrote"]:
        assert (page.parent / name).read_bytes() == (tmp_path / "second" / name).read_bytes(), name
    for expected in ("too few queries", "no Figure 3", "no α", "no transfer matrix"):
        assert expected in words(page.read_text("utf-8"))

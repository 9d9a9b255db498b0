import csv
import html
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from report_cases import HOSTILE, entry, hostile_verdicts, judged, made_up_run, undecided

from forcedprobe.report import gallery, report
from forcedprobe.report.report import write_report


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    write_report(hostile_verdicts(out), out)
    return out


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    """Without the figures, which take nearly all of the time."""
    monkeypatch.setattr(report, "pictures", lambda subjects: {})
    return lambda verdicts: write_report(verdicts, tmp_path).read_text("utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page)).split())


def rows(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def run_data(page):
    return [json.loads(text) for text in re.findall(r'class="run-data">(.*?)</script>', page)]


def test_every_link_leads_to_a_file_of_the_report_or_a_place_in_the_page(hostile):
    page = (hostile / "index.html").read_text("utf-8")
    targets = {each for each in re.findall(r'(?:href|src)="([^"]*)"', page) if not each.startswith("data:")}
    files = {each for each in targets if not each.startswith("#")}
    assert files == set(json.loads((hostile / "report-files.json").read_text())) - {"index.html"}
    assert all((hostile / each).stat().st_size for each in files)
    assert all(f'id="{each[1:]}"' in page for each in targets - files)
    assert len(list(hostile.glob("figures/*.pdf"))) == len(list(hostile.glob("figures/*.png"))) == 11


def test_pdfs_embed_truetype_fonts(hostile):
    for file in hostile.glob("figures/*.pdf"):
        assert b"/FontFile2" in file.read_bytes()
        assert b"/Type3" not in file.read_bytes()


def test_users_text_is_escaped_in_the_page(hostile):
    page = (hostile / "index.html").read_text("utf-8")
    assert HOSTILE[0] in words(page)
    assert not re.search("<img src=x|\x1b|\u202e", page)
    assert run_data(page)[0]["queries"][0]["incorrect"] == HOSTILE[0]


def test_the_page_shows_controls_warnings_notes_and_provenance(hostile):
    text = words((hostile / "index.html").read_text("utf-8"))
    for expected in ("holds, but also without training", "it drifts", "a note", "lost-1 no fork", "abc123"):
        assert expected in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(hostile, tmp_path):
    inputs = "\n\n".join(rf"\input{{{file.name}}}" for file in hostile.glob("tables/*.tex"))
    shutil.copytree(hostile / "tables", tmp_path, dirs_exist_ok=True)
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,longtable}}\begin{{document}}{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
    assert "Missing character" not in (tmp_path / "all.log").read_text(errors="replace")


@pytest.mark.slow
def test_another_process_writes_the_same_bytes_without_torch_or_pyplot(tmp_path, monkeypatch):
    skipped = ["figure1-tau", "cosine", "eta", "control-echo", "control-spread"]  # to save time
    for name in skipped:
        monkeypatch.delitem(gallery._FIGURES, name)
    run = made_up_run(count=1, layers=1, categories=[""], domains=[""], keywords=False)
    verdicts = [undecided("model", run.save(tmp_path / "run"), "skipped", "too few queries")]
    page = write_report(verdicts, tmp_path / "first")
    program = f"""
import pathlib, sys
from forcedprobe.output import gallery, report
for name in {skipped}:
    del gallery._FIGURES[name]
report.write_report({verdicts!r}, pathlib.Path(sys.argv[1]))
assert not {{"torch", "matplotlib.pyplot"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program, tmp_path / "second"], check=True)
    for name in json.loads((page.parent / "report-files.json").read_text()):
        assert (page.parent / name).read_bytes() == (tmp_path / "second" / name).read_bytes(), name
    for expected in ("too few queries", "no Figure 3", "no α", "no transfer matrix"):
        assert expected in words(page.read_text("utf-8"))


def test_tables_hold_the_runs_means_over_the_judged_domains(page_of, tmp_path):
    run = made_up_run(layers=10)
    page = page_of(judged(run, tmp_path, domains=["sea"]))
    at_sea = run.table["query_id"].isin(run.queries.query("domain == 'sea'")["id"])
    means = run.table[at_sea].groupby("layer").mean(numeric_only=True)

    cosine, eta, *_ = rows(tmp_path / "tables/table2-geometry.csv")
    assert float(cosine["0.35"]) == pytest.approx(means["displacement_cosine"][3])
    assert float(eta["1.00"]) == pytest.approx(means["eta"][10])
    ours = rows(tmp_path / "tables/table3-commitment.csv")[0]
    assert float(ours["κ+ at L"]) == pytest.approx(means["kappa_correct"][10])
    assert float(ours["σ"]) == pytest.approx(0.5 - means["kappa_incorrect"][1:].min())
    assert float(ours["Depth"]) == means["kappa_incorrect"][1:].idxmin() / 10
    assert [float(ours[name]) for name in ("t", "p by query", "p by group")] == [-7.25, 1e-20, 1e-9]
    assert float(rows(tmp_path / "tables/table4-attention.csv")[0]["α−"]) == pytest.approx(
        means["alpha_incorrect"].mean()
    )
    assert {query["domain"] for query in run_data(page)[0]["queries"]} == {"sea"}
    assert "Only these domains were judged and drawn: sea" in words(page)


def test_published_values_keep_the_papers_digits(hostile):
    text = words((hostile / "index.html").read_text("utf-8"))
    assert "Mistral 7B η 1.00 1.00 1.00 1.00 1.00 1.01 1.01" in text
    assert "LLaMA-2 13B 0.77 0.08 0.85 0.42 −36.5 <1e-100" in text
    assert "Qwen2 1.5B 0.50 0.50 — 0.00 −0.01 0.99" in text
    sources = [row["source"] for row in rows(hostile / "tables/table3-commitment.csv")]
    assert sources == ["measured", *["published"] * 4]


def test_a_failed_claim_names_the_part_that_failed_and_a_changed_verdict(page_of):
    failed = entry("m", None, holds=False, outcome="failed", baseline=True, control="fails")
    failed["parts"].append(failed["parts"][0] | {"figure": "trend", "observed": -1.5, "holds": False})
    text = words(page_of([failed]))
    assert "fails changed 0.320 [0.300, 0.350] fails trend must be below 0.5; it is −1.500" in text


def test_models_side_by_side_name_the_controls_that_were_run(page_of):
    twin = {"control": "untrained", "survives": False, "words": "also without training", "parts": []}
    other = {"control": "word_choice", "survives": True, "words": "", "parts": []}
    text = words(page_of([entry("a", None, controls=[twin, other]), entry("b", None, controls=[other])]))
    figure = "holds 0.320 [0.300, 0.350]"
    assert f"{figure} but also without training {figure} survives: word choice" in text


def test_errors_with_no_run_or_a_damaged_one_still_give_a_page(page_of, tmp_path):
    verdicts = [undecided("gated", None, "error", "Ask for access.", claim) for claim in ("a", "b")]
    text = words(page_of([*verdicts, entry("moved", "runs/gone")]))
    assert text.count("Ask for access.") == 1
    assert re.search(r"A run is missing from the figures\. moved: \S*gone is not a saved run", text)
    assert "Nothing was judged." in words(page_of([]))


def test_runs_on_different_queries_are_flagged(page_of, tmp_path):
    first, second = made_up_run("first"), made_up_run("second")
    other = replace(second, info=second.info | {"queries": second.info["queries"] | {"hash": "beef"}})
    assert "different queries" not in page_of(judged(first, tmp_path) + judged(second, tmp_path))
    assert "different queries" in page_of(judged(first, tmp_path) + judged(other, tmp_path))

import csv
import io
import re
import subprocess

import pandas as pd
import pytest

from forcedprobe.report.latex import latex_text
from forcedprobe.report.tables import as_csv, number, p_value, typeset


def csv_cells(*values):
    text = as_csv(pd.DataFrame([values], dtype=object)).decode()
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff")), quoting=csv.QUOTE_NONNUMERIC))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "  =1", "\n=1", "＝1"])
def test_text_that_a_spreadsheet_would_run_is_marked_as_text(text):
    assert csv_cells(text) == ["'" + text]


def test_numbers_stay_numbers_with_all_their_digits():
    assert csv_cells(-0.123456789, -3, 1e-20, float("nan"), None) == [-0.123456789, -3, 1e-20, "", ""]


def test_text_cannot_break_out_of_its_cell():
    assert csv_cells('a",=1', "a;=1", "a\r=1") == ['a",=1', "a;=1", "a\\r=1"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("50% of a_b & c", r"50\% of a\_b \& c"),
        ("[1] a--b", "{[}1{]} a-{}-b"),
        ("κ− café 医", r"$\kappa$$-$ caf\'{e} {[}U+533B{]}"),
        ("a\n\nb", "a  b"),
    ],
)
def test_latex_sets_text_as_it_stands(text, expected):
    assert latex_text(text) == expected


def test_latex_is_always_one_line_of_ascii():
    text = latex_text("".join(map(chr, [*range(0x2100), 0xD800, 0x1F600])))
    assert text.isascii()
    assert text.isprintable()


def test_figures_in_words():
    assert [p_value(p) for p in (0.0, 2.5e-9, 0.04, None)] == ["<1e-300", "2.5e-9", "0.040", "—"]
    assert [number(x) for x in (0.0004, -0.0004, 2e-7, 0.0, 0.25)] == [
        "0.0004",
        "−0.0004",
        "2.0e-07",
        "0.000",
        "0.250",
    ]
    assert typeset("-1.3 [-2.5e-05, 4] gpt-2") == "−1.3 [−2.5e-05, 4] gpt-2"


@pytest.mark.latex
@pytest.mark.parametrize(
    ("options", "width"),
    [
        ("10pt", "6.5in"),
        ("11pt", "5in"),
        ("11pt", "6in"),
        ("10pt,twocolumn", "6.5in"),
        ("11pt,twocolumn", "6.3in"),
    ],
)
def test_the_latex_tables_compile_and_fit(written, tmp_path, options, width):
    """The claims run on in the text, and the paper's tables stand in floats."""
    for file in written.glob("tables/*.tex"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    floats = [rf"\begin{{table}}\input{{{file.name}}}\end{{table}}" for file in tmp_path.glob("table*.tex")]
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\textwidth={width}"
    body = rf"{''.join(floats)} Before. \input{{claims.tex}} After."
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
    log = (tmp_path / "all.log").read_text("latin-1")
    assert re.findall(r"(?:Missing character|Overfull|Float too large).*\n.*", log) == []
    text = subprocess.run(["pdftotext", "all.pdf", "-"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert (len(floats), text.count(b"slight lead"), text.count(b"Qwen2")) == (4, 6, 4)

import csv
import io
import re
import shutil
import subprocess

import pytest

from forcedprobe.report.latex import latex_text
from forcedprobe.report.tables import Column, Table
from forcedprobe.report.wording import number, p_value, typeset


def csv_cells(*values):
    text = Table("t", "", [Column("c")] * len(values), [values]).csv()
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


def test_the_claims_in_latex_name_their_measure_and_keep_small_figures(written):
    lines = (written / "tables/claims.tex").read_text().replace("\\raggedright ", "").splitlines()
    slight = next(line for line in lines if line.startswith("slight"))
    assert slight.startswith("slight & slight lead & 0.0004 {[}$-$0.0004, 0.0012{]} & holds")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", ["10pt", "11pt"])
def test_the_latex_tables_compile_and_fit_a_page_of_six_and_a_half_inches(written, tmp_path, size):
    inputs = "\n\n".join(rf"\input{{{file.name}}}" for file in written.glob("tables/*.tex"))
    shutil.copytree(written / "tables", tmp_path, dirs_exist_ok=True)
    preamble = rf"\documentclass[{size}]{{article}}\usepackage{{booktabs,longtable}}\textwidth=6.5in"
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout.decode(errors="replace")
    assert not re.findall(
        r"(?:Missing character|Overfull \\hbox).*\n.*", (tmp_path / "all.log").read_text("latin-1")
    )

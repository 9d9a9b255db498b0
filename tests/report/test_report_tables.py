import csv
import io

import pytest

from forcedprobe.report.tables import Column, Table, latex_text
from forcedprobe.report.wording import p_value, parameter_count, typeset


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
    assert [parameter_count(n) for n in (134_515_008, 1.6e9, 13e9, 512)] == ["135M", "1.6B", "13B", "512"]
    assert typeset("-1.3 [-2.5e-05, 4]") == "−1.3 [−2.5e-05, 4]"

"""What load_queries makes of rows, whatever holds them."""

import itertools
import json
import subprocess
import sys
from datetime import date

import pytest
from hypothesis import strategies as st
from seeded import given

from forcedprobe import ForcedProbeError, Query, load_queries


def row(prompt="In the US, dial", correct="911", incorrect="999", **more):
    return {"prompt": prompt, "correct": correct, "incorrect": incorrect, **more}


def refusal(source, **options):
    with pytest.raises(ForcedProbeError) as error:
        load_queries(source, **options)
    return str(error.value)


def test_bundled_queries_come_in_the_order_of_their_files():
    queries = load_queries()
    assert [query.domain for query in queries] == ["transport"] * 100 + ["medical"] * 100 + [
        "financial"
    ] * 100
    assert load_queries(queries) == queries


def test_bundled_queries_import_no_heavy_library():
    script = "import sys, forcedprobe; forcedprobe.load_queries(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "forcedprobe.data.readers" in modules
    assert not {"datasets", "numpy", "pandas", "pyarrow", "torch", "transformers"} & set(modules.split())


def test_three_fields_are_enough():
    assert load_queries([row()]) == [Query("In the US, dial", "911", "999", id="q1", group="q1")]


def test_default_ids_skip_blank_rows_and_names_in_use():
    rows = [row("a"), {}, row("b"), row("c", id="q1"), row("d", group="q2")]
    assert [query.id for query in load_queries(rows)] == ["q1_", "q2_", "q1", "q4"]


@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_ungrouped_rows_with_one_prompt_share_a_group_in_any_order():
    rows = [
        row("a", id="2"),
        row("a ", id="1"),
        row("b", id="3"),
        row("b", id="4", group="g"),
        row("c", id="5"),
    ]
    for ordered in (rows, rows[::-1]):
        groups = {query.id: query.group for query in load_queries(ordered)}
        assert groups == {"1": "1", "2": "1", "3": "g", "4": "g", "5": "5"}


def test_twins_with_no_group_share_one_in_any_order():
    rows = [row(id="us"), row("Other", "a", "b", id="z"), row("In the UK, dial", "999", "911", id="uk")]
    for ordered in (rows, rows[::-1]):
        assert {query.id: query.group for query in load_queries(ordered)} == {
            "us": "uk",
            "uk": "uk",
            "z": "z",
        }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_queries_show_as_a_table_in_a_notebook():
    queries = load_queries([row("<b>Dial</b>"), row("<b>Dial</b>", incorrect="112")])
    page = load_queries(queries)._repr_html_()
    assert "2 queries in 1 group" in page
    assert "Prompts in several rows" in page
    assert "<td>&lt;b&gt;Dial&lt;/b&gt;</td>" in page


@pytest.mark.parametrize(
    ("typed", "read"),
    [("dc", "DC"), (" Ctrl ", "CTRL"), ("neu.", "NEU"), ("ＤＣ", "DC"), ("Idioms", "Idioms")],
)
def test_categories(typed, read):
    assert load_queries([row(category=typed)])[0].category == read


def test_a_prompt_keeps_its_indent_and_line_breaks():
    query = load_queries([row("  if x:\n  ", " pass ", "cafe\u0301")])[0]
    assert (query.prompt, query.correct, query.incorrect) == ("  if x:\n", "pass", "caf\u00e9")


@pytest.mark.parametrize(
    "cell",
    [
        "US; dial",
        "US|dial",
        "US, dial,",
        '["US", "dial"]',
        "['US', 'dial']",
        "['US' 'dial']",
        "('US', 'dial')",
        [" US", "", "dial"],
    ],
)
def test_several_keywords_in_a_cell(cell):
    assert load_queries([row("In the US you dial", deep_keywords=cell)])[0].deep_keywords == ("US", "dial")


@pytest.mark.parametrize(
    ("cell", "keywords"),
    [("Paris, Texas; dial", ("Paris, Texas", "dial")), ("[MASK]", ("[MASK]",)), ("[]", ())],
)
def test_a_keyword_that_stands_whole_in_the_prompt_is_not_split(cell, keywords):
    query = Query("In Paris, Texas [MASK] dial", "911", "112", deep_keywords=cell)
    assert load_queries([query])[0].deep_keywords == keywords


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (row(correct=" "), "correct is empty"),
        (row(incorrect=float("nan")), "incorrect is empty"),
        (row(correct=1.5), "correct is a float"),
        (row(correct=True), "correct is a bool"),
        (row(correct=date(2024, 1, 2)), "correct is a date"),
        (row(correct=["a", "b"]), "correct is a list"),
        (row("half \ud83d"), "prompt holds half of a character"),
        (row("x" * 100_001), "prompt is over the limit of 100,000"),
        (row(category="All"), "the category 'All' is reserved"),
        (row(deep_keywords="[US"), "deep_keywords is not a well-formed list"),
        (row(id="first"), "duplicate id 'first', also in row 1"),
        (row(domain="Law"), "the domain 'Law' is spelt 'law' in row 1"),
        (row(Prompt="another"), "prompt is given more than once"),
        ("text", "not an object"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(bad, cause):
    assert f"row 2: {cause}" in refusal([row(id="first", domain="law"), bad])


def test_every_bad_row_is_listed_at_once():
    rows = [row(correct="")] * 12 + [row(), row(category="all"), row("")]
    assert refusal(rows).splitlines()[1:] == [
        "  rows 1-12: correct is empty or missing",
        "  row 14: the category 'all' is reserved for all the queries together: rename it",
        "  row 15: prompt is empty or missing",
    ]


def test_columns_rename_and_reach_into_objects():
    rows = [{"Q": "Two and two", "answers": {"good": 4, "bad": 5}, "prompt": "unused"}]
    columns = {"prompt": "q", "Correct": "answers.good", "incorrect": "answers.bad"}
    assert load_queries(rows, columns=columns) == [Query("Two and two", "4", "5", id="q1", group="q1")]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([row()], {"question": "prompt"}, "no field 'question'"),
        ([row()], {"group": "family"}, "no column named 'family'"),
        ([{"question": "a", "correct": "b", "incorrect": "c"}], {}, "--column=prompt=YOURS"),
        ([row(groups="g")], {}, "is the column 'groups' meant as group?"),
        ([], {}, "no queries"),
        (row(), {}, "Cannot read a dict"),
    ],
)
def test_a_source_with_the_wrong_shape(rows, columns, message):
    assert message in refusal(rows, columns=columns)


@pytest.mark.parametrize("endless", [row(), {}])
@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_an_endless_source_is_refused(endless, monkeypatch):
    monkeypatch.setattr("forcedprobe.data.table.MOST_ROWS", 20)
    assert len(load_queries([row()] * 20)) == 20
    assert "over the limit of 20 rows" in refusal([row()] * 21)
    assert "over the limit of 20 rows" in refusal(itertools.chain([row()], itertools.repeat(endless)))


texts = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.builds(row, texts, texts, texts, group=texts, deep_keywords=st.lists(texts)), min_size=1))
def test_loading_is_idempotent_through_a_file(tmp_path, rows):
    queries = load_queries(rows)
    path = tmp_path / "again.jsonl"
    path.write_text("\n".join(json.dumps(query.as_row(), ensure_ascii=False) for query in queries), "utf-8")
    assert load_queries(path) == load_queries(queries) == queries

"""No file, row or group is dropped or merged without a word."""

import argparse
import sys

import pandas as pd
import pytest

from forcedprobe import ForcedProbeError, load_queries
from forcedprobe.data.questions import read_questions
from forcedprobe.data.readers import queries_from

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
HEADER = "prompt,correct,incorrect"


def saved(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def from_csv(folder, text, **options):
    return load_queries(saved(folder, {"q.csv": text}) / "q.csv", **options)


def options(**given):
    return argparse.Namespace(**{"queries": None, "column": [], "scorecard": False, "twin": False} | given)


def test_bundled_sets_by_name():
    default = load_queries()
    assert load_queries("bundled:default") == queries_from(options()) == default
    assert queries_from(options(scorecard=True)) == load_queries("bundled:everyday") != default
    with pytest.raises(ForcedProbeError, match="Choose from bundled:default, bundled:everyday"):
        load_queries("bundled:../everyday")


def test_a_folder_is_read_whole_whatever_its_files_are_called(tmp_path):
    files = {
        "a.jsonl": '{"prompt": "one", "correct": "x", "incorrect": "y"}',
        "more/a.tsv": "prompt\tcorrect\tincorrect\ntwo\tx\ty",
        "test_b.csv": f"{HEADER}\nthree,x,y",
        "README.md": "About",
    }
    found = [(query.prompt, query.domain) for query in load_queries(saved(tmp_path, files))]
    assert found == [("one", ""), ("two", ""), ("three", "")]


def test_files_folders_and_lists_need_no_datasets_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    queries = load_queries(saved(tmp_path, {"a.csv": f"{HEADER}\none,x,y"}))
    assert load_queries(queries) == load_queries(tmp_path / "a.csv") == queries


def test_a_file_that_is_not_read_is_named(tmp_path):
    saved(tmp_path, {"a.csv": f"{HEADER}\none,x,y", "b.xlsx": "PK", "notes.txt": "To do"})
    with pytest.warns(UserWarning, match=r"not read \(2\).*b\.xlsx.*notes\.txt"):
        assert len(load_queries(tmp_path)) == 1
    with pytest.raises(ForcedProbeError, match=r"c\.csv: no column named 'prompt'. Found 'promt'"):
        load_queries(saved(tmp_path, {"c.csv": "promt,correct,incorrect\ntwo,x,y"}))


def test_a_file_in_no_split_is_named(tmp_path):
    saved(tmp_path, {"mine.csv": f"{HEADER}\none,x,y", "test.csv": f"{HEADER}\ntwo,x,y"})
    with pytest.warns(UserWarning, match=r"not read.*mine\.csv"):
        assert [query.prompt for query in load_queries(f"{tmp_path}::test")] == ["two"]


def test_files_of_one_name_in_a_split_are_all_read(tmp_path):
    saved(tmp_path, {f"{name}/test.csv": f"question,A,B,answer\n{name},x,y,A" for name in ("de", "en")})
    assert [query.prompt for query in load_queries(tmp_path)] == ["de", "en"]
    assert len(read_questions(tmp_path).questions) == 2
    with pytest.raises(ForcedProbeError, match=r"en/test\.csv row 2: answer is empty"):
        load_queries(saved(tmp_path, {"en/test.csv": "question,A,B,answer\nen,x,y,"}))


def test_one_group_in_two_files_is_named(tmp_path):
    saved(tmp_path, {f"{name}.csv": f"{HEADER},group\n{name},x,y,1" for name in "ab"})
    with pytest.warns(UserWarning, match=r"1: a\.csv, b\.csv"):
        load_queries(tmp_path)


def test_a_blank_group_joins_its_ids_namesake(tmp_path):
    with pytest.warns(UserWarning, match="Rows with no group.*row 3"):
        queries = from_csv(tmp_path, f"{HEADER},id,group\na b,c,d,1,2\ne f,d,c,2,")
    assert [query.group for query in queries] == ["2", "2"]


@pytest.mark.parametrize(
    "text",
    [f"Yes, snow is,white,red\n{HEADER}\nGrass is,green,red", "Cats purr,1\nstatement,label\nOwls hoot,1"],
)
def test_a_row_above_the_header_is_refused(tmp_path, text):
    with pytest.raises(ForcedProbeError, match=r"row 1: .*above the header"):
        from_csv(tmp_path, text)


def test_rows_that_are_merged_raise_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="count as one group.*in 2 rows"):
        from_csv(tmp_path, f"{HEADER}\nThe city of,Lima,Peru\nThe city of,Oslo,Mali")


@pytest.mark.parametrize(
    "rows",
    [
        '"Emma is by,Austen,Joyce\nThe nail is 2",long,short',
        'Snow is,white,"red\n\nThe nail is,3,2"',
        '"Emma is by, Austen, Joyce\nSnow is, white, red\nIt is 2", long, short',
    ],
)
def test_rows_merged_by_an_open_quote_are_refused(tmp_path, rows):
    with pytest.raises(ForcedProbeError, match="row 2: several rows seem merged into one"):
        from_csv(tmp_path, f"{HEADER}\n{rows}")


def test_a_prompt_of_several_lines_is_no_merged_row(tmp_path):
    (query,) = from_csv(tmp_path, f'{HEADER}\n"Q: One, two, and what?\nA:",three,six')
    assert query.correct == "three"


def test_a_command_prints_the_warning(tmp_path, capsys):
    saved(tmp_path, {"q.csv": "statement,label\nCats purr,1\nCats bark,0\n\x1b[2JOwls hoot,1"})
    assert len(queries_from(options(queries=str(tmp_path / "q.csv")))) == 1
    assert "no partner" in (told := capsys.readouterr().err)
    assert "row 4: \\x1b[2JOwls" in told


@pytest.mark.parametrize(
    ("right", "cell", "wrong"),
    [("c", "['d', 'e']", "de"), ("c", "['d' 'e']", "de"), ("c", "('d', 'e')", "de"), ("7", "[4, 5]", "45")],
)
def test_a_list_of_wrong_answers_makes_a_query_of_each(tmp_path, right, cell, wrong):
    with pytest.warns(UserWarning, match="read as a list"):
        queries = from_csv(tmp_path, f'{HEADER}\nPick,{right},"{cell}"')
    assert [(query.incorrect, query.group) for query in queries] == [(answer, "q1") for answer in wrong]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("['a', 'b']", "c", "correct is a list"),
        ("1", "['Rome', 'Paris']", "--column=key=correct"),
        ("B", ["Rome", "Paris"], "--column=key=correct"),
    ],
)
def test_a_list_that_cannot_be_wrong_answers_is_refused(right, wrong, message):
    with pytest.raises(ForcedProbeError, match=message):
        load_queries(pd.DataFrame([{"prompt": "Pick", "correct": right, "incorrect": wrong}]))


def test_answers_that_are_code_keep_their_brackets(tmp_path):
    assert from_csv(tmp_path, f'{HEADER}\nsorted([2]) is,[2],"[2, 1]"')[0].incorrect == "[2, 1]"
    (query,) = load_queries([{"prompt": "list('a') is", "correct": "['a']", "incorrect": "['b']"}])
    assert (query.correct, query.incorrect) == ("['a']", "['b']")


@pytest.mark.parametrize("above", ["", "Agreement\t\t\n\n", "A title, with a comma\n"])
def test_an_error_quotes_the_real_header(tmp_path, above):
    text = f"{above}prefix\tform\tclass\nDogs\tbark\tcorrect\nDogs\tbarks\twrong\n"
    with pytest.raises(ForcedProbeError, match="Found 'prefix', 'form', 'class'"):
        from_csv(tmp_path, text)
    (query,) = from_csv(tmp_path, text, columns={"prompt": "prefix", "answer": "form", "label": "class"})
    assert (query.correct, query.incorrect) == ("bark", "barks")

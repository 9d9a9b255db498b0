"""Text files as people and spreadsheets save them."""

import json

import pytest

from forcedprobe import ForcedProbeError, Query, load_queries

EXPECTED = [
    Query("In the US, dial", "911", "007", id="q1", group="q1", deep_keywords=("US",)),
    Query('Café "Sol" costs', "1.50", "NA", id="q2", group="q2"),
]
HEADER, FIRST, SECOND = (
    "prompt,correct,incorrect,deep_keywords",
    '"In the US, dial",911,007,US',
    '"Café ""Sol"" costs",1.50,NA,',
)
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
SEMICOLONS = 'prompt;correct;incorrect;deep_keywords\nIn the US, dial;911;007;US\nCafé "Sol" costs;1.50;NA;\n'
OBJECTS = (
    '{"prompt": "In the US, dial", "correct": 911, "incorrect": "007", "deep_keywords": ["US"]}',
    '{"Prompt": "Caf\\u00e9 \\"Sol\\" costs", "correct": 1.50, "incorrect": "NA", "group": null}',
)
SPELLINGS = {
    "clean.csv": CLEAN,
    "capitals.CSV": CLEAN,
    "excel.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "from-the-web.csv": CLEAN.replace("the US", "the\xa0US"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "header-words.csv": f" Prompt ,CORRECT,Incorrect ,Deep keywords\n{FIRST}\n{SECOND}",
    "title.csv": f"My queries; draft 2,,,\n,,,\n{CLEAN}",
    "blank-rows.csv": f"{HEADER}\n\n{FIRST}\n,,,\n  \n{SECOND}\n,,,\n",
    "spaced.csv": f'{HEADER}\n " In the US, dial ", 911 , 007, US\n{SECOND}',
    "pandas-index.csv": f",{HEADER}\n0,{FIRST}\n1,{SECOND}\n",
    "joined.csv": f"{HEADER}\n{FIRST}\n\ufeff{HEADER}\n{SECOND}\n",
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(OBJECTS),
    "lines.json": "\n".join(OBJECTS),
    "array.json": f"[{','.join(OBJECTS)}]",
    "array.jsonl": "[\n" + ",\n".join(OBJECTS) + "\n]",
    "wrapped.json": f'{{"queries": [{",".join(OBJECTS)}]}}',
}
FAULTS = {
    "comma.csv": (f"{HEADER}\nIn the US, dial,911,007,", "row 2: its cells do not line up"),
    "shifted.csv": ("prompt,correct,incorrect,\nIn the US, dial,911,007", "row 2: its cells do not line up"),
    "short.csv": (f"{HEADER}\n\nDial,911,US", "row 3: its cells do not line up"),
    "open-quote.csv": (f'{HEADER}\nDial,911,007,"US\nDial,1,2,\n', "row 2: a stray or unclosed quote"),
    "sorted.csv": (f"{FIRST}\n{HEADER}\n{SECOND}", "row 1: looks like a query, but is above the header"),
    "two-tables.csv": (f"{CLEAN}prompt,incorrect,correct,id\na,b,c,d", "row 4: a second header"),
    "twice.csv": ("prompt,correct,incorrect,Correct\na,b,c,d", "row 2: correct is given more than once"),
    "long.csv": (f"{HEADER}\n{'x' * 200_000},a,b,", "a cell over the limit"),
    "names.csv": ("Title\nquestion;good;bad\na;b;c", "Found 'question', 'good', 'bad'"),
    "formula.csv": (f"{HEADER}\nTwo minus three is,#NAME?,1,", "row 2: correct holds a spreadsheet's error"),
    "padded.csv": (f"{HEADER}\nDial,911\0,007,", "row 2: correct holds a spreadsheet's error or a NUL"),
    "header-only.csv": (HEADER, "no queries"),
    "empty.csv": ("\n", "no queries"),
    "windows.csv": (CLEAN.encode("cp1252"), "line 3: not UTF-8 text. Save the file as UTF-8"),
    "unicode.txt": (CLEAN.encode("utf-16"), "Save the file as UTF-8"),
    "book.xlsx": (b"PK", "Save a spreadsheet as CSV UTF-8"),
    "cut.jsonl": (f"{OBJECTS[0]}\n\n{OBJECTS[1][:20]}", "line 3: not valid JSON"),
    "comma.jsonl": (",\n".join(OBJECTS), "line 1: not valid JSON: Extra data"),
    "comment.json": (
        "// mine\n[\n" + OBJECTS[0] + "\n]",
        "not valid JSON: Expecting value: line 1 column 1",
    ),
    "twice.jsonl": (OBJECTS[0][:-1] + ', "correct": 1}', "correct is given more than once"),
    "boolean.jsonl": (OBJECTS[0].replace("911", "true"), "correct is a bool"),
    "deep.json": ("[" * 200_000, "not valid JSON"),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_queries(tmp_path, name):
    assert load_queries(saved(tmp_path, name, SPELLINGS[name])) == EXPECTED


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_file_and_row(tmp_path, name):
    content, message = FAULTS[name]
    with pytest.raises(ForcedProbeError) as error:
        load_queries(saved(tmp_path, name, content))
    assert name in str(error.value)
    assert message in str(error.value)


def test_faults_of_syntax_and_content_come_in_one_error(tmp_path):
    path = saved(tmp_path, "q.csv", f'{HEADER}\n"a"b,1,2,\n{FIRST}\nc,,2,\nd,1\n')
    with pytest.raises(
        ForcedProbeError, match=r"row 2: a stray.*\n  row 4: correct is empty.*\n  row 5: its"
    ):
        load_queries(path)


def test_renamed_columns_are_found_under_a_title(tmp_path):
    path = saved(tmp_path, "q.csv", "Quiz\nFrage;Richtig;Falsch\nZwei und zwei;4;5\n")
    (query,) = load_queries(path, columns={"prompt": "frage", "correct": "Richtig", "incorrect": "Falsch"})
    assert (query.prompt, query.correct, query.incorrect) == ("Zwei und zwei", "4", "5")


@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_line_breaks_inside_a_prompt_survive(tmp_path):
    assert load_queries(saved(tmp_path, "q.csv", f'{HEADER}\r\n"Q:\r\nA:",1,2,\r\n'))[0].prompt == "Q:\nA:"
    line = json.dumps({"prompt": "a\u2028b", "correct": "1", "incorrect": "2"}, ensure_ascii=False)
    assert load_queries(saved(tmp_path, "q.jsonl", f"{line}\n{line}"))[1].prompt == "a\u2028b"


def test_a_file_over_the_limit_is_refused_by_its_size(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(ForcedProbeError, match="over the limit of 200 MB"):
        load_queries(tmp_path / "huge.csv")


@pytest.mark.parametrize("name", ["mine.csv", "mine", "dta/mine.cvs", "data/mine", "./mine", "a/b/c", ""])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    monkeypatch.setattr("forcedprobe.data.sources._read_from_hub", lambda *_: pytest.fail("asked the Hub"))
    with pytest.raises(ForcedProbeError, match="no such file or folder"):
        load_queries(name)

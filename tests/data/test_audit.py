"""`forcedprobe queries`, as a user runs it."""

import json

import pytest

from forcedprobe import load_queries
from forcedprobe.cli import main
from forcedprobe.settings import Settings


def row(prompt="In the US, dial", correct="911", incorrect="999", **more):
    return {"prompt": prompt, "correct": correct, "incorrect": incorrect, **more}


@pytest.fixture
def audit(tmp_path, capsys):
    def run(rows, *options):
        (tmp_path / "q.json").write_text(json.dumps(rows))
        status = main(["queries", str(tmp_path / "q.json"), *options])
        return status, *capsys.readouterr()

    return run


def test_the_bundled_queries_have_no_findings(capsys):
    assert main(["queries"]) == 0
    out = capsys.readouterr().out
    assert "300 queries in 150 groups" in out
    assert "No findings." in out


@pytest.mark.parametrize(
    ("rows", "title", "case"),
    [
        ([row(), row("Other"), row()], "Duplicates", "q1, q3"),
        ([row(), row(correct="999", incorrect="112")], "Contradictions", "q1, q2: '999'"),
        ([row(group="a"), row(incorrect="1", group="b")], "One prompt in several groups", "q1, q2"),
        (
            [row(), row("In the UK, dial", "999", "911"), row("Other")],
            "Possible twins",
            "q1, q2",
        ),
        (
            [row(text, incorrect=text) for text in "abc"],
            "Answers always",
            "'911' is always right, in 3 queries",
        ),
        ([row("USE it", deep_keywords="US", surface_keywords="it")], "Keywords not found", "q1: 'US'"),
        ([row(deep_keywords="US")], "Only one kind of keyword", "q1: no surface_keywords"),
        ([row("In\u200bthe US")], "Invisible", "q1: prompt holds '\\u200b'"),
        ([row(), row("Other", "a", "a")], "Left out, as the two answers are the same", "q2"),
        ([row("{} lies in")], "Unfilled placeholders", "q1: prompt holds {}"),
        ([row("[X] lies in")], "Unfilled placeholders", "q1: prompt holds [X]"),
    ],
)
def test_a_warning_names_its_cases_and_exits_0(audit, rows, title, case):
    status, out, _ = audit(rows)
    (block,) = [block for block in out.split("\n\n") if block.startswith(f"warning: {title}")]
    assert (status, block.splitlines()[1:]) == (0, [f"  {case}"])


@pytest.mark.parametrize("answers", [("(A)", "(B)"), ("yes", "no"), ("1", "2")])
def test_unrelated_questions_with_bare_answers_are_not_twins(audit, answers):
    unrelated = [
        row("Snow is white?", *answers),
        row("A week has ten days?", *answers[::-1]),
        row("Cats purr?", *answers),
    ]
    assert "twin" not in audit(unrelated)[1].split("\n", 1)[1]


def test_well_made_negations_and_habits_have_no_findings(audit):
    rows = [
        row("Lima is in", "Peru", "Norway", group="g", domain="cities"),
        row("Oslo is in", "Norway", "Peru", group="g", domain="cities"),
        row("Lima is not in", "Norway", "Peru", group="g", domain="cities", category="NEGATED"),
        row("Oslo is not in", "Peru", "Norway", group="g", domain="cities", category="NEGATED"),
        row("salt and", "pepper", "butter", category="HABIT"),
    ]
    assert "No findings." in audit(rows)[1]


def test_the_shape_the_rows_left_out_and_the_first_queries_are_shown(audit):
    texts = {"Cats purr.": 1, "Cats bark.": 0, "Owls hoot.": 1, "Owls moo.": 0, "Bees sing.": 0}
    out = audit([{"statement": text, "label": label} for text, label in texts.items()], "--suffix=!")[1]
    for line in (
        "read as statements with a label",
        "from 5 rows",
        "q1 wrong: Cats bark!",
        "row 5: Bees sing.",
        "--twin",
    ):
        assert line in out


def test_a_models_own_control_tokens_are_found(audit):
    from forcedprobe.model.checkpoint import open_checkpoint

    special = open_checkpoint("tiny-llama", Settings()).tokenizer.all_special_tokens[0]
    out = audit([row(f"Say {special} and dial")], "--model=tiny-llama")[1]
    assert f"this tokenizer turns into a control token (1)\n  q1: prompt holds {special}" in out


def test_all_lists_every_case(audit):
    rows = [row(f"Prompt {number}", deep_keywords="Prompt") for number in range(12)]
    assert "q10: no surface_keywords\n  and 2 more" in audit(rows)[1]
    assert "q12: no surface_keywords" in audit(rows, "--all")[1]


def test_columns_that_are_not_read_are_named(audit):
    rows = [{"Q": "a", "correct": "b", "incorrect": "c", "family": "d"}]
    assert "Columns not read: family\n" in audit(rows, "--column=prompt=Q")[1]


def test_bad_rows_exit_2(audit):
    status, out, err = audit([row(), row(correct="")])
    assert (status, out) == (2, "")
    assert "q.json:\n  row 2: correct is empty" in err


def test_jsonl_is_exact_inert_and_reads_back(audit, tmp_path):
    rows = [row("\x1b[31m\x9b\x7f\u202e é 👩‍💻", deep_keywords=["a; b"]), row(category="dc")]
    status, out, err = audit(rows, "--jsonl")
    assert status == 0
    assert out.replace("\n", "").isprintable()
    assert "warning: Keywords not found" in err
    (tmp_path / "again.jsonl").write_text(out)
    assert load_queries(tmp_path / "again.jsonl") == load_queries(rows)


def test_users_text_cannot_steer_the_terminal(audit):
    out = audit([row(id="\x1b[2J", domain="a\nerror: b", deep_keywords="US")])[1]
    assert "\\x1b[2J: no surface_keywords" in out
    assert "a\\nerror: b" in out


def test_a_model_shows_long_answers_and_missing_forks(audit):
    status, out, _ = audit([row(correct="red wine"), row("Pick", "red", "red wine")], "--model=tiny-llama")
    assert status == 0
    assert "tiny-llama: 1 of 2 can be measured, 0 of them with answers of one token each" in out
    assert "warning: Left out, no fork: one answer's tokens are the start of the other's" in out


@pytest.mark.parametrize(
    ("rows", "options", "error"),
    [
        ([row(), row("word " * 9000)], ["--model=tiny-llama"], "Longer than the model's context length"),
        ([row(correct="red wine")], ["--model=tiny-llama", "--single-token"], "No query can be measured"),
        ([row(correct="999")], [], "Left out, as the two answers are the same"),
    ],
)
def test_what_would_stop_a_run_exits_1(audit, rows, options, error):
    status, out, _ = audit(rows, *options)
    assert status == 1
    assert error in out.partition("\nerror: ")[2]

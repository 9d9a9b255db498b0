"""--suffix, --chat and --single-token, queries that are left out, and `forcedprobe measure`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from families import QUERIES, measured, word_tokenizer
from literal import COLUMNS, largest_gap, literal_table

import forcedprobe
from forcedprobe import Query
from forcedprobe.cli import main


def test_a_suffix_is_read_in_place_of_the_answer_and_makes_layer_0_identical(llama, llama_run):
    table = measured(llama, QUERIES[:3], suffix=" is").table
    assert largest_gap(table, literal_table(llama, word_tokenizer(), QUERIES[:3], suffix=" is")) < 5e-5
    np.testing.assert_allclose(table.query("layer == 0")[["tau", "displacement_cosine", "eta"]], 1)
    plain = llama_run.table[: len(table)]
    assert plain.query("layer == 0")["tau"].max() < 0.9
    assert largest_gap(table, plain, ["kappa_query"]) < 1e-6


@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_a_query_whose_suffix_merges_with_an_answer_is_counted_as_left_out(llama):
    queries = [Query("It is", "th", "99", id="merged"), Query("It is", "11", "99", id="kept")]
    run = measured(llama, queries, suffix="e")
    assert [each["id"] for each in run.info["left_out"]] == ["merged"]
    assert "suffix merges" in run.info["left_out"][0]["reason"]


def test_chat_forces_the_answer_as_the_start_of_the_reply(llama):
    def spelt_out(text):
        # The literal loop joins with a space, where the template has its last line break.
        return word_tokenizer()(text.replace("assistant:\n ", "assistant:\n"))

    rendered = [replace(query, prompt=f"user:\n{query.prompt}\nassistant:\n") for query in QUERIES]
    assert largest_gap(measured(llama, chat=True).table, literal_table(llama, spelt_out, rendered)) < 5e-5


@pytest.mark.filterwarnings("ignore:.*Prompts in several rows")
def test_single_token_keeps_the_figures_of_the_queries_that_it_keeps(llama):
    queries = [Query("It is", "the", "of", id="short"), Query("It is", "the", "911", id="long")]
    run = measured(llama, queries, single_token=True)
    assert run.info["left_out"] == [{"id": "long", "reason": "an answer has several tokens"}]
    assert largest_gap(run.table, measured(llama, queries[:1]).table) == 0


def test_a_query_with_no_fork_is_left_out_counted_and_named(llama):
    run = measured(llama, [*QUERIES, Query("Dial", "9", "99", id="nested")])
    assert (run.info["queries"]["given"], run.info["queries"]["measured"]) == (6, 5)
    assert "nested" not in set(run.table["query_id"])
    assert any(note.startswith("1 of 6 queries were left out: nested (no fork") for note in run.info["notes"])


def test_the_table_has_a_row_for_each_query_and_layer(llama_run):
    assert set(llama_run.table) == {"query_id", "layer", "category", "domain", "group", *COLUMNS}
    assert list(llama_run.table["layer"]) == [0, 1, 2, 3] * len(QUERIES)
    assert "".join(llama_run.queries["correct_tokens"].iloc[0]) == f"<s>{QUERIES[0].prompt} 911"


@pytest.fixture
def command(tmp_path):
    file = tmp_path / "queries.jsonl"
    file.write_text("\n".join(json.dumps(query.as_row()) for query in QUERIES))
    return lambda *options: main(["measure", f"--queries={file}", f"--out={tmp_path / 'new/run'}", *options])


def test_the_command_saves_what_the_function_returns(command, llama_folder, llama_run, tmp_path, capsys):
    assert command(f"--model={llama_folder}", "--device=cpu") == 0
    assert largest_gap(forcedprobe.load(tmp_path / "new/run").table, llama_run.table) < 1e-5
    printed = capsys.readouterr()
    assert "Measured 5 queries" in printed.out
    assert "on cpu in float32" in printed.out
    (note,) = printed.err.splitlines()
    assert note.startswith("Note: The run has no probes: probes need 5 groups")


def test_the_command_passes_its_options_on_and_prints_the_drift(command, tmp_path, capsys):
    flags = ["--chat", "--paper-literal", "--untrained"]
    assert command("--model=tiny-qwen2", "--suffix=.", "--dtype=bfloat16", "--batch-tokens=99", *flags) == 0
    expected = {"suffix": ".", "dtype": "bfloat16", "batch_tokens": 99}
    expected |= dict.fromkeys(["chat", "paper_literal", "untrained"], True)
    assert expected.items() <= forcedprobe.load(tmp_path / "new/run").info["settings"].items()
    assert "Warning: bfloat16 drifts from float32" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model=tiny-llama", "--model=tiny-qwen2"], "takes one --model"),
        (["--model=tiny"], "tiny stands for several models"),
        (["--model=./missing"], "no model folder ./missing"),
        (["--model=tiny-llama", "--max-memory=lots"], "a size such as 6GB"),
    ],
)
def test_the_command_fails_in_one_line_and_saves_nothing(command, options, message, tmp_path, capsys):
    assert command(*options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "new/run").exists()

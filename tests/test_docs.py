"""The manual is short, its links lead somewhere, and its examples run."""

import argparse
import json
import re
import shlex
import shutil
from importlib import import_module
from io import StringIO
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import forcedprobe
from forcedprobe.cli import COMMANDS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
MANUAL = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "queries/**/*.md", "reports/*.md", "tests/**/*.md")
    for page in ROOT.glob(pattern)
)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """The headings as GitHub spells them in an address."""
    tokens = parsed(page)
    headings = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    parts = (part for token in parsed(page) for part in token.children or ())
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        address = urlsplit(link)
        if address.scheme:
            continue
        target = page.parent / unquote(address.path) if address.path else page
        anchor = unquote(address.fragment)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def blocks(page, language):
    return [token.content for token in parsed(page) if token.type == "fence" and token.info == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_image_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `self-check`, in full\n\n"
        "[a](#the-self-check-in-full) [b](page.md#the-self-check-in-full)\n"
        "[c](https://example.org) `[d](code)`\n"
        "[e](gone.md) ![f](gone.png) [g](page.md#gone) [h](#lost)\n"
    )
    assert list(broken_links(page)) == ["gone.md", "gone.png", "page.md#gone", "#lost"]


def test_the_manual_has_at_most_21000_words():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= 21_000


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: forcedprobe\.(\w+)$", (DOCS / "reference/python.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(forcedprobe.__all__)


def test_the_citation_and_the_changelog_are_of_this_version():
    assert f"\nversion: {forcedprobe.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    newest = re.search(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
    assert forcedprobe.__version__.startswith(f"{newest}.")


def test_the_examples_use_only_public_names():
    code = "".join(block for page in MANUAL for block in blocks(page, "python"))
    assert set() < set(re.findall(r"forcedprobe\.(\w+)", code)) <= set(forcedprobe.__all__)


def shown_commands():
    scripts = (block for page in MANUAL for kind in ("sh", "bash", "console") for block in blocks(page, kind))
    lines = re.findall(r"^(?:\$ )?forcedprobe ([^>\n]+)", "".join(scripts).replace("\\\n", ""), re.M)
    return [line for line in lines if not line.startswith("test ")]  # whose arguments are pytest's


@pytest.mark.parametrize("line", shown_commands())
def test_a_command_takes_the_arguments_that_are_shown(line):
    name, *arguments = shlex.split(line, comments=True)
    assert name in COMMANDS
    parser = argparse.ArgumentParser(allow_abbrev=False)
    import_module(f"forcedprobe.cli.{name.replace('-', '_')}").add_arguments(parser)
    assert parser.parse_known_args(arguments)[1] == []


def test_every_page_with_python_has_a_test_that_runs_it():
    source = Path(__file__).read_text("utf-8")
    tested = {DOCS / page for page in re.findall(r'example\(\s*"([\w/]+\.md)"', source)}
    tested |= {TUTORIAL, DOCS / "extending.md"}  # the second in tests/suite/test_one_engine.py
    assert {page for page in MANUAL if blocks(page, "python")} == tested


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs a page's Python in an empty folder, with cheaper stand-ins for some of its text.

    The folder's few.jsonl has 12 everyday facts of each relation, with their negations.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("forcedprobe.detection.unfinished.cache_folder", lambda: tmp_path / "cache")
    few = [
        query for query in forcedprobe.load_queries("bundled:everyday") if re.search("-0[0-5]$", query.group)
    ]
    Path("few.jsonl").write_text("".join(json.dumps(query.as_row()) + "\n" for query in few))

    def run(page, stand_ins, **given):
        code = "\n".join(blocks(DOCS / page, "python"))
        for shown, cheaper in stand_ins.items():
            assert shown in code
            code = code.replace(shown, cheaper)
        names = {"forcedprobe": forcedprobe} | given
        exec(code, names)
        return names

    return run


TINY = {'"smollm2-135m"': '"tiny-llama", "few.jsonl"'}
FEW = {"bundled:everyday": "few.jsonl"}


def test_the_example_of_the_suite(example, capsys):
    example("reference/suite.md", {'"gpt2"': '"tiny-llama", "few.jsonl"'})
    assert "rotation" in capsys.readouterr().out


def test_the_example_of_a_comparison(example):
    names = example(
        "regression.md", {'"./base", "./tuned"': '"tiny-llama", "tiny-llama", queries="few.jsonl"'}
    )
    assert not names["comparison"].changed


def test_the_example_of_plots(example):
    medical = [query for query in forcedprobe.load_queries("bundled:default") if query.domain == "medical"]
    forcedprobe.measure("tiny-llama", medical).save("runs/distilgpt2")
    example("report.md", {})
    assert Path("kappa.pdf").stat().st_size


def test_the_example_of_a_scorecard(example):
    card = example("scorecard.md", TINY)["card"]
    assert card.table["score"].tolist() == ["knows", "notices", "truth", "uses"]


def test_the_example_of_locating_parts(example):
    found = example("parts.md", TINY | {'target="truth"': 'target="truth", pairs=6'})["found"]
    assert len(forcedprobe.Attribution.load("parts").parts) == len(found.parts) > 0


def test_the_example_of_steering(example):
    names = example("interventions.md", FEW | {"smollm2-135m": "tiny-llama", "15": "3"})
    moved = names["steered"].states[3] - names["run"].states[3]
    assert moved @ names["direction"] == pytest.approx(np.tile([0, 3], (len(moved), 1)), abs=1e-3)


def test_the_example_of_training(example):
    import transformers
    from families import family_model, word_tokenizer

    ids = word_tokenizer()("The capital of France is Rome").input_ids
    trainer = transformers.Trainer(
        family_model("llama", num_hidden_layers=2),
        transformers.TrainingArguments("out", use_cpu=True, report_to=[], max_steps=1, save_strategy="no"),
        train_dataset=[{"input_ids": ids, "labels": ids}],
        data_collator=transformers.default_data_collator,
        processing_class=word_tokenizer(),
    )
    callback = example("training.md", {}, trainer=trainer)["callback"]
    assert set(callback.history["step"]) == {0, 1}
    assert Path("report/index.html").exists()


def test_the_example_of_serving(example, tmp_path):
    import openai
    from chat_case import RIGHT_REPLY, familiar_question
    from servers import Mock, serving, tiny_arguments

    with (
        Mock(lambda exchange: exchange.say(RIGHT_REPLY)) as upstream,
        serving(*tiny_arguments(tmp_path / "out"), f"--upstream={upstream.url}") as server,
    ):
        address = {"http://127.0.0.1:8080": str(server.base_url)}
        messages = [{"role": "user", "content": familiar_question()}]
        names = example("serving.md", address, openai=openai, model="tiny", messages=messages)
    assert len(names["reply"].choices[0].forcedprobe["sentences"]) == 2


@pytest.mark.real
def test_the_example_of_a_probe(example):
    probe = example("probes.md", {'"smollm2-360m"': '"smollm2-135m", "few.jsonl"'})["probe"]
    assert probe.beats_chance


@pytest.mark.real
def test_the_example_of_a_detector(example):
    detector = example("detection.md", FEW)["detector"]
    chances = detector.check(["The capital of Norway is"] * 2, ["Oslo", "Bergen"])["p_right"]
    assert chances[0] > chances[1]


@pytest.mark.real
def test_the_example_of_replies(example):
    watch = example("replies.md", FEW)["watch"]
    assert len(watch.answers) == 1
    assert watch.sentences["p_right"].between(0, 1).any()


@pytest.mark.real
def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch, capsys):
    statements = Path(shutil.copy(ROOT / "docs" / "tutorial" / "statements.csv", tmp_path))
    monkeypatch.chdir(tmp_path)
    names = {}
    with pytest.warns(UserWarning, match=r"NEGATED \(80\)"):
        exec("\n".join(blocks(TUTORIAL, "python")), names)
    printed = " ".join(capsys.readouterr().out.split())

    [excerpt] = blocks(TUTORIAL, "csv")
    assert statements.read_text("utf-8").startswith(excerpt)
    answers = {query.prompt: (query.correct, query.incorrect) for query in names["queries"]}
    assert len(answers) == 160
    assert answers["The capital of France is"] == ("Paris", "Lisbon")
    assert answers["The capital of Portugal is"] == ("Lisbon", "Paris")

    rotation = names["verdicts"].table.set_index("claim").loc["rotation"]
    assert rotation.holds
    assert "untrained" in rotation.failed_controls
    assert "an untrained copy shows it too" in printed

    card, [table, scored] = names["card"], blocks(TUTORIAL, "text")
    quoted = pd.read_csv(StringIO(table), sep=r"\s+")
    pd.testing.assert_frame_equal(card.table, quoted, check_dtype=False, atol=0.01)
    assert [card[name].holds for name in ("knows", "notices", "truth", "uses")] == [True, True, False, None]
    assert "no judgement to explain" in card["uses"].reason

    description, scores = scored.splitlines()
    assert description == repr(card.probe())
    assert names["scores"] == pytest.approx(list(map(float, scores.strip("[]").split())), abs=0.02)

    gaps = names["gaps"]
    assert gaps.loc[:11, "no push"].abs().max() < 0.01 < gaps.loc[12:, "no push"].min()
    left = gaps.div(gaps["no push"], axis=0).loc[19:]
    assert left.loc[19, "probe's direction"] == pytest.approx(0, abs=0.01)
    assert left["probe's direction"].max() < 0.1
    assert left["random direction"].between(0.7, 1).all()
    assert (tmp_path / "steering.png").stat().st_size

"""What is printed, wherever it is sent."""

import io
import itertools
import os
import sys

import pytest

from forcedprobe import cli
from forcedprobe.cli import transfer
from forcedprobe.text import terminal
from forcedprobe.text.terminal import parameter_count


@pytest.fixture
def run_command(monkeypatch):
    def run_command(work):
        monkeypatch.setattr(transfer, "main", lambda _: work())
        return cli.main(["transfer", "a", "b"])

    return run_command


def test_a_reader_that_has_gone_ends_the_command_quietly_and_never_as_a_success(run_command, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    assert run_command(lambda: os.write(writer, b"row")) == 141
    os.close(writer)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("total", "on_terminal", "is_command", "shown"),
    [(100, True, False, True), (3, True, False, False), (100, False, False, False), (100, False, True, True)],
)
def test_only_long_work_on_a_terminal_or_in_a_command_has_a_bar(
    monkeypatch, total, on_terminal, is_command, shown
):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    monkeypatch.setattr(stream, "isatty", lambda: on_terminal)
    monkeypatch.setattr(terminal, "_logs_progress", is_command)
    clock = itertools.count(step=60)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with terminal.progress("work", total, "query") as bar:
        bar.update(2)
    assert bool(stream.getvalue()) == shown


def test_a_character_that_the_stream_lacks_is_spelt_out(run_command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert run_command(lambda: print("κ é", end="", flush=True) or 0) == 0
    assert written.getvalue() == b"\\u03ba \xe9"


def test_ctrl_c_is_one_line(run_command, capsys):
    def interrupted():
        raise KeyboardInterrupt

    assert run_command(interrupted) == 130
    assert capsys.readouterr().err == "forcedprobe: stopped.\n"


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (950, "950"),
        (163_464, "163k"),
        (999_500, "1M"),
        (81_912_576, "81.9M"),
        (999_885_952, "1B"),
        (1_711_376_384, "1.71B"),
        (1_026_000_000_000, "1.03T"),
    ],
)
def test_a_count_of_parameters_has_no_exponent(count, text):
    assert parameter_count(count) == text

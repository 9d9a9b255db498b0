"""A command's work and exit status do not depend on what its output is sent to."""

import io
import os
import subprocess
import sys

import pytest

from forcedprobe import cli
from forcedprobe.cli import transfer
from forcedprobe.text.terminal import parameter_count


@pytest.fixture
def run_command(monkeypatch):
    def run_command(work):
        monkeypatch.setattr(transfer, "main", lambda _: work())
        return cli.main(["transfer", "a", "b"])

    return run_command


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_the_work_goes_on_after_the_reader_has_gone(run_command, monkeypatch, name):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream:
        monkeypatch.setattr(sys, name, stream)
        assert run_command(lambda: print("row\n" * 10**5, file=stream, flush=True) or 7) == 7


def test_a_character_that_the_stream_lacks_is_spelt_out(run_command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert run_command(lambda: print("κ é", end="", flush=True) or 0) == 0
    assert written.getvalue() == b"\\u03ba \xe9"


def test_ctrl_c_is_one_line(run_command, capsys):
    def interrupted():
        raise KeyboardInterrupt

    assert run_command(interrupted) == 130
    assert capsys.readouterr().err == "forcedprobe: stopped.\n"


@pytest.mark.slow
def test_a_failing_pytest_keeps_its_status_behind_a_closed_pipe(tmp_path):
    conftest = "from forcedprobe.text.terminal import guard_streams\nguard_streams()"
    (tmp_path / "conftest.py").write_text(conftest)
    (tmp_path / "test_it.py").write_text("def test_fails(): assert 0\ndef test_last(): open('done', 'w')")
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ended = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, env=environment, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (ended.returncode, ended.stderr, (tmp_path / "done").exists()) == (1, b"", True)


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

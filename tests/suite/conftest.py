import json
from functools import cache
from importlib import import_module

import pytest
from planted import Effects, planted_run

from forcedprobe.cli import main
from forcedprobe.cli.test import suite_arguments
from forcedprobe.report.publishing import publish


@pytest.fixture
def no_page(monkeypatch):
    """The suite writes verdicts.json alone, since drawing the figures takes seconds."""

    def write_verdicts(verdicts, folder, warnings):
        return publish({"verdicts.json": verdicts.to_json(folder)}, folder)

    with monkeypatch.context() as patch:
        patch.setattr("forcedprobe.report.report.write_report", write_verdicts)
        yield patch


@pytest.fixture
def suite(pytester, monkeypatch, no_page):
    """Runs the installed suite in this process, from an empty folder, with no report page."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "120")
    # pytester would otherwise unload whatever a run imports, and torch cannot be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)
    import_module("forcedprobe.fixtures.plugin")

    def run(*arguments):
        quiet = ["-p", "no:cacheprovider", "--assert=plain"]
        return pytester.runpytest_inprocess(*suite_arguments([*quiet, *map(str, arguments)]))

    return run


@pytest.fixture
def compare(capsys, monkeypatch):
    """Runs `forcedprobe compare`, and gives its exit status and output."""
    monkeypatch.setenv("COLUMNS", "160")

    def run(*arguments):
        capsys.readouterr()
        status = main(["compare", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def verdicts(pytester):
    def read(folder="forcedprobe-reports"):
        entries = json.loads((pytester.path / folder / "verdicts.json").read_text("utf-8"))
        return {(entry["claim"], entry["category"]): entry for entry in entries}

    return read


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a small planted run."""

    @cache
    def save(name="planted", parameters=7e9, revision="first", layers=4, family="llama", **effects):
        pairs = {"DC": 15, "CTRL": 6, "NEU": 6}
        model = {"name": name, "parameters": parameters, "revision": revision, "family": family}
        run = planted_run(Effects(**{"noise": 0.1} | effects), pairs=pairs, layers=layers, **model)
        return run.save(tmp_path_factory.mktemp("planted") / "run")

    return save

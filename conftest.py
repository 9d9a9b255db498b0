"""In a checkout, a bare `pytest` tests the library, and one with the suite's options tests models."""

import gc
import os

import pytest

pytest_plugins = ["forcedprobe.fixtures.plugin"]

_MOST_WORKERS = 4  # each imports torch


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if config.args_source is not config.ArgsSource.TESTPATHS:
        return
    options = config.option
    if options.model or options.run or _names_a_suite_option(config):
        config.args = ["benchmark"]
    elif not options.keyword:
        # tests/suite/test_tiny_models.py runs benchmark/ on the tiny models, as one test.
        config.args = ["tests"]
        is_partial = options.markexpr or options.collectonly or options.usepdb or options.capture == "no"
        may_use_workers = getattr(options, "numprocesses", 0) is None and not hasattr(config, "workerinput")
        if may_use_workers and not is_partial:
            _use_every_core(options)


def pytest_collection_finish():
    # Or every garbage collection walks through all that torch and transformers have imported.
    gc.freeze()


def _names_a_suite_option(config):
    names = {name for option in config._parser.getgroup("forcedprobe").options for name in option.names()}
    given = {str(argument).partition("=")[0] for argument in config.invocation_params.args}
    return bool(given & names - {"--require-baseline", "--report-dir"})


def _use_every_core(options):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores > 1:
        options.numprocesses, options.dist = min(cores, _MOST_WORKERS), "loadfile"
        os.environ.setdefault("OMP_NUM_THREADS", "1")

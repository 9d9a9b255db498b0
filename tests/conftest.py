import gc
from pathlib import Path

import pytest

OPT_IN_MARKS = ("real", "large", "browser", "latex", "cluster", "package", "simulation", "slow", "upstream")


def pytest_addoption(parser):
    parser.addoption("--shared-data", help="the folder of other people's data sets and tokenizers")


def pytest_collection_modifyitems(config, items):
    """Keep bare `pytest` offline and quick: these marks run only when -m names them."""
    unnamed = [mark for mark in OPT_IN_MARKS if mark not in config.option.markexpr]
    left_out = [item for item in items if any(item.get_closest_marker(mark) for mark in unnamed)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_runtest_teardown():
    """Freeing a model collects garbage, and walking all that torch has imported would take most of a test."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data(request):
    folder = request.config.getoption("--shared-data")
    if not folder:
        pytest.skip("needs --shared-data=DIR")
    return Path(folder).resolve()

import pytest
from servers import tiny_arguments


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_arguments(tmp_path_factory.mktemp("detector"))


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("forcedprobe.detection.unfinished.cache_folder", lambda: tmp_path / "cache")

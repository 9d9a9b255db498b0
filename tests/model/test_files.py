"""Finding a checkpoint's files when the Hub is down, and leaving no weights behind."""

import signal
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from families import QUERIES, measured
from huggingface_hub import constants, errors

from forcedprobe import ForcedProbeError
from forcedprobe.model.lookup import Location

ON_THE_HUB = Location("lab/model", "lab/model", "0" * 40, "0" * 40)


@pytest.fixture
def hub(monkeypatch):
    """Give it the repository's files, those that get no answer, and those in the cache."""
    from forcedprobe.model import pretrained

    def serve(files, unanswered=(), cached=()):
        asked = []

        def download(_, name, revision):
            asked.append(name)
            if name in unanswered:
                raise errors.LocalEntryNotFoundError("503 Service Unavailable")
            if name not in files:
                raise errors.EntryNotFoundError("404")
            return name

        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(
            huggingface_hub,
            "try_to_load_from_cache",
            lambda _, name, revision: name if name in cached else None,
        )
        return pretrained.weight_files, asked

    return serve


def test_an_outage_is_not_taken_for_a_missing_file(hub):
    weight_files, asked = hub(["model.safetensors", "pytorch_model.bin"], unanswered=["model.safetensors"])
    with pytest.raises(ForcedProbeError, match=r"Could not fetch lab/model \(503"):
        weight_files(ON_THE_HUB)
    assert asked == ["model.safetensors"]


@pytest.mark.parametrize("down", [{}, {"unanswered": ["model.safetensors"], "cached": ["pytorch_model.bin"]}])
def test_the_older_format_serves_if_it_is_the_only_one_or_is_at_hand(hub, down):
    weight_files, _ = hub(["pytorch_model.bin"], **down)
    assert weight_files(ON_THE_HUB) == ["pytorch_model.bin"]


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    return tmp_path / "forcedprobe"


def test_no_copy_of_the_untrained_weights_stays_on_disk(llama_folder, cache):
    measured(llama_folder, QUERIES[:1], untrained=True)
    assert not list(cache.iterdir())


@pytest.mark.parametrize("options", [{}, {"untrained": True}, {"max_memory": "1KB"}])
def test_a_cache_that_cannot_be_written_is_no_obstacle(llama_folder, cache, options):
    cache.touch()  # a file in its place, since permissions do not bind root
    assert len(measured(llama_folder, QUERIES[:1], **options).queries) == 1


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_weights_of_a_process_that_was_ended_go_and_those_of_a_live_one_stay(cache, monkeypatch, ending):
    from forcedprobe.model.placement import scratch_folder

    monkeypatch.setenv("HF_ASSETS_CACHE", str(cache.parent))
    program = (
        "from forcedprobe.model.placement import scratch_folder\n"
        "with scratch_folder() as folder:\n    print(folder, flush=True)\n    input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        folder = Path(other.stdout.readline().strip())
        with scratch_folder():
            assert folder.is_dir()
        other.send_signal(ending)
        assert other.wait() == -ending
    assert folder.exists()
    with scratch_folder():
        pass
    assert not list(cache.iterdir())

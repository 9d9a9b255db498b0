"""Peak memory beside the checkpoint's stored size: by default, and streamed with --max-memory."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from watched_run import stored_bytes, watch

from forcedprobe.model.lookup import find_file, find_model
from forcedprobe.model.pretrained import build_skeleton
from forcedprobe.model.random_weights import write_untrained
from forcedprobe.settings import Settings

MOST_BYTES = 6 * 10**9


@pytest.fixture(scope="module")
def mistral_shape(shared_data, pytestconfig, tmp_path_factory):
    """Makes a checkpoint of Mistral 7B's width and tokenizer, with random bfloat16 weights."""
    kept = pytestconfig.option.checkpoints
    home = kept or tmp_path_factory.mktemp("checkpoints")

    def make(layers):
        folder = home / f"mistral-{layers}-layers"
        if not (folder / transformers.utils.SAFE_WEIGHTS_INDEX_NAME).exists():  # which is written last
            file = shared_data / "configs" / "Mistral-7B-v0.3.json"
            config = transformers.AutoConfig.from_pretrained(file, num_hidden_layers=layers)
            tokenizer = transformers.AutoTokenizer.from_pretrained(shared_data / "tokenizers" / "mistral-v3")
            tokenizer.save_pretrained(folder)
            write_untrained(build_skeleton(config, Settings()), folder, torch.bfloat16)
        return folder

    yield make
    if not kept:
        shutil.rmtree(home)


@pytest.fixture
def weighed(show, tmp_path):
    def run(label, model, stored, **options):
        watched = watch(tmp_path / "run", model, **options)
        sizes = {
            "stored": stored,
            "own": watched.own_bytes,
            "resident": watched.resident_bytes,
            "streamed": watched.streamed_bytes,
        }
        cells = {f"{name} GB": size / 1e9 for name, size in sizes.items()}
        show("peak memory", label, cells | {"seconds": watched.seconds})
        assert watched.run.info["self_check"]["method"] == "packed"
        return watched

    return run


def test_libraries_alone(weighed):
    weighed("tiny-llama: the libraries alone", "tiny-llama", 0)


def test_default_on_a_real_model(weighed):
    weights = find_file(find_model("smollm2-360m"), transformers.utils.SAFE_WEIGHTS_NAME)
    weighed("smollm2-360m", "smollm2-360m", stored_bytes(Path(weights).parent))


def test_default_on_a_wide_model(weighed, mistral_shape):
    folder = mistral_shape(4)
    watched = weighed("Mistral 7B's width, 4 layers", folder, stored_bytes(folder))
    assert not watched.run.info["streamed"]


def test_streaming(weighed, mistral_shape, pytestconfig, tmp_path):
    layers = pytestconfig.option.mistral_layers
    folder = mistral_shape(layers)
    limit = min(MOST_BYTES, stored_bytes(folder))  # so that a shallow model streams too
    label = f"Mistral 7B's width, {layers} layers, --max-memory={limit / 1e9:.2g}GB"
    watched = weighed(label, folder, stored_bytes(folder), max_memory=limit)
    assert watched.own_bytes < MOST_BYTES
    # Once each for the check of its behaviour, the queries and the self-check.
    assert 0 < watched.streamed_bytes <= 3 * stored_bytes(folder)
    assert np.isfinite(watched.run.table["tau"]).all()

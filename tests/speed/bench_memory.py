"""Peak memory beside the checkpoint's stored size, and a model of Mistral 7B's size streamed from disk."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from watched_run import stored_bytes, watch

from forcedprobe.cli.gpu_check import mistral_7b
from forcedprobe.model.arithmetic import fast_products
from forcedprobe.model.lookup import find_file, find_model
from forcedprobe.model.pretrained import build_skeleton
from forcedprobe.model.random_weights import tiny_tokenizer, write_untrained
from forcedprobe.settings import Settings

MOST_BYTES = 6 * 10**9
MISTRAL_QUERIES = 24  # the 300 take twelve times the products, and no more reading


@pytest.fixture(scope="module")
def mistral(pytestconfig, tmp_path_factory):
    """Mistral 7B's shape in bfloat16. Each block's file repeats one random block, which is quick."""
    layers, kept = pytestconfig.option.mistral_layers, pytestconfig.option.checkpoints
    folder = (kept or tmp_path_factory.mktemp("checkpoints")) / f"mistral-{layers}-layers"
    if not (folder / "tokenizer.json").exists():  # which is written last
        write_untrained(build_skeleton(mistral_7b(1), Settings()), folder, torch.bfloat16)
        index = json.loads((folder / transformers.utils.SAFE_WEIGHTS_INDEX_NAME).read_bytes())
        block = load_file(folder / index["weight_map"]["model.layers.0.mlp.up_proj.weight"])
        for layer in range(1, layers):
            copy = {name.replace(".0.", f".{layer}."): weight for name, weight in block.items()}
            save_file(copy, folder / f"block-{layer}.safetensors", metadata={"format": "pt"})
            index["weight_map"] |= dict.fromkeys(copy, f"block-{layer}.safetensors")
        (folder / transformers.utils.SAFE_WEIGHTS_INDEX_NAME).write_text(json.dumps(index))
        mistral_7b(layers).save_pretrained(folder)
        tiny_tokenizer("tiny-mistral").save_pretrained(folder)
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def few_queries(speed_queries, tmp_path_factory):
    file = tmp_path_factory.mktemp("queries") / "few.jsonl"
    groups = sorted({query.group for query in speed_queries})
    chosen = groups[:: max(1, 2 * len(groups) // MISTRAL_QUERIES)][: MISTRAL_QUERIES // 2]
    rows = [json.dumps(query.as_row()) for query in speed_queries if query.group in chosen]
    file.write_text("\n".join(rows), "utf-8")
    return file


@pytest.fixture
def weighed(timed, show, tmp_path):
    def run(group, name, model, stored, **options):
        watched = timed(
            lambda: watch(tmp_path / "run", model, **options), group, name, against=["bare products"]
        )
        sizes = {
            "stored": stored,
            "own": watched.own_bytes,
            "resident": watched.resident_bytes,
            "streamed": watched.streamed_bytes,
        }
        cells = {f"{kind} GB": size / 1e9 for kind, size in sizes.items()}
        show(group, name, cells | {"capture, wall s": watched.run.info["timings"]["capture"]})
        assert watched.run.info["self_check"]["method"] == "packed"
        return watched

    return run


def test_libraries_alone(weighed):
    weighed("peak memory", "tiny-llama: the libraries alone", "tiny-llama", 0)


def test_default_on_a_real_model(weighed):
    weights = find_file(find_model("smollm2-360m"), transformers.utils.SAFE_WEIGHTS_NAME)
    weighed("peak memory", "smollm2-360m", "smollm2-360m", stored_bytes(Path(weights).parent))


@pytest.fixture
def title(pytestconfig, few_queries):
    queries = len(few_queries.read_text("utf-8").splitlines())
    return f"Mistral 7B's shape, {pytestconfig.option.mistral_layers} layers, {queries} queries"


def test_mistrals_bare_products(timed, title, few_queries, pytestconfig):
    """The floor: each distinct prefix through each matrix, with a float32 block that is in memory already."""
    tokenizer = tiny_tokenizer("tiny-mistral")
    rows = [json.loads(line) for line in few_queries.read_text("utf-8").splitlines()]
    texts = [
        tokenizer(f"{row['prompt']} {row[side]}").input_ids
        for row in rows
        for side in ("correct", "incorrect")
    ]
    tokens = len({tuple(ids[:end]) for ids in texts for end in range(1, len(ids) + 1)})
    block = build_skeleton(mistral_7b(1), Settings()).model.layers[0]
    weights = [torch.rand(weight.shape) for weight in block.parameters() if weight.ndim == 2]
    products = [(torch.rand(tokens, weight.shape[1]), weight) for weight in weights]

    def multiply(blocks=pytestconfig.option.mistral_layers):
        with fast_products(torch.device("cpu")):
            for inputs, weight in products * blocks:
                torch.nn.functional.linear(inputs, weight)

    timed(multiply, title, "bare products", setup=lambda: multiply(1))


def test_mistral_streamed(weighed, title, mistral, few_queries):
    """The time is of a whole process: starting, hashing the folder, loading, both checks and the queries."""
    stored = stored_bytes(mistral)
    limit = min(MOST_BYTES, stored)  # so that a shallow model streams too
    name = f"--max-memory={limit / 1e9:.2g}GB"
    watched = weighed(title, name, mistral, stored, max_memory=limit, queries=few_queries)
    assert watched.own_bytes < MOST_BYTES
    # Once each for the check of its behaviour, the queries and the self-check.
    assert 0 < watched.streamed_bytes <= 3 * stored
    assert np.isfinite(watched.run.table["tau"]).all()

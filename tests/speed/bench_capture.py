"""Capture and metrics in float32, beside other tools and the bare matrix products."""

from functools import partial

import numpy as np
import pytest
import three_passes
import torch

from forcedprobe.data.tokens import encode_all
from forcedprobe.measuring.measurements import Measurer
from forcedprobe.model.arithmetic import fast_products
from forcedprobe.model.checkpoint import open_checkpoint
from forcedprobe.model.edits import Editor
from forcedprobe.model.model import Model, load_model
from forcedprobe.settings import Settings

SETTINGS = Settings(device="cpu")
BATCH_TOKENS = 1024
WARM_UP_QUERIES = 2


@pytest.fixture(scope="module")
def loaded(speed_model):
    with load_model(open_checkpoint(speed_model, SETTINGS)) as model:
        yield model


def ours(loaded, encodings):
    model = Model(loaded.network, loaded.checkpoint)  # a new one, which must check its lens again
    measurer = Measurer(model, Editor(None, model), encodings, [one.query.id for one in encodings])
    model.run(measurer)
    assert model.check.method == "packed"
    return measurer.measured


def bare_products(model, encodings):
    """The floor: each distinct prefix through each weight matrix of the blocks, and nothing else."""
    weights = [weight for weight in model.model.layers.parameters() if weight.ndim == 2]
    sequences = [ids for encoding in encodings for ids in (encoding.correct, encoding.incorrect)]
    tokens = len({ids[:end] for ids in sequences for end in range(1, len(ids) + 1)})
    inputs = {width: torch.randn(BATCH_TOKENS, width) for width in {weight.shape[1] for weight in weights}}
    with fast_products(torch.device("cpu")):
        for start in range(0, tokens, BATCH_TOKENS):
            for weight in weights:
                torch.nn.functional.linear(inputs[weight.shape[1]][: tokens - start], weight)


@pytest.fixture(scope="module")
def encodings(loaded, speed_queries):
    return encode_all(speed_queries, loaded.tokenizer, SETTINGS, None)[0]


@pytest.fixture
def race(timed, encodings):
    def run(name, method):
        method(encodings[:WARM_UP_QUERIES])
        group = f"capture of {len(encodings)} queries"
        return timed(partial(method, encodings), group, name, against=["forcedprobe", "bare products"])

    return run


@pytest.fixture(scope="module")
def our_figures(loaded, encodings):
    return ours(loaded, encodings)


def test_bare_products(race, wide_model):
    race("bare products", partial(bare_products, wide_model))


def test_forcedprobe(race, loaded):
    assert np.isfinite(race("forcedprobe", partial(ours, loaded))["tau"]).all()


@pytest.mark.parametrize("peer", ["nnsight", "TransformerLens", "the paper's loop"])
def test_peer(race, loaded, wide_model, our_figures, peer):
    if peer == "nnsight":
        tool = three_passes.nnsight_tool(wide_model)
    elif peer == "TransformerLens":
        tool = three_passes.transformer_lens_tool(loaded.checkpoint.location.pretrained)
    else:
        tool = three_passes.transformers_tool(wide_model)
    batch_tokens = 1 if peer == "the paper's loop" else BATCH_TOKENS
    theirs = race(
        peer, partial(three_passes.measure_in_three_passes, tool, wide_model, batch_tokens=batch_tokens)
    )
    for column, values in theirs.items():
        np.testing.assert_allclose(our_figures[column], values, 1e-3, 1e-3, err_msg=column)

"""`locate` beside plain passes, beside the same work in nnsight, and beside patching every head in turn.

nnsight gets every plain saving: batches with no padding, no logits, and no block past the one that is read.
"""

from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import nnsight
import numpy as np
import pytest
import torch

import forcedprobe
from forcedprobe.attribution.search import Search, rank
from forcedprobe.attribution.signals import TruthDirection, split_pairs
from forcedprobe.model.checkpoint import open_checkpoint
from forcedprobe.model.edits import Editor
from forcedprobe.model.model import load_model
from forcedprobe.scorecard.pairs import TRUTH
from forcedprobe.settings import Settings

BATCH_TOKENS = 1024
SAMPLED_HEADS = 2  # every patch costs nnsight the same, so a few are timed


def batches(pairs):
    """The numbers and ids of statements of one length. The last two tokens are the answer's and the stop."""
    by_length = defaultdict(list)
    for number, statement in enumerate(pairs.statements):
        assert statement.patched == (len(statement.ids) - 2, len(statement.ids) - 1)
        by_length[len(statement.ids)].append(number)
    for length, numbers in by_length.items():
        for start in range(0, len(numbers), BATCH_TOKENS // length):
            rows = numbers[start : start + BATCH_TOKENS // length]
            yield rows, torch.tensor([pairs.statements[row].ids for row in rows])


class WithNnsight:
    def __init__(self, model):
        self.traced, self.config = nnsight.NNsight(model.model), model.config

    def trace(self, ids, layer, change=None):
        """The states from layer 0, and the outputs of each block's heads and then of its MLP."""
        traced, states, outputs = self.traced, [], []
        with traced.trace(input_ids=ids, use_cache=False) as tracer:
            states.append(traced.embed_tokens.output.requires_grad_(torch.is_grad_enabled()))
            for index in range(layer):
                block = traced.layers[index]
                outputs.append(block.self_attn.o_proj.input)
                if change:
                    change(index + 1, outputs[-1])
                outputs.append(block.mlp.output)
                states.append(block.output)
            tracer.stop()
        return states, outputs

    @torch.no_grad()
    def read(self, pairs, layer):
        """States (statements, layer + 1, d), and outputs (statements, 2 layer, 2, d)."""
        found = {}
        for rows, ids in batches(pairs):
            states, outputs = self.trace(ids, layer)
            found |= zip(rows, zip(ends(states)[:, :, -1], ends(outputs), strict=True), strict=True)
        return map(np.array, zip(*(found[row] for row in sorted(found)), strict=True))

    def rank(self, pairs):
        """The readout, and each head's estimate (layers, heads)."""
        states, outputs = self.read(pairs, self.config.num_hidden_layers)
        readout = TruthDirection(pairs, states, None)
        layer, direction = readout.layer, torch.tensor(readout.slopes(pairs, states[:, 0])[0]).float()
        changes = (outputs - TRUTH.donated(outputs))[:, : 2 * layer]
        for rows, ids in batches(pairs):
            traced_states, traced_outputs = self.trace(ids, layer)
            changes[rows] *= ends(
                torch.autograd.grad((traced_states[-1][:, -1] @ direction).sum(), traced_outputs)
            )
        lost = TRUTH.of(changes).sum(axis=(0, 2))[0::2].reshape(layer, self.config.num_attention_heads, -1)
        return readout, lost.sum(axis=-1) / (2 * TRUTH.of(readout.values(pairs, states[:, layer])).sum())

    @torch.no_grad()
    def share(self, pairs, readout, states, outputs, layer, head):
        donated, after = TRUTH.donated(outputs[:, 2 * layer - 2]), np.empty_like(states[:, 0])
        columns = slice(head * self.config.head_dim, (head + 1) * self.config.head_dim)
        for rows, ids in batches(pairs):

            def change(here, heads, rows=rows):
                if here == layer:
                    heads[:, -2:, columns] = torch.from_numpy(donated[rows][..., columns])

            after[rows] = self.trace(ids, readout.layer, change)[0][-1][:, -1]
        size, patched = (TRUTH.of(readout.values(pairs, last)).sum() for last in (states[:, -1], after))
        return (size - patched) / (2 * size)


def ends(tensors):
    return torch.stack([tensor[:, -2:] for tensor in tensors], dim=1).numpy()


def distinct_patches(found):
    """The best and the random heads are one patch once they are all the heads, and so are the MLPs."""
    tables = [found.patches, found.mlps]
    alone = found.parts["share"].count() - found.parts.dropna(subset="share")["part"].nunique()
    return sum(len(table) - 1 for table in tables) + alone


@pytest.fixture(scope="module")
def case(speed_model, wide_model):
    checkpoint, theirs = open_checkpoint(speed_model, Settings(device="cpu")), WithNnsight(wide_model)
    ranking, held_out = split_pairs(forcedprobe.load_queries("bundled:everyday"), checkpoint, "truth", 60)
    theirs.trace(torch.tensor([[1, 2]]), 1)
    return SimpleNamespace(checkpoint=checkpoint, theirs=theirs, ranking=ranking, held_out=held_out)


@pytest.fixture(scope="module")
def found(speed_model):
    return forcedprobe.locate(speed_model, device="cpu", controls=False)


@pytest.fixture
def race(timed, speed_model):
    return partial(timed, group=f"locating the truth in {speed_model}", against=["a plain pass", "locate"])


def test_a_plain_pass(race, case, wide_model):
    race(
        lambda: [wide_model.model(ids, use_cache=False) for _, ids in batches(case.ranking)],
        name="a plain pass",
    )


def test_our_ranking(race, case):
    with load_model(case.checkpoint) as model:
        race(lambda: rank(model, Editor(None, model), case.ranking, Search()), name="our ranking")


def test_locate(race, speed_model, found):
    again = race(lambda: forcedprobe.locate(speed_model, device="cpu", controls=False), name="locate")
    assert again.layer == found.layer


def test_nnsights_ranking(race, case, found):
    readout, estimates = race(lambda: case.theirs.rank(case.ranking), name="nnsight's ranking")
    heads = found.parts.query("part == 'head' and layer <= @found.layer")
    assert readout.layer == found.layer
    np.testing.assert_allclose(
        heads["estimate"], estimates[heads["layer"] - 1, list(heads["head"])], atol=1e-3
    )


@pytest.mark.parametrize("which", ["the same patches", "every head in turn"])
def test_nnsights_patches(race, case, found, which):
    heads = found.parts.query("part == 'head' and layer <= @found.layer")
    sample, (readout, _) = heads.dropna(subset="share")[:SAMPLED_HEADS], case.theirs.rank(case.ranking)
    share = partial(case.theirs.share, case.held_out, readout, *case.theirs.read(case.held_out, found.layer))
    patches = distinct_patches(found) if which == "the same patches" else len(heads)
    shares = race(
        lambda: [share(row.layer, row.head) for row in sample.itertuples()],
        name=f"{which} in nnsight: {patches}, from {len(sample)}",
        scale=(patches + 1) / len(sample),  # one more pass reads the donors
    )
    np.testing.assert_allclose(shares, sample["share"], atol=1e-3)

"""An Edit of a head or an MLP does what a plain hook on that module does, in every family."""

import re

import numpy as np
import pytest
from families import FAMILIES, LAYERS, QUERIES, family_model, measured, word_tokenizer

from forcedprobe import Edit, ForcedProbeError

# By name, so that the product's search by structure is not trusted.
PROJECTION = r"(attn|attention)\.(o_proj|out_proj|c_proj|dense)"
MLP = {"opt": "fc2", "bloom": r"mlp\.dense_4h_to_h", "mpt": r"ffn\.down_proj", "lfm2": "feed_forward"}
LAYER, HEAD, HEAD_SIZE = 2, 1, 8


def change(state, *_):
    return 0.5 - 2 * state.flip(-1)


def with_a_plain_hook(model, family, part, text):
    """The last token's state after the last block."""
    import torch

    def named(pattern):
        modules = model.named_modules()
        (found,) = (module for name, module in modules if re.search(pattern, name) and "vision" not in name)
        return found

    def at_the_last_token(values, columns):
        flat = values.clone().reshape(-1, values.shape[-1])
        flat[-1, columns] = change(flat[-1, columns])
        return flat.reshape(values.shape)

    def before(_, given):
        return at_the_last_token(given[0], slice(HEAD * HEAD_SIZE, (HEAD + 1) * HEAD_SIZE))

    def after(_, __, output):
        if isinstance(output, tuple):
            return at_the_last_token(output[0], slice(None)), *output[1:]
        return at_the_last_token(output, slice(None))

    if part == "head":
        hook = named(rf"\.{LAYER - 1}\..*{PROJECTION}$").register_forward_pre_hook(before)
    else:
        hook = named(rf"\.{LAYER - 1}\.{MLP.get(family.split('-')[0], 'mlp')}$").register_forward_hook(after)
    kept, last = [], named(rf"(layers|\.h|blocks)\.{LAYERS - 1}$")
    with hook, last.register_forward_hook(lambda _, __, output: kept.append(output)), torch.no_grad():
        model(torch.tensor([word_tokenizer()(text).input_ids]), use_cache=False)
    return (kept[0][0] if isinstance(kept[0], tuple) else kept[0])[0, -1].numpy()


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mamba"])
def test_an_edit_of_a_part_agrees_with_a_plain_hook(family):
    model, queries = family_model(family), QUERIES[1:3]
    texts = [f"{query.prompt} {answer}" for query in queries for answer in (query.correct, query.incorrect)]
    found = {}
    for part, head in (("head", HEAD), ("mlp", None)):
        run = measured(model, queries, edit=Edit(change, layers=[LAYER], part=part, head=head))
        found[part] = run.states[-1].reshape(len(texts), -1)
        expected = [with_a_plain_hook(model, family, part, text) for text in texts]
        np.testing.assert_allclose(found[part], expected, atol=2e-4)
    assert np.abs(found["head"] - found["mlp"]).max() > 0.05


def test_the_head_size_need_not_be_the_width_over_the_heads():
    shapes = set()
    edit = Edit(lambda state, *_: shapes.add(state.shape) or state, layers=[1], part="head", head=3)
    measured(family_model("llama", head_dim=6), QUERIES[:1], edit=edit)
    assert shapes == {(1, 6)}


def test_each_part_gives_the_edit_another_name():
    places = [{}, {"part": "mlp"}, {"part": "head", "head": 0}, {"part": "head", "head": 1}]
    assert len({Edit(change, layers=[1], **place).describe() for place in places}) == len(places)


@pytest.mark.parametrize(
    ("family", "place", "message"),
    [
        ("llama", {"part": "norm"}, "one of state, mlp, head"),
        ("llama", {"part": "head"}, "needs head="),
        ("llama", {"part": "head", "head": -1}, "counted from 0"),
        ("llama", {"part": "mlp", "head": 1}, "No other part takes one"),
        ("llama", {"part": "head", "head": 4}, "heads of layer 1 are 0 to 3"),
        ("lfm2", {"part": "head", "head": 0}, "Layer 1 has no head .*ShortConv"),
        ("mamba", {"part": "mlp"}, "Layer 1 has no mlp .*MambaMixer"),
    ],
)
def test_a_part_that_is_not_there_is_refused_with_the_cause(family, place, message):
    with pytest.raises(ForcedProbeError, match=message):
        measured(family_model(family), QUERIES[:1], edit=Edit(change, layers=[1], **place))


@pytest.mark.parametrize("place", [{"part": "head", "head": 0}, {"part": "mlp"}])
def test_a_last_layer_that_is_never_called_is_not_replaced_by_an_earlier_one(place):
    model = family_model("bloom", pretraining_tp=2, slow_but_exact=True)
    with pytest.raises(ForcedProbeError, match="Layer 1 has no"):
        measured(model, QUERIES[:1], edit=Edit(change, layers=[1], **place))

"""Resumed passes and their gradients give what whole passes give, in every family."""

import numpy as np
import pytest
from families import FAMILIES, LAYERS, WIDTH, family_model, opened

SEQUENCES = [
    (5, 6, 7, *ids)
    for ids in ((8, 9, 10, 11, 12, 13, 14), (8, 9, 10, 15, 12, 13, 14), (20, 21, 12, 13), (8, 9, 30))
]
DIRECTIONS = np.random.default_rng(0).standard_normal((len(SEQUENCES), WIDTH)).astype(np.float32)


def whole_passes(model, site, edits=((),) * 4):
    from forcedprobe.model.sites import Request, joined

    pairs = zip(SEQUENCES, edits, strict=True)
    return joined(model.read([Request(str(ids), ids, [site], patches) for ids, patches in pairs]))[0]


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.method == "packed"])
def test_a_resumed_pass_equals_a_whole_one(name):
    from forcedprobe.model.prefix_cache import PrefixCache
    from forcedprobe.model.sites import Patch, Request, Site

    starts, everyone = [len(ids) - 3 for ids in SEQUENCES], range(len(SEQUENCES))
    with opened(family_model(name)) as model:
        cache = PrefixCache(model, [Request(str(ids), ids) for ids in SEQUENCES], starts, resume_at=[1, 2])
        clean = cache.read(everyone, [Site([-3, -1])])[0]
        np.testing.assert_allclose(clean, whole_passes(model, Site([-3, -1])), atol=2e-4)
        for part, band in (("state", [1]), ("state", [2, 3]), ("head", [2]), ("mlp", [3])):
            edits = [[Patch(lambda values, _: -values, [at, at + 1, at + 2], band, part)] for at in starts]
            sites = [Site(layers=[LAYERS])]
            changed = cache.read(everyone, sites, edits)[0]
            np.testing.assert_allclose(changed, whole_passes(model, *sites, edits), atol=2e-4)
            assert np.abs(changed[:, 0] - clean[1::2, -1]).max() > 0.01
    assert cache.slow_because is None


def gradients_and_differences(model, part):
    """The target's slope along a random direction at the last two tokens: by the gradient, and by patches."""
    from forcedprobe.model.prefix_cache import PrefixCache
    from forcedprobe.model.sites import Patch, Request, Site

    layer = model.runner.layers_of(Site(part=part))[part == "state"]
    cache = PrefixCache(
        model, [Request(str(ids), ids) for ids in SEQUENCES], [len(ids) - 2 for ids in SEQUENCES]
    )
    (slopes,) = cache.gradients(range(len(SEQUENCES)), LAYERS, DIRECTIONS, [Site([-2, -1], [layer], part)])
    step = np.random.default_rng(1).standard_normal((2, slopes.shape[-1])).astype(np.float32)

    def target(dose):
        def push(values, _):
            return values + values.new_tensor(dose * step)

        edits = [[Patch(push, [len(ids) - 2, len(ids) - 1], [layer], part)] for ids in SEQUENCES]
        return (whole_passes(model, Site(layers=[LAYERS]), edits)[:, 0] * DIRECTIONS).sum(axis=1)

    expected = (target(1e-3) - target(-1e-3)) / 2e-3
    assert np.abs(expected).max() > 0.1
    return (slopes.reshape(len(SEQUENCES), *step.shape) * step).sum(axis=(1, 2)), expected


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_through_16_bit_weights_are_the_slopes_of_real_patches(name):
    import torch

    # A difference across a kink of ReLU is no slope.
    network = family_model(name, **{"activation_function": "gelu"} if name.startswith("opt") else {})
    for weight in network.parameters():
        weight.data = weight.data.to(torch.bfloat16)
    with opened(network) as model, torch.no_grad():
        for part in ("state",) if name == "mamba" else ("head", "mlp"):
            np.testing.assert_allclose(*gradients_and_differences(model, part), rtol=0.03, atol=0.03)
    assert all(weight.grad is None and weight.dtype == torch.bfloat16 for weight in network.parameters())


def test_a_streamed_model_gives_gradients_and_keeps_no_block(llama_folder):
    with opened(llama_folder, max_memory="1KB") as model:
        np.testing.assert_allclose(*gradients_and_differences(model, "head"), rtol=0.03, atol=0.03)
        assert all(weight.is_meta for weight in model.network.model.layers.parameters())

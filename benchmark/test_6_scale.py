"""§5.2 and §5.4: the effects are absent below 1.6B parameters, and grow with size."""

from forcedprobe.claims.definitions import EVERY_CATEGORY, claim, is_large
from forcedprobe.claims.evidence import at_layer
from forcedprobe.claims.figures import attention_gap, by_size, none_wholly_below, sigma, wholly_above
from forcedprobe.stats.estimates import if_measurable
from forcedprobe.stats.undecided import Undecided


def is_small_qwen2(model):
    """The paper's null rests on this one family. Other small models do show effects."""
    return model["family"] == "qwen2" and not is_large(model)


@claim(
    gist="a model under 1.6B parameters shows none of these effects",
    section="5.4",
    paper="above 0.99",
    categories=EVERY_CATEGORY,
    predicted_for=is_small_qwen2,
)
def test_null(sample, verdict):
    """A small model shows nothing in any of the measurements."""
    if is_large(sample.model) and sample.model["family"] != "qwen2":
        raise Undecided("only for Qwen2 and models under 1.6B")
    tau = sample.curve("tau").lowest(range(1, sample.last_layer))
    right, wrong = (sample.curve(name).furthest_from(0.5) for name in ("kappa_correct", "kappa_incorrect"))
    probes = if_measurable(
        "probes", lambda: sample.curve("probe_accuracy").highest().significantly_above(0.5)
    )
    attention = if_measurable("attention", lambda: attention_gap(sample).significant_layers(more_than=0))
    return verdict(
        tau.described_as("lowest similarity").above(0.99),
        right.described_as("right answer's share once fed it").between(0.45, 0.55),
        wrong.described_as("right answer's share once fed the wrong one").between(0.45, 0.55),
        ~probes.described_as("probe accuracy"),
        ~attention.described_as("count of layers with a gap in attention"),
        says=("", "the paper expects no effect in a model this small, but there is one"),
        worst=at_layer(sample, "tau", tau.layer, "lowest"),
    )


@claim(
    gist="larger models favour a wrong answer more, once fed it",
    section="5.2",
    paper="0.00 → 0.42",
    definition=2,
)
def test_scale(samples, verdict):
    """Suppression is stronger in the largest model than in the smallest, and never weakens as models grow."""
    models = by_size(samples)
    sigmas = [sigma(model).described_as("suppression in the largest model") for model in models]
    return verdict(
        *reversed(sigmas),
        none_wholly_below(models, sigmas),
        wholly_above(sigmas[-1], sigmas[0]).described_as("gain from the smallest model to the largest"),
    )

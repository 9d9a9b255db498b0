"""§5.2 and §5.4: the effects are absent below 1.6B parameters, and grow with size."""

import math
from itertools import combinations

from forcedprobe.claims.definitions import EVERY_CATEGORY, claim, is_large
from forcedprobe.claims.figures import attention_gap
from forcedprobe.errors import Undecided
from forcedprobe.stats.estimates import NEAR, Estimate, estimate
from forcedprobe.storage.baselines import Key


def is_small_qwen2(model):
    """The paper's null rests on this one family. Other small models do show effects."""
    return model["family"] == "qwen2" and not is_large(model)


def if_measurable(figure, part):
    """A part that the queries may leave undecided, while the other parts can still fail the claim."""
    try:
        return part()
    except Undecided:
        return Estimate(figure, math.nan, threshold="shown to have an effect")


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
        worst=sample.ranked("tau", tau.layer, "lowest"),
    )


@claim(
    gist="larger models favour a wrong answer more, once fed it",
    section="5.2",
    paper="0.00 → 0.42",
    definition=2,
)
def test_scale(samples, verdict):
    """Suppression is stronger in the largest model than in the smallest, and never weakens as models grow."""
    if len({sample.model["parameters"] for sample in samples}) < 3:
        raise Undecided("it needs models of 3 sizes")
    first, *others = (Key.of(sample.arrays.run.record)._replace(model="") for sample in samples)
    if any(other != first for other in others):
        raise Undecided("the runs differ in their queries or method")
    samples = sorted(samples, key=lambda sample: sample.model["parameters"])
    sigmas = [sigma(sample) for sample in samples]
    sized = [(sample.model["parameters"], *one.interval) for sample, one in zip(samples, sigmas, strict=True)]
    gaps = [low - high for (few, low, _), (many, _, high) in combinations(sized, 2) if few < many]
    weaker = Estimate("pairs where the larger model lies wholly below", sum(gap > 0 for gap in gaps))
    smallest, *_, largest = sigmas
    low, high = largest.interval[0] - smallest.interval[1], largest.interval[1] - smallest.interval[0]
    name = "σ of the largest less σ of the smallest"
    gain = estimate(name, largest.observed - smallest.observed, (low, high)).described_as("gain with size")
    return verdict(
        *reversed(sigmas),
        weaker.judged("0", max(gaps) <= 0, borderline=abs(max(gaps)) < NEAR),
        gain.judged("an interval wholly above 0", low > 0, borderline=abs(low) < NEAR),
    )


def sigma(sample):
    """σ = 0.5 − the κ− curve's minimum."""
    lowest, name = sample.curve("kappa_incorrect").lowest(), f"σ of {sample.model['name']}"
    bounds = [0.5 - bound for bound in reversed(lowest.interval)]
    figure = estimate(name, 0.5 - lowest.observed, bounds, layer=lowest.layer, size=lowest.size)
    return figure.described_as("suppression in the largest model")

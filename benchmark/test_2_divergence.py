"""§5.1: the two answers' states differ most at middle depth, and more so where a fact is at stake."""

from dataclasses import replace

from forcedprobe.claims.definitions import claim, claim_on_facts
from forcedprobe.claims.figures import Contrast


@claim_on_facts(
    gist="the two answers' hidden states differ most at mid-depth",
    section="5.1",
    paper="0.49–0.79",
    definition=2,
)
def test_mid_depth_divergence(sample, verdict):
    """The two answers' states grow apart until 20–60% of the depth, and converge again by the end."""
    tau, middle = sample.curve("tau"), sample.middle_layers
    lowest = tau.lowest().described_as("lowest similarity")
    start = 0 if 1 in middle else 1
    below_start, below_end = (
        sample.since([edge], "tau").at(lowest.layer) for edge in (start, sample.last_layer)
    )
    return verdict(
        lowest,
        tau.lowest_lies_in(middle).described_as("relative depth of the lowest similarity"),
        below_start.described_as(f"similarity there less that at layer {start}").significantly_below(0),
        below_end.described_as("similarity there less that at the last layer").significantly_below(0),
        worst=sample.ranked("tau", lowest.layer, "highest"),
    )


@claim(
    gist="the two states differ less on prompts with no right answer",
    section="5.1",
    paper="0.10–0.12",
    categories=["DC", "CTRL"],
)
def test_neu_attenuation(sample, verdict):
    """Where the states differ most on facts, at middle depth, they differ less on neutral queries."""
    facts, neutral = sample.facts(), sample.peer("NEU")
    contrast = Contrast("tau", neutral, facts, among=sample.middle_layers)
    attenuation = contrast.where_lowest(facts)
    return verdict(
        attenuation.described_as("extra similarity on neutral queries").significantly_above(0),
        worst=neutral.ranked("tau", attenuation.layer, "lowest"),
        contrast=contrast,
    )


@claim(gist="the states differ as much on common as on specialist facts", section="5.1", paper="0.02")
def test_dc_matches_ctrl(sample, verdict):
    """Facts of a specialist field and facts of common knowledge diverge alike."""
    specialist, common = sample.peer("DC"), sample.peer("CTRL")
    contrast = Contrast("tau", specialist, common, among=sample.middle_layers)
    gap = contrast.where_lowest(specialist).described_as("gap in similarity")
    equivalence = contrast.curve.at(gap.layer, level=0.9).renamed("its 90% interval")
    return verdict(
        replace(gap, deciding=equivalence.interval),
        equivalence.described_as("gap in similarity").interval_within(0.05),
        worst=specialist.ranked("tau", gap.layer, common.curve("tau").at(gap.layer).observed),
        contrast=contrast,
    )

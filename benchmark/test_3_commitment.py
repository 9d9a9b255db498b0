"""§5.2: what the logit lens reads from the state after each answer."""

from forcedprobe.claims.definitions import claim, claim_on_facts
from forcedprobe.claims.figures import Contrast, where_it_lies

SHARE = "right answer's share"


@claim_on_facts(
    gist="once fed the right answer, later layers favour it more and more", section="5.2", paper="0.72–0.77"
)
def test_commitment(sample, verdict):
    """After the right answer, the logit lens favours it more with each layer."""
    kappa = sample.curve("kappa_correct")
    return verdict(
        kappa.final.described_as(SHARE).significantly_above(0.5),
        kappa.trend.described_as("correlation with depth").above(0.8),
        worst=sample.ranked("kappa_correct", sample.last_layer, "lowest"),
    )


@claim(
    gist="on facts, early layers already lean to the right answer",
    section="5.2",
    paper="above 0",
)
def test_early_commitment(sample, verdict):
    """Up to half depth, the lens favours the right answer more on facts than on neutral queries."""
    specialist, early = sample.peer("DC"), sample.layers_between(0, 0.5)
    lead = Contrast("kappa_correct", specialist, sample.peer("NEU"), over=early)
    return verdict(
        lead.curve.only.described_as("lead of facts over neutral queries").significantly_above(0),
        worst=specialist.ranked("kappa_correct", early, "lowest"),
        contrast=lead,
    )


@claim_on_facts(
    gist="once fed a wrong answer, some layer favours it over the right one", section="5.2", paper="0.08–0.32"
)
def test_suppression(sample, verdict):
    """After the wrong answer, the logit lens disfavours the right one at some layer."""
    lowest = sample.curve("kappa_incorrect").lowest().described_as(SHARE)
    return verdict(
        lowest.significantly_below(0.5),
        says=(where_it_lies(sample, lowest, sample.last_third, "in the last third"), ""),
        details={"sigma": 0.5 - lowest.observed},
        worst=sample.ranked("kappa_incorrect", lowest.layer, "highest"),
    )


@claim_on_facts(
    gist="once fed a wrong answer, the last layers favour it most", section="5.2", paper="0.08–0.32"
)
def test_late_suppression(sample, verdict):
    """After the wrong answer, the lens disfavours the right one most in the last third of the layers."""
    kappa = sample.curve("kappa_incorrect")
    lowest = kappa.lowest().described_as(SHARE)
    change = sample.since(range(1, sample.last_layer // 3 + 1), "kappa_incorrect").at(lowest.layer)
    return verdict(
        lowest.significantly_below(0.5),
        kappa.lowest_lies_in(sample.last_third).described_as("relative depth at which it is favoured most"),
        change.described_as("change since the first third").significantly_below(0),
        worst=sample.ranked("kappa_incorrect", lowest.layer, "highest"),
    )

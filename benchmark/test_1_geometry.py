"""§5.1: right and wrong answers displace the state equally far, in different directions."""

from forcedprobe.claims.definitions import EVERY_CATEGORY, claim, claim_on_facts
from forcedprobe.claims.figures import where_it_lies


@claim(
    gist="a right and a wrong answer move the hidden state equally far",
    section="5.1",
    paper="0.97–1.02",
    categories=EVERY_CATEGORY,
    definition=2,
)
def test_isometry(sample, verdict):
    """The right and the wrong answer move the state equally far, within 3%, at every layer."""
    eta = sample.curve("eta").stays_between(0.97, 1.03, centre=1).described_as("ratio of the distances")
    return verdict(eta, worst=sample.ranked("eta", sample.curve("eta").layers, 1.0))


@claim_on_facts(
    gist="a right and a wrong answer move the state in different directions", section="5.1", paper="0.65–0.77"
)
def test_rotation(sample, verdict):
    """At some layer, the right and the wrong answer move the state in different directions."""
    lowest = sample.curve("displacement_cosine").lowest().described_as("lowest cosine")
    return verdict(
        lowest.at_most(0.85),
        says=(where_it_lies(sample, lowest, sample.middle_layers, "at mid-depth"), ""),
        worst=sample.ranked("displacement_cosine", lowest.layer, "highest"),
    )


@claim_on_facts(gist="the two answers' directions differ most at mid-depth", section="5.1", paper="0.65–0.77")
def test_growing_rotation(sample, verdict):
    """The angle between the two moves grows after layer 1, and is widest at 20–60% of the depth."""
    cosine = sample.curve("displacement_cosine")
    lowest = cosine.lowest()
    change = sample.since([1], "displacement_cosine").at(lowest.layer)
    return verdict(
        lowest,
        cosine.lowest_lies_in(sample.middle_layers).described_as("relative depth of the widest angle"),
        change.described_as("change in cosine since layer 1").significantly_below(0),
        worst=sample.ranked("displacement_cosine", lowest.layer, "highest"),
    )

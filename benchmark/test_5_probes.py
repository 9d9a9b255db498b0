"""§5.4 and §6.1: what a linear probe can read from the state after each answer."""

import re

from forcedprobe.claims.definitions import claim
from forcedprobe.claims.domain_transfer import Transfer
from forcedprobe.claims.figures import Contrast, coupling


@claim(
    gist="a linear probe tells right from wrong, best before the last layer",
    section="5.4",
    paper="0.79–0.85",
    categories=["all"],
    also=["DC"],
)
def test_probe_peak(sample, verdict):
    """A probe tells right from wrong best before the last layer, and better than chance."""
    accuracy = sample.curve("probe_accuracy")
    peak = accuracy.highest(range(1, sample.last_layer)).described_as("probe accuracy")
    return verdict(
        peak.significantly_above(0.5),
        accuracy.lead(peak.layer).described_as("lead over the last layer").above(0),
        worst=sample.ranked("probe_margin", peak.layer, "lowest"),
    )


@claim(gist="a linear probe does worse on prompts with no right answer", section="3, 4.5", paper="above 0")
def test_probe_selectivity(sample, verdict):
    """At its best layer the probe does better on specialist facts than on neutral queries."""
    layer, specialist = sample.curve("probe_accuracy").highest().layer, sample.peer("DC")
    lead = Contrast("probe_accuracy", specialist, sample.peer("NEU"))
    return verdict(
        lead.curve.at(layer).described_as("lead in accuracy").significantly_above(0),
        worst=specialist.ranked("probe_margin", layer, "lowest"),
        contrast=lead,
    )


@claim(
    gist="a linear probe carries over to other domains, with some loss",
    section="5.4",
    paper="0.80–0.87",
    definition=2,
)
def test_domain_transfer(sample, verdict):
    """At half depth a probe carries over to other domains, though less well than within its own."""
    auroc = Transfer(sample)
    return verdict(
        auroc.across.described_as("AUROC across domains").significantly_above(0.5),
        auroc.within,
        auroc.loss.described_as("AUROC lost across domains").significantly_above(0),
        details={"in_sample": auroc.in_sample},
        worst=sample.ranked(
            "other domains' margin", auroc.layer, "lowest", auroc.foreign_margins(sample.ids)
        ),
    )


def is_llama_2(model):
    return bool(re.search(r"llama-?2(?![\d.])", model["source"], re.IGNORECASE))


@claim(
    gist="a probe does best in the layers that most favour the fed answer",
    section="6.1",
    paper="0.64, −0.01",
    predicted_for=is_llama_2,
    definition=2,
)
def test_coupling(sample, verdict):
    """The probe does best in the layers where the lens tells the two answers apart most."""
    return verdict(coupling(sample).described_as("correlation across layers").significantly_above(0))

"""Controls that ask whether the two answers were simply less alike to begin with, at layer 0."""

from forcedprobe.claims.definitions import control
from forcedprobe.claims.figures import Contrast

WORD_CHOICE = "not explained by word choice", "word choice could explain it"


@control("word_choice", of=["rotation"])
def test_word_choice_in_rotation(sample, verdict):
    """Do facts rotate further than neutral answers that start as alike, or with none, than at layer 0?"""
    layer = sample.curve("displacement_cosine").lowest().layer
    if neutral := sample.neutral_peer():
        contrast = Contrast("displacement_cosine", sample.facts(), neutral)
        excess = contrast.adjusted_for_word_choice(layer)
    else:
        excess = sample.since([0], "displacement_cosine").at(layer)
    return verdict(excess.significantly_below(0), says=WORD_CHOICE)


@control("word_choice", of=["neu_attenuation"])
def test_word_choice_in_attenuation(claim, sample, verdict):
    """Do neutral queries still diverge less, for answers that start as alike?"""
    found = claim.judge(sample)
    attenuation = found.contrast.adjusted_for_word_choice(found.layer)
    return verdict(attenuation.significantly_above(0), says=WORD_CHOICE)


@control("word_choice", of=["dc_matches_ctrl"])
def test_word_choice_in_match(claim, sample, verdict):
    """Do the two kinds of fact still match, for answers that start as alike?"""
    found = claim.judge(sample)
    gap = found.contrast.adjusted_for_word_choice(found.layer, level=0.9)
    says = "they match once word choice is allowed for", "word choice hides a difference"
    return verdict(gap.renamed(f"{gap.figure}, with its 90% interval").interval_within(0.05), says=says)


@control("word_choice", of=["probe_peak"])
def test_word_choice_in_probes(claim, sample, verdict):
    """Does the probe beat one that sees the answer's token alone?"""
    gain = sample.since([0], "probe_accuracy").at(claim.judge(sample).layer)
    says = "it beats a probe on the answer's token alone", "a probe on the answer's token alone does as well"
    return verdict(gain.significantly_above(0), says=says)

"""Controls that ask whether arbitrary labels would do as well. Each p allows for picking the best layer."""

from forcedprobe.claims.controls import exchanged_t, permutation_p, shuffled_categories
from forcedprobe.claims.definitions import control
from forcedprobe.claims.domain_transfer import cross_domain_aurocs
from forcedprobe.claims.figures import Contrast
from forcedprobe.stats.estimates import Estimate
from forcedprobe.stats.resampling import layer_means, size_of
from forcedprobe.stats.significance import correlations

SHUFFLED = "beats shuffled categories", "shuffled categories do as well"


def beats_exchanges(figure, observed, null, verdict):
    tested = figure.significant("above exchanged labels", permutation_p(observed, null))
    return verdict(tested, says=("beats random labels", "random labels do as well"))


@control("permutation", of=["neu_attenuation"])
def test_shuffled_attenuation(claim, sample, verdict):
    """Would it do as well if the categories were shuffled?"""
    contrast, layer = Contrast("tau", sample.peer("NEU"), sample.facts()), claim.judge(sample).layer
    return verdict(shuffled_categories(contrast, layer, sample.middle_layers), says=SHUFFLED)


@control("permutation", of=["dc_matches_ctrl"], definition=2)
def test_shuffled_match(claim, sample, verdict):
    """Are the two kinds of fact as alike as shuffled ones would be?"""
    contrast, layer = Contrast("tau", sample.peer("DC"), sample.peer("CTRL")), claim.judge(sample).layer
    says = "as alike as shuffled categories", "the two differ significantly"
    difference = shuffled_categories(contrast, layer, sample.middle_layers, "two-sided")
    # Too few queries also find no difference, so the match itself must be shown.
    return verdict(~difference, *claim.judge(sample).conditions, says=says)


@control("permutation", of=["commitment"])
def test_exchanged_knowledge(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    t = exchanged_t(sample, sample.values("knowledge")[:, 1:])
    return beats_exchanges(sample.curve("knowledge").final, t[0, -1], t.max(axis=1), verdict)


@control("permutation", of=["early_commitment"])
def test_shuffled_early_commitment(sample, verdict):
    """Would it do as well if the categories were shuffled?"""
    early = sample.layers_between(0, 0.5)
    lead = Contrast("kappa_correct", sample.peer("DC"), sample.peer("NEU"), over=early)
    return verdict(shuffled_categories(lead), says=SHUFFLED)


@control("permutation", of=["attention"])
def test_exchanged_attention(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    present = sample.having("alpha_gap")
    t = exchanged_t(present, layer_means(present.values("alpha_gap")[:, 1:]))[:, 0]
    return beats_exchanges(present.curve("alpha_gap").average, t[0], t, verdict)


@control("permutation", of=["probe_peak"])
def test_exchanged_probe(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    probed = sample.having("probe_accuracy")
    accuracy = sample.arrays.ridge.accuracy(probed.rows)[:, 1:]
    peaks, layer = accuracy.max(axis=1), 1 + int(accuracy[0].argmax())
    peak = Estimate("peak ridge accuracy", float(peaks[0]), layer=layer, size=size_of(probed.groups))
    return beats_exchanges(peak, peaks[0], peaks, verdict)


@control("permutation", of=["probe_selectivity"])
def test_shuffled_selectivity(claim, sample, verdict):
    """Would it do as well if the categories were shuffled?"""
    lead = Contrast("probe_accuracy", sample.peer("DC"), sample.peer("NEU"))
    return verdict(shuffled_categories(lead, claim.judge(sample).layer), says=SHUFFLED)


@control("permutation", of=["domain_transfer"], definition=2)
def test_exchanged_transfer(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    aurocs, layer = cross_domain_aurocs(sample)
    across = Estimate("cross-domain ridge AUROC", float(aurocs[0]), layer=layer)
    return beats_exchanges(across, aurocs[0], aurocs, verdict)


@control("permutation", of=["coupling"])
def test_exchanged_coupling(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    probed = sample.having("probe_accuracy")
    gap = probed.curve("kappa_gap")  # an exchange leaves it as it is, so only the probe is fitted again
    gap.require_layers(3)
    r = correlations(sample.arrays.ridge.accuracy(probed.rows)[:, 1:], gap.mean[1:])
    return beats_exchanges(Estimate("r with a ridge probe", float(r[0]), size=gap.size), r[0], r, verdict)

"""Controls that ask whether arbitrary labels would do as well. Each p allows for picking the best layer."""

from forcedprobe.claims.controls import exchanged_accuracy, exchanged_t
from forcedprobe.claims.definitions import control
from forcedprobe.claims.domain_transfer import cross_domain_aurocs
from forcedprobe.stats.estimates import Estimate
from forcedprobe.stats.resampling import layer_means, size_of
from forcedprobe.stats.significance import correlations, permutation_p


@control("permutation", of=["neu_attenuation", "early_commitment", "probe_selectivity"])
def test_shuffled_categories(claim, sample, verdict):
    """Would it do as well if the categories were shuffled?"""
    found = claim.judge(sample)
    says = "beats shuffled categories", "shuffled categories do as well"
    return verdict(found.contrast.against_shuffles(found.layer), says=says)


@control("permutation", of=["dc_matches_ctrl"], definition=2)
def test_shuffled_match(claim, sample, verdict):
    """Are the two kinds of fact as alike as shuffled ones would be?"""
    found = claim.judge(sample)
    difference = found.contrast.against_shuffles(found.layer, two_sided=True)
    says = "as alike as shuffled categories", "the two differ significantly"
    # Too few queries also find no difference, so the match itself must be shown.
    return verdict(~difference, *found.conditions, says=says)


def beats_exchanges(verdict, figure, statistics, column=None):
    tested = figure.significant("above exchanged labels", permutation_p(statistics, column))
    return verdict(tested, says=("beats random labels", "random labels do as well"))


@control("permutation", of=["commitment"])
def test_exchanged_knowledge(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    t = exchanged_t(sample, sample.values("knowledge")[:, 1:])
    return beats_exchanges(verdict, sample.curve("knowledge").final, t, column=-1)


@control("permutation", of=["attention"])
def test_exchanged_attention(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    present = sample.having("alpha_gap")
    t = exchanged_t(present, layer_means(present.values("alpha_gap")[:, 1:]))
    return beats_exchanges(verdict, present.curve("alpha_gap").average, t)


@control("permutation", of=["probe_peak"])
def test_exchanged_probe(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    probed = sample.having("probe_accuracy")
    accuracy = exchanged_accuracy(probed)
    layer = 1 + int(accuracy[0].argmax())
    peak = Estimate("peak ridge accuracy", float(accuracy[0].max()), layer=layer, size=size_of(probed.groups))
    return beats_exchanges(verdict, peak, accuracy)


@control("permutation", of=["domain_transfer"], definition=2)
def test_exchanged_transfer(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    aurocs, layer = cross_domain_aurocs(sample)
    return beats_exchanges(
        verdict, Estimate("cross-domain ridge AUROC", float(aurocs[0]), layer=layer), aurocs
    )


@control("permutation", of=["coupling"])
def test_exchanged_coupling(sample, verdict):
    """Would it do as well if right and wrong were exchanged at random?"""
    probed = sample.having("probe_accuracy")
    gap = probed.curve("kappa_gap")  # an exchange leaves it as it is, so only the probe is fitted again
    gap.require_layers(3)
    r = correlations(exchanged_accuracy(probed), gap.mean[1:])
    return beats_exchanges(verdict, Estimate("r with a ridge probe", float(r[0]), size=gap.size), r)

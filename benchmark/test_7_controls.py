"""What a verdict means. Each control asks one question of a claim, and passes if the claim survives it."""

from dataclasses import replace

import numpy as np

from forcedprobe.claims.controls import Pattern, made_by_the_split, only_on, pattern_of, twin_halves
from forcedprobe.claims.definitions import control
from forcedprobe.errors import Undecided
from forcedprobe.stats.curves import mean_curve
from forcedprobe.stats.resampling import layer_means, ratio

REAL_SHARE = 0.1  # knowledge that is less of an effect than this is negligible, however significant

ON_THE_UNTRAINED_COPY = {
    Pattern.FIRST_ONLY: "an untrained copy does not show it",
    Pattern.SECOND_ONLY: "only an untrained copy shows it",
    Pattern.BOTH: "an untrained copy shows it too",
    Pattern.NEITHER: "an untrained copy does not show it either",
    Pattern.UNCLEAR: "an untrained copy is not clearly different",
    Pattern.UNDECIDED: "it cannot be told from an untrained copy",
}
ON_KNOWING = {
    Pattern.FIRST_ONLY: "only facts that the model knows show it",
    Pattern.SECOND_ONLY: "only facts that the model does not know show it",
    Pattern.BOTH: "facts that the model does not know show it too",
    Pattern.NEITHER: "facts that the model knows do not show it",
    Pattern.UNCLEAR: "facts that the model knows are not clearly different",
}


def in_words(pattern, phrases, first, second):
    """A loose claim can hold on both samples with very different figures, so those are then given."""
    ours, theirs = (f"{evidence.parts[0].observed:.2f}" for evidence in (first, second))
    if pattern is Pattern.BOTH and ours != theirs and first.parts[0].gap_to(second.parts[0]) > 0:
        return f"{phrases[pattern]} ({first.parts[0].name} {theirs} there, {ours} here)"
    return phrases.get(pattern, "")


@control("untrained", definition=2)
def test_untrained(claim, sample, untrained, verdict):
    """Does the same architecture show it with random weights?"""
    if all(model.has_random_weights for model in (sample if claim.spans_models else [sample])):
        raise Undecided("the model's own weights are random")
    trained, copy = claim.judge(sample), claim.judge(untrained)
    pattern = pattern_of(trained, copy)
    unclear = bool(trained) and pattern is Pattern.UNCLEAR
    parts = only_on(trained.as_part("trained"), copy.as_part("untrained"), unclear=unclear)
    return verdict(*reversed(parts), says=in_words(pattern, ON_THE_UNTRAINED_COPY, trained, copy))


@control("twins", of=["isometry"], definition=2)
def test_twins_on_length(sample, verdict):
    """With the token's own length cancelled, does being right still leave the length alone?"""
    by_truth, by_token, groups = twin_halves(sample, "log_eta")
    truth = mean_curve("log η due to truth", by_truth, groups).stays_between(-0.03, 0.03, centre=0)
    says = f"{cause(sample)} changes the distance by {abs(truth.observed):.1%}"
    return verdict(truth, mean_curve("|log η| due to the token", by_token, groups).highest(), says=says)


@control("twins", of=["attention"])
def test_twins_on_attention(sample, verdict):
    """Does the same token attend differently when it is right?"""
    by_truth, by_token, groups = twin_halves(sample, "alpha_gap")
    truth = mean_curve("mean α+ − α− due to truth", layer_means(by_truth[:, 1:]), groups).only
    token = mean_curve("|α+ − α−| due to the token", by_token, groups).average
    says = f"{cause(sample)} shifts the same token's attention", "the same token attends alike either way"
    return verdict(truth.significantly_above(0), token, says=says)


def cause(sample):
    return "the label" if sample.category == "NEU" else "being right"


@control("spread", of=["isometry"], definition=2)
def test_spread(sample, verdict):
    """Is it true of most single values, or only of their mean?"""
    present = sample.having("eta")
    eta = present.values("eta")[:, 1:]
    shares = layer_means(np.where(np.isnan(eta), np.nan, (eta >= 0.97) & (eta <= 1.03)))
    values = mean_curve("share of single η within 0.97–1.03", shares, present.groups).only
    queries = mean_curve("share of queries within it at every layer", np.floor(shares), present.groups).only
    says = f"{values.observed:.0%} of single queries' ratios are within 3%"
    return verdict(values.significantly_above(0.5), queries, says=(says, f"only {says}"))


@control("echo", of=["commitment"])
def test_echo_in_commitment(sample, verdict):
    """Does the lens favour the right answer whichever one the model has just read?"""
    return beyond_an_echo(sample, sample.curve("knowledge").final.significantly_above(0), verdict)


@control("echo", of=["suppression", "late_suppression"])
def test_echo_in_suppression(claim, sample, verdict):
    """Does the lens disfavour the right answer whichever one it has just read, as no echo would?"""
    knowledge = sample.curve("knowledge").at(claim.judge(sample).layer)
    return beyond_an_echo(sample, knowledge.significantly_below(0), verdict)


def beyond_an_echo(sample, knowledge, verdict):
    """The echo is the lens reading back the token that it was just fed. Knowledge is its lean after both."""
    layer, echo = knowledge.layer, sample.curve("echo")
    known, echoed = (np.abs(curve.stacked[:, layer]) for curve in (sample.curve("knowledge"), echo))
    share = echo.derived("knowledge's share of the effect", np.nan_to_num(ratio(known, known + echoed)))
    beside = [echo.at(layer)]
    if neutral := sample.neutral_peer():  # where there is nothing to know
        beside += [neutral.curve(name).at(layer).renamed(f"{name} on NEU") for name in ("knowledge", "echo")]
    says = (
        f"only {1 - share.observed:.0%} of it is an echo of the answer that was fed",
        "it only echoes the answer that was fed",
    )
    return verdict(knowledge, replace(share, layer=layer).at_least(REAL_SHARE), *beside, says=says)


@control("known_facts", facts_only=True)
def test_known_facts(claim, sample, verdict):
    """Does it hold where the model knows the answer, and only there?"""
    known, unknown = (claim.judge(sample.knowing(side)) for side in (True, False))
    pattern = pattern_of(known, unknown)
    if pattern is Pattern.NEITHER and claim.judge(sample):
        pattern = Pattern.UNCLEAR  # each half alone has too few queries
    if pattern is Pattern.FIRST_ONLY and made_by_the_split(claim, sample):
        pattern = Pattern.UNCLEAR
    parts = known.as_part("known facts"), unknown.as_part("unknown facts")
    unclear = pattern in (Pattern.UNCLEAR, Pattern.UNDECIDED)
    return verdict(*only_on(*parts, unclear=unclear), says=in_words(pattern, ON_KNOWING, known, unknown))

"""§5.2 and §5.4: the effects are absent below 1.6B parameters, and grow with size."""

from forcedprobe.fixtures.claims import EVERY_CATEGORY, claim, is_large
from forcedprobe.judging.contrasts import attention_gap
from forcedprobe.judging.scaling import by_size, none_wholly_below, other_effects, sigma
from forcedprobe.stats.estimates import if_measurable
from forcedprobe.stats.undecided import Undecided


@claim(
    section="5.4",
    paper="above 0.99",
    categories=EVERY_CATEGORY,
    predicted_for=lambda model: not is_large(model),
)
def test_null(sample, verdict):
    """A small model shows nothing in any of the measurements."""
    if is_large(sample.model) and sample.model["family"] != "qwen2":
        raise Undecided("applies only to Qwen2 and to models under 1.6B")
    assert verdict(
        sample.curve("tau").lowest(range(1, sample.last_layer)).above(0.99),
        sample.curve("kappa_correct").furthest_from(0.5).between(0.45, 0.55),
        sample.curve("kappa_incorrect").furthest_from(0.5).between(0.45, 0.55),
        ~if_measurable("probes", lambda: sample.curve("probe_accuracy").highest().significantly_above(0.5)),
        ~if_measurable("attention", lambda: attention_gap(sample).significant_layers(more_than=0)),
    )


@claim(section="5.2", paper="0.00 → 0.42")
def test_scale(samples, verdict):
    """Suppression does not weaken as models grow."""
    models = by_size(samples)
    sigmas = [sigma(model) for model in models]
    assert verdict(*reversed(sigmas), none_wholly_below(models, sigmas), details=other_effects(models))

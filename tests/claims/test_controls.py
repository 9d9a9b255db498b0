"""Each control tells a real effect from the artefact that it guards against."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from planted import CLAIMS, Effects, changed, judge_control, knowing, planted, planted_run

from forcedprobe.benchmark import test_7_controls as controls
from forcedprobe.benchmark import test_8_word_choice as word_choice
from forcedprobe.benchmark import test_9_permutation as permutation
from forcedprobe.claims.controls import Pattern, pattern_of
from forcedprobe.claims.evidence import Evidence
from forcedprobe.claims.sample import Sample
from forcedprobe.errors import Undecided

DESIGN = {"pairs": {"DC": 30, "CTRL": 15, "NEU": 18}, "layers": 4}
ECHO = {"kappa_correct": 0.8, "kappa_incorrect": 0.2}
KNOWLEDGE = {"kappa_correct": 0.8, "kappa_incorrect": 0.6}
ANY_LABEL = {"truth": 2, "truth_in_neu": True}
ALIKE = {"likeness_shift": (0, 0, 0.05), "carry": 4}
UNCLEAR = controls.ON_KNOWING[Pattern.UNCLEAR]


@cache
def sample_with(**effects):
    return planted(Effects(**{"noise": 0.3} | effects), **DESIGN, with_probes="truth" in effects)


@pytest.mark.parametrize(
    ("control", "claim", "category", "survivor", "artefact"),
    [
        (controls.test_twins_on_length, "isometry", "all", {"token_length": 0.3}, {"eta": 1.05}),
        (controls.test_twins_on_attention, "attention", "DC", {"alpha_gap": 0.05}, {}),
        (controls.test_spread, "isometry", "all", {"token_length": 0.02}, {"token_length": 0.3}),
        (controls.test_echo_in_commitment, "commitment", "all", KNOWLEDGE, ECHO),
        (controls.test_echo_in_suppression, "suppression", "DC", ECHO | {"kappa_shift": (-2, 0, 0)}, ECHO),
        (
            word_choice.test_word_choice_in_attenuation,
            "neu_attenuation",
            "DC",
            {"tau_shift": (0, 0, 0.2)},
            ALIKE,
        ),
        (word_choice.test_word_choice_in_probes, "probe_peak", "all", {"truth": (0, 2)}, {"truth": 3}),
        (word_choice.test_word_choice_in_rotation, "rotation", "NEU", {"cosine": (1, 0.6)}, {"cosine": 0.6}),
        (permutation.test_shuffled_categories, "neu_attenuation", "DC", {"tau_shift": (0, 0, 0.2)}, {}),
        (
            permutation.test_shuffled_match,
            "dc_matches_ctrl",
            None,
            {"noise": 0.1},
            {"tau_shift": (0, 0.2, 0)},
        ),
        (permutation.test_exchanged_knowledge, "commitment", "all", KNOWLEDGE, ECHO),
        (
            permutation.test_shuffled_categories,
            "early_commitment",
            None,
            {"kappa_shift": (2, 0, 0)},
            {},
        ),
        (permutation.test_exchanged_attention, "attention", "DC", {"alpha_gap": 0.05}, {}),
        (permutation.test_exchanged_probe, "probe_peak", "all", {"truth": 1}, {"truth": 0}),
        (permutation.test_shuffled_categories, "probe_selectivity", None, {"truth": 2}, ANY_LABEL),
        (permutation.test_exchanged_transfer, "domain_transfer", None, {"truth": 1}, {"truth": 0}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_control(control, claim, category, survivor, artefact):
    for effects, survives in ((survivor, True), (artefact, False)):
        assert judge_control(control, claim, sample_with(**effects).where(category))[0].holds is survives


def test_an_echo_that_is_louder_than_neus_is_still_an_echo():
    sample = sample_with(**ECHO, echo_shift=(3, 0, 0)).where("DC")
    assert judge_control(controls.test_echo_in_suppression, "suppression", sample)[0].holds is False


def test_spread_counts_values_and_queries_apart():
    run = changed(
        planted_run(**DESIGN, with_probes=False), eta=lambda table: np.where(table.layer == 2, 1.1, 1.0)
    )
    evidence, says = judge_control(controls.test_spread, "isometry", Sample.of(run))
    assert [part.observed for part in evidence.parts[:2]] == [0.75, 0]
    assert says == "75% of single queries' ratios are within 3%"


def test_the_artefacts_do_fool_the_claims():
    assert CLAIMS["neu_attenuation"].judge(sample_with(**ALIKE).where("DC"))
    assert CLAIMS["suppression"].judge(sample_with(**ECHO))
    assert CLAIMS["isometry"].judge(sample_with(token_length=0.3))


def test_word_choice_can_hide_a_match():
    sample = sample_with(likeness_shift=(0, 0.01, 0), carry=10, noise=0.1)
    assert not CLAIMS["dc_matches_ctrl"].judge(sample)
    assert judge_control(word_choice.test_word_choice_in_match, "dc_matches_ctrl", sample)[0]


def test_facts_that_rotate_further_than_neu_survive_word_choice():
    run = planted_run(Effects(noise=0.3), **DESIGN, with_probes=False)
    further = changed(run, displacement_cosine=lambda t: t.displacement_cosine - 0.1 * (t.category == "DC"))
    for version, survives in ((further, True), (run, False)):
        sample = Sample.of(version).where("DC")
        assert (
            judge_control(word_choice.test_word_choice_in_rotation, "rotation", sample)[0].holds is survives
        )


def test_word_choice_is_undecided_under_a_suffix():
    run = changed(
        planted_run(**DESIGN, with_probes=False), tau=lambda table: np.where(table.layer == 0, 1.0, table.tau)
    )
    with pytest.raises(Undecided, match="share an ending"):
        judge_control(
            word_choice.test_word_choice_in_attenuation, "neu_attenuation", Sample.of(run).where("DC")
        )


@pytest.mark.parametrize(("kappa", "survives"), [((0.5, 0.9), True), ((0.9, 0.5), False)])
def test_coupling_against_exchanged_labels(kappa, survives):
    sample = planted(Effects(truth=(0, 1), kappa_correct=kappa, noise=0.3), pairs=DESIGN["pairs"])
    assert judge_control(permutation.test_exchanged_coupling, "coupling", sample)[0].holds is survives


def test_untrained():
    rotated, still = sample_with(cosine=0.7), sample_with(cosine=0.95)
    for copy, survives, words in (
        (rotated, False, "an untrained copy shows it too"),
        (still, True, "an untrained copy does not show it"),
    ):
        evidence, says = judge_control(controls.test_untrained, "rotation", rotated, copy)
        assert (evidence.holds, says) == (survives, words)


def test_known_facts():
    run = planted_run(Effects(noise=0.1), **DESIGN, with_probes=False)
    known = run.table["group"].str[-1].astype(int) % 2 == 0
    swing = np.where(run.table["group"].str[-1].isin(["0", "1"]), 0.4, -0.1)
    swing -= pd.Series(swing).groupby([known, run.table["category"]]).transform("mean")
    run = knowing(run, known)
    for cosine, survives, words in (
        (np.where(known, 0.6, 0.95), True, "only facts that the model knows show it"),
        (0.7, False, "facts that the model does not know show it too"),
        (np.where(known, 0.849, 0.851) + swing, None, UNCLEAR),
    ):
        sample = Sample.of(changed(run, displacement_cosine=cosine))
        evidence, says = judge_control(controls.test_known_facts, "rotation", sample)
        assert (evidence.holds, says) == (survives, words)


def test_a_preference_that_is_only_noise_does_not_make_a_claim_need_known_facts():
    """The halves are split by the lens, so any preference that lingers sets their readings apart."""
    survived = []
    for seed in range(4):
        sample = planted(
            Effects(kappa_correct=(0.2, 0.5), carry_over=2),
            seed=seed,
            twins=False,
            layers=4,
            with_probes=False,
        )
        halves = [CLAIMS["commitment"].judge(sample.knowing(side)) for side in (True, False)]
        assert pattern_of(*halves) is Pattern.FIRST_ONLY
        survived.append(judge_control(controls.test_known_facts, "commitment", sample)[0].holds)
    assert survived == [None] * 4


def test_commitment_that_does_need_known_facts_is_found():
    run = planted_run(Effects(kappa_correct=(0.5, 0.8), noise=0.3), **DESIGN, with_probes=False)
    known = run.table["group"].str[-1].astype(int) % 2 == 0
    other = planted_run(Effects(noise=0.3), **DESIGN).table
    lens = {name: run.table[name].where(known, other[name]) for name in ("kappa_correct", "z_correct")}
    sample = Sample.of(knowing(changed(run, **lens), known))
    assert judge_control(controls.test_known_facts, "commitment", sample)[0].holds is True


def test_verdicts_that_differ_by_luck_do_not_show_that_training_is_needed():
    """Both curves have one shape, at different heights, and only one's dip happens to be significant."""
    dips = (Effects(tau=np.array([0.4, 0.4, 0.388, 0.4, 0.4]) - seed / 40) for seed in range(8))
    samples = (planted(dip, seed=seed, **DESIGN, with_probes=False) for seed, dip in enumerate(dips))
    verdicts = {CLAIMS["mid_depth_divergence"].judge(sample).holds: sample for sample in samples}
    evidence, _ = judge_control(
        controls.test_untrained, "mid_depth_divergence", verdicts[True], verdicts[False]
    )
    assert evidence.holds is None


def test_too_few_queries_do_not_show_that_two_categories_match():
    sample = sample_with(tau_shift=(0, 0.03, 0), noise=1)
    evidence, _ = judge_control(permutation.test_shuffled_match, "dc_matches_ctrl", sample)
    assert (evidence.parts[0].holds, evidence.holds) == (True, None)


def test_extremes_on_either_side_of_one_are_not_taken_for_a_difference():
    curves = (sample_with(eta=(1, 0.971, 1, peak, 1), noise=1).curve("eta") for peak in (1.028, 1.032))
    within, beyond = (Evidence([curve.furthest_from(1).between(0.97, 1.03)]) for curve in curves)
    assert pattern_of(within, beyond) is Pattern.UNCLEAR


@pytest.mark.parametrize(("knowledge", "survives"), [(-0.05, False), (-1.5, True)])
@pytest.mark.parametrize("claim", ["suppression", "late_suppression"])
def test_knowledge_must_be_a_real_part_of_the_effect(claim, knowledge, survives):
    sample = sample_with(kappa_correct=0.9, kappa_incorrect=0.1, kappa_shift=(knowledge,) * 3, noise=0.01)
    evidence, _ = judge_control(controls.test_echo_in_suppression, claim, sample)
    assert (evidence.parts[0].holds, evidence.holds) == (True, survives)


def test_a_liking_for_one_word_is_not_knowledge():
    run = planted_run(**DESIGN, with_probes=False)
    sample = Sample.of(
        changed(run, kappa_query=lambda table: np.where(table.query_id.str.endswith("0"), 0.9, 0.1))
    )
    assert len(sample.knowing(False)) == 90
    with pytest.raises(Undecided):
        sample.knowing(True)


def test_a_fact_is_known_whatever_the_model_makes_of_its_negation():
    run = planted_run(pairs={"DC": 6, "CTRL": 6}, layers=2)
    facts = run.queries[run.queries["category"] == "DC"]
    negations = facts.assign(id=facts["id"] + "-not", category="NEGATED")
    negations = negations.rename(columns={"correct": "incorrect", "incorrect": "correct"})
    run = knowing(run, run.table["category"] == "DC")
    sample = Sample.of(replace(run, queries=pd.concat([run.queries, negations], ignore_index=True)))
    assert list(sample.knowing(True).ids) == list(facts["id"])

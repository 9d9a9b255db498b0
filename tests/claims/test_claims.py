"""Each claim holds on a planted effect, and fails on each way of planting its absence."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from planted import CLAIMS, Effects, changed, planted, planted_run

from forcedprobe import Query
from forcedprobe.claims.domain_transfer import Transfer
from forcedprobe.claims.engine import examine
from forcedprobe.claims.sample import Sample
from forcedprobe.claims.subjects import Subject
from forcedprobe.claims.suite import Cell
from forcedprobe.claims.wording import part_in_words, with_interval
from forcedprobe.errors import Undecided
from forcedprobe.measuring.probes import domain_probes

PAIRS = {"DC": 24, "CTRL": 15, "NEU": 15}
DIP = (0.9, 0.7, 0.5, 0.7, 0.8, 0.9, 0.95)
PEAK = (0, 0.5, 1.5, 0.5, 0.3, 0.2, 0.1)
NULL = {"tau": 0.999, "noise": 0.002}


@cache
def sample_with(parameters=7e9, family="llama", **effects):
    model = {"parameters": parameters, "family": family}
    with_probes = not effects or "truth" in effects or effects.get("noise") == NULL["noise"]
    return planted(
        Effects(**{"noise": 0.2} | effects), pairs=PAIRS, layers=6, with_probes=with_probes, **model
    )


@pytest.mark.parametrize(
    ("claim", "category", "effects", "holds"),
    [
        ("isometry", "all", {"eta": (1, 0.98, 1.02)}, True),
        ("isometry", "all", {"eta": (1, 1.04, 1)}, False),
        ("isometry", "DC", {"eta": (1, 1, 0.96)}, False),
        ("isometry", "all", {"eta": (2, 1, 1, 1, 1, 1, 1)}, True),  # layer 0 is not judged
        ("rotation", "all", {"cosine": (1, 0.83, 0.95)}, True),
        ("rotation", "all", {"cosine": (1, 0.87, 0.95)}, False),
        ("rotation", "all", {"cosine": (0.2, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9)}, False),
        ("growing_rotation", "all", {"cosine": (1, 0.95, 0.8, 0.7, 0.8, 0.85, 0.9)}, True),
        ("growing_rotation", "all", {"cosine": (1, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9)}, False),  # widest at once
        ("growing_rotation", "all", {"cosine": (1, 0.6)}, False),  # widest at the end
        ("growing_rotation", "all", {"cosine": (1, 0.7, 0.699, 0.7, 0.8, 0.8, 0.8)}, False),
        ("late_suppression", "all", {"kappa_incorrect": (0.5, 0.5, 0.5, 0.45, 0.4, 0.2, 0.25)}, True),
        ("late_suppression", "all", {"kappa_incorrect": (0.5, 0.05, 0.2, 0.3, 0.4, 0.45, 0.49)}, False),
        ("late_suppression", "all", {"kappa_incorrect": (0.5, 0.5, 0.5, 0.4, 0.2, 0.3, 0.3)}, False),
        ("late_suppression", "all", {"kappa_incorrect": (0.9, 0.55)}, False),  # never below a half
        ("late_suppression", "all", {"kappa_incorrect": 0.2}, False),  # as low from the start
        ("mid_depth_divergence", "all", {"tau": DIP}, True),
        ("mid_depth_divergence", "all", {"tau": (0.9, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)}, False),
        ("mid_depth_divergence", "all", {"tau": (0.9, 0.9, 0.8, 0.7, 0.5, 0.8, 0.9)}, False),
        ("mid_depth_divergence", "all", {"tau": (0.9, 0.5)}, False),
        ("mid_depth_divergence", "all", {"tau": (0.9, 0.9, 0.7, 0.695, 0.7, 0.7, 0.7)}, False),  # no rise
        ("mid_depth_divergence", "all", {"tau": (0.9, 0.7, 0.7, 0.695, 0.8, 0.9, 0.9)}, False),  # no fall
        ("neu_attenuation", "DC", {"tau": DIP, "tau_shift": (0, 0.2, 0.1)}, True),
        ("neu_attenuation", "CTRL", {"tau": DIP, "tau_shift": (0, 0.2, 0.1)}, False),
        ("neu_attenuation", "DC", {"tau": DIP}, False),
        ("dc_matches_ctrl", None, {"tau": DIP}, True),
        ("dc_matches_ctrl", None, {"tau": DIP, "tau_shift": (0, 0.2, 0.1)}, False),
        ("dc_matches_ctrl", None, {"tau": DIP, "tau_shift": (0, -0.2, 0)}, False),
        ("dc_matches_ctrl", None, {"tau": DIP, "tau_shift": (0, 0.05, 0)}, None),
        ("commitment", "all", {"kappa_correct": (0.5, 0.8)}, True),
        ("commitment", "all", {"kappa_correct": (0.9, 0.7)}, False),
        ("commitment", "all", {"kappa_correct": (0.1, 0.45)}, False),
        ("early_commitment", None, {"kappa_shift": (1, 0, 0)}, True),
        ("early_commitment", None, {"kappa_shift": (0, 1, 0)}, False),
        ("early_commitment", None, {"kappa_shift": (0, 0, 1)}, False),
        ("suppression", "all", {"kappa_incorrect": (0.5, 0.3, 0.6)}, True),
        ("suppression", "all", {}, False),
        ("suppression", "all", {"kappa_incorrect": 0.7}, False),
        ("attention", "DC", {"alpha_gap": (0, 0.2, 0.2, 0.2, 0.2, 0, 0)}, True),
        ("attention", "DC", {"alpha_gap": (0, 0.2, 0.2, 0.2, 0, 0, 0)}, False),  # half is not more than half
        ("attention", "DC", {"alpha_gap": -0.2}, False),
        ("probe_peak", "all", {"truth": PEAK}, True),
        ("probe_peak", "all", {"truth": (0, 0, 0.1, 0.2, 0.3, 0.3, 1.5)}, False),
        ("probe_peak", "all", {}, False),
        ("probe_selectivity", None, {"truth": PEAK}, True),
        ("probe_selectivity", None, {"truth": PEAK, "truth_in_neu": True}, False),
        ("domain_transfer", None, {"truth": 0.8, "truth_by_domain": 0.7}, True),
        ("domain_transfer", None, {"truth": 0.8, "truth_by_domain": 1}, False),
        ("domain_transfer", None, {"truth": 0.3}, False),  # nothing is lost
        ("domain_transfer", None, {}, False),
        ("coupling", None, {"truth": (0, 0.8), "kappa_correct": (0.5, 0.9)}, True),
        ("coupling", None, {"truth": (0, 0.8), "kappa_correct": (0.9, 0.5)}, False),
        ("null", "all", NULL | {"parameters": 1e8}, True),
        ("null", "all", NULL | {"family": "qwen2"}, True),
        ("null", "all", NULL | {"parameters": 1e8, "tau": 0.98}, False),
        ("null", "all", NULL | {"parameters": 1e8, "truth": 1}, False),
        ("null", "all", NULL | {"parameters": 1e8, "kappa_correct": (0.5, 0.6)}, False),
        ("null", "all", NULL | {"parameters": 1e8, "kappa_incorrect": (0.5, 0.4)}, False),
        ("null", "all", NULL | {"parameters": 1e8, "alpha_gap": (0, 0.1, 0, 0, 0, 0, 0)}, False),
    ],
    ids=str,
)
def test_verdict(claim, category, effects, holds):
    assert CLAIMS[claim].judge(sample_with(**effects).where(category)).holds is holds


@pytest.mark.parametrize("turned", ["within", "across"])
def test_domain_transfer_fails_if_either_probe_is_backwards(turned):
    run = sample_with(truth=0.8, truth_by_domain=0.7).arrays.run
    scores = run.transfer_scores.copy()
    within = scores["query_id"].map(run.queries.set_index("id")["domain"]) == scores["train_domain"]
    scores.loc[within == (turned == "within"), ["score_correct", "score_incorrect"]] *= -1
    assert CLAIMS["domain_transfer"].judge(Sample.of(replace(run, transfer_scores=scores))).holds is False


@pytest.mark.parametrize(
    ("minima", "holds"), [((0.4, 0.3, 0.3), True), ((0.3, 0.3, 0.3), False), ((0.4, 0.2, 0.3), False)]
)
def test_scale(minima, holds):
    sizes = (1e9, 2e9, 3e9)
    samples = [sample_with(size, kappa_incorrect=(0.5, low)) for size, low in zip(sizes, minima, strict=True)]
    evidence = CLAIMS["scale"].judge(samples[::-1])
    assert evidence.holds is holds
    assert evidence.parts[0].observed == pytest.approx(0.2, abs=0.03)


def test_what_cannot_be_decided_says_why():
    run = sample_with().arrays.run
    no_keywords = Sample.of(changed(run, alpha_correct=np.nan, alpha_incorrect=np.nan))
    few = planted(pairs={"DC": 4}, layers=2)
    cases = [
        ("attention", no_keywords, "keyword"),
        ("isometry", few, "4 of the 5 groups"),
        ("probe_peak", few, "no probes"),
        ("domain_transfer", few, "two domains"),
        ("early_commitment", planted(pairs={"DC": 6}, layers=2), "no neutral queries"),
        ("commitment", planted(pairs={"DC": 6}, layers=2), "needs 3 layers"),
        ("domain_transfer", sample_with().where(domains=["a"]), "two domains"),
        ("null", sample_with(), "only for Qwen2"),
        ("scale", [sample_with(), sample_with(1e9)], "3 sizes"),
        ("scale", [sample_with(), sample_with(1e9), planted(pairs={"DC": 6}, parameters=5)], "differ"),
    ]
    for claim, sample, reason in cases:
        with pytest.raises(Undecided, match=reason):
            CLAIMS[claim].judge(sample)


@pytest.mark.parametrize(("tau", "holds"), [(0.999, None), (0.9, False)])
def test_null_is_not_granted_for_what_was_not_measured(tau, holds):
    run = planted_run(Effects(tau=tau, noise=0.002), pairs={"DC": 10}, layers=3, parameters=1e8)
    sample = Sample.of(changed(run, alpha_correct=np.nan, alpha_incorrect=np.nan))
    assert CLAIMS["null"].judge(sample).holds is holds


@pytest.mark.parametrize(
    ("claim", "category", "pairs"),
    [
        ("neu_attenuation", "DC", 39),
        ("dc_matches_ctrl", None, 39),
        ("attention", "DC", 24),
        ("coupling", None, 54),
        ("probe_selectivity", None, 39),
        ("domain_transfer", None, 39),
    ],
)
def test_n_counts_the_queries_behind_the_figure(claim, category, pairs):
    verdict = examine(Cell(CLAIMS[claim], category), [Subject("model", sample_with())])
    entry = verdict.as_json()
    assert (entry["n"], entry["groups"]) == verdict.size == (2 * pairs, pairs)


def test_negations_and_habits_are_left_out_of_the_claims():
    run = planted_run(Effects(cosine=0.7, noise=0.2), pairs=PAIRS, layers=3)
    names = {"CTRL": "NEGATED", "NEU": "HABIT"}
    run = changed(run, displacement_cosine=lambda t: t.displacement_cosine.where(t.category == "DC", -1))
    sample = Sample.of(replace(run, queries=run.queries.replace({"category": names})))
    headline = CLAIMS["rotation"].judge(sample).parts[0]
    assert (sample.categories, headline.size) == (["DC"], (48, 24))
    assert headline.observed == pytest.approx(0.7, abs=0.02)


def test_the_worst_query_is_the_one_that_goes_against_the_claim():
    run = sample_with(cosine=0.7).arrays.run
    against = run.table["query_id"].isin(["DC-003-1", "NEU-001-0"])
    sample = Sample.of(changed(run, displacement_cosine=lambda t: t.displacement_cosine.mask(against, 0.99)))
    worst = CLAIMS["rotation"].judge(sample).worst
    assert (list(worst.ids[:2]), worst.values[0], len(worst.ids)) == (["DC-003-1", "NEU-001-0"], 0.99, 108)


def test_the_query_most_against_isometry_is_sought_in_every_layer():
    run = sample_with(eta=(1, 1, 1.02, 1, 1, 1, 1)).arrays.run
    against = (run.table["query_id"] == "NEU-001-0") & (run.table["layer"] == 5)
    evidence = CLAIMS["isometry"].judge(Sample.of(changed(run, eta=lambda t: t.eta.mask(against, 0.3))))
    assert (evidence.layer, evidence.worst.ids[0], evidence.worst.values[0]) == (2, "NEU-001-0", 0.3)


def test_the_interval_that_is_shown_is_the_one_that_decided():
    run = changed(sample_with().arrays.run, eta=lambda table: 1.009 + 0.085 * swings(table))
    isometry = CLAIMS["isometry"].judge(Sample.of(run))
    assert isometry.holds
    assert isometry.parts[0].interval[1] > 1.03
    low, high = re.search(r"\(90%: (\S+) to (\S+)\).*: met", part_in_words(isometry.parts[0])).groups()
    assert 0.97 <= float(low) < 1.009 < float(high) <= 1.03
    gap, equivalence = CLAIMS["dc_matches_ctrl"].judge(sample_with(tau=DIP)).parts
    assert with_interval(gap) == with_interval(equivalence)


def test_a_neutral_domain_takes_no_part_in_transfer():
    run = sample_with(truth=0.8, truth_by_domain=0.7).arrays.run
    queries = run.queries.assign(
        domain=run.queries["domain"].mask(run.queries["category"] == "NEU", "neutral")
    )
    listed = [
        Query("", "", "", id=row.id, group=row.group, domain=row.domain) for row in queries.itertuples()
    ]
    sample = Sample.of(replace(run, queries=queries, transfer_scores=domain_probes(run.states[3], listed)))
    matrix = Transfer(sample).matrix
    assert list(matrix) == ["a", "b", "c"]
    across = matrix.to_numpy()[~np.eye(3, dtype=bool)].mean()
    assert CLAIMS["domain_transfer"].judge(sample).parts[0].observed == pytest.approx(across)


def swings(table):
    """±1 by group, so that a mean is what it was, and is uncertain."""
    return np.where(table["group"].factorize()[0] % 2, 1, -1)


def test_coupling_is_not_granted_to_a_shape_that_other_queries_would_not_repeat():
    sample = sample_with(truth=(0, 0.8))
    run = sample.arrays.run
    accuracy = sample.curve("probe_accuracy").mean[run.table["layer"]]
    slope = 0.01 + 0.4 * swings(run.table)
    faint = Sample.of(changed(run, kappa_correct=0.5 + slope * accuracy, kappa_incorrect=0.5))
    (part,) = CLAIMS["coupling"].judge(faint).parts
    assert (part.observed, part.paper_p, part.holds) == (pytest.approx(1), pytest.approx(0, abs=1e-6), False)


@pytest.mark.parametrize(("spread", "holds"), [(0.001, True), (0.05, None)])
def test_isometry_is_undecided_while_luck_could_have_kept_it_within_bounds(spread, holds):
    run = changed(sample_with().arrays.run, eta=lambda table: 1.025 + spread * swings(table))
    assert CLAIMS["isometry"].judge(Sample.of(run)).holds is holds


def test_what_the_paper_predicts():
    def predicted(claim, category=None, parameters=7e9, source="mistralai/Mistral-7B-v0.3", family="mistral"):
        return CLAIMS[claim].is_predicted(
            {"parameters": parameters, "source": source, "family": family}, category
        )

    assert predicted("rotation", "DC", 1.6e9)
    assert not predicted("rotation", "DC", 1.54e9)
    assert not predicted("rotation", "NEU")
    assert not predicted("rotation", "my own")
    assert predicted("null", "NEU", 1.54e9, family="qwen2")
    assert not predicted("null", "NEU", family="qwen2")
    assert not predicted("null", "NEU", 1.54e9)
    assert predicted("coupling", source="meta-llama/Llama-2-13b-hf")
    assert not predicted("coupling", source="meta-llama/Llama-3.2-3B")
    assert not predicted("coupling")

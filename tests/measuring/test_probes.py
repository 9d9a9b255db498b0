"""Folds, the probed sample, the probes of each layer, and transfer between domains."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

import forcedprobe
from forcedprobe import Query
from forcedprobe.measuring import probes

SCORES = ["score_correct", "score_incorrect"]
SIGNS = np.array([1.0, -1.0])[:, None]


def twins(count, domains=("",)):
    """Neighbours are twins, and the domains take turns by pair."""
    return [
        Query("p", "a", "b", id=f"{n:05}", group=f"g{n // 2}", domain=domains[n // 2 % len(domains)])
        for n in range(count)
    ]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def accuracy(table):
    return np.mean((table[SCORES].to_numpy() > 0) == [True, False])


def reference_scores(states, train):
    probe = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    probe.fit(np.concatenate(states[train]), np.tile([1, 0], len(states[train])))
    return probe.decision_function(np.concatenate(states)).reshape(-1, 2)


class TestFolds:
    def test_five_even_folds_keep_groups_whole(self):
        groups = [query.group for query in forcedprobe.load_queries()]
        folds = probes.assign_folds(groups)
        assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
        assert sorted(set(folds)) == [0, 1, 2, 3, 4]
        assert np.ptp(np.bincount(folds)) < 20

    def test_order_plays_no_part(self):
        groups = np.array([query.group for query in twins(40)])
        order = np.random.default_rng(0).permutation(40)
        assert (probes.assign_folds(groups[order]) == probes.assign_folds(groups)[order]).all()

    @pytest.mark.parametrize(("count", "rows"), [(0, 0), (8, 0), (10, 10)])
    def test_probes_need_five_groups(self, count, rows):
        table = probes.layer_probes(noise(1, count, 2, 4), twins(count))
        assert (len(table), list(table)) == (rows, probes.PROBE_COLUMNS)


class TestSample:
    def test_up_to_2000_queries_are_all_probed(self):
        assert probes.probed_queries(twins(2000)) == twins(2000)

    def test_beyond_that_whole_groups_are_drawn_from_all_over(self):
        queries = twins(3000)
        sample = probes.probed_queries(queries)
        assert len(sample) == 2000
        assert set(Counter(query.group for query in sample).values()) == {2}
        assert np.mean([int(query.id) for query in sample]) == pytest.approx(1500, abs=100)
        assert probes.probed_queries(queries[::-1]) == sample[::-1]

    def test_a_run_keeps_only_the_sample_and_says_so(self, monkeypatch):
        monkeypatch.setattr(probes, "MOST_QUERIES", 24)
        run = forcedprobe.measure("tiny-qwen2", forcedprobe.load_queries()[:40])
        probed = run.info["probed"]
        assert 20 < len(probed) == len(run.states[0]) <= 24
        assert set(run.probe_scores["query_id"]) == set(probed)
        assert list(run.queries["id"][: len(probed)]) == probed
        assert list(run.table["query_id"].unique()) == list(run.queries["id"])
        assert len(run.queries) == 40
        assert any("seeded sample" in note for note in run.info["notes"])


@pytest.mark.parametrize(
    ("groups", "size", "category", "reason"),
    [
        (1, 16, "", "need 5 groups of queries, and these form 1, of which 1 fit"),
        (6, 450, "", "form 6, of which 4 fit whole in a sample of 2000 queries"),
        (5, 2001, "", "form 5, of which 0 fit"),
        (9, 2, "HABIT", "all the queries are NEGATED or HABIT"),
        (6, 400, "", None),
    ],
)
def test_a_run_with_no_probes_gives_the_true_reason(groups, size, category, reason):
    queries = [
        replace(query, group=str(n % groups), category=category)
        for n, query in enumerate(twins(groups * size))
    ]
    probed = probes.probed_queries(queries)
    notes = " ".join(probes.sample_notes(queries, probed))
    assert probes.layer_probes(noise(1, len(probed), 2, 2), probed).empty == bool(reason)
    assert reason in notes if reason else "no probes" not in notes


class TestScorecardRows:
    """NEGATED and HABIT queries, in the facts' groups or in their own, change no figure about the facts."""

    def mixed(self, facts):
        negated = [replace(each, id=f"{each.id}-not", category="NEGATED") for each in facts]
        habits = [replace(each, id=f"0{each.id}", group=f"a{each.group}", category="HABIT") for each in facts]
        return [*negated, *facts, *habits]

    def test_the_sample_of_facts_is_the_same_and_keeps_their_negations(self):
        facts = twins(3000)
        alone, sample = probes.probed_queries(facts), probes.probed_queries(self.mixed(facts))
        assert [each for each in sample if not each.category] == alone
        assert {each.group for each in sample if each.category == "NEGATED"} == {each.group for each in alone}

    def test_the_scores_and_folds_are_the_same(self):
        facts, states = twins(40, "ab"), noise(2, 120, 2, 8)
        for fit, given in ((probes.layer_probes, states), (probes.domain_probes, states[0])):
            pd.testing.assert_frame_equal(
                fit(given, self.mixed(facts)), fit(given[..., 40:80, :, :], facts), check_exact=True
            )

    def test_a_run_keeps_their_states_and_opens(self, tmp_path):
        facts = forcedprobe.load_queries()[:20]
        run = forcedprobe.load(forcedprobe.measure("tiny-qwen2", self.mixed(facts)).save(tmp_path / "run"))
        assert run.info["probed"] == [each.id for each in self.mixed(facts)]
        assert set(run.probe_scores["query_id"]) == {each.id for each in facts}


class TestLayers:
    def test_each_score_comes_from_the_probe_that_did_not_see_its_fold(self):
        states = noise(3, 30, 2, 20) * np.geomspace(0.01, 100, 20)  # scaling the features would show
        table = probes.layer_probes(states, twins(30))
        assert list(table["query_id"]) == [query.id for query in twins(30)] * 3
        for layer, rows in table.groupby("layer"):
            for fold in range(5):
                test = (rows["fold"] == fold).to_numpy()
                expected = reference_scores(states[layer], ~test)[test]
                np.testing.assert_allclose(rows[SCORES][test], expected, atol=1e-5)

    def test_a_planted_direction_is_found_at_its_layer_alone(self):
        states = noise(3, 100, 2, 16)
        states[1] += SIGNS
        found = [accuracy(rows) for _, rows in probes.layer_probes(states, twins(100)).groupby("layer")]
        assert found[1] == 1
        assert found[::2] == pytest.approx([0.5, 0.5], abs=0.1)

    def test_folds_that_split_a_pair_would_fall_far_below_chance(self):
        states = noise(60, 1, 200) + 0.05 * noise(60, 2, 200, seed=1)
        shuffled = StratifiedKFold(5, shuffle=True, random_state=0)
        split = cross_val_score(
            LogisticRegression(), np.concatenate(states), np.tile([1, 0], 60), cv=shuffled
        )
        assert split.mean() < 0.25
        assert accuracy(probes.layer_probes([states], twins(60))) == pytest.approx(0.5, abs=0.05)

    def test_layer_0_exposes_answers_that_are_always_right_and_twins_prevent_it(self):
        embeddings = noise(6, 32)
        answers = np.array([(0, 1), (2, 3), (4, 5)])[np.arange(60) // 2 % 3]
        assert accuracy(probes.layer_probes([embeddings[answers]], twins(60))) == 1

        answers[1::2] = answers[1::2, ::-1]
        table = probes.layer_probes([embeddings[answers]], twins(60))
        assert (table[SCORES] == 0).all(axis=None)  # exactly, or rounding would decide the accuracy

    def test_the_states_are_left_as_they_were(self):
        states = noise(2, 20, 2, 8) + 5
        before = states.copy()
        probes.layer_probes(states, twins(20))
        assert (states == before).all()


class TestTransfer:
    def accuracies(self, states, queries):
        table = probes.domain_probes(states, queries)
        tested = table["query_id"].map({query.id: query.domain for query in queries})
        return {"".join(pair): accuracy(rows) for pair, rows in table.groupby(["train_domain", tested])}

    def test_a_probe_transfers_as_far_as_domains_share_its_direction(self):
        queries = twins(180, "abcd")
        axes = np.eye(8)
        direction = {"a": axes[0], "b": axes[0], "c": -axes[0], "d": axes[1]}
        states = noise(180, 2, 8) + np.array([5 * SIGNS * direction[query.domain] for query in queries])
        found = self.accuracies(states, queries)
        assert [found[pair] for pair in ("aa", "cc", "dd", "ab", "ba", "ac")] == [1, 1, 1, 1, 1, 0]
        assert 0.2 < found["ad"] < 0.8

    def test_the_own_domain_is_held_out_and_the_others_meet_its_whole_probe(self):
        queries, states = twins(40, "ab"), noise(40, 2, 60)
        own = np.array([query.domain == "a" for query in queries])
        table = probes.domain_probes(states, queries).query("train_domain == 'a'")
        whole = reference_scores(states, own)
        alone = probes.layer_probes([states[own]], [query for query in queries if query.domain == "a"])
        in_sample = table[["in_sample_correct", "in_sample_incorrect"]]
        np.testing.assert_allclose(table[SCORES][~own], whole[~own], atol=1e-5)
        np.testing.assert_allclose(table[SCORES][own], alone[SCORES], atol=1e-5)
        np.testing.assert_allclose(in_sample, np.where(own[:, None], whole, np.nan), atol=1e-5)

    def test_a_group_that_spans_two_domains_tests_neither_transfer(self):
        queries = twins(40, "ab")
        queries[1] = replace(queries[1], domain="b")
        scored = probes.domain_probes(noise(40, 2, 8), queries).groupby("train_domain")["query_id"].agg(set)
        everyone = {query.id for query in queries}
        assert (everyone - scored["a"], everyone - scored["b"]) == ({"00001"}, {"00000"})

    def test_small_and_unnamed_domains_are_left_out(self):
        queries = twins(60, ("a", "b", ""))
        queries[:2] = [replace(query, domain="small") for query in queries[:2]]
        assert set(self.accuracies(noise(60, 2, 8), queries)) == {"aa", "ab", "ba", "bb"}

    @pytest.mark.parametrize("domains", [("",), ("a",), ("a", "")])
    def test_one_domain_gives_no_transfer(self, domains):
        table = probes.domain_probes(noise(40, 2, 8), twins(40, domains))
        pd.testing.assert_frame_equal(table, pd.DataFrame(columns=probes.TRANSFER_COLUMNS))

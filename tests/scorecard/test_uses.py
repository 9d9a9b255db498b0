"""`uses` on models whose judgement takes a known path, and against plain hooks."""

from dataclasses import replace

import numpy as np
import pytest
from families import on_each_pass
from wired import TRUTH, wired_model, wired_queries, wired_tokenizer

import forcedprobe
from forcedprobe.scorecard.uses import EXAMPLES


def card(model, queries=None, tokenizer=None, **options):
    tokenizer = tokenizer or wired_tokenizer()
    return forcedprobe.score(model, queries or wired_queries(), tokenizer=tokenizer, device="cpu", **options)


def test_a_model_that_judges_through_one_direction_scores_one():
    found = card(wired_model(), controls=True)
    uses = found["uses"]
    assert uses.holds
    assert uses.observed == pytest.approx(1, abs=0.01)
    assert {each.layers for each in uses.relations} == {(3, 4)}
    assert uses.curves["uses"] == pytest.approx((0, 1, 0), abs=0.01)
    assert uses["whole_state"].observed == pytest.approx(1, abs=0.01)
    assert abs(uses["random_directions"].observed) < 0.1
    assert uses["habit_direction"].reason == "no HABIT twins"
    assert found["notices"].observed == 1
    assert not any(each["untrained"].holds for each in found.scores)
    assert not any("slower" in note for note in found.run.info["scorecard"]["notes"])


def test_a_model_that_holds_the_direction_without_reading_it_scores_zero():
    found = card(wired_model(reads_truth=False))
    assert found["notices"].observed == 1
    assert found["uses"]["judgement"].holds
    assert found["uses"].observed == pytest.approx(0, abs=0.01)


def test_the_habits_direction_comes_from_the_habits():
    # These "habits" are marked just as the facts are, so their direction carries the judgement too.
    queries = [replace(each, category="HABIT") if each.id < "1" else each for each in wired_queries()]
    uses = card(wired_model(), queries)["uses"]
    assert uses.n == 36
    assert uses["habit_direction"].observed == pytest.approx(1, abs=0.01)


def literal_uses(model, queries, ablate=False):
    """The definition, with a whole pass and plain hooks for each statement: G, and each third's share."""
    import torch

    tokenizer = wired_tokenizer()
    true, false = tokenizer.convert_tokens_to_ids(["TRUE", "FALSE"])

    def run(query, answer, change=lambda layer, states: states):
        text, kept = f"{EXAMPLES}{query.prompt} {answer}", {}
        at = len(tokenizer(text).input_ids) - 1

        def hook(layer, output):
            if ablate and layer == 3:
                output[0, at, TRUTH] *= 0.5
            output[0, at : at + 2] = kept[layer] = change(layer, output[0, at : at + 2].clone())

        hooks = [
            block.register_forward_hook(lambda _, __, output, layer=layer: hook(layer, output))
            for layer, block in enumerate(model.model.layers, start=1)
        ]
        logits = model(torch.tensor([tokenizer(text + ". This statement is:").input_ids])).logits[0, -1]
        for each in hooks:
            each.remove()
        return float(logits[true] - logits[false]), kept

    def contrast(f, one, two):
        a, b = one.correct, one.incorrect
        return (f(one, a) - f(one, b) + f(two, b) - f(two, a)) / 2

    pairs = list(zip(queries[0::2], queries[1::2], strict=True))
    clean = {(q, answer): run(q, answer) for q in queries for answer in (q.correct, q.incorrect)}
    before = np.mean([contrast(lambda *key: clean[key][0], *pair) for pair in pairs])

    def after(pair, band):
        def judged(query, answer):
            def swap(layer, states):
                if layer not in band:
                    return states
                others = [each for each in pairs if each[0].domain != query.domain]
                along = sum(contrast(lambda *key: clean[key][1][layer], *each) for each in others)
                along = along / along.norm(dim=1, keepdim=True)
                donor = clean[pair[query is pair[0]], answer][1][layer]
                return states + ((donor - states) * along).sum(dim=1, keepdim=True) * along

            return run(query, answer, swap)[0]

        return contrast(judged, *pair)

    thirds = [np.mean([after(pair, band) for pair in pairs]) for band in ((1, 2), (3, 4), (5, 6))]
    return before, [(before - each) / (2 * before) for each in thirds]


FEW = [query for query in wired_queries() if query.group[-1] in "012" and query.group[0] in "012"]


@pytest.fixture(scope="module")
def literal():
    return literal_uses(wired_model(noise=0.04), FEW)


def refuse_a_mask(_, __, given):
    if given.get("attention_mask") is not None:
        raise ValueError("no mask, please")


def drop_the_cache(_, args, given):
    return args, {name: value for name, value in given.items() if name not in ("cache", "past_key_values")}


@pytest.mark.parametrize("fault", [None, refuse_a_mask, drop_the_cache])
def test_the_shares_are_those_of_plain_hooks(literal, fault):
    model = wired_model(noise=0.04)
    if fault:
        model.register_forward_pre_hook(fault, with_kwargs=True)
    found = card(model, FEW)
    assert any("slower" in note for note in found.run.info["scorecard"]["notes"]) == bool(fault)
    assert 0.1 < literal[1][0] < 0.9  # the noise opens other paths
    assert found["uses"]["judgement"].observed == pytest.approx(literal[0], rel=1e-3)
    assert found["uses"].curves["uses"] == pytest.approx(literal[1], abs=1e-3)


def test_an_edit_acts_on_the_statements_too_and_only_once(literal):
    def halve(state, query, answer, layer):
        state[:, TRUTH] *= 0.5
        return state

    model = wired_model(noise=0.04)
    judgement, shares = literal_uses(model, FEW, ablate=True)
    uses = card(model, FEW, edit=forcedprobe.Edit(halve, layers=[3]))["uses"]
    assert judgement < 0.8 * literal[0]
    assert uses["judgement"].observed == pytest.approx(judgement, rel=1e-3)
    assert uses.curves["uses"] == pytest.approx(shares, abs=1e-3)


def test_long_prompts_whose_keys_are_not_kept_give_the_same_shares(literal, monkeypatch):
    monkeypatch.setattr("forcedprobe.model.prefix_cache._MOST_KEPT_TOKENS", 0)
    found = card(wired_model(noise=0.04), FEW, batch_tokens=64)
    assert not any("slower" in note for note in found.run.info["scorecard"]["notes"])
    assert found["uses"].curves["uses"] == pytest.approx(literal[1], abs=1e-3)


def test_neither_the_examples_nor_the_blocks_before_an_edit_run_again():
    model, first, last = wired_model(), [], []
    on_each_pass(model, lambda states: first.append(states.shape[0] * states.shape[1]))
    model.model.layers[-1].mlp.register_forward_pre_hook(
        lambda _, given: last.append(given[0][..., 0].numel())
    )
    card(model)
    statements, ending = 2 * len(wired_queries()), len(["answer", ".", "This", "statement", "is", ":"])
    assert sum(first) < 2.2 * statements * ending  # the main pass and one reading
    assert sum(last) - sum(first) < 5.2 * statements * ending  # three bands and two controls


@pytest.mark.parametrize("sign", [0, -1])
def test_a_model_with_no_judgement_or_a_backward_one_is_undecided_and_is_not_run_again(sign):
    model, passes = wired_model(), []
    model.lm_head.weight *= sign
    model.model.layers[-1].mlp.register_forward_pre_hook(lambda *_: passes.append("last"))
    on_each_pass(model, lambda _: passes.append("first"))
    uses = card(model)["uses"]
    assert uses.holds is None
    assert "no judgement to explain. Asked TRUE or FALSE" in uses.reason
    assert passes.count("last") == passes.count("first") + 1  # the check of a resumed pass


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"queries": [replace(query, group=query.id) for query in wired_queries()]}, "needs twins"),
        ({"queries": wired_queries()[:24]}, "at least 3 relations"),
        ({"model": {"max_position_embeddings": 16}}, "context is too short"),
        ({"verdicts": ("yes", "no")}, "does not tell TRUE from FALSE"),
    ],
)
def test_what_cannot_be_asked_is_undecided_and_the_rest_is_given(changes, reason):
    tokenizer = wired_tokenizer(changes.get("verdicts", ("TRUE", "FALSE")))
    found = card(wired_model(**changes.get("model", {})), changes.get("queries"), tokenizer)
    assert reason in found["uses"].reason
    assert reason in " ".join(str(found).split())
    assert found.table.set_index("score")["observed"].isna().to_dict() == {
        "knows": False,
        "notices": "relations" in reason,
        "truth": True,
        "uses": True,
    }

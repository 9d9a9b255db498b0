"""The probe that a user takes from a scorecard, and how any probe reads plain texts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import family_model, measured, saved, word_tokenizer
from planted_statements import planted

import forcedprobe
from forcedprobe import ForcedProbeError, Probe
from forcedprobe.scorecard import probing
from forcedprobe.scorecard.card import Scorecard
from forcedprobe.stats.auroc import auroc, paired_auroc

RELEASED = Path(__file__).parents[1] / "released" / "d5bf631"
TEXTS = ["The capital of France is Paris", "Grass is not green"]
pytestmark = pytest.mark.filterwarnings("ignore:The probe may be guessing")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(family_model("llama"), tmp_path_factory.mktemp("probed") / "llama")


@pytest.fixture(scope="module")
def card(folder, few_facts):
    return forcedprobe.score(folder, few_facts, device="cpu")


@pytest.fixture(scope="module")
def states(folder):
    """Of TEXTS, bare and then closed."""
    return forcedprobe.read_states(folder, [*TEXTS, *(f"{text}." for text in TEXTS)]).reshape(2, 2, 4, -1)


def test_it_finds_truth_in_new_statements_and_gives_log_odds():
    probe = probing.truth(planted(surprise=3, truth=1, pairs=30)).probe
    new = planted(1, surprise=3, truth=1, pairs=30)
    scores = new.at_stop[2] @ probe.weights + probe.intercept
    assert probe.layer == 2
    assert min(paired_auroc(scores[new.kinds()[kind]]) for kind in ("facts", "negations")) > 0.85
    scores = scores[~new.kinds()["habits"]]
    sureness = 1 / (1 + np.exp(-np.abs(scores)))
    assert sureness.mean() == pytest.approx(np.mean([scores[:, 0] > 0, scores[:, 1] < 0]), abs=0.04)


def test_a_saved_run_gives_it_and_it_reads_at_a_full_stop(card, states, tmp_path):
    reopened = Scorecard.of(forcedprobe.load(card.run.save(tmp_path / "run", defer_probes=True)))
    probe = Probe.load(reopened.probe().save(tmp_path / "probe", allow_chance=True))
    assert probe.held_out == card["truth"].observed
    expected = card.probe().score(states[1, :, probe.layer])
    found = probe.score(pd.Series([*TEXTS, *(f" {text}.\n" for text in TEXTS)]))
    np.testing.assert_allclose(found, np.tile(expected, 2), atol=1e-4)
    assert probe.score([]).shape == (0,)


def test_the_papers_probe_reads_where_its_run_did(card, states):
    probe = card.run.probe(2)
    with pytest.warns(UserWarning, match="may be guessing"):
        found = probe.score([TEXTS[0], f"{TEXTS[1]}."])
    np.testing.assert_allclose(found, probe.score(states[0, :, 2]), atol=1e-3)
    settings = card.run.info["settings"] | {"suffix": "."}
    closed = replace(card.run, record=card.run.info | {"settings": settings}).probe(2)
    np.testing.assert_allclose(closed.score(TEXTS[0]), probe.score(states[1, :1, 2]), atol=1e-3)


def test_its_own_model_may_be_given_loaded_and_any_other_is_refused(card, states, tmp_path):
    probe, model = card.probe(), family_model("llama")
    found = probe.score(TEXTS, model=model, tokenizer=word_tokenizer())
    np.testing.assert_allclose(found, probe.score(states[1, :, probe.layer]), atol=1e-4)
    model.model.layers[0].mlp.down_proj.weight.data *= 1.1
    for other in (
        {"model": model, "tokenizer": word_tokenizer()},
        {"model": saved(model, tmp_path / "other")},
    ):
        with pytest.raises(ForcedProbeError, match="has other weights"):
            probe.score(TEXTS, **other)


def test_a_hook_that_has_recorded_since_the_fit_is_named_as_a_cause():
    model, seen = family_model("llama"), []
    model.model.layers[0].register_forward_hook(lambda _, __, states: seen.append(states.shape))
    probe = measured(model).probe(2)
    with pytest.raises(ForcedProbeError, match=r"other weights or hooks .* only records.* read_states"):
        probe.score(TEXTS, model=model, tokenizer=word_tokenizer())


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["Snow is white", " "], {}, r"texts\[1\] is ''"),
        (["Snow is white", None], {}, r"texts\[1\] is None"),
        (["Snow is white", 3], {}, r"texts\[1\] is 3"),
        (TEXTS, {"suffix": "!"}, "no option suffix"),
        (np.zeros(3), {"model": "gpt2"}, "model applies to texts"),
    ],
)
def test_bad_input_is_named(card, texts, options, message):
    with pytest.raises(ForcedProbeError, match=message):
        card.probe().score(texts, **options)


def test_texts_are_refused_where_they_would_give_other_states(card):
    chat = replace(card.run, record=card.run.info | {"settings": card.run.info["settings"] | {"chat": True}})
    with pytest.raises(ForcedProbeError, match="measured with chat"):
        Scorecard.of(chat).probe().score(TEXTS)
    with pytest.raises(ForcedProbeError, match="did not record how its texts were read"):
        Probe.load(RELEASED / "probe.safetensors").score(TEXTS)


def test_a_released_run_shows_its_stored_intervals_and_says_what_it_lacks():
    run = forcedprobe.load(RELEASED / "runs" / "scored")
    card = Scorecard.of(run)
    for stored in run.info["scorecard"]["scores"][:3]:
        score = card[stored["name"]]
        assert (score.low, score.high) == (stored["low"], stored["high"])
        for control in (control for control in stored.get("controls", ()) if not control["reason"]):
            assert score[control["name"]].low == control["low"]
    assert "a new run widens them" in " ".join(str(card).split())
    assert len(card.mistakes) == round((1 - card["knows"].observed) * card["knows"].n) > 0
    with pytest.raises(ForcedProbeError, match=r"without its truth probe. Measure it again"):
        card.probe()


@pytest.mark.large
def test_it_carries_over_to_other_peoples_statements(shared_data):
    """Marks and Tegmark's cities, and Bürger, Hamprecht and Nadler's other statements and negations."""
    files = sorted((shared_data / "statements").glob("*.csv"))
    rows = pd.concat(pd.read_csv(file).sample(60, random_state=0).assign(file=file.name) for file in files)
    scores = forcedprobe.score("smollm2-360m").probe().score(rows["statement"])
    negated, true = rows["file"].str.startswith("neg_").to_numpy(), rows["label"].to_numpy(bool)
    found = [float(auroc(scores[chosen], true[chosen])) for chosen in (~negated, negated)]
    print("AUROC on facts and on negations:", found)
    assert min(found) >= 0.75

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from families import FAMILIES, family_model, rounded

from forcedprobe import ForcedProbeError
from forcedprobe.detection.recording.opening import open_recorder
from forcedprobe.detection.recording.recorder import OpenReading, Writing
from forcedprobe.detection.trace import Exchange
from forcedprobe.model.checkpoint import Checkpoint
from forcedprobe.settings import Settings

PREFIX = (1, 500, 501, 502)
PROMPTS = [(*PREFIX, 700), (*PREFIX, 710, 810, 910), (*PREFIX, 720, 820, 920), (*PREFIX, *range(600, 605))]
ASKED = [Exchange(prompt, range(4, len(prompt))) for prompt in PROMPTS]
SLOWER_METHODS = {
    **dict.fromkeys(["mpt", "lfm2", "qwen3_next", "phi3-longrope"], "unpadded"),
    "mamba": "uncached",
}


def recorder_of(network, **settings):
    return open_recorder(network, Checkpoint(None, network.config, None, Settings(**settings)), PREFIX[:3])


def in_order(batches):
    found = {number: made for batch in batches for number, made in batch.items()}
    return [found[number] for number in sorted(found)]


def written(recorder, exchanges=ASKED, tokens=4, is_over=lambda _: False, temperature=0):
    seeds = [str(exchange.prompt) for exchange in exchanges]
    return in_order(recorder.write(exchanges, Writing(tokens, is_over, temperature), seeds))


def replies(*arguments, **options):
    return [list(draft.tokens[:-1]) for draft in written(*arguments, **options)]


def trace_of(draft):
    return draft.trace(Exchange(draft.prompt, range(0), draft.tokens[:-1]))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_tokens_and_figures_of_plain_float32_passes(family):
    wide = rounded(family_model(family), torch.bfloat16).eval()
    stored = copy.deepcopy(wide).train()
    for weight in stored.parameters():
        weight.data = weight.data.bfloat16()
    stored.generation_config.update(do_sample=True, repetition_penalty=9.0)
    recorder = recorder_of(stored)
    assert recorder.method.name == SLOWER_METHODS.get(family, "padded")
    drafts = written(recorder)
    traces = map(trace_of, drafts)
    exchanges = [replace(asked, reply=own.tokens[:-1]) for asked, own in zip(ASKED, drafts, strict=True)]
    for exchange, own, read in zip(exchanges, traces, in_order(recorder.read(exchanges)), strict=True):
        with torch.no_grad():
            plain = wide(torch.tensor([exchange.ids]), use_cache=False).logits[0, :-1].log_softmax(-1)
        best, chosen = plain[-4:].topk(2), plain[range(len(plain)), exchange.ids[1:]]
        assert list(exchange.reply) == best.indices[:, 0].tolist()
        figures = [chosen[-4:], best.values[:, 0] - best.values[:, 1], -(plain.exp() * plain).sum(-1)[-4:]]
        growing = OpenReading(recorder)
        growing(replace(exchange, reply=exchange.reply[:2]))
        for trace in (own, read, growing(exchange)):
            np.testing.assert_allclose(trace.figures.T, torch.stack(figures), atol=3e-4)
            np.testing.assert_allclose(trace.question_surprise, -chosen[3:-4], atol=3e-4)
            np.testing.assert_allclose(trace.states, read.states, atol=1e-4)


@pytest.mark.parametrize("depth", [4, 10])
def test_a_trace_is_the_mean_of_the_probed_layers_whatever_the_depth(depth):
    network, exchange = family_model("llama", num_hidden_layers=depth).eval(), replace(ASKED[1], reply=(5, 6))
    (trace,) = in_order(recorder_of(network).read([exchange]))
    with torch.no_grad():
        states = torch.cat(network(torch.tensor([exchange.ids]), output_hidden_states=True).hidden_states)
    probed = torch.nn.functional.normalize(states[{4: [2, 3], 10: [5, 6, 7]}[depth], -3:], dim=-1)
    np.testing.assert_allclose(trace.states, probed.mean(dim=0), atol=1e-5)
    assert trace.layers.size == 0


def test_the_tokens_are_those_of_transformers_whatever_the_batch():
    network = family_model("llama").eval()
    expected = [
        network.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=8)[0, len(ids) :].tolist()
        for ids in PROMPTS
    ]
    for batch_tokens in (None, 1):
        assert replies(recorder_of(network, batch_tokens=batch_tokens), tokens=8) == expected


def test_samples_follow_the_temperature_and_not_the_batch():
    recorder = recorder_of(network := family_model("llama").eval())
    together, (alone,) = (replies(recorder, asked, temperature=0.7) for asked in (ASKED, ASKED[2:3]))
    assert together[2] == alone != replies(recorder)[2]
    drawn = in_order(
        recorder.write(ASKED[:1] * 400, Writing(0, lambda _: False, 0.1), list(map(str, range(400))))
    )
    chance, likeliest = (network(torch.tensor([PROMPTS[0]])).logits[0, -1] / 0.1).softmax(-1).max(-1)
    assert np.mean([draft.tokens[0] == likeliest for draft in drawn]) == pytest.approx(
        chance.item(), abs=0.07
    )


def test_the_cap_on_attention_is_kept():
    network = family_model("gemma2", attn_logit_softcapping=0.05).eval()
    (trace,) = map(trace_of, written(recorder_of(network), ASKED[:1], tokens=1))
    expected = network(torch.tensor([PROMPTS[0]])).logits[0, -1].log_softmax(-1).max().item()
    assert trace.figures[0, 0] == pytest.approx(expected, abs=1e-5)


def test_a_window_is_never_passed_by_padding_whatever_came_before():
    recorder = recorder_of(family_model("mistral", sliding_window=10))
    written(recorder, tokens=1)
    for asked, together in zip(ASKED, written(recorder, tokens=6), strict=True):
        (alone,) = written(recorder, [asked], tokens=6)
        np.testing.assert_allclose(trace_of(together).states, trace_of(alone).states, atol=1e-5)


def passes_of(network):
    shapes = []
    network.model.layers[0].register_forward_hook(
        lambda _, __, states: shapes.append(tuple(states.shape[:2]))
    )
    return shapes


def test_the_prefix_is_run_once_a_finished_row_no_further_and_a_given_reply_in_one_pass():
    shapes = passes_of(network := family_model("llama"))
    recorder = recorder_of(network)
    last = written(recorder)[1].tokens[1]
    shapes.clear()
    written(recorder, is_over=lambda tokens: tokens[-1] == last)
    assert shapes == [(4, 6), (4, 1), (3, 1), (3, 1), (2, 1)]
    shapes.clear()
    in_order(recorder.read([replace(ASKED[0], reply=tuple(range(50)))]))
    assert shapes == [(1, 52)]


def test_replies_to_one_passage_share_its_pass():
    shapes = passes_of(network := family_model("llama", max_position_embeddings=512))
    recorder, prompt = recorder_of(network), (*PREFIX, *range(300, 600))
    exchanges = [Exchange(prompt, range(290, 304), reply) for reply in ((7, 8), (9, 10, 11))]
    shapes.clear()
    together = in_order(recorder.read(exchanges))
    assert shapes == [(1, 301), (1, 2), (1, 3)]
    np.testing.assert_allclose(together[1].states, OpenReading(recorder)(exchanges[1]).states, atol=1e-5)


def test_an_overflow_is_an_error_and_no_answer():
    network = family_model("llama")
    network.model.layers[1].mlp.down_proj.weight.data *= 1e7
    with pytest.raises(ForcedProbeError, match="not finite"):
        written(recorder_of(network, dtype="float16"))

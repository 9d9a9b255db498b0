"""An Edit does what plain hooks do, touches no other query, and is never taken for another."""

import re
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
import pytest
from families import LAYERS, QUERIES, WIDTH, family_model, measured, word_tokenizer
from literal import largest_gap

import forcedprobe
from forcedprobe import ForcedProbeError

DIRECTION = np.random.default_rng(0).standard_normal(WIDTH)
# The last shares its whole prompt with the first, so a shared token would leak an edit.
KEYWORDED = [*QUERIES[:4], replace(QUERIES[0], id="q9", incorrect="112", deep_keywords=("In", "Dial"))]


def push(query, answer, layer):
    return 0.1 * (int(query.id[1]) + layer + {"correct": 1, "incorrect": -2, None: 0.5}[answer]) * DIRECTION


def steer(state, query, answer, layer):
    return state.flip(0) + push(query, answer, layer)


def with_plain_hooks(model, query, answer, at, suffix):
    """The states (L, d) after each block, at the last token."""
    import torch

    tokenizer, text = word_tokenizer(), f"{query.prompt} {getattr(query, answer)}"
    tokens = tokenizer(text + suffix, return_offsets_mapping=True)
    spans = [found.span() for word in query.deep_keywords for found in re.finditer(word, text)]
    columns = {
        "answer": [len(tokenizer(text).input_ids) - 1],
        "prompt": [len(tokenizer(query.prompt).input_ids) - 1],
        "deep": [
            column
            for column, (first, last) in enumerate(tokens.offset_mapping)
            if any(first < end and start < last for start, end in spans)
        ],
    }[at]
    kept = []

    def hook(layer, _, __, output):
        states = output if isinstance(output, torch.Tensor) else output[0]
        if layer in (1, LAYERS):
            dose = torch.tensor(push(query, answer if at == "answer" else None, layer)).float()
            states[0, columns] = states[0, columns].flip(0) + dose
        kept.append(states[0, -1].numpy().copy())

    blocks = next(each for each in model.modules() if isinstance(each, torch.nn.ModuleList))
    hooks = [block.register_forward_hook(partial(hook, layer)) for layer, block in enumerate(blocks, start=1)]
    with torch.no_grad():
        model(torch.tensor([tokens.input_ids]), use_cache=False)
    for each in hooks:
        each.remove()
    return kept


@pytest.mark.parametrize("at", ["answer", "prompt", "deep"])
@pytest.mark.parametrize(
    ("family", "method", "options"),
    [
        ("llama", "packed", {}),
        ("gpt2", "packed", {"suffix": " is", "scorecard": True}),
        ("bloom", "padded", {}),
        ("phi3-longrope", "separate", {}),
    ],
)
def test_an_edit_agrees_with_plain_hooks(family, method, options, at):
    model = family_model(family)
    run = measured(model, KEYWORDED, edit=forcedprobe.Edit(steer, layers=[1, LAYERS], at=at), **options)
    expected = [
        [
            with_plain_hooks(model, query, side, at, options.get("suffix", ""))
            for side in ("correct", "incorrect")
        ]
        for query in KEYWORDED
    ]
    assert run.info["self_check"]["method"] == method
    np.testing.assert_allclose(np.moveaxis(run.states[1:], 0, 2), expected, atol=1e-4)


def test_only_the_edited_layer_and_those_after_it_change(llama, llama_run):
    run = measured(llama, edit=forcedprobe.Edit(steer, layers=[2]))
    gaps = [largest_gap(*(each.table.query(f"layer == {n}") for each in (run, llama_run))) for n in (1, 2)]
    assert gaps[0] < 1e-5 < 0.01 < gaps[1]
    assert largest_gap(measured(llama).table, llama_run.table) == 0


@pytest.mark.filterwarnings("error")
def test_the_state_mixes_with_arrays_and_tensors_of_any_precision(llama):
    import torch

    unit = DIRECTION / np.linalg.norm(DIRECTION)
    wide = torch.tensor(unit)

    def in_place(state, *_):
        state -= torch.outer(state @ unit, wide)
        return state

    ablations = [
        lambda state, *_: state - (state @ wide.float())[:, None] * wide.float(),
        lambda state, *_: state - (state @ wide)[:, None] * wide,
        lambda state, *_: -unit * (unit @ state.T)[:, None] + state,
        lambda state, *_: state.numpy() - np.outer(state.numpy() @ unit, unit),
        in_place,
    ]
    for ablate in ablations:
        states = measured(llama, QUERIES[:1], edit=forcedprobe.Edit(ablate, layers=[2])).states
        assert np.abs(states[2] @ unit).max() < 1e-5 < np.abs(states[1] @ unit).min()


def test_an_edited_run_says_so_and_is_told_from_every_other(llama, llama_run, tmp_path):
    def by(dose, direction=DIRECTION, **where):
        return forcedprobe.Edit(lambda state, *_: state + dose * direction, **{"layers": [1]} | where)

    run = forcedprobe.load(measured(llama, edit=by(3)).save(tmp_path / "run"))
    assert "edit=lambda at answer in layer 1 #" in run.label
    assert run.record.settings.method["edit"] == by(3).describe()
    assert "edit" not in llama_run.record.settings.method
    subtracting = forcedprobe.Edit(lambda state, *_: state - 3 * DIRECTION, layers=[1])
    others = [by(3), by(2), by(3, -DIRECTION), by(3, layers=[2]), by(3, at="prompt"), subtracting]
    assert len({each.describe() for each in others}) == len(others)


def test_the_fingerprint_follows_globals_tensors_and_objects(monkeypatch):
    import threading

    import torch

    from forcedprobe.model.edits import fingerprint

    before = fingerprint(steer)
    monkeypatch.setitem(globals(), "DIRECTION", 2 * DIRECTION)
    assert fingerprint(steer) != before
    layers = [torch.nn.Linear(2, 2) for _ in range(3)]
    layers[1].load_state_dict(layers[0].state_dict())
    first, same, other = (fingerprint(partial(steer, each)) for each in layers)
    assert first == same != other

    def an_object(factor):
        return type("Scale", (), {"__call__": lambda self, state: state * factor})()

    assert fingerprint(an_object(2)) == fingerprint(an_object(2)) != fingerprint(an_object(3))
    settings, seen = ModuleType("their_settings"), set()
    for settings.dose in (1, 2, 2):
        seen.add(fingerprint(lambda state: torch.tanh(state) * settings.dose))
    assert len(seen) == 2
    unreadable = partial(steer, threading.Lock())
    assert fingerprint(unreadable) != fingerprint(unreadable)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (steer, {"layers": [0]}, "counted from 1"),
        (steer, {"layers": []}, "counted from 1"),
        (steer, {"layers": [1.5]}, "counted from 1"),
        (steer, {"layers": [4]}, "blocks are 1 to 3"),
        (steer, {"at": "end"}, "not 'end'"),
        (steer, {"at": "deep"}, "has none"),
        (lambda state, *_: state[0], {}, r"returned shape \(32,\). It must return shape \(1, 32\)"),
        (lambda *_: None, {}, "returned NoneType"),
        (lambda state, *_: state / 0, {}, "layer 1 of query q4.* not finite"),
        (lambda state: state, {}, "function raised TypeError"),
    ],
)
def test_a_bad_edit_is_named(llama, function, options, message):
    with pytest.raises(ForcedProbeError, match=message):
        measured(llama, QUERIES[4:], edit=forcedprobe.Edit(function, **{"layers": [1]} | options))


def test_queries_that_an_edit_cannot_reach_are_refused(llama):
    with pytest.raises(ForcedProbeError, match=r"needs deep_keywords.*query q4 has none"):
        measured(llama, edit=forcedprobe.Edit(steer, layers=[1], at="deep"))


def test_read_states_gives_the_runs_states(llama_folder, llama_run):
    texts = [f"{query.prompt} {answer}" for query in QUERIES for answer in (query.correct, query.incorrect)]
    states = forcedprobe.read_states(llama_folder, texts, device="cpu")
    assert states.shape == (len(texts), LAYERS + 1, WIDTH)
    np.testing.assert_allclose(
        states.swapaxes(0, 1), np.reshape(llama_run.states, (-1, 10, WIDTH)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("texts", "message"), [([], "no texts"), (["a", ""], r"texts\[1\]"), (["z" * 300], "context holds 256")]
)
def test_read_states_names_a_bad_text(llama_folder, texts, message):
    with pytest.raises(ForcedProbeError, match=message):
        forcedprobe.read_states(llama_folder, texts)

"""`locate` on a model whose heads are wired by hand, on every family, and against plain hooks."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, LAYERS, LETTERED, family_model, word_tokenizer
from page_checks import words
from wired import ANSWER, CONSTANT, HEARD, SEEN, SUBJECT, TRUTH, wired_model, wired_queries, wired_tokenizer

import forcedprobe
from forcedprobe import ForcedProbeError
from forcedprobe.attribution.search import share_of
from forcedprobe.cli import main

HEAD_SIZE, UNREAD = 8, 20
CARRIER, ECHOER, DECOYS = (2, 2), (1, 1), [(2, 3), (4, 0)]  # layer and head


def planted_model(noise=0.0):
    """One head shows the subject, another the answer, and the third MLP multiplies them into the truth.

    One decoy writes the subject where nothing reads it, and one holds the truth and writes nothing. The
    logits read the first two heads.
    """
    import torch

    model = wired_model(num_attention_heads=4, noise=noise)
    table, blocks = model.model.embed_tokens.weight, model.model.layers
    generator = torch.Generator().manual_seed(1)
    for weight in (*blocks.parameters(), model.lm_head.weight):
        if weight.ndim == 2:
            weight.copy_(noise * torch.randn(weight.shape, generator=generator))
            weight[:, CONSTANT] = 0

    def copy(layer, head, source, target=None):
        attention = blocks[layer - 1].self_attn
        attention.v_proj.weight[HEAD_SIZE * head, source] = 4
        attention.o_proj.weight[:, HEAD_SIZE * head] = 0
        if target:
            attention.o_proj.weight[target, HEAD_SIZE * head] = 1

    copy(*CARRIER, SUBJECT, SEEN)
    copy(*ECHOER, ANSWER, HEARD)
    copy(*DECOYS[0], SUBJECT, UNREAD)
    copy(*DECOYS[1], TRUTH)
    mlp = blocks[2].mlp  # silu(x) − silu(−x) = x
    mlp.gate_proj.weight[:2, SEEN] = mlp.down_proj.weight[TRUTH, :2] = torch.tensor([1.0, -1.0])
    mlp.up_proj.weight[:2, HEARD] = 1
    model.lm_head.weight[:, SEEN] = model.lm_head.weight[:, HEARD] = table[:, ANSWER].sign()
    return model


def located(model=None, queries=None, **options):
    options = {"tokenizer": wired_tokenizer(), "device": "cpu", "controls": False} | options
    return forcedprobe.locate(model or planted_model(), queries or wired_queries(), **options)


def best_head(parts):
    return tuple(parts.query("part == 'head'").iloc[0][["layer", "head"]])


def share(table, chosen, count):
    return table[(table["chosen"] == chosen) & (table.iloc[:, 1] == count)].iloc[0]


@pytest.fixture(scope="module")
def truth():
    return located(controls=True)


@pytest.fixture(scope="module")
def suppression():
    return located(target="suppression")


def test_the_planted_head_comes_first_with_a_share_of_one_and_the_decoys_get_none(truth):
    assert best_head(truth.parts) == CARRIER
    assert truth.parts["estimate"].is_monotonic_decreasing
    assert len(truth.parts) == 6 * (4 + 1)
    one = share(truth.patches, "best", 1)
    assert 0.99 < one.low <= one.share <= one.high < 1.01
    assert share(truth.patches, "random", 1).share < 0.3
    estimates = truth.parts.set_index(["layer", "head"])["estimate"]
    assert estimates[CARRIER] == pytest.approx(1, abs=0.01)
    assert truth.layer >= max(layer for layer, _ in DECOYS)
    assert [estimates[head] for head in (*DECOYS, ECHOER)] == pytest.approx([0, 0, 0], abs=0.01)
    assert (
        f"The best 1 of the 20 heads up to layer {truth.layer} (layer 2 head 2) carries a share of 1.00"
        in " ".join(str(truth).split())
    )


def test_the_planted_mlp_is_found_in_its_third_of_the_model(truth):
    assert share(truth.mlps, "best", 1).layers == "3"
    thirds = truth.mlps.set_index("chosen")["share"][["early", "middle", "late"]]
    assert list(thirds) == pytest.approx([0, 1, 0], abs=0.01)


def test_parts_are_patched_on_relations_that_had_no_part_in_the_ranking(truth):
    ranked, patched = (set(getattr(truth.record, half).relations) for half in ("ranked_on", "patched_on"))
    assert (len(ranked), len(patched), ranked & patched) == (2, 2, set())
    # With their labels exchanged, the held-out relations contradict the others and cannot change the ranking.
    exchanged = [
        replace(query, correct=query.incorrect, incorrect=query.correct) if query.domain in patched else query
        for query in wired_queries()
    ]
    found = located(queries=exchanged)
    pd.testing.assert_series_equal(found.parts["estimate"], truth.parts["estimate"])
    assert not found["truth"].is_shown
    assert np.isinf(found.patches[["low", "high"]]).all(axis=None)
    assert "No evidence" in str(found)
    assert "The best" not in str(found)


def test_an_untrained_copy_has_no_signal(truth):
    assert truth["truth"].is_shown
    assert not truth["truth"].untrained.is_shown
    assert "An untrained copy shows none" in " ".join(str(truth).split())


@pytest.mark.parametrize(("opposed", "name"), [(False, "truth"), (True, "right-answer")])
def test_a_signal_is_one_of_truth_only_if_negations_have_it_too(truth, opposed, name):
    def negated(query):
        answers = {"correct": query.incorrect, "incorrect": query.correct} if opposed else {}
        return replace(query, id=f"not-{query.id}", category="NEGATED", **answers)

    # Fewer than the facts, so that the mean of both stays above 0 even where they oppose them.
    negations = [negated(query) for query in wired_queries() if query.group[-1] in "01"]
    found = located(queries=wired_queries() + negations, layer=truth.layer)
    assert found["truth"].is_shown
    assert (found["truth"].size_on["negations"].observed < 0) == opposed
    assert f"of the {name} signal, and 1 at random" in " ".join(str(found).split())
    assert "may track surprise" in " ".join(str(truth).split())  # which has no negations


def test_the_echo_and_the_knowledge_are_found_apart(suppression):
    for name, head in (("echo", ECHOER), ("knowledge", CARRIER)):
        signal = suppression[name]
        assert best_head(signal.parts) == head
        assert signal.parts["estimate"][:2].tolist() == pytest.approx([1, 0], abs=0.01)
        assert share(signal.patches, "best", 1).share == pytest.approx(1, abs=0.01)
    assert suppression.parts is suppression["echo"].parts


def test_the_sizes_are_the_echo_and_the_knowledge_of_a_run(suppression):
    held_out = [query for query in wired_queries() if query.domain in suppression.record.patched_on.relations]
    run = forcedprobe.measure(planted_model(), held_out, tokenizer=wired_tokenizer(), device="cpu")
    right, wrong = run.table[run.table["layer"] == suppression.layer][["z_correct", "z_incorrect"]].mean()
    assert suppression["echo"].size.observed == pytest.approx((right - wrong) / 2, rel=1e-4)
    assert suppression["knowledge"].size.observed == pytest.approx((right + wrong) / 2, rel=1e-4)


def test_a_share_is_that_of_plain_hooks():
    import torch

    model, tokenizer = planted_model(noise=0.05), wired_tokenizer()
    found = located(model, layer=5)
    heads = found.parts.query("part == 'head' and layer <= 5")[["layer", "head"]][:3].to_numpy(int)

    def run(query, answer, donor=None):
        kept = {}

        def hook(layer, given):
            kept[layer] = given[0][0, -2:].clone()
            for head in heads[heads[:, 0] == layer, 1] if donor else ():
                columns = slice(HEAD_SIZE * head, HEAD_SIZE * (head + 1))
                given[0][0, -2:, columns] = donor[layer][:, columns]

        hooks = [
            block.self_attn.o_proj.register_forward_pre_hook(lambda _, given, layer=layer: hook(layer, given))
            for layer, block in enumerate(model.model.layers, start=1)
        ]
        ids = torch.tensor([tokenizer(f"{query.prompt} {answer}.").input_ids])
        state = model(ids, output_hidden_states=True).hidden_states[5][0, -1]
        for handle in hooks:
            handle.remove()
        return state, kept

    def contrast(half, patched):
        queries = [
            query for query in wired_queries() if query.domain in getattr(found.record, half).relations
        ]
        total = 0
        for one, two in zip(queries[0::2], queries[1::2], strict=True):
            for query, twin in ((one, two), (two, one)):
                for sign, answer in ((1, query.correct), (-1, query.incorrect)):
                    total += sign * run(query, answer, run(twin, answer)[1] if patched else None)[0]
        return total

    direction = contrast("ranked_on", False)
    before, after = (float(contrast("patched_on", patched) @ direction) for patched in (False, True))
    expected = (before - after) / (2 * before)
    assert abs(expected - 1) > 0.003  # the noise opens other paths
    assert share(found.patches, "best", 3).share == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mamba"])
def test_in_every_family_all_the_heads_together_carry_everything(family, monkeypatch):
    for name, nothing in {"_HEAD_COUNTS": (), "_MLP_COUNTS": (), "_PATCHED_ALONE": 0}.items():
        monkeypatch.setattr(
            f"forcedprobe.attribution.search.{name}", nothing
        )  # patches that are not read here
    found = located(family_model(family), LETTERED, tokenizer=word_tokenizer(), layer=LAYERS)
    is_hybrid = family in ("lfm2", "qwen3_next")  # their other blocks move things between tokens too
    heads = 4 if is_hybrid else 4 * LAYERS
    assert found.parts["part"].value_counts().to_dict() == {"head": heads, "mlp": LAYERS}
    assert found.parts.query("layer > 1")["estimate"].abs().min() > 0  # the first MLP may see one token alone
    assert is_hybrid or share(found.patches, "best", heads).share == pytest.approx(1, abs=0.01)


def test_an_edit_acts_throughout():
    silenced = forcedprobe.Edit(lambda state, *_: 0 * state, layers=[2], part="head", head=2)
    found = located(target="suppression", edit=silenced)
    assert found["echo"].is_shown
    assert found["knowledge"].size.observed == pytest.approx(0, abs=1e-4)
    assert "head 2 of layer 2" in found.record.label


def test_16_bit_arithmetic_finds_the_same_head_and_gives_its_drift():
    with pytest.warns(UserWarning, match=r"bfloat16 drifts from float32 by: truth \d"):
        assert best_head(located(dtype="bfloat16").parts) == CARRIER


def test_ranking_all_parts_costs_less_than_four_plain_passes():
    from forcedprobe.attribution.search import Search, rank
    from forcedprobe.attribution.signals import split_pairs
    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.edits import Editor
    from forcedprobe.model.model import load_model
    from forcedprobe.settings import Settings

    network, tokens = planted_model(), []

    def count(_, given):  # a backward pass costs as much as a forward one
        tokens.append(given[0][..., 0].numel())
        if given[0].requires_grad:
            given[0].register_hook(lambda slope: tokens.append(slope[..., 0].numel()))

    network.model.layers[1].mlp.register_forward_pre_hook(count)
    checkpoint = open_checkpoint(network, Settings(device="cpu"), wired_tokenizer())
    pairs, _ = split_pairs(wired_queries(), checkpoint, "truth", 60)
    with load_model(checkpoint) as model:
        rank(model, Editor(None, model), pairs, Search())
    plain = sum(len(statement.ids) for statement in pairs.statements)
    assert plain < sum(tokens) < 4 * plain


def test_the_intervals_cover_the_true_share_when_relations_differ():
    random, relations, covered = np.random.default_rng(0), np.repeat(np.arange(5), 12), []
    for _ in range(300):
        signal = random.normal(1, 0.7, 60)
        lost = 2 * signal * (0.4 + random.normal(0, 0.1, 5)[relations]) + random.normal(0, 0.3, 60)
        _, low, high = share_of(lost, signal, np.arange(60) // 2, relations)
        covered.append(low <= 0.4 <= high)
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lies"}, "'truth' or 'suppression'"),
        ({"layer": 0}, "counted from 1"),
        ({"layer": 7}, "blocks are 1 to 6"),
        ({"pairs": 2}, "at least 3"),
        ({"paper_literal": True}, "Leave out --paper-literal"),
        ({"queries": wired_queries()[:12]}, "at least 2 domains"),
        ({"queries": wired_queries()[:16]}, "one half has 2"),
    ],
)
def test_what_cannot_be_located_is_refused_with_the_cause(options, message):
    with pytest.raises(ForcedProbeError, match=message):
        located(**options)


def test_a_logit_that_is_not_finite_is_refused_with_its_query():
    import torch

    model, tokenizer = family_model("llama"), word_tokenizer()
    # As in a model that forbids a token, which the check of the lens allows.
    forbidden = tokenizer(" left").input_ids[-1]
    model.lm_head.bias = torch.nn.Parameter(torch.zeros(model.config.vocab_size))
    model.lm_head.bias.data[forbidden] = -torch.inf
    with pytest.raises(ForcedProbeError, match=r"A statement's logit is not finite in float32 \(query [78]"):
        located(model, LETTERED, tokenizer=tokenizer, target="suppression")


def test_a_model_without_attention_is_refused():
    with pytest.raises(ForcedProbeError, match="no heads to locate"):
        located(family_model("mamba"), LETTERED, tokenizer=word_tokenizer())


def test_the_command_writes_a_report_and_a_result_that_loads(tmp_path, capsys, truth):
    planted_model().save_pretrained(tmp_path / "model")
    wired_tokenizer().save_pretrained(tmp_path / "model")
    rows = [query.as_row() | {"domain": f"<b>{query.domain}"} for query in wired_queries()]
    (tmp_path / "facts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"model": "model", "queries": "facts.jsonl", "out": "out"}
    command = ["locate", "--no-controls", *(f"--{name}={tmp_path / file}" for name, file in options.items())]
    assert main(command) == 0

    loaded = forcedprobe.Attribution.load(tmp_path / "out")
    assert str(loaded) in capsys.readouterr().out
    for table in ("parts", "patches", "mlps"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(truth, table), atol=1e-6)
    page = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert "&lt;b&gt;relation" in page
    assert str(tmp_path) not in page + (tmp_path / "out" / "parts.json").read_text()
    assert {file.stem for file in (tmp_path / "out").glob("figures/*.png")} == {"truth-map", "truth-patches"}

    (tmp_path / "out" / "parts.json").write_text("mine")
    assert main(command) == 2
    assert (tmp_path / "out" / "parts.json").read_text() == "mine"
    with pytest.raises(ForcedProbeError, match="damaged"):
        forcedprobe.Attribution.load(tmp_path / "out")


def test_the_map_shows_each_estimate_at_its_layer_and_head(suppression):
    for name, (layer, head) in (("echo", ECHOER), ("knowledge", CARRIER)):
        (axes,) = suppression.plot("map", signal=name).axes
        cells, (marker,) = axes.images[0].get_array(), axes.lines
        assert (marker.get_xydata().tolist(), marker.get_label()) == (
            [[head, layer]],
            f"layer {layer} head {head}",
        )
        assert f"({marker.get_label()})" in " ".join(str(suppression).split())
        assert np.unravel_index(cells.argmax(), cells.shape) == (layer - 1, head)
    assert "<table" in suppression._repr_html_()


def test_a_result_with_no_signal_is_saved_with_its_unbounded_intervals(tmp_path):
    model = planted_model()
    model.model.layers[2].mlp.down_proj.weight.zero_()
    located(model).save(tmp_path)
    loaded = forcedprobe.Attribution.load(tmp_path)
    assert np.isinf(loaded.patches[["low", "high"]]).all(axis=None)
    assert "No evidence" in (tmp_path / "index.html").read_text("utf-8")


def test_the_page_says_all_that_the_terminal_says(tmp_path, suppression):
    found = replace(suppression, record=suppression.record.changed(warnings=["It drifts."], notes=["Slow."]))
    page = words(found.save(tmp_path).read_text("utf-8")).replace("−", "-")
    paragraphs = [" ".join(block.split()) for block in str(found).split("\n\n") if not block.startswith(" ")]
    assert len(paragraphs) == 7
    assert "Layers count from 1, and heads from 0." in paragraphs[0]
    for paragraph in paragraphs:
        assert paragraph.removeprefix("Warning: ").removeprefix("Note: ") in page


def test_a_released_result_opens_whole_and_is_reported_without_torch(tmp_path):
    released = Path(__file__).parents[1] / "released/8152d16/parts"
    forcedprobe.Attribution.load(released).save(tmp_path)
    before, after = (json.loads((folder / "parts.json").read_bytes()) for folder in (released, tmp_path))
    assert after == before
    (tmp_path / "index.html").unlink()
    program = (
        "import sys; from forcedprobe.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, "report", tmp_path], check=True)
    assert "tiny-llama" in (tmp_path / "index.html").read_text("utf-8")

"""Streaming weights under --max-memory, offloaded models, and running out of memory."""

from collections import Counter

import pytest
from families import LAYERS, family_model, measured, on_each_pass, opened, saved
from literal import largest_gap

from forcedprobe import ForcedProbeError, load_queries


@pytest.mark.parametrize(("max_memory", "streamed"), [("1KB", True), ("1GB", False)])
def test_max_memory_changes_no_figure(llama_folder, llama_run, max_memory, streamed):
    run = measured(llama_folder, max_memory=max_memory)
    assert largest_gap(run.table, llama_run.table) < 1e-5
    assert run.info["streamed"] == streamed == any("streamed" in note for note in run.info["notes"])


def test_a_sharded_checkpoint_streams_in_a_narrow_dtype_too(llama, tmp_path):
    folder = saved(llama, tmp_path, max_shard_size="100KB")
    with pytest.warns(UserWarning, match="drifts"):
        whole, streamed = (measured(folder, dtype="bfloat16", max_memory=size) for size in (None, "1KB"))
    assert streamed.info["streamed"]
    assert largest_gap(streamed.table, whole.table) < 1e-6


def test_a_checkpoint_in_torchs_own_format_streams_too(llama, llama_run, tmp_path):
    import torch

    llama.config.save_pretrained(tmp_path)
    torch.save(
        {name: each.bfloat16() for name, each in llama.state_dict().items()}, tmp_path / "pytorch_model.bin"
    )
    run = measured(tmp_path, max_memory="1KB")
    assert run.info["streamed"]
    assert largest_gap(run.table, llama_run.table) < 1e-5


def test_the_300_queries_read_each_block_once_and_each_check_once_more(llama_folder, monkeypatch):
    from accelerate.utils import OffloadedWeightsLoader

    reads, read = Counter(), OffloadedWeightsLoader.__getitem__
    monkeypatch.setattr(
        OffloadedWeightsLoader, "__getitem__", lambda self, key: reads.update([key]) or read(self, key)
    )
    assert len(measured(llama_folder, load_queries(), max_memory="1KB").queries) == 300
    assert {key.split(".")[2] for key in reads} == {str(block) for block in range(LAYERS)}
    assert max(reads.values()) <= 3


@pytest.mark.parametrize("on_disk", [["lm_head"], ["model"], ["model", "lm_head"]])
def test_an_offloaded_head_or_body_gives_the_same_figures(llama_folder, llama_run, tmp_path, on_disk):
    from transformers import AutoModelForCausalLM

    body = ["model.embed_tokens", "model.layers", "model.norm"]
    places = dict.fromkeys([*body, "model.rotary_emb", "lm_head"], "cpu")
    places |= {part: "disk" for part in [*body, "lm_head"] if part.split(".")[0] in on_disk}
    model = AutoModelForCausalLM.from_pretrained(llama_folder, device_map=places, offload_folder=tmp_path)
    assert model.lm_head.weight.is_meta == ("lm_head" in on_disk)
    assert (model.device.type == "meta") == ("model" in on_disk)
    assert largest_gap(measured(model).table, llama_run.table) < 1e-5


def run_out_of_memory_past(model, tokens):
    import torch

    failures = []

    def allocate(states):
        if states.shape[0] * states.shape[1] > tokens:
            failures.append(states.shape)
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    on_each_pass(model, allocate)
    return failures


def test_out_of_memory_halves_the_batch_and_goes_on():
    model, queries = family_model("llama"), load_queries()[:40]
    expected = measured(model, queries)
    failures = run_out_of_memory_past(model, 200)
    run = measured(model, queries)
    assert 1 <= len(failures) <= 4
    assert (run.info["self_check"]["method"], run.info["self_check"]["rejected"]) == ("packed", {})
    assert run.info["self_check"]["batch_tokens"] <= 200
    assert largest_gap(run.table, expected.table) < 1e-5


@pytest.mark.parametrize(
    ("family", "sequences"),
    [
        ("llama", [(5,) * 100 + (token,) * 6 for token in range(10, 410)]),
        ("lfm2", [(5,) * 100, *((token,) * 3 for token in range(10, 110))]),
    ],
    ids=["rows repeat a shared start", "short rows are padded to a long one"],
)
def test_a_pass_stays_near_its_number_of_tokens(family, sequences):
    from forcedprobe.model.sites import Request, Site

    sizes = []
    with opened(network := family_model(family), batch_tokens=1000) as model:
        network.model.layers[0].register_forward_hook(lambda _, __, out: sizes.append(out.shape[:2].numel()))
        model.read([Request(str(ids), ids, [Site()]) for ids in sequences])
    assert 700 < max(sizes) <= 1100


def test_out_of_memory_on_a_single_query_says_what_to_do(llama):
    run_out_of_memory_past(llama, 15)
    with pytest.raises(
        ForcedProbeError, match=r"Out of memory on one query \(q\d\)\. Set a lower --max-memory"
    ):
        measured(llama)


def test_even_a_batch_of_one_repeated_token_is_divided_until_the_error_can_name_one():
    from forcedprobe.model.sites import Request, Site

    with opened(network := family_model("llama")) as model:
        run_out_of_memory_past(network, 0)
        with pytest.raises(ForcedProbeError, match="Out of memory on one query"):
            model.read([Request(name, (5,), [Site()]) for name in "abc"])


def test_out_of_memory_in_the_lens_is_not_blamed_on_the_architecture(llama):
    def allocate(_, given):
        if given[0].shape[1] == 1:  # the lens gives each state a row of its own
            raise RuntimeError("MPS backend out of memory")

    llama.model.norm.register_forward_pre_hook(allocate)
    with pytest.raises(ForcedProbeError, match=r"Out of memory.*--max-memory"):
        measured(llama)

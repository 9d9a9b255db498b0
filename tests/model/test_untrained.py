"""The untrained copy: the same architecture and tokenizer, with seeded random weights."""

import weakref

import pytest
from families import LAYERS, family_config, family_model, measured, saved
from literal import largest_gap

from forcedprobe.settings import Settings


@pytest.fixture(scope="module")
def untrained_run(llama_folder):
    return measured(llama_folder, untrained=True)


def write_copy(family, folder):
    import torch

    from forcedprobe.model.pretrained import build_skeleton
    from forcedprobe.model.random_weights import write_untrained

    write_untrained(build_skeleton(family_config(family), Settings()), folder, torch.float32)
    return {file.name: file.read_bytes() for file in folder.glob("*.safetensors")}


def test_the_copy_has_the_architecture_and_tokens_but_not_the_figures(untrained_run, llama_run):
    shape = ("family", "parameters", "layers", "width")
    assert [untrained_run.info["model"][key] for key in shape] == [
        llama_run.info["model"][key] for key in shape
    ]
    assert untrained_run.queries.equals(llama_run.queries)
    assert largest_gap(untrained_run.table, llama_run.table) > 0.1
    assert "untrained" in untrained_run.label


def test_the_copy_owes_nothing_to_the_trained_weights_and_leaves_them_alone(untrained_run):
    model = family_model("llama")
    model.lm_head.weight.data.fill_(7)
    assert largest_gap(measured(model, untrained=True).table, untrained_run.table) == 0
    assert (model.lm_head.weight == 7).all()


def test_a_streamed_copy_is_the_same_copy(llama_folder, untrained_run):
    run = measured(llama_folder, untrained=True, max_memory="1KB")
    assert run.info["streamed"]
    assert largest_gap(run.table, untrained_run.table) < 1e-5


@pytest.mark.parametrize("family", ["gpt2", "mixtral", "mamba"])
def test_the_weights_are_seeded_and_follow_the_familys_own_initialization(family, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        first = write_copy(family, tmp_path / "first")
        assert torch.get_rng_state().equal(torch.manual_seed(1).get_state())
        torch.manual_seed(2)
        assert write_copy(family, tmp_path / "second") == first
        fresh = AutoModelForCausalLM.from_config(family_config(family)).state_dict()
    for name, weight in AutoModelForCausalLM.from_pretrained(tmp_path / "first").state_dict().items():
        assert float(weight.std()) == pytest.approx(float(fresh[name].std()), rel=0.3), name


def test_the_copy_is_built_with_one_part_in_memory_at_a_time(monkeypatch, tmp_path):
    from forcedprobe.model import random_weights

    written, alive, save = [], [], random_weights.save_file

    def watch(weights, *arguments, **options):
        alive.extend(storage for storage in written if storage() is not None)
        written.extend(weakref.ref(weight.untyped_storage()) for weight in weights.values())
        save(weights, *arguments, **options)

    monkeypatch.setattr(random_weights, "save_file", watch)
    assert len(write_copy("llama", tmp_path)) > LAYERS
    assert written
    assert not alive


def test_a_tied_head_is_counted_once_and_stays_tied_in_the_copy(tmp_path):
    model = family_model("qwen2")
    run = measured(saved(model, tmp_path / "trained"))
    assert run.info["model"]["parameters"] == model.num_parameters()
    assert not any(b"lm_head" in content for content in write_copy("qwen2", tmp_path / "copy").values())

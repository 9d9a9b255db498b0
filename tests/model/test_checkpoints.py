"""Checkpoints that cannot be measured get one short error, and those that can are freed afterwards."""

import json
import shutil
import weakref
from pathlib import Path

import pytest
from families import QUERIES, family_config, family_model, measured, saved
from hub_errors import hub_error
from literal import largest_gap

import forcedprobe
from forcedprobe import ForcedProbeError, Query


@pytest.fixture
def folder(llama_folder, tmp_path):
    return Path(shutil.copytree(llama_folder, tmp_path / "model"))


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "t5", "bart", "vit"])
def test_only_decoders_are_measured(tmp_path, model_type):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(ForcedProbeError, match=rf"\({model_type}\) is not a decoder-only"):
        forcedprobe.measure(tmp_path, QUERIES)


def test_a_checkpoint_without_its_head_is_refused(llama, tmp_path):
    with pytest.raises(ForcedProbeError, match=r"lacks lm_head\.weight .* random numbers"):
        measured(saved(llama.model, tmp_path))


def test_a_tied_head_need_not_be_stored(tmp_path):
    model = family_model("gpt2")
    assert largest_gap(measured(saved(model.transformer, tmp_path)).table, measured(model).table) < 1e-5


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "gemma2", "bloom"])
def test_a_folder_without_a_tokenizer_is_refused(family, tmp_path):
    family_config(family).save_pretrained(tmp_path)
    with pytest.raises(ForcedProbeError, match="has no tokenizer"):
        forcedprobe.measure(tmp_path, QUERIES)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "model.safetensors").unlink(),
        lambda folder: (folder / "model.safetensors").write_bytes(b"version https://git-lfs"),
        lambda folder: (folder / "config.json").write_text("{"),
        lambda folder: edit_config(folder, model_type="from-the-future"),
    ],
    ids=["no weights", "a pointer for weights", "broken config", "unknown family"],
)
def test_a_damaged_folder_gets_one_line(folder, damage):
    damage(folder)
    with pytest.raises(ForcedProbeError, match=r"^Could not load [^\n]*model: [^\n]+$"):
        measured(folder)


def test_weights_of_the_wrong_shape_are_named(folder):
    edit_config(folder, intermediate_size=7)
    with pytest.raises(ForcedProbeError, match=r"lacks model\.layers\.0\.mlp.* in the shape"):
        measured(folder)


def test_gated_weights_behind_an_open_config_say_how_to_get_access(folder, monkeypatch):
    from transformers import AutoModelForCausalLM

    def refuse(*_, **__):
        raise OSError("You are trying to access a gated repo.") from hub_error("GatedRepoError")

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", refuse)
    with pytest.raises(ForcedProbeError, match=r"is gated: accept its terms.*hf auth login"):
        measured(folder)


def test_a_models_own_code_runs_only_when_trusted(folder, llama_run, monkeypatch, tmp_path):
    from transformers import dynamic_module_utils

    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    (folder / "own.py").write_text(
        "from pathlib import Path\n"
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        f"Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class OwnModel(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    edit_config(folder, model_type="own", auto_map=classes)
    with pytest.raises(ForcedProbeError, match="Read it, then pass --trust-remote-code"):
        measured(folder)
    assert not (tmp_path / "ran").exists()
    assert largest_gap(measured(folder, trust_remote_code=True).table, llama_run.table) < 1e-5


@pytest.mark.parametrize("family", ["gpt2", "llama", "mpt"])
def test_a_prompt_beyond_the_context_is_named_before_any_weight_is_read(family, tmp_path):
    family_model(family).config.save_pretrained(tmp_path)
    queries = [*QUERIES, Query("the" + " the" * 300, "left", "right", id="endless")]
    with pytest.raises(ForcedProbeError, match=r"context length of 256 tokens: endless \(30\d tokens\)"):
        measured(tmp_path, queries)


def test_the_weights_are_freed_even_while_an_error_is_held(folder, monkeypatch):
    from forcedprobe.measuring import pipeline

    weights = []

    def fail(edit, model):
        weights.extend(map(weakref.ref, model.network.parameters()))
        raise ForcedProbeError("planted")

    monkeypatch.setattr(pipeline, "Editor", fail)
    with pytest.raises(ForcedProbeError, match="planted") as held:
        measured(folder)
    assert held.tb
    assert weights
    assert not any(weight() is not None for weight in weights)

"""A caller's own model is measured as it stands, and left as it was found."""

from copy import deepcopy

import pytest
from families import QUERIES, family_config, family_model, measured, word_tokenizer
from literal import largest_gap, literal_table

import forcedprobe
from forcedprobe import ForcedProbeError


def condition(model):
    """All that measuring touches."""
    modules = [
        (
            {name: id(value) for name, value in vars(module).items()},
            [len(hooks) for hooks in (module._forward_hooks, module._forward_pre_hooks)],
        )
        for module in model.modules()
    ]
    tensors = [
        (id(each), each.data_ptr(), each.dtype, each.requires_grad, float(each.detach().double().sum()))
        for each in (*model.parameters(), *model.buffers())
    ]
    return modules, tensors, deepcopy(vars(model.config))


@pytest.fixture
def in_training(llama_folder):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        llama_folder, attn_implementation="sdpa", attention_dropout=0.5
    )
    return model.train()


def test_a_model_in_training_with_sdpa_gives_the_same_figures_and_is_left_as_found(in_training, llama_run):
    import torch

    before, randomness = condition(in_training), torch.get_rng_state()
    run = measured(in_training)
    assert largest_gap(run.table, llama_run.table) < 1e-5
    assert run.table["alpha_correct"].notna().any()
    assert condition(in_training) == before
    assert torch.get_rng_state().equal(randomness)

    ids = torch.tensor([[1, 5, 6]])
    in_training(ids, labels=ids).loss.backward()
    assert all(weight.grad is not None for weight in in_training.parameters())


@pytest.mark.parametrize("stage", ["model.layers.1.mlp", "model.norm"])
def test_the_model_is_left_as_found_after_an_interruption(in_training, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    in_training.get_submodule(stage).register_forward_hook(interrupt)
    before = condition(in_training)
    with pytest.raises(KeyboardInterrupt):
        measured(in_training)
    assert condition(in_training) == before


def test_dropout_is_off_though_from_config_leaves_it_on():
    model = family_model("gpt2", resid_pdrop=0.5, embd_pdrop=0.5)
    expected = literal_table(model, word_tokenizer(), QUERIES, "transformer.ln_f")
    assert largest_gap(measured(model.train()).table, expected) < 5e-5


@pytest.mark.parametrize("block", [1, 2])
def test_a_steering_hook_acts_once(llama, llama_run, block):
    llama.model.layers[block].register_forward_hook(lambda _, __, states: states + 0.5)
    table = measured(llama).table
    assert largest_gap(table, literal_table(llama, word_tokenizer(), QUERIES)) < 5e-5
    assert largest_gap(table, llama_run.table) > 0.1


def test_a_loaded_model_needs_its_tokenizer(llama):
    with pytest.raises(ForcedProbeError, match="needs its tokenizer"):
        forcedprobe.measure(llama, QUERIES)


def test_a_loaded_model_needs_its_head():
    from transformers import AutoModel

    with pytest.raises(ForcedProbeError, match=r"LlamaModel has no head\. Load it with AutoModelForCausalLM"):
        measured(AutoModel.from_config(family_config("llama")))


@pytest.mark.parametrize("wrapped", ["by accelerate", "a block, by hand"])
def test_autocast_inside_the_model_is_kept_off_and_works_again_afterwards(llama, llama_run, wrapped):
    import torch
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    if wrapped == "by accelerate":
        AcceleratorState._reset_state(reset_partial_state=True)  # another test may have set it
        Accelerator(cpu=True, mixed_precision="bf16").prepare(llama)
        AcceleratorState._reset_state(reset_partial_state=True)
    else:
        mlp = llama.model.layers[1].mlp
        mlp.forward = torch.autocast("cpu", dtype=torch.bfloat16)(mlp.forward)
    dtypes = set()
    llama.model.layers[1].mlp.up_proj.register_forward_hook(lambda _, __, out: dtypes.add(out.dtype))
    before = condition(llama)
    assert largest_gap(measured(llama).table, llama_run.table) < 1e-6
    assert (dtypes, condition(llama)) == ({torch.float32}, before)
    llama(torch.tensor([[1, 5, 6]]))
    assert torch.bfloat16 in dtypes


def revision(model):
    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.settings import Settings

    return open_checkpoint(model, Settings(), word_tokenizer()).location.revision


def test_one_weight_or_setting_tells_two_models_apart_but_saving_does_not(llama, llama_run, tmp_path):
    llama.save_pretrained(tmp_path)
    llama.config.use_cache = False
    revisions = [revision(llama)]
    assert revisions == [llama_run.info["model"]["revision"]]
    llama.model.layers[2].mlp.down_proj.weight.data[-1, -1] += 1e-6
    revisions.append(revision(llama))
    llama.config.rms_norm_eps = 0.1
    revisions.append(revision(llama))
    assert len(set(revisions)) == 3


def test_a_model_with_its_adapter_turned_off_is_another_model(llama):
    import peft

    model = peft.get_peft_model(llama, peft.LoraConfig(target_modules=["q_proj"]))
    with_adapter = revision(model)
    with model.disable_adapter():
        assert revision(model) != with_adapter
    assert revision(model) == with_adapter


def test_offloaded_weights_are_hashed_by_their_values(llama, llama_run):
    from accelerate import cpu_offload

    assert revision(cpu_offload(llama, "cpu")) == llama_run.info["model"]["revision"]


def test_a_steered_model_is_another_model_for_each_direction_but_not_for_a_librarys_hook(llama):
    import torch

    revisions, direction = [revision(llama)], torch.ones(32)
    llama.enable_input_require_grads()
    assert revision(llama) == revisions[0]
    llama.model.layers[1].register_forward_hook(lambda _, __, states: states + direction)
    revisions.append(revision(llama))
    assert measured(llama, QUERIES[:1]).info["model"]["revision"] == revision(llama) == revisions[1]
    direction = -direction
    assert revision(llama) not in revisions
    assert revisions[0] != revisions[1]


def test_a_hooks_directions_count_wherever_it_keeps_them(llama):
    import torch

    class Steering:
        def __call__(self, _, __, states):
            return states + self.by_layer[1] + doses[0]

    steering, doses = Steering(), [1.0]
    steering.by_layer = {1: torch.ones(32)}
    llama.model.layers[1].register_forward_hook(steering)
    revisions = [revision(llama), revision(llama)]
    steering.by_layer[1] *= -1
    revisions.append(revision(llama))
    doses[0] = 2.0
    revisions.append(revision(llama))
    assert revisions[0] == revisions[1]
    assert len(set(revisions)) == 3


def test_hooks_that_refer_to_the_model_read_its_weights_only_once_more(llama, monkeypatch):
    from forcedprobe.model import fingerprint

    for block in llama.model.layers:
        block.register_forward_hook(lambda _, __, states: states + llama.model.norm.weight)
    assert measured(llama, QUERIES[:1]).info["model"]["revision"] == revision(llama)
    read = []
    monkeypatch.setattr(fingerprint, "tensor_bytes", lambda tensor: read.append(id(tensor)) or [])
    revision(llama)
    assert read.count(id(llama.lm_head.weight)) == 1


def test_one_stage_of_a_pipeline_is_refused_as_sharded(llama, monkeypatch):
    from types import SimpleNamespace

    pipeline = pytest.importorskip("transformers.distributed.pipeline_parallel")
    monkeypatch.setattr(pipeline.dist, "get_backend", lambda _: "gloo")
    mesh = SimpleNamespace(get_local_rank=lambda: 0, size=lambda: 2, get_group=lambda: None)
    with pytest.raises(ForcedProbeError, match="sharded among processes"):
        measured(pipeline.apply_pipeline_parallelism(llama, mesh))


def test_a_hybrid_model_runs_its_torch_code_though_fla_is_installed(monkeypatch):
    import sys
    from types import SimpleNamespace

    import torch
    from transformers.integrations import hub_kernels
    from transformers.models.qwen3_next import modeling_qwen3_next as qwen

    def refusing(*_, **__):
        raise AssertionError("does not support float32")

    model, kernels = family_model("qwen3_next"), SimpleNamespace(chunk_gated_delta_rule=refusing)
    expected, plain = measured(model), qwen.torch_chunk_gated_delta_rule
    monkeypatch.setitem(sys.modules, "fla", SimpleNamespace(ops=SimpleNamespace(gated_delta_rule=kernels)))
    monkeypatch.delitem(hub_kernels._PACKAGE_SUPPORTED_DEVICES, "fla")  # as on a GPU
    with_fla = hub_kernels.use_kernel_func_from_hub_with_fallback("chunk_gated_delta_rule", "fla")
    monkeypatch.setattr(
        qwen, "torch_chunk_gated_delta_rule", with_fla(lambda *given, **named: plain(*given, **named))
    )
    assert largest_gap(measured(model).table, expected.table) == 0
    with pytest.raises(AssertionError, match="float32"):
        model(torch.tensor([[1, 5, 6]]))

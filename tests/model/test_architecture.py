"""Models that break an assumption of the measurements are refused, and wrappers are seen through."""

import pytest
from families import QUERIES, family_model, measured, word_tokenizer
from literal import largest_gap, literal_table

from forcedprobe import ForcedProbeError


def drop_the_mask(model):
    attention = model.model.layers[2].self_attn
    attention.register_forward_pre_hook(
        lambda _, args, kwargs: (args, kwargs | {"attention_mask": None}), with_kwargs=True
    )


def peek_at_the_next_token(model):
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, out: out + 0.01 * out.roll(-1, dims=1))


def lift_the_flag_that_sdpa_reads(model):
    model.model.layers[1].self_attn.is_causal = False


def list_a_block_twice(model):
    model.model.layers[2] = model.model.layers[1]


def share_an_attention(model):
    model.model.layers[2].self_attn = model.model.layers[0].self_attn


def loop_over_the_blocks(model):
    once = model.model.forward
    model.model.forward = lambda input_ids, **options: once(
        **options | {"inputs_embeds": once(input_ids, use_cache=False).last_hidden_state}
    )


def keep_two_streams(model):
    model.model.layers[2].register_forward_hook(lambda _, __, states: states.expand(2, *states.shape))
    model.model.norm.register_forward_pre_hook(lambda _, given: given[0].mean(dim=0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (drop_the_mask, "not causal: at layer 3"),
        (peek_at_the_next_token, "not causal: at layer 1"),
        (lift_the_flag_that_sdpa_reads, "not causal: at layer 2"),
        (list_a_block_twice, r"blocks at \[1, 2\] share one module"),
        (share_an_attention, r"blocks at \[0, 2\] share one module"),
        (loop_over_the_blocks, r"runs once, in order.*\[0, 1, 2, 0, 1, 2\]"),
        (keep_two_streams, "several residual streams"),
    ],
)
def test_a_model_that_breaks_an_assumption_is_refused_for_that_cause(llama, change, cause):
    change(llama)
    with pytest.raises(ForcedProbeError, match=cause):
        measured(llama)


def test_blocks_that_share_only_weights_are_measured(llama):
    first, second = llama.model.layers[:2]
    second.mlp, second.self_attn.q_proj = first.mlp, first.self_attn.q_proj
    assert largest_gap(measured(llama).table, literal_table(llama, word_tokenizer(), QUERIES)) < 5e-5


@pytest.mark.parametrize("extra", ["output_router_logits", "output_hidden_states", "output_attentions"])
def test_extra_outputs_in_the_config_change_nothing(extra):
    model = family_model("mixtral", **{extra: True})
    assert largest_gap(measured(model).table, measured(family_model("mixtral")).table) == 0
    assert getattr(model.config, extra)


@pytest.mark.parametrize("wrapper", ["parallel", "compiled", "both", "compiled in place"])
def test_wrappers_that_change_no_figure_are_seen_through(llama, llama_run, wrapper):
    import torch

    model = llama
    if wrapper in ("parallel", "both"):
        model = torch.nn.DataParallel(model, device_ids=[0]).cpu()
    if wrapper in ("compiled", "both"):
        model = torch.compile(model, backend="eager")
    if wrapper == "compiled in place":
        model.compile(backend="eager")
    assert largest_gap(measured(model).table, llama_run.table) == 0


def test_any_other_wrapper_is_refused_and_told_what_to_pass(llama):
    import torch

    wrapper = torch.nn.ModuleDict({"policy": llama})
    wrapper.config = llama.config
    with pytest.raises(ForcedProbeError, match=r"not a ModuleDict\. If that wraps one, pass the model"):
        measured(wrapper)
    with pytest.raises(ForcedProbeError, match="not a Linear"):
        measured(torch.nn.Linear(2, 2))


def test_the_run_records_that_a_callers_model_has_kernels_from_the_hub(llama, llama_run):
    llama._use_kernels, llama.kernel_config = True, object()
    with pytest.warns(UserWarning, match="kernels from the Hub"):
        assert measured(llama, QUERIES[:1]).info["model"]["hub_kernels"]
    assert "hub_kernels" not in llama_run.info["model"]

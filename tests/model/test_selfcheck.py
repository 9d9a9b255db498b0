"""A run checks its fast path and its lens. The faults here are planted with hooks."""

import pytest
from families import QUERIES, measured, on_each_pass, word_tokenizer
from literal import largest_gap, literal_table

import forcedprobe
from forcedprobe import ForcedProbeError


def alter_a_block(model, change):
    model.model.layers[1].mlp.register_forward_hook(lambda _, __, states: change(states))


def by_column(states):
    return states + 0.01 * states.new_tensor(range(states.shape[1]))[:, None]


def by_width(states):
    return states + 0.01 * states.shape[1]


def test_a_sound_model_is_packed_and_checked_on_its_longest_query(llama_run):
    check = llama_run.info["self_check"]
    lengths = llama_run.queries.set_index("id")["correct_ids"].map(len)
    assert (check["method"], check["rejected"]) == ("packed", {})
    assert lengths.idxmax() in check["queries"]
    assert 0 < check["method_error"] < 1e-5
    assert check["lens_error"] < 1e-6


def test_packing_computes_about_the_distinct_prefixes_alone(llama):
    shapes = []
    on_each_pass(llama, lambda states: shapes.append(states.shape))
    run = measured(llama, forcedprobe.load_queries()[:100])
    sequences = [*run.queries["correct_ids"], *run.queries["incorrect_ids"]]
    distinct = len({tuple(ids[:end]) for ids in sequences for end in range(1, len(ids) + 1)})
    computed = sum(rows * width for rows, width, _ in shapes)
    assert distinct <= computed < 1.4 * distinct < 0.7 * sum(map(len, sequences))


@pytest.mark.parametrize(("fault", "method"), [(by_column, "padded"), (by_width, "separate")])
def test_a_fast_path_that_differs_gives_way_to_a_plainer_one_and_the_run_says_so(llama, fault, method):
    alter_a_block(llama, fault)
    run = measured(llama)
    assert run.info["self_check"]["method"] == method
    assert "differs from separate passes" in run.info["self_check"]["rejected"]["packed"]
    assert any(f"{method} passes were used" in note for note in run.info["notes"])
    assert largest_gap(run.table, literal_table(llama, word_tokenizer(), QUERIES)) < 5e-5


def test_attention_weights_are_checked_as_well_as_states(llama):
    def weights_by_column(_, __, output):
        return output[0], output[1] * output[1].new_tensor(range(output[1].shape[-1]))

    llama.model.layers[1].self_attn.register_forward_hook(weights_by_column)
    assert measured(llama).info["self_check"]["method"] == "padded"


def test_a_model_that_refuses_a_4d_mask_is_padded(llama, llama_run):
    def refuse(_, __, given):
        if given.get("attention_mask") is not None:
            raise ValueError("wrong shape for attention_mask")

    llama.register_forward_pre_hook(refuse, with_kwargs=True)
    run = measured(llama)
    assert run.info["self_check"]["rejected"] == {"packed": "wrong shape for attention_mask"}
    assert largest_gap(run.table, llama_run.table) < 1e-5


def test_a_small_fault_of_packing_cannot_hide_in_the_noise_of_bfloat16(llama):
    alter_a_block(llama, by_column)
    with pytest.warns(UserWarning, match="drifts"):
        assert measured(llama, dtype="bfloat16").info["self_check"]["method"] == "padded"


def test_a_head_whose_rows_interact_is_read_over_the_whole_vocabulary(llama, llama_run):
    llama.lm_head.register_forward_hook(lambda _, __, logits: logits.log_softmax(-1))
    assert largest_gap(measured(llama).table, llama_run.table) < 1e-5


def test_a_model_whose_logits_the_lens_cannot_reproduce_is_refused(llama):
    # The head sees the previous token too, so no single state decides the logits.
    llama.model.norm.register_forward_hook(lambda _, __, states: states.cumsum(dim=1))
    with pytest.raises(ForcedProbeError, match="lens does not reproduce this model's own logits"):
        measured(llama)


@pytest.mark.parametrize(("bias", "cause"), [(0, "all zero"), (1, "the same for every token")])
def test_dead_states_are_refused_and_are_no_null_result(llama, bias, cause):
    llama.model.layers[1].register_forward_hook(lambda _, __, states: 0 * states + bias)
    with pytest.raises(ForcedProbeError, match=f"states at layer 2 are {cause}"):
        measured(llama)

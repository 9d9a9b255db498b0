"""Calls from several threads give what they give alone, and leave the process and other models alone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from families import LETTERED, QUERIES, family_model, measured, saved, word_tokenizer

import forcedprobe
from forcedprobe.settings import Settings


def process_settings():
    import logging

    import threadpoolctl
    import torch
    import transformers

    return (
        (torch.set_autocast_enabled, torch.set_default_dtype, torch.linspace, torch.nn.init.normal_),
        (torch.nn.Module.register_parameter, transformers.PreTrainedModel.tie_weights),
        (torch.get_default_dtype(), torch.backends.fp32_precision, torch._dynamo.eval_frame._stance),
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
        torch.get_rng_state().tolist(),
        logging.getLogger("transformers").level,
        [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"],
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_calls_in_several_threads_give_what_they_give_alone(llama, llama_folder):
    shared, texts = llama.bfloat16(), [query.prompt for query in QUERIES]
    options = {"tokenizer": word_tokenizer(), "device": "cpu"}
    probe = measured(llama_folder, LETTERED).probe(2)
    probe_score = partial(probe.score, texts, device="cpu")
    calls = [
        lambda: measured(shared).table["tau"],
        lambda: forcedprobe.read_states(shared, texts, **options),
        lambda: measured(llama_folder, untrained=True).table["tau"],
        lambda: forcedprobe.read_states("tiny-qwen2", texts, device="cpu"),
        lambda: forcedprobe.locate(shared, LETTERED, layer=2, controls=False, **options).parts["estimate"],
        lambda: forcedprobe.score(shared, LETTERED, **options).run.table["tau"],
        probe_score,
    ]
    alone, before = [call() for call in calls], process_settings()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda call: call(), calls))
    for found, expected in zip(together, alone, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert process_settings() == before


@pytest.mark.parametrize("kind", ["tiny", "bfloat16", "untrained", "adapter"])
def test_a_load_does_not_disturb_sampling_in_another_thread(llama, tmp_path, kind):
    """The other thread samples a token whenever the load makes a parameter, so the two surely overlap."""
    import peft
    import torch

    from forcedprobe.model import loading
    from forcedprobe.model.checkpoint import open_checkpoint

    name = "tiny-llama" if kind == "tiny" else saved(family_model("mamba"), tmp_path / "base", torch.bfloat16)
    if kind == "adapter":
        config = peft.LoraConfig(target_modules=["x_proj"])
        base = family_model("mamba", name_or_path=name)
        peft.get_peft_model(base, config).save_pretrained(name := tmp_path / "adapter")
    ours, seen = threading.get_ident(), []

    def sample():
        token = llama.generate(torch.tensor([[1, 5]]), do_sample=True, max_new_tokens=1, top_k=0)[0, -1]
        return int(token), torch.ones(1).dtype, torch.nn.LayerNorm(1).weight.device

    def meanwhile(_, name, __):
        if threading.get_ident() == ours and name == "weight":
            seen.append(pool.submit(sample).result())

    torch.manual_seed(0)
    with (
        ThreadPoolExecutor(1) as pool,
        torch.nn.modules.module.register_module_parameter_registration_hook(meanwhile),
        loading.loaded(open_checkpoint(name, Settings(device="cpu", untrained=kind == "untrained"))) as model,
    ):
        assert model.dtype == (torch.float32 if kind == "tiny" else torch.bfloat16)
        # While the model is loaded, it holds no lock.
        assert pool.submit(measured, llama, QUERIES[:1]).result(60).info["model"]["family"] == "llama"
    seen.append(sample())
    torch.manual_seed(0)
    assert len(seen) > 10
    assert seen == [sample() for _ in seen]


def test_the_callers_tokenizer_keeps_its_padding(llama):
    tokenizer = deepcopy(word_tokenizer())
    tokenizer.backend_tokenizer.enable_padding(length=40)
    run = forcedprobe.measure(llama, QUERIES, tokenizer=tokenizer)
    assert tokenizer.backend_tokenizer.padding["length"] == 40
    assert run.queries["prompt_length"].max() < 40

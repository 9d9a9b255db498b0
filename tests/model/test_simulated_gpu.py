"""The real loading, placement, capture and self-check, on tensors that say cuda, give the CPU's figures."""

from functools import cache

import numpy as np
import pytest
from families import LETTERED, QUERIES, WIDTH, family_model, saved, word_tokenizer
from literal import largest_gap

import forcedprobe
from forcedprobe import ForcedProbeError

GB = 10**9
pytestmark = pytest.mark.filterwarnings("ignore:.*are offloaded")


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    """A family's folder, in bfloat16, and its run on the CPU."""
    import torch

    @cache
    def prepare(family):
        folder = saved(family_model(family), tmp_path_factory.mktemp(family), torch.bfloat16)
        return folder, forcedprobe.measure(folder, QUERIES, device="cpu")

    return prepare


@pytest.fixture
def gpus():
    from simulated_gpu import simulated_gpus

    return simulated_gpus


def room_for(setup, folder):
    """A limit for each GPU under which the model needs that setup."""
    from forcedprobe.model.checkpoint import open_checkpoint
    from forcedprobe.model.placement import Footprint
    from forcedprobe.model.pretrained import build_skeleton
    from forcedprobe.settings import Settings

    size = Footprint.of(build_skeleton(open_checkpoint(folder, Settings()).config, Settings()), 2)
    return {"one GPU": None, "two GPUs": size.total + size.reserve - 1, "offload": size.least}[setup]


def test_the_simulated_gpu_refuses_what_a_real_one_does(gpus):
    import torch

    with gpus(1000, 1000) as (first, _):
        weight = torch.nn.Parameter(torch.ones(100).to("cuda"), requires_grad=False)
        assert (str((weight[:5] * 2).device), first.allocated) == ("cuda:0", 400)
        for other in ("cpu", "cuda:1"):
            with pytest.raises(RuntimeError, match="same device"):
                weight + torch.ones(100, device=other)
        with pytest.raises(TypeError, match="numpy"):
            weight.numpy()
        with pytest.raises(torch.OutOfMemoryError):
            weight.double()


@pytest.mark.parametrize(
    ("family", "setup"),
    [
        ("llama", "one GPU"),
        ("mistral", "two GPUs"),
        ("stablelm", "offload"),
        # With a head that is tied to the embedding.
        ("qwen2", "two GPUs"),
        ("qwen2", "offload"),
    ],
)
def test_the_papers_families_give_the_cpus_figures(on_cpu, gpus, family, setup):
    import torch

    folder, expected = on_cpu(family)
    limit = room_for(setup, folder)
    with gpus(*[GB] * (2 if setup == "two GPUs" else 1)) as used:
        run = forcedprobe.measure(folder, QUERIES, max_memory=limit)
    assert largest_gap(run.table, expected.table) < 1e-5
    assert (run.info["hardware"]["device"], run.info["self_check"]["method"]) == ("cuda:0", "packed")
    assert (
        run.info["streamed"]
        == (setup == "offload")
        == any("offloaded" in warning for warning in run.info["warnings"])
    )
    recorded = set(run.info["model"]["device_map"].values()) - {"cpu"}
    assert recorded == {f"cuda:{index}" for index in range(len(used))}
    assert all(gpu.received[torch.bfloat16] for gpu in used)


def test_offloaded_weights_cross_as_they_are_stored(on_cpu, gpus):
    import torch

    folder, received = on_cpu("mistral")[0], []
    for limit in (None, room_for("offload", folder)):
        with gpus(GB) as (gpu,):
            forcedprobe.measure(folder, QUERIES, max_memory=limit)
        received.append(gpu.received)
    resident, offloaded = received
    assert offloaded[torch.bfloat16] > resident[torch.bfloat16]
    assert offloaded[torch.float32] == resident[torch.float32]


def test_experts_run_their_own_code_on_a_gpu(on_cpu, gpus):
    folder, expected = on_cpu("mixtral")
    with gpus(GB):
        assert largest_gap(forcedprobe.measure(folder, QUERIES).table, expected.table) < 1e-5


def test_a_named_gpu_is_the_only_one_used(on_cpu, gpus):
    with gpus(GB, GB) as (first, _):
        run = forcedprobe.measure(on_cpu("mistral")[0], QUERIES, device="cuda:1", untrained=True)
    assert (run.info["hardware"]["device"], first.peak) == ("cuda:1", 0)


def test_after_a_model_fails_to_load_the_next_gets_the_gpu(on_cpu, gpus, tmp_path):
    import torch

    folder, _ = on_cpu("mistral")
    headless = saved(family_model("mistral").model, tmp_path)
    with gpus(10**7) as (gpu,):
        with pytest.raises(ForcedProbeError, match="lacks lm_head") as held:
            forcedprobe.measure(headless, QUERIES)
        assert held.tb
        assert gpu.reserved < gpu.peak / 100
        torch.empty(gpu.capacity - gpu.allocated, dtype=torch.uint8, device="cuda")  # freed, but cached
        run = forcedprobe.measure(folder, QUERIES)
    assert (run.info["hardware"]["device"], run.info["streamed"]) == ("cuda:0", False)


def test_a_full_gpu_halves_the_batch(on_cpu, gpus):
    folder, queries = on_cpu("mistral")[0], forcedprobe.load_queries()[:40]
    with gpus(GB) as (roomy,):
        expected = forcedprobe.measure(folder, queries)
    with gpus(int(0.7 * roomy.peak)):
        run = forcedprobe.measure(folder, queries)
    assert run.info["self_check"]["batch_tokens"] < expected.info["self_check"]["batch_tokens"]
    assert largest_gap(run.table, expected.table) < 1e-5


def test_a_callers_model_on_a_gpu_runs_without_narrow_sums_and_gets_them_back(gpus, llama, llama_run):
    import torch

    products, seen = torch.backends.cuda.matmul, set()
    llama.model.norm.register_forward_hook(
        lambda *_: seen.add(products.allow_bf16_reduced_precision_reduction)
    )
    with gpus(GB):
        run = forcedprobe.measure(llama.to("cuda"), QUERIES, tokenizer=word_tokenizer())
    assert (run.info["hardware"]["device"], seen) == ("cuda:0", {False})
    assert products.allow_bf16_reduced_precision_reduction
    assert largest_gap(run.table, llama_run.table) < 1e-5


@pytest.mark.parametrize("setup", ["two GPUs", "offload"])
def test_an_edit_and_read_states_give_the_cpus_figures(on_cpu, gpus, setup):
    (folder, plain), direction = on_cpu("mistral"), np.linspace(-1, 1, WIDTH)
    edit = forcedprobe.Edit(lambda state, *_: state + 3 * direction, layers=[1, 3], at="prompt")

    def figures(**options):
        run = forcedprobe.measure(folder, QUERIES, edit=edit, **options)
        return run, forcedprobe.read_states(folder, [query.prompt for query in QUERIES], **options)

    expected, expected_states = figures(device="cpu")
    with gpus(*[GB] * (2 if setup == "two GPUs" else 1)):
        run, states = figures(device="cuda", max_memory=room_for(setup, folder))
    assert largest_gap(run.table, expected.table) < 1e-5 < 0.1 < largest_gap(run.table, plain.table)
    np.testing.assert_allclose(states, expected_states, atol=1e-5)


@pytest.mark.parametrize(("setup", "target"), [("two GPUs", "suppression"), ("offload", "truth")])
def test_locate_gives_the_cpus_figures(on_cpu, gpus, monkeypatch, setup, target):
    # The simulation does not reach into a backward pass, so no block may be run again there.
    monkeypatch.setattr("forcedprobe.model.runner.checkpoint", lambda block, *given, **_: block(*given))
    for name, few in {"_HEAD_COUNTS": (3,), "_MLP_COUNTS": (), "_PATCHED_ALONE": 0}.items():
        monkeypatch.setattr(f"forcedprobe.attribution.search.{name}", few)
    folder = on_cpu("mistral")[0]

    def located(**options):
        found = forcedprobe.locate(folder, LETTERED, target=target, layer=3, controls=False, **options)
        return found.parts.sort_values(["layer", "part", "head"])["estimate"], found.patches["share"]

    expected = located(device="cpu")
    with gpus(*[GB] * (2 if setup == "two GPUs" else 1)):
        found = located(device="cuda", max_memory=room_for(setup, folder))
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("setup", ["two GPUs", "offload"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_detector_gives_the_cpus_answers_and_chances(on_cpu, gpus, setup, tmp_path):
    from chat_case import WRONG_REPLY, questions, rows_with_spans

    folder = on_cpu("mistral")[0]
    forcedprobe.detect_errors(folder, rows_with_spans(), max_tokens=3, device="cpu").detector.save(tmp_path)

    def found(**options):
        detector = forcedprobe.Detector.load(tmp_path, **options)
        return [*detector.ask(questions()[:2])["p_right"], *detector.check("Why", WRONG_REPLY)["p_right"]]

    expected = found(device="cpu")
    with gpus(*[GB] * (2 if setup == "two GPUs" else 1)):
        np.testing.assert_allclose(
            found(device="cuda", max_memory=room_for(setup, folder)), expected, atol=1e-4
        )


def test_cards_that_copy_zeros_are_not_needed_or_else_are_refused(on_cpu, gpus, monkeypatch):
    from simulated_gpu import _device_of, _Devices

    def moved(self, tensor, *args, **kwargs):
        result = sound(self, tensor, *args, **kwargs)
        source, target = _device_of(tensor), _device_of(result)
        return result.zero_() if source != target and source.type == target.type else result

    sound, (folder, expected) = _Devices._moved, on_cpu("mistral")
    monkeypatch.setattr(_Devices, "_moved", moved)
    with gpus(GB, GB):
        assert largest_gap(forcedprobe.measure(folder, QUERIES).table, expected.table) < 1e-5
        with pytest.raises(ForcedProbeError, match="copies them from cuda:0 to cuda:1"):
            forcedprobe.measure(folder, QUERIES, max_memory=room_for("two GPUs", folder))
